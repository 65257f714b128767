//! What a Revision's new status tells, for the audit log and the delivery metrics.

use std::time::Duration;

use ksync_api::{AuditRecord, Phase, Revision, RevisionStatus, reason};

#[derive(Debug, PartialEq)]
pub enum Happening {
    Audited(Box<AuditRecord>),
    /// A rollout has begun that changes something, and that is no rollback.
    Deployed,
    /// Such a rollout has ended Healthy, this long after its commit was made.
    Delivered(Duration),
    /// Such a rollout has turned out bad for the first time.
    Failed,
}

pub(crate) fn since(stored: Option<&RevisionStatus>, revision: &Revision) -> Vec<Happening> {
    let Some(status) = revision.status.as_ref().filter(|status| revision.has_begun() || !status.audit.is_empty())
    else {
        return Vec::new();
    };
    let stored_phase = stored.filter(|stored| stored.progress.is_some()).map(|stored| stored.phase);
    let has_ended = stored_phase != Some(status.phase)
        && matches!(status.phase, Phase::Healthy | Phase::Failed | Phase::RolledBack | Phase::Cancelled);
    let (rollout, entries): (Vec<_>, Vec<_>) =
        revision.audit_trail().into_iter().partition(|one| one.outcome.is_some());
    let entries =
        entries.into_iter().zip(&status.audit).filter(|(_, entry)| stored.is_none_or(|old| !old.audit.contains(entry)));
    let records = rollout.into_iter().filter(|_| has_ended).chain(entries.map(|(record, _)| record));
    let mut happenings: Vec<_> = records.map(|record| Happening::Audited(Box::new(record))).collect();
    if revision.has_deployed() && revision.spec.restores.is_none() {
        let times = status.completed_at.zip(revision.spec.committed_at).filter(|_| has_ended && revision.is_good());
        let was_bad = stored_phase.is_some() && stored.is_some_and(is_bad);
        happenings.extend(stored_phase.is_none().then_some(Happening::Deployed));
        happenings.extend(times.map(|(ended, committed)| Happening::Delivered(ended.since(committed))));
        happenings.extend((is_bad(status) && !was_bad).then_some(Happening::Failed));
    }
    happenings
}

fn is_bad(status: &RevisionStatus) -> bool {
    let is_fault = |name: &str| ![reason::SUPERSEDED, reason::APPROVAL_STALE].contains(&name);
    status.failure.as_ref().is_some_and(|failure| is_fault(&failure.reason))
        || status.failed_after_rollout.is_some()
        || matches!(status.phase, Phase::RollingBack | Phase::RolledBack)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const TIME: &str = "2027-01-01T00:01:00Z";

    /// What each of these statuses tells after the one before it.
    fn told(statuses: &[Value]) -> Vec<String> {
        let spec = json!({"applicationRef": {"name": "web"}, "sequence": 1, "source": {}, "desiredStateHash": "", "committedAt": "2027-01-01T00:00:00Z"});
        let (mut stored, mut all) = (None, Vec::new());
        for mut status in statuses.iter().cloned() {
            status["progress"] = json!({"operation": "Upgrade", "stages": 1, "applied": 1, "since": TIME});
            let revision: Revision =
                serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap();
            all.extend(since(stored.as_ref(), &revision).into_iter().map(|happening| match happening {
                Happening::Audited(record) => format!("{} {:?}", record.action, record.outcome),
                other => format!("{other:?}"),
            }));
            stored = revision.status;
        }
        all
    }

    #[test]
    fn a_release_that_fails_late_and_is_rolled_back_counts_once_each() {
        let (mark, audit) = (
            json!({"time": TIME, "reason": "", "message": ""}),
            json!([{"time": TIME, "action": "FailureAfterRollout"}]),
        );
        let marked = |phase| json!({"phase": phase, "completedAt": TIME, "failedAfterRollout": mark, "audit": audit});
        let healthy = json!({"phase": "Healthy", "completedAt": TIME});
        let statuses = [
            json!({"phase": "Applying"}),
            healthy.clone(),
            healthy,
            marked("Healthy"),
            marked("RollingBack"),
            marked("RolledBack"),
        ];
        let wanted = [
            "Deployed",
            "Sync Some(Healthy)",
            "Delivered(60s)",
            "FailureAfterRollout None",
            "Failed",
            "Sync Some(RolledBack)",
        ];
        assert_eq!(told(&statuses), wanted);
    }
}
