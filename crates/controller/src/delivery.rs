//! What the metrics know of one Application, and the audit log.

use std::time::{Duration, Instant};

use ksync_api::{ApplicationStatus, AuditRecord, Condition, HealthState, SyncState};
use ksync_rollout::Happening;

use crate::runtime::counters::word;

/// The totals count from the start of the controller.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) sync: SyncState,
    pub(crate) health: HealthState,
    pub(crate) is_stalled: bool,
    pub(crate) is_frozen: bool,
    pub(crate) cause: Option<String>,
    pub(crate) deployments: u64,
    pub(crate) failures: u64,
    pub(crate) lead_time: Total,
    pub(crate) recovery: Total,
    degraded_since: Option<Instant>,
    /// Whether a reconcile has come to its end.
    pub(crate) is_reported: bool,
}

#[derive(Default)]
pub(crate) struct Total {
    pub(crate) count: u64,
    pub(crate) time: Duration,
}

impl Total {
    fn add(&mut self, time: Duration) {
        (self.count, self.time) = (self.count + 1, self.time + time);
    }
}

impl Summary {
    pub(crate) fn update(&mut self, status: &ApplicationStatus) {
        let reason = status.reported_cause().map(|cause| &cause.reason).or(status.top_cause.as_ref());
        (self.sync, self.health, self.cause) =
            (status.sync.state, status.health.state, reason.map(|reason| word(reason)));
        self.is_stalled = Condition::find(&status.conditions, Condition::STALLED).is_some();
        self.is_frozen = !status.frozen_by.is_empty();
        match self.health {
            HealthState::Degraded => _ = self.degraded_since.get_or_insert_with(Instant::now),
            HealthState::Healthy => {
                self.degraded_since.take().into_iter().for_each(|since| self.recovery.add(since.elapsed()))
            }
            _ => {}
        }
    }

    pub(crate) fn note(&mut self, happening: Happening) {
        match happening {
            Happening::Audited(record) => log(&record),
            Happening::Deployed => self.deployments += 1,
            Happening::Delivered(lead_time) => self.lead_time.add(lead_time),
            Happening::Failed => self.failures += 1,
        }
    }
}

fn log(record: &AuditRecord) {
    let AuditRecord {
        time,
        namespace,
        application,
        action,
        user,
        outcome,
        revision,
        commit,
        author,
        subject,
        digest,
        detail,
    } = record;
    let (time, action, outcome) =
        (time.0.to_string(), action.to_string(), outcome.map(|phase| phase.to_string()).unwrap_or_default());
    tracing::info!(
        target: "audit",
        time, namespace, application, action, user, outcome, revision, commit, author, subject, digest, detail,
        "audit"
    );
}
