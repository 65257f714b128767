//! Following a rollout to its outcome.

use std::time::{Duration, Instant};

use ksync_api::{HealthState, Phase, Revision, SyncState, reason};

use crate::{Client, Result, State, name_of};

/// How long a diagnosis must last before it counts as the outcome, without waiting for the health timeout.
const DIAGNOSIS_GRACE: Duration = Duration::from_secs(15);

/// What was asked of the Revision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Nothing: the rollout needs no approval, or already has one.
    Watch,
    Approval {
        digest: String,
    },
    /// An approval of a plan that conflicts block.
    Force {
        digest: String,
    },
    Repair {
        digest: String,
        repairs: i32,
    },
    Retry {
        after_attempt: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The controller has not acted on the request, so the status still describes the time before it.
    Requested,
    Running,
    Ended(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Healthy,
    /// The rollout failed after it had begun.
    Failed,
    /// The rollout failed, and the failure policy or a person rolls it back.
    RolledBack,
    /// The plan cannot be applied, so nothing was.
    Blocked,
    /// Something other than this Revision's rollout stops the Application.
    Stalled,
    /// The plan is not the one that was approved.
    PlanChanged,
    NeedsApproval,
    Superseded,
    Suspended,
    /// A freeze holds the plan until it ends.
    Frozen,
    /// A root cause is known and has lasted. The rollout may still be running.
    Degraded,
}

/// Follows one Revision. Give it each new state until it has ended.
pub struct Follower {
    request: Request,
    diagnosed_since: Option<Instant>,
    /// The reason of the stall at the first observation, once there has been one.
    first_stall: Option<Option<String>>,
}

impl Follower {
    pub fn new(request: Request) -> Self {
        Self { request, diagnosed_since: None, first_stall: None }
    }

    pub fn observe(&mut self, state: &State, revision: &Revision, now: Instant) -> Progress {
        let is_diagnosed = state.is_diagnosed() && revision.has_begun();
        self.diagnosed_since = is_diagnosed.then(|| self.diagnosed_since.unwrap_or(now));
        let is_stuck = self.diagnosed_since.is_some_and(|since| now.duration_since(since) >= DIAGNOSIS_GRACE);
        // A stall from before the request, such as a broken newer commit, may not stop this Revision.
        let stall = state.stalled().map(|stalled| stalled.reason.clone());
        let is_newly_stalled = *self.first_stall.get_or_insert_with(|| stall.clone()) != stall && stall.is_some();
        match self.outcome(state, revision, is_newly_stalled).or(is_stuck.then_some(Outcome::Degraded)) {
            Some(outcome) => Progress::Ended(outcome),
            None if self.is_unanswered(revision) => Progress::Requested,
            None => Progress::Running,
        }
    }

    fn is_unanswered(&self, revision: &Revision) -> bool {
        revision.status.as_ref().is_some_and(|status| match &self.request {
            Request::Watch => false,
            Request::Approval { .. } => status.phase == Phase::AwaitingApproval,
            Request::Force { digest } => status.approval.as_ref().is_none_or(|used| used.plan_digest != *digest),
            Request::Repair { repairs, .. } => status.drift.is_some() && status.repairs == *repairs,
            Request::Retry { after_attempt } => status.phase == Phase::Failed && status.attempts <= *after_attempt,
        })
    }

    fn outcome(&self, state: &State, revision: &Revision, is_newly_stalled: bool) -> Option<Outcome> {
        let status = revision.status.clone().unwrap_or_default();
        let is_superseded = state.latest.as_ref().is_some_and(|latest| latest.spec.sequence > revision.spec.sequence);
        let failure = failure_of(revision);
        if state.application.spec.suspend {
            return Some(Outcome::Suspended);
        }
        let overrides = revision.spec.approval.as_ref().map_or(&[][..], |approval| &approval.overrides);
        let is_held = state.frozen_rollout().is_some()
            || (matches!(self.request, Request::Repair { .. }) && self.is_unanswered(revision));
        if is_held && !is_superseded && state.status.frozen_by.iter().any(|freeze| !freeze.is_overridden_by(overrides))
        {
            return Some(Outcome::Frozen);
        }
        match &self.request {
            Request::Force { digest } if !is_superseded && self.is_unanswered(revision) => {
                return status.plan.is_some_and(|plan| plan.digest != *digest).then_some(Outcome::PlanChanged);
            }
            // The Application's status is from before the rollout.
            Request::Force { .. }
                if revision.is_good() && state.stalled().is_some_and(|stalled| stalled.reason == reason::CONFLICT) =>
            {
                return None;
            }
            Request::Retry { .. } if self.is_unanswered(revision) => {
                return is_superseded.then_some(Outcome::Superseded);
            }
            Request::Repair { digest, repairs } => match &status.drift {
                Some(drift) if drift.digest == *digest => return is_newly_stalled.then_some(failure),
                Some(_) if status.repairs == *repairs => return Some(Outcome::PlanChanged),
                None if state.status.sync.state == SyncState::Drifted => return None,
                _ => {}
            },
            _ => {}
        }
        match status.phase {
            Phase::Healthy if is_superseded || has_caught_up(state) => Some(Outcome::Healthy),
            Phase::RollingBack | Phase::RolledBack => Some(failure),
            Phase::Failed => (is_superseded || state.stalled().is_some()).then_some(failure),
            Phase::Cancelled => Some(Outcome::Superseded),
            _ if is_superseded => Some(Outcome::Superseded),
            Phase::AwaitingApproval => {
                let planned = status.plan.as_ref().map(|plan| &plan.digest);
                let approved = revision.spec.approval.as_ref().map(|approval| &approval.plan_digest);
                match &self.request {
                    Request::Approval { digest } if planned != Some(digest) => Some(Outcome::PlanChanged),
                    _ if planned != approved => Some(Outcome::NeedsApproval),
                    _ => is_newly_stalled.then_some(failure),
                }
            }
            _ => is_newly_stalled.then_some(failure),
        }
    }
}

/// The kind of failure, if the rollout ends badly in its current phase.
fn failure_of(revision: &Revision) -> Outcome {
    match revision.phase() {
        Phase::RollingBack | Phase::RolledBack => Outcome::RolledBack,
        Phase::Failed if revision.has_begun() => Outcome::Failed,
        Phase::Failed => Outcome::Blocked,
        _ => Outcome::Stalled,
    }
}

/// The Application's status is written after the Revision's, and the caller's next command will read it.
fn has_caught_up(state: &State) -> bool {
    let is_idle = matches!(state.status.sync.state, SyncState::Synced | SyncState::OutOfSync | SyncState::Drifted);
    (is_idle || state.stalled().is_some() || state.unread_git().is_some())
        && state.frozen_rollout().is_none()
        && matches!(state.status.health.state, HealthState::Healthy | HealthState::Suspended)
}

impl Client<'_> {
    /// What [`Follower::observe`] needs. The Revision costs a request only once it is no longer the newest.
    pub async fn state_with(&self, revision: &str) -> Result<(State, Revision)> {
        let state = self.state().await?;
        let revision = match state.latest.as_ref().filter(|latest| name_of(latest) == revision) {
            Some(latest) => latest.clone(),
            None => self.revision(revision).await?,
        };
        Ok((state, revision))
    }
}

