//! Notices that a backup was applied over a discovered Application, which brings back fields that git has dropped.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use ksync_api::keys;
use ksync_cluster::WatchEvent;
use ksync_rollout::Name;

#[derive(Default)]
pub(crate) struct Restores {
    /// A hash of each Application's record of fields, as it was last written or seen.
    records: HashMap<Name, u64>,
    repositories: HashSet<Name>,
}

impl Restores {
    /// For a record that discovery is about to write.
    pub(crate) fn expect(&mut self, application: Name, record: &str) {
        self.records.insert(application, hash(record));
    }

    /// Gives the Repository, if somebody else has written the record of one of its Applications.
    pub(crate) fn observe(&mut self, event: &WatchEvent) -> Option<Name> {
        let mut disturbed = None;
        for object in event.objects() {
            let name = Name::new(object.namespace(), object.name());
            let marks = object.label(keys::REPOSITORY).zip(object.annotation(keys::DISCOVERED_FIELDS));
            let Some((repository, record)) = marks.filter(|_| !matches!(event, WatchEvent::Deleted(_))) else {
                self.records.remove(&name);
                continue;
            };
            // What the first list finds, the first poll compares anyway.
            if self.records.insert(name, hash(record)) != Some(hash(record)) && matches!(event, WatchEvent::Changed(_))
            {
                disturbed = Some(Name::new(object.namespace(), repository));
            }
        }
        disturbed
    }

    pub(crate) fn mark(&mut self, repository: Name) {
        self.repositories.insert(repository);
    }

    /// Whether this poll must compare the Repository's Applications with their files.
    pub(crate) fn take_mark(&mut self, repository: &Name) -> bool {
        self.repositories.remove(repository)
    }
}

fn hash(record: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    record.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use ksync_manifest::Object;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_record_that_somebody_else_wrote_counts_and_only_once() {
        let object = |record: &str| {
            let (labels, annotations) = (json!({keys::REPOSITORY: "repo"}), json!({keys::DISCOVERED_FIELDS: record}));
            let metadata = json!({"namespace": "team", "name": "web", "labels": labels, "annotations": annotations});
            Object::new(json!({"metadata": metadata}))
        };
        let (mut restores, repository) = (Restores::default(), Some(Name::new("team", "repo")));
        assert_eq!(restores.observe(&WatchEvent::Listed(vec![object("old")])), None);
        restores.expect(Name::new("team", "web"), "new");
        for (event, expected) in [
            (WatchEvent::Changed(object("new")), &None),
            (WatchEvent::Changed(object("old")), &repository),
            (WatchEvent::Changed(object("old")), &None),
            (WatchEvent::Deleted(object("old")), &None),
            (WatchEvent::Changed(object("old")), &repository),
        ] {
            assert_eq!(&restores.observe(&event), expected);
        }
    }
}
