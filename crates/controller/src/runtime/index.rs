//! Shares one watch's [`NameIndex`] between the watch and the reconciles.

use std::time::Instant;

use ksync_cluster::WatchEvent;
use ksync_manifest::Object;
use ksync_plan::{Listing, Sighting};
use ksync_rollout::{Name, NameIndex};
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Index {
    names: Mutex<NameIndex>,
    /// Whether the watch's last attempt has worked. `None` during its first.
    works: watch::Sender<Option<bool>>,
}

impl Index {
    /// Gives the Applications to wake.
    pub(crate) fn report(&self, event: &WatchEvent, owner_of: impl Fn(&Object) -> Option<Name>) -> Vec<Name> {
        let (mut names, is_gone) = (self.names.lock(), matches!(event, WatchEvent::Deleted(_)));
        let must_wake = |object: &Object| {
            let version = (!is_gone).then(|| object.resource_version());
            owner_of(object).filter(|owner| names.report(owner, object.namespace(), object.name(), version))
        };
        let owners = event.objects().iter().filter_map(must_wake).collect();
        if matches!(event, WatchEvent::Listed(_)) {
            self.works.send_replace(Some(true));
        }
        owners
    }

    /// Takes the outcome of an attempt of the watch. Gives the Applications to wake.
    pub(crate) fn checked(&self, is_ok: bool) -> Vec<Name> {
        self.works.send_replace(Some(is_ok));
        self.names.lock().expire(Instant::now())
    }

    pub(crate) fn owners(&self) -> Vec<Name> {
        self.names.lock().owners().cloned().collect()
    }

    pub(crate) fn has(&self, owner: &Name, name: &str) -> bool {
        self.names.lock().has(owner, name)
    }

    /// Waits for the watch's first attempt. `None` while the watch does not work.
    pub(crate) async fn listing(&self, owner: &Name) -> Option<Listing> {
        self.started().await;
        let listing = self.names.lock().listing(owner);
        self.works()?.then_some(listing)
    }

    /// Waits for the watch's first attempt.
    pub(crate) async fn started(&self) {
        let _ = self.works.subscribe().wait_for(Option::is_some).await;
    }

    /// `None` during the watch's first attempt.
    pub(crate) fn works(&self) -> Option<bool> {
        *self.works.borrow()
    }

    /// Ends what [`Self::listing`] began. Says whether the owner needs another reconcile.
    pub(crate) fn settle<'a>(&self, owner: &Name, seen: impl Iterator<Item = &'a Sighting>) -> bool {
        self.names.lock().settle(owner, seen, Instant::now())
    }
}
