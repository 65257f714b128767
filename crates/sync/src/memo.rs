//! Remembers dry runs, so that a pass over unchanged objects repeats none.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use ksync_manifest::{Object, Packed};
use ksync_plan::Comparison;
use parking_lot::Mutex;
use serde_json::Value;

#[derive(Default)]
pub(crate) struct DryRun {
    pub(crate) comparison: Comparison,
    /// What the server would store, unless that is what it has.
    pub(crate) outcome: Option<Object>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone)]
struct Kept {
    comparison: Comparison,
    outcome: Option<Packed>,
    warnings: Vec<String>,
}

/// The server's answers for one Application. Replace it when the Application's spec changes.
#[derive(Default)]
pub struct Memo {
    hasher: RandomState,
    earlier: HashMap<u64, Kept>,
    current: Mutex<HashMap<u64, Kept>>,
}

impl Memo {
    /// Forgets the answers that were not asked for since the last call.
    pub fn sweep(&mut self) {
        self.earlier = std::mem::take(self.current.get_mut());
    }

    /// Covers all that a dry run depends on, and nothing that a change of status moves.
    pub(crate) fn fingerprint(&self, intent: &Object, live: Option<&Object>) -> u64 {
        let status = if intent["status"].is_null() { "status" } else { "" };
        let live = live.map(|live| {
            let managers =
                live.items("/metadata/managedFields").iter().filter(|entry| entry["subresource"] != "status");
            (
                fields_but(live.value(), ["metadata", status]),
                fields_but(&live["metadata"], ["resourceVersion", "managedFields"]),
                managers.collect::<Vec<_>>(),
            )
        });
        self.hasher.hash_one((intent.value(), live))
    }

    pub(crate) fn recall(&self, fingerprint: u64) -> Option<DryRun> {
        let mut current = self.current.lock();
        let known = current.get(&fingerprint).or_else(|| self.earlier.get(&fingerprint))?.clone();
        current.insert(fingerprint, known.clone());
        let outcome = known.outcome.as_ref().map(Packed::unpack);
        Some(DryRun { comparison: known.comparison, outcome, warnings: known.warnings })
    }

    pub(crate) fn remember(&self, fingerprint: u64, dry_run: &DryRun) {
        let outcome = dry_run.outcome.as_ref().map(Packed::of);
        let kept = Kept { comparison: dry_run.comparison.clone(), outcome, warnings: dry_run.warnings.clone() };
        self.current.lock().insert(fingerprint, kept);
    }
}

fn fields_but<'a>(value: &'a Value, left_out: [&str; 2]) -> Vec<(&'a String, &'a Value)> {
    value.as_object().into_iter().flatten().filter(|(name, _)| !left_out.contains(&name.as_str())).collect()
}
