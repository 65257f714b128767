//! What [`crate::decide`] may need to know, and the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ksync_api::{Application, Cause, Failure, Plan, Release, Revision, SourceSet, SyncWindow, Time};
use ksync_diagnosis::{Subject, Usage, Verdict};
use ksync_manifest::{ClusterId, GroupKind, Interest, Object, ObjectId, Redactor};
use ksync_plan::{Changeset, DesiredState, Listing, Owner as Name, Reply, Request};

use super::topic::Topic;
use crate::claims::{Claims, Deployer, Upstream};

pub enum Query {
    // What the controller knows without a request.
    WatchedRecords,
    /// The Application's objects of a kind in the target cluster.
    Watched(GroupKind),
    Claims,
    /// Whether the Application's service account exists.
    AccountExists,
    /// The cluster that the Application's destination names now.
    Target,
    /// The SyncWindows of the Application's namespace and of the controller's.
    Windows,

    // One request each, as the controller.
    Application,
    Revisions,
    Revision(String),
    OtherApplication(Name),
    /// Another Application's Revision, by its own namespace and name.
    OtherRevision(Name),
    OtherRevisions(Name),
    /// The Applications that other controllers handle. It takes a second request if there are any.
    Neighbors,
    /// Whether the Application's own namespace is being deleted.
    IsNamespaceEnding,
    /// Those of the Application's own namespace.
    NamespaceLabels,
    /// The state that a Revision keeps. A large one costs a request for each chunk.
    Snapshot(Box<Revision>),

    // Git and the renderers.
    /// What the Application's source names in the last fetch of its Repository.
    Commit,
    Render(Box<Inputs>),
    Origins(Box<Blame>),
    /// Where these commits are in the history of the answer to [`Self::Commit`].
    Ancestors {
        head: String,
        commits: BTreeSet<String>,
    },

    /// Whether the Application's service account may read this Application of another namespace.
    MayRead(Name),

    // The target cluster, as the Application's service account.
    Cluster(Request),
    /// At any API version. An object that cannot be read counts as absent.
    Object(ObjectId),
    /// What the Pods and workloads of a namespace need. It takes a list for each of their kinds.
    Usage(String),
    /// Those of a workload.
    Pods(Object),
    /// The last release of this name and namespace that Helm itself has made.
    HelmRelease(Name),
    Health(Subject),
    /// The same, for only some of the Application's objects.
    PartialHealth(Subject),
    /// As another Application's service account.
    MayWrite(Rights),
    Forecast {
        revision: String,
        changeset: Arc<Changeset>,
        secrets: Redactor,
    },
}

pub enum Answer {
    WatchedRecords(WatchedRecords),
    /// `None` if the watch does not work.
    Watched(GroupKind, Option<Listing>),
    Claims(Claims),
    /// `None` if it is gone, or another controller's.
    Application(Option<Box<Application>>),
    Revisions(Vec<Revision>),
    Revision(String, Option<Box<Revision>>),
    OtherApplication(Name, Option<Box<Application>>),
    OtherRevision(Name, Option<Box<Revision>>),
    Neighbors(Vec<Neighbor>),
    OtherRevisions(Name, Vec<Revision>),
    Target(Target),
    /// Each with its distance from the head. Those that are no ancestors are left out.
    Ancestors(BTreeMap<String, (usize, Commit)>),
    MayRead(Name, bool),
    IsNamespaceEnding(bool),
    AccountExists(bool),
    Windows(Vec<SyncWindow>),
    NamespaceLabels(BTreeMap<String, String>),
    /// With the Revision's name.
    Snapshot(String, Result<DesiredState, Failure>),
    MayWrite(Rights, bool),
    Commit(Resolution),
    Render(Box<Inputs>, Rendering),
    /// The question, with the origins filled in that were found.
    Origins(Box<Blame>),
    Cluster(Reply),
    Object(ObjectId, Option<Object>),
    Usage(String, Usage),
    /// `None` if they cannot be listed.
    Pods(ObjectId, Option<Vec<Object>>),
    HelmRelease(Option<i64>),
    Health(Observation),
    PartialHealth(Observation),
    Forecast {
        revision: String,
        forecast: Forecast,
    },
}

