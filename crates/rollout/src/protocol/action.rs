//! What [`crate::decide`] may want done, and what can come of it.

use std::collections::{BTreeSet, HashSet};

use ksync_api::{Application, ApplicationStatus, Revision, RevisionStatus};
use ksync_manifest::{Object, ObjectId};
use ksync_plan::{DesiredState, Difference, Owner as Name, Step, Write, Written};
use serde_json::Value;

use super::event::Event;
use super::topic::{Topic, Until};
use crate::claims::Claim;
use crate::flaps::Flaps;

/// A write of the Application or of a Revision must fail if the object has changed since it was read.
/// The `events` of an action are sent only if it succeeds.
pub enum Action {
    /// The driver has nothing to do but to record it.
    Note(Note),
    PublishClaim(Box<Claim>),
    Wake {
        repositories: BTreeSet<Name>,
        applications: Vec<Name>,
    },

    /// Sets the annotation that asks for a refresh on this Repository, or else on the Application.
    RequestRefresh {
        repository: Option<String>,
    },
    SetFinalizers {
        finalizers: Vec<String>,
        events: Vec<Event>,
    },
    SaveStatus {
        status: Box<ApplicationStatus>,
        events: Vec<Event>,
    },
    /// With a snapshot of the state.
    CreateRevision(Box<Revision>, DesiredState),
    /// Replaces the Revision's snapshot, or drops it, and applies a JSON merge patch in the same write.
    SealRevision {
        revision: Box<Revision>,
        state: Option<DesiredState>,
        patch: Value,
    },
    /// A JSON merge patch of the spec or the metadata.
    PatchRevision {
        revision: Box<Revision>,
        patch: Value,
        events: Vec<Event>,
    },
    /// Stores the status that the Revision carries.
    SaveRevision {
        revision: Box<Revision>,
        events: Vec<Event>,
    },
    /// With its snapshot.
    DeleteRevision(Box<Revision>),

    /// The only action that changes managed objects.
    Execute(Box<Batch>),

    PublishEvents(Vec<Event>),
}

pub enum Outcome {
    Done,
    /// As the server has stored it.
    Application(Box<Application>),
    Revision(Box<Revision>),
    Executed(Execution),
}

/// A request has failed in a way that says nothing about any managed object.
#[derive(Clone, Debug)]
pub struct Outage {
    pub message: String,
    /// Whether someone has changed the Application or a Revision since it was read.
    pub is_conflict: bool,
}

/// Writes that have passed the gate.
pub struct Batch {
    /// Those of one group may run together. A group starts only when all writes before it are complete.
    pub groups: Vec<Vec<Write>>,
    /// One for each write.
    pub(crate) steps: Vec<Step>,
    pub(crate) purpose: Purpose,
    /// Sent if all writes are complete.
    pub(crate) events: Vec<Event>,
}

impl Batch {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| step.object.name())
    }
}

#[derive(Default)]
pub struct Execution {
    /// In the order of the writes, as far as they were tried. `None` for one that the outage has hit.
    pub written: Vec<Option<Written>>,
    pub outage: Option<Outage>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Purpose {
    Stage {
        revision: String,
        attempt: i32,
        work: Work,
    },
    Repair {
        revision: String,
        approver: Option<String>,
    },
    /// The UID of each hook, and whether it is deleted.
    CleanUp(Vec<(String, bool)>),
    EventHook(ObjectId),
    Restart,
    /// The Application is being deleted.
    Finalize,
}

/// What a stage of a rollout writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Work {
    /// The objects of one wave, or one group of hooks.
    Apply(usize),
    /// Nothing. It records that all waves are applied.
    Synced,
    /// The deletions of workloads whose share of a quota the new Pods need.
    FreeQuota,
    /// The deletions of workloads whose nodes the new Pods need.
    FreeNodes,
    Prune,
}

/// Something for the state to remember.
pub struct Note(pub(crate) Remark);

pub(crate) enum Remark {
    /// The results of hooks, which must be stored before anything else happens.
    HookResults {
        revision: String,
        status: Box<RevisionStatus>,
    },
    Unsettled(HashSet<ObjectId>),
    /// Between the Healthy Revision and the one at fault. `None` if either has no snapshot.
    Difference((String, String), Option<Difference>),
    InquiryOpened(String),
    /// Who has been woken for the inquiry, and whose answers are to wake the Application.
    InquiryAwaits(Vec<Topic>, Vec<Topic>),
    InquiryAnswered,
    /// Manifests that are known to change nothing, each with its live object.
    Converged(Vec<(Object, Object)>),
    Flaps(Option<Box<Flaps>>),
    /// An old Revision has no snapshot, and does not render as it did.
    Unsealable(String),
    ForgetDryRuns,
    DeletionIsDue,
    Concluded(Until),
}
