//! The SyncWindows, from one watch that all Applications share.

use ksync_api::SyncWindow;
use ksync_cluster::{Cluster, Error, Selector};
use parking_lot::Mutex;

/// The list is dropped at each report of the watch, so a reconcile never goes by one that is known to be old.
#[derive(Default)]
pub(crate) struct Windows {
    known: Mutex<Known>,
    /// Held during a list, so that the workers share one.
    listing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    windows: Option<Vec<SyncWindow>>,
    reports: u64,
    is_unwatched: bool,
}

impl Windows {
    pub(crate) fn report(&self) {
        let mut known = self.known.lock();
        (known.windows, known.reports) = (None, known.reports + 1);
    }

    pub(crate) fn checked(&self, is_ok: bool) {
        if std::mem::replace(&mut self.known.lock().is_unwatched, !is_ok) || !is_ok {
            self.report();
        }
    }

    /// Those of these namespaces. It costs a request only after a change, or while the watch does not work.
    pub(crate) async fn of(&self, controller: &Cluster, namespaces: [&str; 2]) -> Result<Vec<SyncWindow>, Error> {
        let among = |all: &[SyncWindow]| {
            let is_meant =
                |one: &&SyncWindow| namespaces.contains(&one.metadata.namespace.as_deref().unwrap_or_default());
            all.iter().filter(is_meant).cloned().collect()
        };
        let _turn = self.listing.lock().await;
        let reports = match &*self.known.lock() {
            Known { windows: Some(all), .. } => return Ok(among(all)),
            Known { reports, .. } => *reports,
        };
        let all = controller.typed("").list(&Selector::default()).await?;
        let (meant, mut known) = (among(&all), self.known.lock());
        known.windows = Some(all).filter(|_| known.reports == reports && !known.is_unwatched);
        Ok(meant)
    }
}
