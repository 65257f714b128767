//! When the history of a deleted Application, and chunks that no Revision has, are removed.

use std::time::Duration;

use ksync_api::{SyncWindowSpec, Time, keys};
use ksync_manifest::Object;

/// A chunk is created, and may be restored, before its Revision.
const CHUNK_GRACE: Duration = Duration::from_secs(3600);

const SPENT_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, PartialEq)]
pub enum Chore {
    /// Sets the annotation that says since when the Application has been gone. If that comes back, it removes this.
    Mark(Time),
    Delete,
}

/// What is due for a Revision or a RevisionChunk, given whether its Application or its Revision exists.
pub fn due_chore(object: &Object, has_owner: bool, retention: Duration, now: Time) -> Option<Chore> {
    let age = |time: Option<&str>| Some(now.since(Time(time?.parse().ok()?)));
    if object.kind() == "RevisionChunk" {
        let is_old = age(object["metadata"]["creationTimestamp"].as_str()).is_some_and(|age| age > CHUNK_GRACE);
        return (!has_owner && is_old).then_some(Chore::Delete);
    }
    match (has_owner, age(object.annotation(keys::ORPHANED_AT))) {
        (true, _) => None,
        (false, None) => Some(Chore::Mark(now)),
        (false, Some(age)) => (age >= retention).then_some(Chore::Delete),
    }
}

/// Whether `ksync freeze` has made the window, and it has ended so long ago that every controller has seen how.
pub fn is_spent(window: &SyncWindowSpec, now: Time) -> bool {
    window.is_one_off_freeze()
        && !window.owner.is_empty()
        && window.until.is_some_and(|until| now.since(until) > SPENT_AFTER)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn history_is_kept_for_its_time_after_its_application_and_a_chunk_for_an_hour_after_its_creation() {
        let now = Time("2026-01-31T00:00:00Z".parse().unwrap());
        let due = |kind: &str, time: Option<&str>, has_owner| {
            let metadata = json!({"creationTimestamp": time, "annotations": {keys::ORPHANED_AT: time}});
            due_chore(
                &Object::new(json!({"kind": kind, "metadata": metadata})),
                has_owner,
                Duration::from_secs(86_400),
                now,
            )
        };
        let (long_ago, lately) = (Some("2026-01-01T00:00:00Z"), Some("2026-01-30T23:30:00Z"));
        assert_eq!(due("Revision", None, false), Some(Chore::Mark(now)));
        assert_eq!([due("Revision", lately, false), due("Revision", None, true)], [None, None]);
        assert_eq!(due("Revision", long_ago, false), Some(Chore::Delete));
        assert_eq!(due("Revision", long_ago, true), None);
        assert_eq!([due("RevisionChunk", lately, false), due("RevisionChunk", long_ago, true)], [None, None]);
        assert_eq!(due("RevisionChunk", long_ago, false), Some(Chore::Delete));
    }
}
