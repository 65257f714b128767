//! The names and versions of all Applications' objects of one kind in one cluster, as one shared watch reports them.
//!
//! A watch lags behind the answers to ksync's own requests. So the index also takes the versions that a reconcile has
//! seen, and the watch's later reports of those wake nobody.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use ksync_plan::{Listing, Owner, Sighting};

/// If the watch has not confirmed a version by then, the object may have come and gone between two of its lists.
const LONGEST_LAG: Duration = Duration::from_secs(5);

/// A namespace and a name.
type Key = (String, String);

#[derive(Default)]
struct Entry {
    /// `None` if the watch knows no such object.
    watched: Option<String>,
    /// What reconciles have seen and the watch has yet to report, oldest first, and when.
    ahead: Option<(Vec<Option<String>>, Instant)>,
}

impl Entry {
    fn version(&self) -> Option<&String> {
        self.ahead.as_ref().and_then(|(versions, _)| versions.last()).unwrap_or(&self.watched).as_ref()
    }
}

#[derive(Default)]
pub struct NameIndex {
    entries: HashMap<Owner, BTreeMap<Key, Entry>>,
    /// The watched objects of all Applications, by namespace.
    totals: HashMap<String, usize>,
    /// For each Application in a reconcile, what has changed since it took its listing.
    readers: HashMap<Owner, BTreeSet<Key>>,
}

impl NameIndex {
    /// Takes a report of the watch. Says whether the owner must be woken now.
    pub fn report(&mut self, owner: &Owner, namespace: &str, name: &str, version: Option<&str>) -> bool {
        let (key, version) = ((namespace.to_owned(), name.to_owned()), version.map(str::to_owned));
        let entry = self.entries.entry(owner.clone()).or_default().entry(key.clone()).or_default();
        let before = entry.version().cloned();
        let total = self.totals.entry(key.0.clone()).or_default();
        *total = (*total + usize::from(version.is_some())).saturating_sub(usize::from(entry.watched.is_some()));
        if *total == 0 {
            self.totals.remove(namespace);
        }
        let is_catching_up = |(versions, _): &mut (Vec<Option<String>>, _)| {
            version.is_some() && versions.last() != Some(&version) && versions.contains(&version)
        };
        entry.ahead.take_if(|ahead| !is_catching_up(ahead));
        entry.watched = version;
        let has_changed = entry.version() != before.as_ref();
        self.drop_empty(owner, &key);
        has_changed && self.note_change(owner, key)
    }

