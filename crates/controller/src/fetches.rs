//! What the Repositories' reconciles leave for those of the Applications.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Failure, Repository, Time};
use ksync_desired::ImagesCommitted;
use ksync_images::Images;
use ksync_rollout::Name;
use kube::ResourceExt;
use parking_lot::Mutex;

/// The outcome of a Repository's last poll.
#[derive(Clone)]
pub(crate) struct Fetch {
    pub(crate) repository: Repository,
    pub(crate) started: Instant,
    /// Why no fetch of this spec has worked since the controller started. The cache may then be older than what is
    /// deployed, so no branch is looked up in it.
    pub(crate) never_worked: Option<Failure>,
    /// When the last fetch has worked, if one has.
    pub(crate) worked_at: Time,
    pub(crate) failures: u32,
    /// The last failure, once there have been too many in a row for a glitch.
    pub(crate) outage: Option<Failure>,
    /// The versions of the files whose Applications were last made without trouble, and when.
    pub(crate) discovered: Option<(Vec<Option<String>>, Instant)>,
    pub(crate) images: Option<Written>,
}

/// The last attempt to commit images, and what it was made from.
#[derive(Clone)]
pub(crate) struct Written {
    pub(crate) head: String,
    pub(crate) images: Images,
    pub(crate) outcome: Result<ImagesCommitted, Failure>,
}

impl Fetch {
    pub(crate) fn named(&self, failure: &Failure) -> Failure {
        Failure::new(&failure.reason, format!("Repository/{}: {}", self.repository.name_any(), failure.message))
    }

    /// The outage of a Repository that has worked before, as an Application tells of it.
    pub(crate) fn lasting_failure(&self) -> Option<Failure> {
        let Failure { reason, message } = self.named(self.outage.as_ref().filter(|_| self.never_worked.is_none())?);
        let is_git = self.repository.spec.oci.is_none() && self.repository.spec.helm.is_none();
        let ((source, versions), since) =
            (if is_git { ("git", "commits") } else { ("the source", "versions") }, self.worked_at.0);
        Some(Failure::new(
            &reason,
            format!("{source} has not been read since {since}, so new {versions} are not deployed. {message}"),
        ))
    }
}

#[derive(Default)]
pub(crate) struct Fetches {
    done: Mutex<HashMap<Name, Arc<Fetch>>>,
    /// The addresses of the Repositories whose first fetch has not ended.
    awaited: Mutex<HashMap<Name, String>>,
}

impl Fetches {
    pub(crate) fn get(&self, repository: &Name) -> Option<Arc<Fetch>> {
        self.done.lock().get(repository).cloned()
    }

    pub(crate) fn in_namespace(&self, namespace: &str) -> Vec<Repository> {
        let done = self.done.lock();
        let mut found: Vec<_> = done
            .iter()
            .filter(|(name, _)| name.namespace == namespace)
            .map(|(_, fetch)| fetch.repository.clone())
            .collect();
        found.sort_by_key(Repository::name_any);
        found
    }

    pub(crate) fn awaited_url(&self, repository: &Name) -> Option<String> {
        self.awaited.lock().get(repository).cloned()
    }

    /// For a Repository of this controller that is about to be reconciled.
    pub(crate) fn expect(&self, repository: &Name, url: &str) {
        if self.get(repository).is_none() {
            self.awaited.lock().insert(repository.clone(), url.to_owned());
        }
    }

    pub(crate) fn insert(&self, repository: &Name, fetch: Fetch) {
        self.done.lock().insert(repository.clone(), Arc::new(fetch));
        self.awaited.lock().remove(repository);
    }

    pub(crate) fn remove(&self, repository: &Name) {
        self.done.lock().remove(repository);
        self.awaited.lock().remove(repository);
    }

    pub(crate) fn knows(&self, repository: &Name) -> bool {
        self.get(repository).is_some() || self.awaited.lock().contains_key(repository)
    }
}