/// The versions of the Application and of its Revisions. Each is `None` if its watch does not work.
#[derive(Default)]
pub struct WatchedRecords {
    pub application: Option<Listing>,
    pub revisions: Option<Listing>,
}

pub struct Target {
    pub id: ClusterId,
    /// Since when it has been in reach, or why it is not. `None` until the first attempt has ended.
    pub reachable: Option<Result<Time, Failure>>,
}

pub struct Neighbor {
    pub application: Application,
    /// Only its Repository, its remote and what it follows are known.
    pub upstream: Option<Upstream>,
}

pub struct Resolution {
    /// `None` if there is no such Repository.
    pub upstream: Option<Upstream>,
    /// `None` until the Repository's first fetch has ended.
    pub commit: Option<Result<Commit, Failure>>,
}

/// Whether a fetch has yet to end, and will then wake the Application.
pub(crate) fn is_pending(failure: &Failure) -> bool {
    failure.reason == ksync_api::reason::FETCH_PENDING
}

/// That of a chart repository has no id.
#[derive(Default)]
pub struct Commit {
    pub id: String,
    pub subject: String,
    pub author: String,
    pub time: Time,
}

/// What to render.
#[derive(Clone, PartialEq)]
pub struct Inputs {
    /// The main one is pinned to a commit. Those of a Revision are all pinned.
    pub sources: SourceSet,
    pub namespace: String,
    pub release: Option<Release>,
    /// The Revision that has these inputs, unless they are what git asks for now.
    pub revision: Option<String>,
    /// Only the names of the objects are wanted.
    pub is_estimate: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rights {
    pub account: Deployer,
    pub object: ObjectId,
}

pub struct Rendering {
    pub state: Result<DesiredState, Failure>,
    /// The secret values that went into the render.
    pub secrets: Redactor,
    /// What the render has read from a cluster, or has tried to.
    pub topics: Vec<Topic>,
}

/// Asks where git says what is at fault.
pub struct Blame {
    pub revision: String,
    pub sources: SourceSet,
    pub namespace: String,
    pub release: Option<Release>,
    pub about: Blamed,
}

pub enum Blamed {
    Causes(Vec<Cause>),
    /// Its predictions, and the objects that the server rejects.
    Plan(Plan),
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// One for each of the subject's objects.
    pub health: BTreeMap<ObjectId, Verdict>,
    /// At most [`Cause::LIMIT`], most important first, plain verdicts included.
    pub causes: Vec<Cause>,
    /// How many of the causes, from the first on, explain why the server rejects an object.
    pub rejections: usize,
    /// Whether there are more.
    pub is_truncated: bool,
    /// Whether any cause goes beyond a plain verdict.
    pub explained: bool,
    /// Whether the result depends on more than the subject's own objects.
    pub depends_on_more: bool,
    /// Unmanaged things whose change could change the result.
    pub interests: BTreeSet<Interest>,
    /// When time alone could change it.
    pub recheck_after: Option<Duration>,
}

/// What would be wrong after a plan. It is redacted, and bounded in size.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// At most [`Cause::LIMIT`], most important first.
    pub predictions: Vec<Cause>,
    /// What may matter but is no fault, each with the desired object that it is about.
    pub warnings: Vec<(ObjectId, String)>,
    /// What could clear a prediction by changing.
    pub interests: BTreeSet<Interest>,
}

impl Forecast {
    /// Leaves the digest as it is: that stands for what the plan does.
    pub fn add_to(&self, plan: &mut Plan) {
        plan.predictions.clone_from(&self.predictions);
        for (id, warning) in &self.warnings {
            match plan.resources.iter_mut().find(|planned| ObjectId::from(&planned.resource) == *id) {
                Some(planned) => planned.warnings.push(warning.clone()),
                None => plan.warnings.push(format!("{id}: {warning}")),
            }
        }
    }
}
