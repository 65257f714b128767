//! The audit trail. A Revision's rollout is read from its status, and all else is stored in `status.audit`.

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Operation, Phase, Revision, RevisionStatus, Time, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// When the controller acted on it.
    pub time: Time,
    /// What has happened.
    pub action: AuditAction,
    /// The authenticated user. Absent when ksync has acted by itself, or when no name was recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: String,
    /// The digest of the plan that the user has approved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
    /// The SyncWindow, as NAMESPACE/NAME.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: String,
    /// What it was about, in words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AuditAction {
    #[default]
    Sync,
    ForcedSync,
    Rollback,
    ForcedRollback,
    FailureAfterRollout,
    DriftRepair,
    Prune,
    Suspend,
    Resume,
    Freeze,
    Unfreeze,
    FreezeOverride,
    PromotionOverride,
    Retry,
}

impl AuditEntry {
    pub const LONGEST_DETAIL: usize = 512;
}

/// One line of the trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AuditRecord {
    pub time: Time,
    pub namespace: String,
    pub application: String,
    pub action: AuditAction,
    pub user: String,
    /// The phase, for a rollout.
    pub outcome: Option<Phase>,
    pub revision: String,
    pub commit: String,
    pub author: String,
    pub subject: String,
    pub digest: String,
    pub detail: String,
}

impl RevisionStatus {
    const MOST_AUDIT_ENTRIES: usize = 50;

    /// When the list is full, what ksync has done by itself goes first.
    pub fn add_to_audit(&mut self, entry: AuditEntry) {
        if self.audit.len() >= Self::MOST_AUDIT_ENTRIES {
            let is_routine = |old: &AuditEntry| old.action == AuditAction::DriftRepair && old.user.is_empty();
            self.audit.remove(self.audit.iter().position(is_routine).unwrap_or_default());
        }
        self.audit.push(entry);
    }
}

impl Revision {
    /// Whether it has begun a rollout that changes something.
    pub fn has_deployed(&self) -> bool {
        let Some(status) = &self.status else { return false };
        let is_unchanged = status.progress.as_ref().is_none_or(|progress| progress.operation == Operation::Unchanged);
        !is_unchanged || (self.has_begun() && status.approval.is_some())
    }

    /// Its rollout first, if it has had one.
    pub fn audit_trail(&self) -> Vec<AuditRecord> {
        let Some(status) = &self.status else { return Vec::new() };
        let record = |entry: &AuditEntry, outcome| AuditRecord {
            time: entry.time,
            namespace: self.namespace().unwrap_or_default(),
            application: self.spec.application_ref.name.clone(),
            action: entry.action,
            user: entry.user.clone(),
            outcome,
            revision: self.name_any(),
            commit: self.spec.source.version().unwrap_or_default().to_owned(),
            author: self.spec.author.clone(),
            subject: self.spec.subject.clone(),
            digest: entry.digest.clone(),
            detail: entry.detail.clone(),
        };
        let rollout = self.has_deployed().then(|| record(&self.rollout_entry(status), Some(status.phase)));
        let missing: Vec<_> =
            status.plan.iter().flat_map(crate::Plan::missing_evidence).map(ToString::to_string).collect();
        let overridden = (self.has_deployed() && !missing.is_empty()).then(|| AuditEntry {
            action: AuditAction::PromotionOverride,
            detail: missing.join("; "),
            ..self.rollout_entry(status)
        });
        overridden
            .map(|entry| record(&entry, None))
            .into_iter()
            .chain(rollout)
            .chain(status.audit.iter().map(|entry| record(entry, None)))
            .collect()
    }

    fn rollout_entry(&self, status: &RevisionStatus) -> AuditEntry {
        let (approval, restores) = (status.approval.as_ref(), self.spec.restores.as_ref());
        let action = match (restores, approval.is_some_and(|approval| approval.force)) {
            (None, false) => AuditAction::Sync,
            (None, true) => AuditAction::ForcedSync,
            (Some(_), false) => AuditAction::Rollback,
            (Some(_), true) => AuditAction::ForcedRollback,
        };
        let restored = restores.map(|restore| format!("to {}", restore.revision));
        let failure = status.failure.as_ref().filter(|_| status.phase != Phase::Healthy).map(ToString::to_string);
        let digest = approval.map(|approval| &approval.plan_digest).or(status.plan.as_ref().map(|plan| &plan.digest));
        AuditEntry {
            time: approval.map(|approval| approval.approved_at).or(status.started_at).unwrap_or_default(),
            action,
            user: approval.map(|approval| approval.approved_by.clone()).unwrap_or_default(),
            digest: digest.cloned().unwrap_or_default(),
            detail: restored.into_iter().chain(failure).collect::<Vec<_>>().join("; "),
            ..AuditEntry::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_by_self_heal_do_not_push_out_what_people_have_done() {
        let entry = |action, user: &str| AuditEntry { action, user: user.to_owned(), ..AuditEntry::default() };
        let mut status = RevisionStatus::default();
        status.add_to_audit(entry(AuditAction::DriftRepair, "alice"));
        (0..80).for_each(|_| status.add_to_audit(entry(AuditAction::DriftRepair, "")));
        status.add_to_audit(entry(AuditAction::Suspend, ""));
        assert_eq!(status.audit.len(), RevisionStatus::MOST_AUDIT_ENTRIES);
        assert_eq!((&*status.audit[0].user, status.audit[49].action), ("alice", AuditAction::Suspend));
    }
}
