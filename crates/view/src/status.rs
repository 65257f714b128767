//! An Application's state in words.

use ksync_api::{Phase, Revision, reason};
use ksync_client::{NextStep, State, name_of};

/// What is going on, in one line.
pub fn activity(state: &State) -> String {
    let Some(condition) = state.activity() else { return "waiting for the controller".to_owned() };
    // The Application's status is written after the Revision's, and may still ask for the approval that was given.
    let is_asking = [reason::AWAITING_APPROVAL, reason::CONFLICT].contains(&&*condition.reason);
    if let Some(latest) = state.latest.as_ref().filter(|latest| {
        is_asking
            && latest.status.iter().any(|status| status.approval.is_some() && status.failure.is_none())
            && latest.phase() != Phase::AwaitingApproval
    }) {
        return format!("{}: rolling out {}", reason::PROGRESSING, name_of(latest));
    }
    let mut line = format!("{}: {}", condition.reason, condition.message.lines().next().unwrap_or_default());
    let counts = state.status.resources;
    if counts.total > 0 && state.latest.as_ref().is_some_and(Revision::has_begun) {
        line = format!("{line} ({}/{} healthy)", counts.healthy, counts.total);
    }
    match state.status.diagnosis.first() {
        Some(cause) if cause.reason != condition.reason => format!("{line}; {} at {}", cause.reason, cause.resource),
        _ => line,
    }
}

/// The subcommand for a step, and what it does.
pub fn command_for(step: NextStep) -> (&'static str, &'static str) {
    match step {
        NextStep::Resume => ("resume", "lets it sync again"),
        NextStep::Approve => ("sync", "shows the plan and asks for approval"),
        NextStep::ReadBlockedPlan => ("plan", "shows what blocks the plan"),
        NextStep::Retry => ("retry", "tries again, if the fix is not a commit"),
        NextStep::ReadDrift => ("drift", "shows what was changed, and by whom"),
    }
}
