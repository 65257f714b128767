//! What a pass has found, and the status and Events that follow from it. Pure.

use ksync_api::{
    Application, ApplicationStatus, Cause, Condition, Failure, HealthState, HealthStatus, ManagedKind, ResourceCounts,
    SyncState, SyncStatus, Time, keys, reason,
};
use ksync_manifest::Redactor;
use kube::ResourceExt;

use super::history::{History, is_synced};
use super::wanted::{Wanted, version};
use crate::conditions::Conditions;
use crate::events::Event;

#[derive(Clone, Default)]
pub(super) struct Health {
    pub(super) state: HealthState,
    pub(super) counts: ResourceCounts,
    pub(super) causes: Vec<Cause>,
    /// Whether there are more causes than a status holds.
    pub(super) is_truncated: bool,
    /// Whether a cause says more than that something is not ready yet.
    pub(super) is_explained: bool,
}

/// Starts out with the stored facts, so that what a pass does not look at stays as it is.
#[derive(Clone, Default)]
pub(super) struct Report {
    pub(super) sync: SyncState,
    pub(super) health: Health,
    pub(super) desired_commit: Option<String>,
    deployed_commit: Option<String>,
    pub(super) latest_revision: Option<String>,
    pub(super) service_account: Option<String>,
    pub(super) managed_kinds: Vec<ManagedKind>,
    /// Every text passes through this before it is stored.
    pub(super) secrets: Redactor,
    /// What has gone wrong, and whether it takes a person to mend it.
    failure: Option<(Failure, bool)>,
    /// A failure that is over, but that no Healthy rollout has followed yet.
    earlier_failure: Option<Failure>,
    /// The rollback that holds git back.
    hold: Option<Failure>,
    /// What is under way or awaited.
    pub(super) activity: Option<Failure>,
    /// Why else the Application is not Ready.
    pub(super) notice: Option<Failure>,
    pub(super) unmet_dependency: Option<Failure>,
    pub(super) stale_watch: Option<Failure>,
}

impl Report {
    pub(super) fn new(application: &Application) -> Self {
        let stored = application.status.clone().unwrap_or_default();
        Self {
            health: Health {
                state: stored.state,
                counts: stored.resources,
                causes: stored.diagnosis,
                ..Health::default()
            },
            desired_commit: stored.desired_revision,
            deployed_commit: stored.deployed_revision,
            latest_revision: stored.latest_revision_name,
            service_account: stored.service_account_name,
            managed_kinds: stored.managed_kinds,
            ..Self::default()
        }
    }

