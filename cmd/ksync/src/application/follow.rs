//! Shows a rollout's progress, and how it ended.

use std::time::{Duration, Instant};

use anyhow::Result;
use ksync_api::Revision;
use ksync_client::follow::{Follower, Outcome as End, Progress, Request};
use ksync_client::{State, name_of};
use ksync_view::status::activity;

use super::poll::{self, Check};
use super::{App, Ending, Hint, problem};
use crate::output::{Text, style, words};

pub(crate) const NOT_STARTED: &str = "waiting for the rollout to begin";

#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct FollowFlags {
    /// Return as soon as the request is stored, without following the rollout
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// How long to wait; after a timeout, the rollout continues in the cluster
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = poll::duration)]
    pub(crate) timeout: Duration,
}

/// Follows the Revision until it has ended.
pub(crate) async fn follow(app: &App, name: &str, request: Request) -> Result<Ending> {
    let (mut follower, mut last) = (Follower::new(request), None);
    let check = async || {
        let (state, revision) = app.client().state_with(name).await.hint(app)?;
        let progress = follower.observe(&state, &revision, Instant::now());
        let liveness = app.liveness(&state).await?;
        let stale = liveness.caveat().filter(|_| liveness.is_stopped());
        let line = stale
            .unwrap_or_else(|| if progress == Progress::Requested { NOT_STARTED.to_owned() } else { activity(&state) });
        last = Some((state, revision, line.clone()));
        Ok(if let Progress::Ended(end) = progress { Check::Done(end) } else { Check::Waiting(line) })
    };
    let end = match app.poll().until(check).await {
        Ok(end) => end,
        Err(error) => return Ending::if_timed_out(app, error),
    };
    let (state, revision, line) = last.ok_or_else(|| app.deadline.unanswered())?;
    let text = report(app, end, &state, &revision, &line);
    Ok(if end == Some(End::Healthy) { Ending::fine } else { Ending::problem }(app, &state, word(end), &text))
}

fn word(end: Option<End>) -> &'static str {
    match end {
        Some(End::Healthy) => "Healthy",
        Some(End::Failed) => "Failed",
        Some(End::RolledBack) => "RolledBack",
        Some(End::Blocked) => "Blocked",
        Some(End::Stalled) => "Stalled",
        Some(End::PlanChanged) => "PlanChanged",
        Some(End::NeedsApproval) => "NeedsApproval",
        Some(End::Superseded) => "Superseded",
        Some(End::Suspended) => "Suspended",
        Some(End::Frozen) => "Frozen",
        Some(End::Degraded) => "Degraded",
        None => "TimedOut",
    }
}

/// `end` is `None` after a timeout.
fn report(app: &App, end: Option<End>, state: &State, revision: &Revision, last_line: &str) -> Text {
    let (application, name) = (&app.name, name_of(revision));
    let command = |verb| app.command(verb, "");
    let read_again = format!("read it with {}, then approve it with {}", command("plan"), command("sync"));
    let fix = format!("fix the cause in the cluster or in git; {} waits until it is Healthy", command("wait"));
    let (headline, hint) = match end {
        Some(End::Healthy) => return success(application, state, revision),
        Some(End::RolledBack) => (format!("{name} failed, and ksync rolls it back."), "commit a fix".to_owned()),
        Some(End::Blocked | End::Failed | End::Stalled) if state.conflicted().is_some() => (
            format!("{name} is blocked by fields that someone else has set."),
            format!(
                "{} shows them, and {} takes them",
                command("plan"),
                app.command(if revision.spec.restores.is_some() { "rollback" } else { "sync" }, "--force")
            ),
        ),
        Some(End::Stalled) => return problem(state, &format!("{application} cannot be synced."), None),
        Some(End::Frozen) => (
            format!(
                "{application} is frozen {}.",
                state.status.frozen_by.first().map(ToString::to_string).unwrap_or_default()
            ),
            "the plan is applied when the freeze ends".to_owned(),
        ),
        Some(End::Failed) => {
            (format!("{name} failed."), format!("commit a fix, or run {} or {}", command("retry"), command("rollback")))
        }
        Some(End::Blocked) => {
            (format!("{name} is blocked, so nothing was applied."), format!("{} shows what blocks it", command("plan")))
        }
        Some(End::PlanChanged) => {
            (format!("The plan of {name} changed after it was read, so nothing was applied."), read_again)
        }
        Some(End::NeedsApproval) => (format!("The plan of {name} waits for approval."), read_again),
        Some(End::Superseded) => (
            format!("{name} was superseded by {}.", state.latest.as_ref().map_or("a newer Revision", name_of)),
            format!("{} shows what happens next", command("plan")),
        ),
        Some(End::Suspended) => {
            (format!("{application} was suspended."), format!("{} lets it continue", command("resume")))
        }
        Some(End::Degraded) if revision.is_good() => (format!("{application} is Degraded."), fix),
        Some(End::Degraded) => {
            (format!("{application} is Degraded. The rollout of {name} continues in the cluster."), fix)
        }
        None => (
            format!("{name} is not Healthy after {:?}. {last_line}", app.deadline.timeout),
            format!("the rollout continues in the cluster; {} waits until it ends", command("wait")),
        ),
    };
    let has_failed = matches!(end, Some(End::Failed | End::RolledBack | End::Blocked));
    let failure = revision.status.as_ref().filter(|_| has_failed).and_then(|status| status.failure.clone());
    let mut text = problem(state, &headline, failure);
    if let Some((_, plan)) = state.awaiting_approval().filter(|_| end == Some(End::NeedsApproval)) {
        for warning in &plan.warnings {
            text.labelled("  ", style::WARNING, "warning: ", warning);
        }
    }
    text.end().labelled("", style::HINT, "next: ", hint);
    text
}

fn success(application: &str, state: &State, revision: &Revision) -> Text {
    let mut text = Text::new();
    text.add(style::GOOD, format_args!("{application} is Healthy"))
        .plain(format_args!(" at {}.", words::source(revision)));
    text.end();
    for caveat in [state.held(), state.stalled(), state.git_outage()].into_iter().flatten() {
        text.labelled("  ", style::WARNING, &format!("{}: ", caveat.reason), &caveat.message);
    }
    text
}