#[cfg(test)]
mod tests {
    use ksync_api::ApprovalRequest;
    use serde_json::{Value, json};

    use super::Outcome::*;
    use super::Progress::*;
    use super::*;
    use crate::fixtures::*;

    fn once(request: Request, application: Value, status: Value) -> Progress {
        let revision = revision(1, "a", status);
        Follower::new(request).observe(&state(application, &revision), &revision, Instant::now())
    }

    fn synced() -> Value {
        json!({"sync": {"state": "Synced"}, "health": {"state": "Healthy"}})
    }

    #[test]
    fn a_rollout_is_healthy_only_once_the_application_says_so_too() {
        assert_eq!(once(Request::Watch, json!({"sync": {"state": "Applying"}}), applied("Healthy")), Running);
        assert_eq!(once(Request::Watch, synced(), applied("Healthy")), Ended(Healthy));
    }

    #[test]
    fn a_failure_is_final_only_when_no_attempt_is_left() {
        assert_eq!(once(Request::Watch, json!({}), applied("Failed")), Running);
        assert_eq!(once(Request::Watch, stalled("HookFailed"), applied("Failed")), Ended(Failed));
        assert_eq!(once(Request::Watch, stalled("Conflict"), json!({"phase": "Failed"})), Ended(Blocked));
        assert_eq!(once(Request::Watch, json!({}), applied("RollingBack")), Ended(RolledBack));
    }

