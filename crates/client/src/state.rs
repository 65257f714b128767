//! What an Application and its newest Revision say at one moment.

use ksync_api::{
    Application, ApplicationStatus, Condition, Failure, HealthState, Phase, Plan, Revision, SyncState, reason,
};

use crate::Refusal;

pub struct State {
    pub application: Application,
    /// The Application's status; empty until the controller writes one.
    pub status: ApplicationStatus,
    pub latest: Option<Revision>,
}

/// What there is to show when someone asks for the plan.
pub enum Pending<'a> {
    /// The newest Revision, whose rollout has not ended Healthy. It may have no plan.
    Rollout(&'a Revision),
    /// The repair of drift from the deployed Revision.
    Repair(&'a Revision, &'a Plan),
    /// The newest Revision is deployed, and nothing differs.
    Nothing(&'a Revision),
    /// No plan describes the current commit and spec, and why, if that is known.
    Unplanned(Option<Failure>),
}

/// What a person can do to move the Application forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextStep {
    Resume,
    Approve,
    ReadBlockedPlan,
    Retry,
    ReadDrift,
}

/// Refuses a request that a suspended Application would not act on.
pub fn require_active(application: &Application) -> Result<(), Refusal> {
    if application.spec.suspend {
        return Err(Refusal::Suspended { application: application_name(application) });
    }
    Ok(())
}

/// Whether the plan is blocked, and an approval with force would let it through.
pub fn is_forcible(plan: &Plan) -> bool {
    let mut blocked = plan.resources.iter().filter(|planned| planned.blocked.is_some()).peekable();
    blocked.peek().is_some() && blocked.all(|planned| planned.forcible)
}

pub(crate) fn application_name(application: &Application) -> String {
    application.metadata.name.clone().unwrap_or_default()
}

pub fn name_of(revision: &Revision) -> &str {
    revision.metadata.name.as_deref().unwrap_or_default()
}

impl State {
    pub fn new(application: Application, latest: Option<Revision>) -> Self {
        Self { status: application.status.clone().unwrap_or_default(), application, latest }
    }

