//! What an Application and its newest Revision say at one moment.

use ksync_api::{
    Application, ApplicationStatus, Condition, Failure, HealthState, Phase, Plan, Revision, SyncState, reason,
};

pub struct State {
    pub application: Application,
    /// The Application's status; empty until the controller writes one.
    pub status: ApplicationStatus,
    pub latest: Option<Revision>,
}

/// What there is to show when someone asks for the plan.
pub enum Pending<'a> {
    /// The newest Revision, which is not deployed and Healthy yet. It may have no plan.
    Rollout(&'a Revision),
    /// The repair of drift from the deployed Revision.
    Repair(&'a Revision, &'a Plan),
    /// The newest Revision is deployed, and nothing differs.
    Nothing(&'a Revision),
    /// No plan describes the present commit and spec, and why, if that is known.
    Unplanned(Option<Failure>),
}

pub fn name_of(revision: &Revision) -> &str {
    revision.metadata.name.as_deref().unwrap_or_default()
}

impl State {
    pub fn new(application: Application, latest: Option<Revision>) -> Self {
        Self { status: application.status.clone().unwrap_or_default(), application, latest }
    }

    /// Whether the status describes the present spec.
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

    pub fn unmet_dependency(&self) -> Option<&Condition> {
        self.condition(Condition::DEPENDENCIES_READY).filter(|condition| !condition.is_true())
    }

    pub fn is_diagnosed(&self) -> bool {
        self.status.health.state == HealthState::Degraded && !self.status.diagnosis.is_empty()
    }

    /// Whether the controller has said all that it will about the plan, for now.
    pub fn is_planned(&self) -> bool {
        let decided = |revision: &Revision| !matches!(revision.phase(), Phase::Pending | Phase::Planning);
        self.application.spec.suspend
            || self.stalled().is_some()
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

    /// What is going on, in one line.
    pub fn activity(&self) -> String {
        let conditions =
            [self.unmet_dependency(), self.condition(Condition::RECONCILING), self.condition(Condition::READY)];
        let Some(condition) = conditions.into_iter().flatten().next() else {
            return "waiting for the controller".to_owned();
        };
        let mut line = format!("{}: {}", condition.reason, condition.message.lines().next().unwrap_or_default());
        let counts = self.status.resources;
        if counts.total > 0 && self.latest.as_ref().is_some_and(Revision::has_begun) {
            line = format!("{line} ({}/{} healthy)", counts.healthy, counts.total);
        }
        match self.status.diagnosis.first() {
            Some(cause) if !line.contains(&cause.reason) => format!("{line}; {} at {}", cause.reason, cause.resource),
            _ => line,
        }
    }

    /// What stops the Application that is no fault of a live object, such as a template that does not render.
    pub fn failure(&self) -> Option<Failure> {
        let status = &self.status;
        let unready = Condition::find(&status.conditions, Condition::READY).filter(|ready| !ready.is_true());
        let is_unexplained = status.diagnosis.is_empty() && status.health.state != HealthState::Healthy;
        let obstacle = self.stalled().or(self.unmet_dependency()).or(unready.filter(|_| is_unexplained));
        obstacle
            .filter(|condition| status.diagnosis.iter().all(|cause| cause.reason != condition.reason))
            .map(|condition| Failure::new(&condition.reason, &condition.message))
    }

    pub fn pending(&self) -> Pending<'_> {
        let obstacle = self.stalled().or(self.unmet_dependency().filter(|_| !self.is_planned()));
        let obstacle = obstacle.map(|condition| Failure::new(&condition.reason, &condition.message));
        let Some(revision) = &self.latest else { return Pending::Unplanned(obstacle) };
        let status = revision.status.as_ref();
        // An obstacle that is not the Revision's own lies in a newer commit or spec, which its plan does not describe.
        let failure = status.and_then(|status| status.failure.as_ref());
        let is_own =
            obstacle.as_ref().is_none_or(|obstacle| failure.is_some_and(|failure| failure.reason == obstacle.reason));
        match status.and_then(|status| status.drift.as_ref()) {
            _ if !revision.is_good() && is_own => Pending::Rollout(revision),
            _ if obstacle.is_some() => Pending::Unplanned(obstacle),
            Some(drift) => Pending::Repair(revision, drift),
            None => Pending::Nothing(revision),
        }
    }

    /// The subcommand that moves things on, and what it does.
    pub fn next_step(&self) -> Option<(&'static str, &'static str)> {
        Some(match self.latest.as_ref()?.phase() {
            _ if self.application.spec.suspend => ("resume", "lets it sync again"),
            Phase::AwaitingApproval => ("sync", "shows the plan and asks for approval"),
            Phase::Failed if self.blocked().is_some() => ("plan", "shows what blocks the plan"),
            Phase::Failed if self.stalled().is_some() => ("retry", "tries again, if the fix is not a commit"),
            _ if self.status.sync.state == SyncState::Drifted => ("drift", "shows what was changed, and by whom"),
            _ => return None,
        })
    }
}
