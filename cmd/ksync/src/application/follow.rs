//! Shows a rollout's progress, and how it ended.

use std::time::{Duration, Instant};

use anyhow::Result;
use ksync_api::Revision;
use ksync_client::follow::{Follower, Outcome as End, Progress, Request};
use ksync_client::{State, name_of};
use ksync_view::status::activity;

use super::poll::{self, Check, Poll};
use super::{App, Hint, problem};
use crate::exit::{Outcome, problem_if_timed_out};
use crate::output::{self, Text, style, words};

pub(crate) const NOT_STARTED: &str = "waiting for the controller to start";

#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct FollowFlags {
    /// Return as soon as the request is stored, without following the rollout
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// How long to wait; after a timeout, the rollout continues in the cluster
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = poll::duration)]
    pub(crate) timeout: Duration,
}

/// Follows the Revision and prints how it ended.
pub(crate) async fn follow(app: &App, poll: &mut Poll, name: &str, request: Request) -> Result<Outcome> {
    let (mut follower, mut last) = (Follower::new(request), None);
    let check = async || {
        let (state, revision) = app.client().state_with(name).await.hint(app)?;
        let check = match follower.observe(&state, &revision, Instant::now()) {
            Progress::Ended(end) => Check::Done(end),
            Progress::Requested => Check::Waiting(NOT_STARTED.to_owned()),
            Progress::Running => Check::Waiting(activity(&state)),
        };
        last = Some((state, revision));
        Ok(check)
    };
    let end = match poll.until(check).await {
        Ok(end) => end,
        Err(error) => return problem_if_timed_out(error),
    };
    if let Some((state, revision)) = last {
        output::print(&report(app, end, &state, &revision, poll.deadline.timeout))?;
    }
    Ok(Outcome::bad_if(end != Some(End::Healthy)))
}

/// `end` is `None` after a timeout.
fn report(app: &App, end: Option<End>, state: &State, revision: &Revision, timeout: Duration) -> Text {
    let (application, name) = (&app.name, name_of(revision));
    let command = |verb| app.command(verb, "");
    let read_again = format!("read it with {}, then approve it with {}", command("plan"), command("sync"));
    let fix = format!("fix the cause in the cluster or in git; {} waits until it is Healthy", command("wait"));
    let (headline, hint) = match end {
        Some(End::Healthy) => return success(application, state, revision),
        Some(End::Stalled) => return problem(state, &format!("{application} cannot be synced."), None),
        Some(End::RolledBack) => (format!("{name} failed, and ksync rolls it back."), "commit a fix".to_owned()),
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
            format!("{name} is not Healthy after {timeout:?}. {}", activity(state)),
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
    for caveat in [state.held(), state.stalled()].into_iter().flatten() {
        text.labelled("  ", style::WARNING, &format!("{}: ", caveat.reason), &caveat.message);
    }
    text
}