    /// The first failure of a pass is the one reported, since later ones tend to follow from it.
    pub(super) fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert((failure, false));
    }

    pub(super) fn stall(&mut self, failure: Failure) {
        if self.failure.as_ref().is_none_or(|(_, is_stalled)| !is_stalled) {
            self.failure = Some((failure, true));
        }
    }

    /// An old Healthy must not stand when nothing can be seen.
    pub(super) fn lose_sight(&mut self, failure: Failure) {
        self.go_blind(HealthState::Unknown);
        let takes_a_person = failure.reason != reason::API_UNAVAILABLE;
        self.failure = Some((failure, takes_a_person));
    }

    pub(super) fn suspend(&mut self, message: String) {
        self.go_blind(HealthState::Suspended);
        (self.failure, self.notice) = (None, Some(Failure::new(reason::SUSPENDED, message)));
    }

    fn go_blind(&mut self, state: HealthState) {
        let total = self.health.counts.total;
        self.health = Health {
            state,
            counts: ResourceCounts { total, unknown: total, ..Default::default() },
            ..Health::default()
        };
        (self.sync, self.activity) = (SyncState::Unknown, None);
    }

    pub(super) fn progress(&mut self, sync: SyncState, message: String) {
        (self.sync, self.activity) = (sync, Some(Failure::new(reason::PROGRESSING, message)));
        if matches!(self.health.state, HealthState::Healthy | HealthState::Unknown) {
            self.health.state = HealthState::Progressing;
        }
    }

    /// Adds what follows from the Revisions as the pass leaves them.
    pub(super) fn sum_up(&mut self, history: &History, wanted: Option<&Wanted>) {
        let Some(newest) = history.newest() else { return };
        self.latest_revision = newest.metadata.name.clone();
        self.earlier_failure =
            history.last_failure().filter(|failure| failure.reason != reason::APPROVAL_STALE).cloned();
        let in_git = wanted.filter(|wanted| wanted.state.hash == newest.spec.desired_state_hash);
        if is_synced(newest) && (wanted.is_some() || newest.spec.restores.is_some() || !newest.is_good()) {
            // A commit that changes nothing here is deployed as soon as it is seen.
            self.deployed_commit = version(in_git.map_or(&newest.spec.source, |wanted| &wanted.source));
        }
        if let Some(restore) = newest.spec.restores.as_ref().filter(|_| in_git.is_none()) {
            let by = restore.requested_by.as_deref().unwrap_or("the failure policy");
            let why = history
                .undone()
                .and_then(|undone| undone.status.as_ref()?.failure.as_ref())
                .filter(|failure| failure.reason != reason::SUPERSEDED);
            let why = why.map(|failure| format!(" after {failure}")).unwrap_or_default();
            let (reason, done) =
                if newest.is_good() { (reason::ROLLED_BACK, "rolled") } else { (reason::ROLLING_BACK, "rolling") };
            let message = format!(
                "{done} back to {} by {by}{why}. This holds until a commit changes the desired state",
                restore.revision
            );
            self.hold = Some(Failure::new(reason, message));
            if self.sync == SyncState::Synced {
                self.sync = SyncState::OutOfSync;
            }
        }
        if wanted.is_none() && self.sync == SyncState::Synced {
            self.sync = SyncState::Unknown;
        }
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.secrets.redact(text).into_owned()
    }

    pub(super) fn redacted(&self, failure: &Failure) -> Failure {
        Failure::new(&failure.reason, self.redact(&failure.message))
    }

    /// The status, and the Events that tell how it differs from the stored one.
    pub(super) fn status(&self, application: &Application, now: Time) -> (ApplicationStatus, Vec<Event>) {
        let stored = application.status.clone().unwrap_or_default();
        let builder = Conditions { stored: &stored.conditions, generation: application.metadata.generation, now };
        let make =
            |kind, holds, about: &Failure| builder.make(kind, holds, &about.reason, &self.redact(&about.message));
        let redacted = |cause: &Cause| Cause {
            message: self.redact(&cause.message),
            hint: self.redact(&cause.hint),
            ..cause.clone()
        };
        let diagnosis: Vec<_> = self.health.causes.iter().map(redacted).collect();

        let (headline, is_warning) = self.headline();
        let mut ready = make(Condition::READY, headline.reason == reason::HEALTHY, &headline);
        if self.health.is_truncated && self.is_diagnosis_news() {
            ready.message = format!("{} (status.diagnosis is truncated to {} causes)", ready.message, Cause::LIMIT);
        }
        let mut events = self.diagnosed(&stored, &diagnosis);
        // An unrelated commit changes no headline, and so sends no Event.
        if let Some(is_warning) = is_warning.filter(|_| builder.is_news(&ready)) {
            events.push(Event { is_warning, reason: ready.reason.clone(), message: ready.message.clone() });
        }
        let met = Failure::new(reason::DEPENDENCIES_READY, "no rollout waits for a dependency");
        let dependencies = (!application.spec.depends_on.is_empty()).then(|| {
            make(
                Condition::DEPENDENCIES_READY,
                self.unmet_dependency.is_none(),
                self.unmet_dependency.as_ref().unwrap_or(&met),
            )
        });
        let stalled = self
            .failure
            .as_ref()
            .filter(|(_, is_stalled)| *is_stalled)
            .map(|(failure, _)| make(Condition::STALLED, true, failure));
        let reconciling = self
            .activity
            .as_ref()
            .filter(|_| stalled.is_none())
            .map(|activity| make(Condition::RECONCILING, true, activity));

        let watching = self.stale_watch.as_ref().map(|stale| make(Condition::WATCHING, false, stale));

        let top_cause = diagnosis
            .first()
            .filter(|_| self.is_diagnosis_news())
            .map(|cause| format!("{}: {}", cause.reason, cause.resource));
        let status = ApplicationStatus {
            state: self.health.state,
            sync: SyncStatus { state: self.sync },
            health: HealthStatus { state: self.health.state },
            desired_revision: self.desired_commit.clone(),
            deployed_revision: self.deployed_commit.clone(),
            latest_revision_name: self.latest_revision.clone(),
            service_account_name: self.service_account.clone(),
            resources: self.health.counts,
            managed_kinds: self.managed_kinds.clone(),
            top_cause: top_cause.or_else(|| {
                self.failure
                    .as_ref()
                    .map(|(failure, _)| failure)
                    .or(self.hold.as_ref())
                    .map(|failure| failure.reason.clone())
            }),
            diagnosis,
            last_handled_request: application.annotations().get(keys::REQUESTED_AT).cloned(),
            notified: stored.notified.clone(),
            observed_generation: application.metadata.generation,
            conditions: [Some(ready), dependencies, reconciling, stalled, watching].into_iter().flatten().collect(),
        };
        (status, events)
    }

    fn first_cause(&self) -> Option<Failure> {
        self.health
            .causes
            .first()
            .map(|cause| Failure::new(&cause.reason, format!("{}: {}", cause.summary, cause.message)))
    }

    /// The first cause, if the Application is Degraded.
    pub(super) fn fault(&self) -> Option<Failure> {
        self.first_cause().filter(|_| self.health.state == HealthState::Degraded)
    }

    /// What the Ready condition says, and if that is worth an Event, whether it is a warning.
    fn headline(&self) -> (Failure, Option<bool>) {
        if let Some((failure, _)) = &self.failure {
            return (failure.clone(), Some(true));
        }
        if let Some(hold) = &self.hold {
            return (hold.clone(), (hold.reason == reason::ROLLED_BACK).then_some(true));
        }
        if let Some(present) = self.fault().or_else(|| self.activity.clone()) {
            let earlier = self.earlier_failure.as_ref().filter(|earlier| **earlier != present);
            let Some(earlier) = earlier else { return (present, None) };
            return (
                Failure::new(
                    &earlier.reason,
                    format!("{}. The last failure was: {}", present.message, earlier.message),
                ),
                None,
            );
        }
        if let Some(notice) = &self.notice {
            return (notice.clone(), (notice.reason == reason::SUSPENDED).then_some(false));
        }
        if self.health.state == HealthState::Healthy && self.sync == SyncState::Synced {
            let name = self.latest_revision.as_deref().unwrap_or_default();
            return (Failure::new(reason::HEALTHY, format!("{name} is Synced and Healthy")), Some(false));
        }
        (self.first_cause().unwrap_or_else(|| Failure::new(reason::PROGRESSING, "not Synced and Healthy yet")), None)
    }

    /// That something is not ready yet is no news during a rollout.
    fn is_diagnosis_news(&self) -> bool {
        self.health.is_explained || self.health.state == HealthState::Degraded
    }

    fn diagnosed(&self, stored: &ApplicationStatus, diagnosis: &[Cause]) -> Vec<Event> {
        // What was stored while it was no news has had no Event yet.
        let was_told = stored.top_cause.as_ref().is_some_and(|cause| cause.contains(": "));
        let is_known = |cause: &Cause| {
            was_told && stored.diagnosis.iter().any(|old| old.reason == cause.reason && old.resource == cause.resource)
        };
        let event = |cause: &Cause| {
            let hint = if cause.hint.is_empty() { String::new() } else { format!(" Hint: {}", cause.hint) };
            let origin = cause.origin.as_ref().map(|origin| format!(" Origin: {origin}")).unwrap_or_default();
            Event::warning(
                reason::DIAGNOSED,
                format!("{} ({}): {}.{hint}{origin}", cause.reason, cause.summary, cause.message.trim_end_matches('.')),
            )
        };
        diagnosis.iter().filter(|cause| self.is_diagnosis_news() && !is_known(cause)).map(event).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Time {
        Time(jiff::Timestamp::from_second(second).unwrap())
    }

    fn degraded() -> Report {
        let cause = Cause {
            reason: "MissingSecret".to_owned(),
            message: "password is hunter2222".to_owned(),
            ..Cause::default()
        };
        let mut report = Report {
            health: Health { state: HealthState::Degraded, causes: vec![cause], ..Health::default() },
            ..Report::default()
        };
        report.secrets.add("hunter2222");
        report
    }

    #[test]
    fn the_same_findings_later_give_the_same_status_and_no_event() {
        let mut report = degraded();
        report.stall(Failure::new(reason::HEALTH_TIMEOUT, "timed out"));
        let (first, events) = report.status(&Application::default(), at(1));
        assert_eq!(
            events.iter().map(|event| &*event.reason).collect::<Vec<_>>(),
            [reason::DIAGNOSED, reason::HEALTH_TIMEOUT]
        );
        let application = Application { status: Some(first.clone()), ..Application::default() };
        assert_eq!(report.status(&application, at(2)), (first, Vec::new()));
    }

    #[test]
    fn no_secret_reaches_the_status_or_an_event() {
        let (status, events) = degraded().status(&Application::default(), at(1));
        assert!(!format!("{status:?}{events:?}").contains("hunter2222"));
    }

    #[test]
    fn ready_keeps_the_last_failure_while_the_next_rollout_runs() {
        let mut report =
            Report { earlier_failure: Some(Failure::new(reason::HOOK_FAILED, "exit 1")), ..Report::default() };
        report.progress(SyncState::Applying, "rolling out".to_owned());
        let (status, events) = report.status(&Application::default(), at(1));
        assert_eq!((&*status.conditions[0].reason, events.len()), (reason::HOOK_FAILED, 0));
    }
}
