//! Which service accounts exist, from one watch that all Applications share.

use std::collections::HashSet;

use ksync_cluster::{Cluster, Error, Selector, WatchEvent};
use ksync_desired::secrets::core_kind;
use ksync_rollout::Name;
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Accounts {
    known: Mutex<HashSet<Name>>,
    /// Whether the watch's last attempt has worked. `None` during its first.
    works: watch::Sender<Option<bool>>,
}

impl Accounts {
    /// Gives the accounts that have come or gone.
    pub(crate) fn report(&self, event: &WatchEvent) -> Vec<Name> {
        let (mut known, is_gone) = (self.known.lock(), matches!(event, WatchEvent::Deleted(_)));
        let names = event.objects().iter().map(|account| Name::new(account.namespace(), account.name()));
        let changed =
            names.filter(|name| if is_gone { known.remove(name) } else { known.insert(name.clone()) }).collect();
        if matches!(event, WatchEvent::Listed(_)) {
            self.works.send_replace(Some(true));
        }
        changed
    }

    pub(crate) fn checked(&self, is_ok: bool) {
        self.works.send_replace(Some(is_ok));
    }

    /// Costs a request only if the watch does not know the account, or does not work.
    pub(crate) async fn exists(&self, controller: &Cluster, account: &Name) -> Result<bool, Error> {
        let works = self.works.subscribe().wait_for(Option::is_some).await.is_ok_and(|works| *works == Some(true));
        if works && self.known.lock().contains(account) {
            return Ok(true);
        }
        let selector = Selector::name(&account.name);
        Ok(!controller.list_metadata(&core_kind("ServiceAccount"), &account.namespace, &selector).await?.is_empty())
    }
}