    #[test]
    fn the_failure_from_before_a_retry_is_not_its_outcome() {
        let retry = |after_attempt| once(Request::Retry { after_attempt }, stalled("HookFailed"), applied("Failed"));
        assert_eq!([retry(1), retry(0)], [Requested, Ended(Failed)]);
    }

    #[test]
    fn a_plan_that_changes_after_its_approval_ends_the_wait() {
        assert_eq!(once(Request::Approval { digest: "d".into() }, json!({}), awaiting("new")), Ended(PlanChanged));
        assert_eq!(once(Request::Watch, json!({}), awaiting("d")), Ended(NeedsApproval));
        let repair = |status| once(Request::Repair { digest: "d".into(), repairs: 0 }, synced(), status);
        assert_eq!(repair(drifted("d", 0)), Requested);
        assert_eq!(repair(drifted("new", 0)), Ended(PlanChanged));
        assert_eq!(repair(drifted("new", 1)), Ended(Healthy));
    }

    #[test]
    fn only_a_stall_that_is_new_since_the_request_ends_the_wait() {
        let mut approved = revision(1, "a", awaiting("d"));
        approved.spec.approval =
            Some(ApprovalRequest { plan_digest: "d".into(), approved_by: "me".into(), ..ApprovalRequest::default() });
        let mut follower = Follower::new(Request::Approval { digest: "d".into() });
        let seen = ["RenderFailed", "RenderFailed", "Forbidden"]
            .map(|reason| follower.observe(&state(stalled(reason), &approved), &approved, Instant::now()));
        assert_eq!(seen, [Requested, Requested, Ended(Stalled)]);
    }

    #[test]
    fn a_newer_revision_or_a_suspension_ends_the_wait() {
        let running = revision(1, "a", applied("Observing"));
        let observe = |state| Follower::new(Request::Watch).observe(&state, &running, Instant::now());
        assert_eq!(observe(state(json!({}), &revision(2, "b", json!({})))), Ended(Superseded));
        assert_eq!(observe(suspended(state(json!({}), &running))), Ended(Suspended));
    }

    #[test]
    fn a_diagnosis_is_the_outcome_once_it_has_lasted_without_a_break() {
        let resource = json!({"apiVersion": "v1", "kind": "Secret", "name": "db"});
        let cause = json!({"reason": "MissingSecret", "resource": resource, "message": "", "chain": []});
        let running = revision(1, "a", applied("Observing"));
        let degraded = state(json!({"health": {"state": "Degraded"}, "diagnosis": [cause]}), &running);
        let recovering = state(json!({}), &running);
        let (mut follower, start) = (Follower::new(Request::Watch), Instant::now());
        let seen = [(&degraded, 0), (&recovering, 10), (&degraded, 20), (&degraded, 34), (&degraded, 35)]
            .map(|(state, second)| follower.observe(state, &running, start + Duration::from_secs(second)));
        assert_eq!(seen, [Running, Running, Running, Running, Ended(Degraded)]);
    }
}