    /// Whether the status describes the current spec.
    pub fn is_current(&self) -> bool {
        self.status.observed_generation == self.application.metadata.generation
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind).filter(|_| self.is_current())
    }

    pub fn is_ready(&self) -> bool {
        self.condition(Condition::READY).is_some_and(Condition::is_true)
    }

    /// Why the Application needs a person.
    pub fn stalled(&self) -> Option<&Condition> {
        self.condition(Condition::STALLED).filter(|condition| condition.is_true())
    }

    /// Why the Application stays behind git after a rollback.
    pub fn held(&self) -> Option<&Condition> {
        self.condition(Condition::READY).filter(|condition| condition.reason == reason::ROLLED_BACK)
    }

    /// What the newest commit still lacks for its promotion.
    pub fn awaited_promotion(&self) -> Option<&Condition> {
        self.condition(Condition::PROMOTED).filter(|condition| !condition.is_true())
    }

    pub fn unreachable_cluster(&self) -> Option<&Condition> {
        self.condition(Condition::READY).filter(|condition| condition.reason == reason::CLUSTER_UNREACHABLE)
    }

    pub fn unmet_dependency(&self) -> Option<&Condition> {
        self.condition(Condition::DEPENDENCIES_READY).filter(|condition| !condition.is_true())
    }

    /// Why some of the deployed objects could not be compared with the cluster, so that drift may go unseen.
    pub fn why_not_compared(&self) -> Option<&Condition> {
        const OBSTACLES: [&str; 10] = [
            reason::CLUSTER_UNREACHABLE,
            reason::API_UNAVAILABLE,
            reason::APPLY_REFUSED,
            reason::FORBIDDEN,
            reason::IMMUTABLE_FIELD,
            reason::SERVER_ERROR,
            reason::SERVICE_ACCOUNT_NOT_FOUND,
            reason::SERVICE_ACCOUNT_REQUIRED,
            reason::UNKNOWN_KIND,
            reason::WEBHOOK_UNAVAILABLE,
        ];
        // A suspension takes the place of any other reason in Ready.
        let ready = self.stalled().filter(|_| self.application.spec.suspend).or(self.condition(Condition::READY));
        let ready = ready.filter(|_| self.status.sync.state == SyncState::Unknown);
        ready.filter(|ready| OBSTACLES.contains(&&*ready.reason))
    }

    pub fn is_diagnosed(&self) -> bool {
        self.status.health.state == HealthState::Degraded && !self.status.diagnosis.is_empty()
    }

    /// Whether the controller has finished planning, with or without a plan.
    pub fn is_planned(&self) -> bool {
        let is_paused = self.application.spec.suspend && self.status.sync.state != SyncState::Planning;
        let decided = |revision: &Revision| is_paused || !matches!(revision.phase(), Phase::Pending | Phase::Planning);
        self.stalled().is_some()
            || self.unreachable_cluster().is_some()
            || self.condition(Condition::RECONCILING).is_some_and(|activity| {
                [reason::HOOK_RUNNING, reason::FROZEN, reason::AWAITING_PROMOTION, reason::AWAITING_ROLLOUT_STEP]
                    .contains(&&*activity.reason)
            })
            || (self.is_current() && self.latest.as_ref().is_some_and(decided))
    }

    /// The newest Revision and its plan, if that waits for approval.
    pub fn awaiting_approval(&self) -> Option<(&Revision, &Plan)> {
        let revision = self.latest.as_ref().filter(|revision| revision.phase() == Phase::AwaitingApproval)?;
        Some((revision, revision.status.as_ref()?.plan.as_ref()?))
    }

    /// The newest Revision and its plan, if that cannot be applied.
    pub fn blocked(&self) -> Option<(&Revision, &Plan)> {
        let revision = self.latest.as_ref().filter(|revision| revision.phase() == Phase::Failed)?;
        Some((revision, revision.status.as_ref()?.plan.as_ref()?)).filter(|_| !revision.has_begun())
    }

    /// The newest Revision and its plan, if nothing but fields in conflict blocks that.
    pub fn conflicted(&self) -> Option<(&Revision, &Plan)> {
        let revision = self.latest.as_ref().filter(|revision| !revision.is_good())?;
        let status = revision.status.as_ref()?;
        let is_conflict = status.failure.as_ref().is_some_and(|failure| failure.reason == reason::CONFLICT);
        Some((revision, status.plan.as_ref().filter(|plan| is_conflict && is_forcible(plan))?))
    }

    /// The newest Revision and its plan, if nothing but a freeze holds that.
    pub fn frozen_rollout(&self) -> Option<(&Revision, &Plan)> {
        self.condition(Condition::RECONCILING).filter(|activity| activity.reason == reason::FROZEN)?;
        let revision = self.latest.as_ref()?;
        Some((revision, revision.status.as_ref()?.plan.as_ref()?))
    }

    /// Since when git has not been read, and why.
    pub fn git_outage(&self) -> Option<&Condition> {
        self.condition(Condition::SOURCE_READY).filter(|condition| !condition.is_true())
    }

    /// The same, if it is all that keeps the Application from being known as Synced.
    pub fn unread_git(&self) -> Option<&Condition> {
        let is_at_rest =
            self.status.sync.state == SyncState::Unknown && self.latest.as_ref().is_some_and(Revision::is_good);
        self.git_outage().filter(|_| is_at_rest && self.stalled().is_none())
    }

    /// The condition that best says what is going on.
    pub fn activity(&self) -> Option<&Condition> {
        self.unmet_dependency().or(self.condition(Condition::RECONCILING)).or(self.condition(Condition::READY))
    }

    /// What stops the Application, if it is not a live object: for example, a template that does not render.
    pub fn failure(&self) -> Option<Failure> {
        let status = &self.status;
        let unready = Condition::find(&status.conditions, Condition::READY).filter(|ready| !ready.is_true());
        let is_unexplained = status.diagnosis.is_empty()
            && !matches!(status.health.state, HealthState::Healthy | HealthState::Suspended);
        let obstacle =
            self.stalled().or(self.unmet_dependency()).or(self.unread_git()).or(unready.filter(|_| is_unexplained));
        obstacle
            .filter(|condition| status.diagnosis.iter().all(|cause| cause.reason != condition.reason))
            .map(|condition| Failure::new(&condition.reason, &condition.message))
    }

    pub fn pending(&self) -> Pending<'_> {
        let open = self.latest.as_ref().filter(|latest| !latest.is_good() && self.is_current());
        let has_plan = open.is_some_and(|open| open.status.as_ref().is_some_and(|status| status.plan.is_some()));
        let obstacle = self
            .stalled()
            .or(self.why_not_compared())
            .or(self.unread_git())
            .or(self.unmet_dependency().filter(|_| !self.is_planned() && !has_plan));
        let obstacle = obstacle.map(|condition| Failure::new(&condition.reason, &condition.message));
        let Some(revision) = &self.latest else { return Pending::Unplanned(obstacle) };
        let status = revision.status.as_ref();
        // If the failure is not this Revision's, it comes from a newer commit or spec, which the plan does not cover.
        let failure = status.and_then(|status| status.failure.as_ref());
        let is_own =
            obstacle.as_ref().is_none_or(|obstacle| failure.is_some_and(|failure| failure.reason == obstacle.reason));
        match status.and_then(|status| status.drift.as_ref()) {
            // A rollback does not depend on git.
            _ if !revision.is_good() && (is_own || revision.spec.restores.is_some()) => Pending::Rollout(revision),
            _ if obstacle.is_some() => Pending::Unplanned(obstacle),
            Some(drift) => Pending::Repair(revision, drift),
            None => Pending::Nothing(revision),
        }
    }

    pub fn next_step(&self) -> Option<NextStep> {
        Some(match self.latest.as_ref()?.phase() {
            _ if self.application.spec.suspend => NextStep::Resume,
            Phase::AwaitingApproval if self.stalled().is_none() => NextStep::Approve,
            Phase::Failed if self.blocked().is_some() => NextStep::ReadBlockedPlan,
            Phase::Failed if self.stalled().is_some() => NextStep::Retry,
            _ if self.status.sync.state == SyncState::Drifted => NextStep::ReadDrift,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn conditions_about_an_older_spec_do_not_count() {
        let mut state = state(stalled("RenderFailed"), &revision(1, "a", awaiting("d")));
        assert!(state.stalled().is_some() && state.is_planned());
        state.application.metadata.generation = Some(2);
        assert!(state.stalled().is_none() && !state.is_planned());
    }

    #[test]
    fn a_plan_is_not_shown_as_pending_behind_a_commit_that_does_not_render() {
        let waiting = revision(1, "a", awaiting("d"));
        assert!(matches!(state(json!({}), &waiting).pending(), Pending::Rollout(_)));
        assert!(matches!(state(stalled("RenderFailed"), &waiting).pending(), Pending::Unplanned(Some(_))));
        assert!(matches!(state(json!({}), &revision(1, "a", drifted("d", 0))).pending(), Pending::Repair(..)));
    }
}
