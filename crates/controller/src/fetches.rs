//! What the Repositories' reconciles leave for those of the Applications.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Failure, Repository, Time};
use ksync_rollout::Name;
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
