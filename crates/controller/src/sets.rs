//! The last run of each ApplicationSet's generators. A member's change needs no new one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use ksync_generate::Generation;
use ksync_rollout::Name;
use parking_lot::Mutex;

use crate::runtime::queue::Queue;

#[derive(Default)]
pub(crate) struct Sets(Mutex<HashMap<Name, Known>>);

#[derive(Default)]
pub(crate) struct Known {
    pub(crate) has_rollout: bool,
    pub(crate) rests_until: Option<Instant>,
    /// Counts the changes of what generators read.
    pub(crate) changes: u64,
    pub(crate) generated: Option<Generated>,
}

#[derive(Clone)]
pub(crate) struct Generated {
    /// The set's UID, its generation, its request for a refresh, and the count of changes.
    pub(crate) basis: serde_json::Value,
    pub(crate) until: Instant,
    pub(crate) generation: Arc<Generation>,
}

impl Sets {
    /// Has the sets of the namespace ask their generators again.
    pub(crate) fn refresh(&self, queue: &Queue, namespace: &str) {
        for (name, known) in self.0.lock().iter_mut().filter(|(name, _)| name.namespace == namespace) {
            known.changes += 1;
            queue.wake(name);
        }
    }

    pub(crate) fn has_rollout(&self, name: &Name) -> bool {
        self.0.lock().get(name).is_some_and(|known| known.has_rollout)
    }

    pub(crate) fn forget(&self, name: &Name) {
        self.0.lock().remove(name);
    }

    pub(crate) fn with<T>(&self, name: &Name, change: impl FnOnce(&mut Known) -> T) -> T {
        change(self.0.lock().entry(name.clone()).or_default())
    }
}
