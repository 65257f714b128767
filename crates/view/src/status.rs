//! An Application's state in words.

use ksync_api::Revision;
use ksync_client::{NextStep, State};

/// What is going on, in one line.
pub fn activity(state: &State) -> String {
    let Some(condition) = state.activity() else { return "waiting for the controller".to_owned() };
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
