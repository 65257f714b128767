//! Stops writes by the clock, so that a leader that was frozen or cut off cannot write before it notices.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard};

/// Closed until it is opened.
#[derive(Clone, Debug, Default)]
pub struct Fence {
    end: Arc<Mutex<Option<Instant>>>,
    /// Each write holds this for reading while it is under way.
    writes: Arc<RwLock<()>>,
}

impl Fence {
    pub fn open_until(&self, end: Instant) {
        *self.end.lock() = Some(end);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    pub fn is_open(&self) -> bool {
        self.end.lock().is_some_and(|end| Instant::now() < end)
    }

    /// Waits until the writes that were let through have been answered.
    pub async fn drained(&self) {
        drop(self.writes.write().await);
    }

    /// Lets one write through, for as long as the result is kept.
    pub(crate) async fn admit(&self) -> Option<RwLockReadGuard<'_, ()>> {
        Some(self.writes.read().await).filter(|_| self.is_open())
    }
}
