//! Remembers dry runs, so that a pass over unchanged objects repeats none.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use ksync_manifest::Object;
use ksync_plan::Comparison;

#[derive(Clone, Default)]
pub(crate) struct DryRun {
    pub(crate) comparison: Comparison,
    /// What the server would store, unless that is what it has.
    pub(crate) outcome: Option<Object>,
    pub(crate) warnings: Vec<String>,
}

/// The server's answers for one Application. Replace it when the Application's spec changes.
#[derive(Default)]
pub struct Memo {
    hasher: RandomState,
    earlier: HashMap<u64, DryRun>,
    current: Mutex<HashMap<u64, DryRun>>,
}

impl Memo {
    /// Forgets the answers that were not asked for since the last call.
    pub fn sweep(&mut self) {
        self.earlier = std::mem::take(self.current.get_mut().unwrap_or_else(PoisonError::into_inner));
    }

    /// Covers all that a dry run depends on, and nothing that a change of status moves.
    pub(crate) fn fingerprint(&self, intent: &Object, live: Option<&Object>) -> u64 {
        let live = live.map(|live| {
            let mut settled = live.clone();
            if intent["status"].is_null() {
                settled.remove(&["status"]);
            }
            settled.remove(&["metadata", "resourceVersion"]);
            let entries = live.items("/metadata/managedFields").iter().filter(|entry| entry["subresource"] != "status");
            settled.set(&["metadata", "managedFields"], entries.cloned().collect::<Vec<_>>());
            settled.into_value()
        });
        self.hasher.hash_one((intent.value(), live))
    }

    pub(crate) fn recall(&self, fingerprint: u64) -> Option<DryRun> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let known = current.get(&fingerprint).or_else(|| self.earlier.get(&fingerprint))?.clone();
        current.insert(fingerprint, known.clone());
        Some(known)
    }

    pub(crate) fn remember(&self, fingerprint: u64, dry_run: DryRun) {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).insert(fingerprint, dry_run);
    }
}
