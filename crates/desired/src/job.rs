//! What to build, and from what.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Application, Release, Repository, SourceSet};
use ksync_cluster::Cluster;
use ksync_manifest::{Object, ObjectId};
use ksync_render::ValuesText;
use ksync_source::{SecretEntries, Tree};

/// The files of one source.
#[derive(Clone)]
pub enum Input {
    /// Without a revision, it is what the Repository follows. A commit may be one that no branch has any more.
    Repository { repository: Box<Repository>, revision: Option<String> },
    /// Files on the caller's own machine, with the checkout that has their history, and the commit that they stand for.
    Local { tree: Tree, checkout: Option<PathBuf>, commit: Option<String> },
}

/// ConfigMaps and Secrets that a change would write or delete. A render reads them in place of the live ones.
pub type UpcomingObjects = BTreeMap<ObjectId, Option<Object>>;

pub struct Job<'a> {
    /// The cluster that the objects go to, with the rights of whoever deploys them.
    pub target: &'a Cluster,
    /// The cluster that holds the Application, with the rights to read its values. `None` without a service account.
    pub home: Option<&'a Cluster>,
    pub application: &'a Application,
    /// Which folders and charts to render, and how.
    pub sources: &'a SourceSet,
    /// The namespace of objects that name none.
    pub namespace: &'a str,
    /// One for each source. A chart may need none.
    pub files: Vec<Option<Input>>,
    /// Those of the Application's namespace, if [`needs_repositories`] says so.
    pub repositories: Vec<Repository>,
    /// As in [`ksync_api::RevisionSpec::release`].
    pub release: Option<Release>,
    /// The service account whose token a program may get.
    pub account: Option<String>,
    /// A remote input that can move, and was last fetched before this, is fetched again in the background.
    pub polled_at: Option<Instant>,
    /// Helm values that win over those of `valuesFrom`.
    pub values: Vec<ValuesText>,
    /// Used in place of the Application's decryption Secret.
    pub age_keys: Option<SecretEntries>,
    pub upcoming: Arc<UpcomingObjects>,
    /// Only the names of the objects are wanted, so nothing is decrypted.
    pub is_estimate: bool,
}

impl<'a> Job<'a> {
    pub fn new(
        target: &'a Cluster,
        application: &'a Application,
        sources: &'a SourceSet,
        namespace: &'a str,
        (files, release): (Vec<Option<Input>>, Option<Release>),
    ) -> Self {
        let (repositories, account, polled_at, values, age_keys, upcoming) = Default::default();
        Self {
            target,
            home: Some(target.home()),
            application,
            sources,
            namespace,
            files,
            repositories,
            release,
            account,
            polled_at,
            values,
            age_keys,
            upcoming,
            is_estimate: false,
        }
    }
}

/// Whether a render may take addresses or credentials from other Repositories than those with its files.
pub fn needs_repositories(sources: &SourceSet) -> bool {
    !sources.additional.is_empty()
        || sources.main.render.converted_from.is_some()
        || sources.main.render.fetch_remotes
        || sources
            .main
            .chart()
            .is_some_and(|chart| !chart.repository.starts_with("https://") && !chart.repository.starts_with("oci://"))
}
