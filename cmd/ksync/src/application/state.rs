//! What an Application and its newest Revision say at one moment.

use ksync_api::{Application, ApplicationStatus, Condition, Failure, HealthState, Phase, Plan, Revision, reason};

use crate::output::{Text, causes, style};

pub(crate) struct State {
    pub(crate) application: Application,
    /// The Application's status; empty until the controller writes one.
    pub(crate) status: ApplicationStatus,
    pub(crate) latest: Option<Revision>,
}

pub(crate) fn name_of(revision: &Revision) -> &str {
    revision.metadata.name.as_deref().unwrap_or_default()
}

impl State {
    pub(crate) fn new(application: Application, latest: Option<Revision>) -> Self {
        Self { status: application.status.clone().unwrap_or_default(), application, latest }
    }

    /// Whether the status describes the present spec.
    pub(crate) fn is_current(&self) -> bool {
        self.status.observed_generation == self.application.metadata.generation
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind).filter(|_| self.is_current())
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.condition(Condition::READY).is_some_and(Condition::is_true)
    }

    /// Why the Application needs a person.
    pub(crate) fn stalled(&self) -> Option<&Condition> {
        self.condition(Condition::STALLED).filter(|condition| condition.is_true())
    }

    /// Why the Application stays behind git after a rollback.
    pub(crate) fn held(&self) -> Option<&Condition> {
        self.condition(Condition::READY).filter(|condition| condition.reason == reason::ROLLED_BACK)
    }

    pub(crate) fn unmet_dependency(&self) -> Option<&Condition> {
        self.condition(Condition::DEPENDENCIES_READY).filter(|condition| !condition.is_true())
    }

    pub(crate) fn is_diagnosed(&self) -> bool {
        self.status.health.state == HealthState::Degraded && !self.status.diagnosis.is_empty()
    }

    /// Whether the controller has said all that it will about the plan, for now.
    pub(crate) fn is_planned(&self) -> bool {
        let decided = |revision: &Revision| !matches!(revision.phase(), Phase::Pending | Phase::Planning);
        self.application.spec.suspend
            || self.stalled().is_some()
            || (self.is_current() && self.latest.as_ref().is_some_and(decided))
    }

    /// The newest Revision and its plan, if that waits for approval.
    pub(crate) fn awaiting_approval(&self) -> Option<(&Revision, &Plan)> {
        let revision = self.latest.as_ref().filter(|revision| revision.phase() == Phase::AwaitingApproval)?;
        Some((revision, revision.status.as_ref()?.plan.as_ref()?))
    }

    /// The newest Revision and its plan, if that cannot be applied.
    pub(crate) fn blocked(&self) -> Option<(&Revision, &Plan)> {
        let revision = self.latest.as_ref().filter(|revision| revision.phase() == Phase::Failed)?;
        Some((revision, revision.status.as_ref()?.plan.as_ref()?)).filter(|_| !revision.has_begun())
    }

    /// What is going on, in one line.
    pub(crate) fn activity(&self) -> String {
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

    /// A headline, the failure behind it, and the diagnosis.
    pub(crate) fn bad_news(&self, headline: &str, failure: Option<Failure>) -> Text {
        let mut text = Text::new();
        text.add(style::BAD, headline).end();
        let stalled = self.stalled().map(|condition| Failure::new(&condition.reason, &condition.message));
        if let Some(failure) = failure.or(stalled) {
            text.labelled("  ", style::STRONG, &format!("{}: ", failure.reason), &failure.message);
        }
        if !self.status.diagnosis.is_empty() {
            text.end().append(&causes::trees(&self.status.diagnosis));
        }
        text
    }
}
