//! Remembers dry runs, so that none is repeated while its object stays the same.
//!
//! A dry run also shows what the object looks like once it is applied. So a live object whose ksync-owned part equals
//! that of a dry run's result needs no further dry run of that manifest, whatever else has changed in it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use super::stored::Stored;
use crate::ownership::{entries, owned_part};
use crate::request::DryRun;

/// For one object. The deployed Revision and the pending one need one each, or two under `conflictPolicy: yield`.
const MOST_KEPT: usize = 4;
const MOST_KEPT_WITH_RESULT: usize = 2;

/// The live object that a dry run was made against.
pub(super) enum Basis<'a> {
    Absent,
    Live(&'a Object),
    /// It is known only by the version that the result carries.
    Unread,
}

/// A [`Basis`] as it is kept.
enum Against {
    Absence,
    Content(u64),
    Version(String),
}

struct Entry {
    intent: u64,
    /// The ksync-owned part of the result.
    owned: u64,
    /// Dropped once the live object has reached the result.
    details: Option<(Against, Stored, Vec<String>)>,
}

pub(crate) enum Verdict<'a> {
    /// Applying would change nothing.
    Converged,
    Result {
        result: &'a Object,
        warnings: &'a [String],
    },
}

#[derive(Default)]
pub(super) struct DryRuns {
    hasher: RandomState,
    /// Oldest first.
    entries: BTreeMap<ObjectId, Vec<Entry>>,
}

impl DryRuns {
    pub(super) fn hash(&self, intent: &Object) -> u64 {
        self.hasher.hash_one(intent.value())
    }

    pub(super) fn hash_owned(&self, object: &Object) -> u64 {
        self.hasher.hash_one(owned_part(object))
    }

    /// Covers all that a dry run depends on, and nothing that a change of status moves.
    fn hash_content(&self, intent: &Object, live: &Object) -> u64 {
        let status = if intent["status"].is_null() { "status" } else { "" };
        self.hasher.hash_one((
            fields_but(live.value(), ["metadata", status]),
            fields_but(&live["metadata"], ["resourceVersion", "managedFields"]),
            entries(live).iter().filter(|entry| entry["subresource"] != "status").collect::<Vec<_>>(),
        ))
    }

    pub(super) fn insert(&mut self, intent: &Object, basis: Basis<'_>, DryRun { result, warnings, .. }: DryRun) {
        let (hash, owned) = (self.hash(intent), self.hash_owned(&result));
        let against = match basis {
            Basis::Absent => Some(Against::Absence),
            Basis::Live(live) if self.hash_owned(live) == owned => None,
            Basis::Live(live) => Some(Against::Content(self.hash_content(intent, live))),
            Basis::Unread => Some(Against::Version(result.resource_version().to_owned())),
        };
        let entries = self.entries.entry(intent.id()).or_default();
        entries.retain(|entry| entry.intent != hash);
        entries.push(Entry {
            intent: hash,
            owned,
            details: against.map(|basis| (basis, Stored::new(result), warnings)),
        });
    }

    pub(super) fn forget_creation(&mut self, id: &ObjectId) {
        let entries = self.entries.get_mut(id).into_iter();
        entries.for_each(|entries| entries.retain(|entry| !matches!(entry.details, Some((Against::Absence, ..)))));
    }

    /// `live` comes with the hash of its ksync-owned part.
    pub(super) fn verdict(&self, id: &ObjectId, intent: &Object, live: Option<(&Object, u64)>) -> Option<Verdict<'_>> {
        let (entries, hash) = (self.entries.get(id)?, self.hash(intent));
        let entry = entries.iter().find(|entry| entry.intent == hash)?;
        if live.is_some_and(|(_, owned)| owned == entry.owned) {
            return Some(Verdict::Converged);
        }
        let (against, result, warnings) = entry.details.as_ref()?;
        let holds = match (against, live) {
            (Against::Absence, None) => true,
            (Against::Content(content), Some((live, _))) => *content == self.hash_content(intent, live),
            (Against::Version(version), Some((live, _))) => version == live.resource_version(),
            _ => false,
        };
        holds.then(|| Verdict::Result { result: result.get(), warnings })
    }

    /// Whether there is a result that a read of the object might confirm.
    pub(super) fn has_result(&self, id: &ObjectId) -> bool {
        self.entries.get(id).is_some_and(|entries| entries.iter().any(|entry| entry.details.is_some()))
    }

    /// Drops what is unlikely to be asked for again. `live` gives the hash of an object's ksync-owned part.
    pub(super) fn trim(&mut self, is_wanted: impl Fn(&ObjectId) -> bool, live: impl Fn(&ObjectId) -> Option<u64>) {
        self.entries.retain(|id, entries| {
            let live = live(id);
            // The one that the live object has reached stays, however many plans come and go.
            entries.sort_by_key(|entry| Some(entry.owned) == live);
            entries.drain(..entries.len().saturating_sub(MOST_KEPT));
            entries.iter_mut().filter(|entry| Some(entry.owned) == live).for_each(|entry| entry.details = None);
            let with_result = entries.iter_mut().rev().filter(|entry| entry.details.is_some());
            with_result.skip(MOST_KEPT_WITH_RESULT).for_each(|entry| entry.details = None);
            is_wanted(id)
        });
    }

    pub(super) fn compact(&mut self) {
        let details = self.entries.values_mut().flatten().filter_map(|entry| entry.details.as_mut());
        details.for_each(|(_, result, _)| result.compact());
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
    }
}

fn fields_but<'a>(value: &'a Value, left_out: [&str; 2]) -> Vec<(&'a String, &'a Value)> {
    value.as_object().into_iter().flatten().filter(|(name, _)| !left_out.contains(&name.as_str())).collect()
}