    pub fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.entries.keys()
    }

    /// Whether the owner has an object of this name in its own namespace.
    pub fn has(&self, owner: &Owner, name: &str) -> bool {
        self.entries.get(owner).is_some_and(|entries| entries.contains_key(&(owner.namespace.clone(), name.to_owned())))
    }

    /// For a reconcile, which must call [`Self::settle`] at its end. Until then, no report wakes the owner.
    pub fn listing(&mut self, owner: &Owner) -> Listing {
        self.readers.insert(owner.clone(), BTreeSet::new());
        let entries = self.entries.get(owner).into_iter().flatten();
        let versions: BTreeMap<_, _> =
            entries.filter_map(|(key, entry)| Some((key.clone(), entry.version()?.clone()))).collect();
        let namespaces: BTreeSet<_> = versions.keys().map(|(namespace, _)| namespace).collect();
        let totals = namespaces.into_iter().filter_map(|name| Some((name.clone(), *self.totals.get(name)?))).collect();
        Listing { versions, totals }
    }

    /// Takes what a reconcile has seen of this kind, in order. Says whether the watch has reported anything else.
    pub fn settle<'a>(&mut self, owner: &Owner, seen: impl Iterator<Item = &'a Sighting>, now: Instant) -> bool {
        let Some(mut changed) = self.readers.remove(owner) else { return false };
        let mut by_object: BTreeMap<Key, Vec<Option<String>>> = BTreeMap::new();
        for Sighting { id, version } in seen {
            by_object.entry((id.namespace.clone(), id.name.clone())).or_default().push(version.clone());
        }
        for (key, versions) in by_object {
            let entry = self.entries.entry(owner.clone()).or_default().entry(key.clone()).or_default();
            let present = entry.version().cloned();
            let is_last = versions.last() == Some(&present);
            if is_last || !changed.contains(&key) || (present.is_some() && versions.contains(&present)) {
                changed.remove(&key);
                if !is_last {
                    let earlier = entry.ahead.take().map(|(earlier, _)| earlier).unwrap_or_default();
                    entry.ahead = Some(([earlier, versions].concat(), now));
                }
            }
            self.drop_empty(owner, &key);
        }
        !changed.is_empty()
    }

    /// Gives up on versions that the watch should have reported by now. Gives the owners to wake.
    pub fn expire(&mut self, now: Instant) -> Vec<Owner> {
        let mut expired = Vec::new();
        for (owner, entries) in &mut self.entries {
            for (key, entry) in entries {
                let before = entry.ahead.take_if(|(_, since)| now.saturating_duration_since(*since) > LONGEST_LAG);
                if let Some((versions, _)) = before {
                    expired.push((owner.clone(), key.clone(), versions.last() != Some(&entry.watched)));
                }
            }
        }
        let must_wake = |(owner, key, has_changed): (Owner, Key, bool)| {
            self.drop_empty(&owner, &key);
            (has_changed && self.note_change(&owner, key)).then_some(owner)
        };
        expired.into_iter().filter_map(must_wake).collect()
    }

    /// Says whether the owner is outside a reconcile.
    fn note_change(&mut self, owner: &Owner, key: Key) -> bool {
        self.readers.get_mut(owner).map(|changed| changed.insert(key)).is_none()
    }

    fn drop_empty(&mut self, owner: &Owner, key: &Key) {
        let Some(entries) = self.entries.get_mut(owner) else { return };
        if entries.get(key).is_some_and(|entry| entry.watched.is_none() && entry.ahead.is_none()) {
            entries.remove(key);
        }
        if entries.is_empty() {
            self.entries.remove(owner);
        }
    }
}

#[cfg(test)]
mod tests {
    use ksync_manifest::{GroupKind, ObjectId};

    use super::*;

    /// One object of one Application. An empty version stands for its absence.
    #[derive(Default)]
    struct One(NameIndex);

    impl One {
        fn report(&mut self, version: &str) -> bool {
            self.0.report(&Owner::default(), "shop", "web", Some(version).filter(|version| !version.is_empty()))
        }

        fn begin(&mut self) -> String {
            self.0.listing(&Owner::default()).versions.into_values().collect()
        }

        fn end(&mut self, seen: &[&str]) -> bool {
            let sighting = |version: &&str| Sighting {
                id: ObjectId::new(GroupKind::default(), "shop", "web"),
                version: Some((*version).to_owned()).filter(|version| !version.is_empty()),
            };
            self.0.settle(&Owner::default(), seen.iter().map(sighting).collect::<Vec<_>>().iter(), Instant::now())
        }
    }

    #[test]
    fn own_writes_wake_nobody_whenever_the_watch_reports_them() {
        for reported_early in 0..=2 {
            let mut one = One::default();
            one.begin();
            let (early, late) = ["1", "2"].split_at(reported_early);
            assert!(early.iter().all(|version| !one.report(version)));
            assert!(!one.end(&["", "1", "2"]));
            assert!(late.iter().all(|version| !one.report(version)));
            assert!(one.report("3"));
            assert_eq!(one.begin(), "3");
        }
    }

    #[test]
    fn a_change_or_deletion_during_a_reconcile_earns_another() {
        for later in ["2", ""] {
            let mut one = One::default();
            one.begin();
            assert!(!one.report("1") && !one.report(later));
            assert!(one.end(&["", "1"]));
            assert_eq!(one.begin(), later);
        }
    }

    #[test]
    fn an_object_that_the_watch_never_reports_is_doubted_in_the_end() {
        let mut one = One::default();
        one.begin();
        one.end(&["1"]);
        assert_eq!(one.0.expire(Instant::now()), []);
        assert_eq!(one.0.expire(Instant::now() + 2 * LONGEST_LAG), [Owner::default()]);
        assert_eq!(one.begin(), "");
        assert!(one.0.entries.is_empty() && one.0.totals.is_empty());
    }
}
