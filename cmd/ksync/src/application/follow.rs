//! Following a rollout to its end.

use std::time::{Duration, Instant};

use anyhow::Result;
use ksync_api::{HealthState, Phase, Revision, SyncState};

use super::poll::{self, Look, Poll};
use super::{App, BadNews, State, name_of};
use crate::exit::Outcome;
use crate::output::{self, Text, style, words};

/// How long a diagnosis must stand before it is taken as the answer, ahead of the health timeout.
const DIAGNOSIS_PATIENCE: Duration = Duration::from_secs(15);

pub(crate) const NOT_TAKEN_UP: &str = "waiting for the controller to take it up";

#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct FollowFlags {
    /// Return once the request is written, without following the rollout
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// How long to wait; the rollout goes on in the cluster afterwards
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = poll::duration)]
    pub(crate) timeout: Duration,
}

/// What was asked of the Revision.
pub(crate) enum Request {
    /// Nothing: the rollout needs no approval, or has one.
    Watch,
    Approval {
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
enum End {
    Healthy,
    Failed,
    /// The plan is not the one that was approved.
    Stale,
    NeedsApproval,
    Superseded,
    Suspended,
    Degraded,
    TimedOut,
}

/// Follows the Revision and prints how it ended.
pub(crate) async fn follow(app: &App, poll: &mut Poll, name: &str, request: &Request) -> Result<Outcome> {
    let (mut last, mut diagnosed_since, mut first_stall) = (None, None, None);
    let look = async || {
        let state = app.state().await?;
        let revision = match state.latest.as_ref().filter(|latest| name_of(latest) == name) {
            Some(latest) => latest.clone(),
            None => app.revision(name).await?,
        };
        let diagnosed = state.is_diagnosed() && revision.has_begun();
        diagnosed_since = diagnosed.then(|| diagnosed_since.unwrap_or_else(Instant::now));
        let stuck = diagnosed_since.is_some_and(|since| since.elapsed() >= DIAGNOSIS_PATIENCE);
        // A stall that was there before the request, such as a broken newer commit, need not stop this Revision.
        let stall = state.stalled().map(|stalled| stalled.reason.clone());
        let newly_stalled = *first_stall.get_or_insert_with(|| stall.clone()) != stall && stall.is_some();
        let end = end(&state, &revision, request, newly_stalled).or(stuck.then_some(End::Degraded));
        let look = match end {
            Some(end) => Look::Done(end),
            // The status still tells of the time before the request.
            None if is_unanswered(&revision, request) => Look::Waiting(NOT_TAKEN_UP.to_owned()),
            None => Look::Waiting(state.activity()),
        };
        last = Some((state, revision));
        Ok(look)
    };
    let end = poll.until(look).await?.unwrap_or(End::TimedOut);
    if let Some((state, revision)) = last {
        output::print(&report(app, end, &state, &revision, poll.timeout))?;
    }
    Ok(Outcome::bad_if(end != End::Healthy))
}

fn is_unanswered(revision: &Revision, request: &Request) -> bool {
    revision.status.as_ref().is_some_and(|status| match request {
        Request::Watch => false,
        Request::Approval { .. } => status.phase == Phase::AwaitingApproval,
        Request::Repair { repairs, .. } => status.drift.is_some() && status.repairs == *repairs,
        Request::Retry { after_attempt } => status.phase == Phase::Failed && status.attempts <= *after_attempt,
    })
}

fn end(state: &State, revision: &Revision, request: &Request, newly_stalled: bool) -> Option<End> {
    let status = revision.status.clone().unwrap_or_default();
    let superseded = state.latest.as_ref().is_some_and(|latest| latest.spec.sequence > revision.spec.sequence);
    if state.application.spec.suspend {
        return Some(End::Suspended);
    }
    match request {
        Request::Retry { .. } if is_unanswered(revision, request) => {
            return superseded.then_some(End::Superseded);
        }
        Request::Repair { digest, repairs } => match &status.drift {
            Some(drift) if drift.digest != *digest && status.repairs == *repairs => return Some(End::Stale),
            Some(drift) if drift.digest != *digest => {}
            Some(_) => return newly_stalled.then_some(End::Failed),
            None if state.status.sync.state == SyncState::Drifted => return None,
            None => {}
        },
        _ => {}
    }
    match status.phase {
        Phase::Healthy if superseded || has_caught_up(state) => Some(End::Healthy),
        Phase::RollingBack | Phase::RolledBack => Some(End::Failed),
        Phase::Failed if superseded => Some(End::Failed),
        Phase::Cancelled => Some(End::Superseded),
        _ if superseded => Some(End::Superseded),
        Phase::Failed => state.stalled().map(|_| End::Failed),
        Phase::AwaitingApproval => {
            let planned = status.plan.as_ref().map(|plan| &plan.digest);
            let approved = revision.spec.approval.as_ref().map(|approval| &approval.plan_digest);
            match request {
                Request::Approval { digest } if planned != Some(digest) => Some(End::Stale),
                _ if planned != approved => Some(End::NeedsApproval),
                _ => newly_stalled.then_some(End::Failed),
            }
        }
        _ => newly_stalled.then_some(End::Failed),
    }
}

/// The Application's status is written after the Revision's, and the next command will read it.
fn has_caught_up(state: &State) -> bool {
    let at_rest = matches!(state.status.sync.state, SyncState::Synced | SyncState::OutOfSync | SyncState::Drifted);
    (at_rest || state.stalled().is_some())
        && matches!(state.status.health.state, HealthState::Healthy | HealthState::Suspended)
}

fn report(app: &App, end: End, state: &State, revision: &Revision, timeout: Duration) -> Text {
    let (application, name) = (&app.name, name_of(revision));
    let read_again =
        format!("read it with {}, then approve it with {}", app.command("plan", ""), app.command("sync", ""));
    let mend = format!("mend the cause or commit a fix; {} waits until it is Healthy", app.command("wait", ""));
    let (headline, hint) = match end {
        End::Healthy => return success(application, state, revision),
        End::Failed => return failure(app, state, revision),
        End::Stale => (format!("The plan of {name} changed after it was read, so nothing was applied."), read_again),
        End::NeedsApproval => (format!("The plan of {name} waits for approval."), read_again),
        End::Superseded => (
            format!("{name} was superseded by {}.", state.latest.as_ref().map_or("a newer Revision", name_of)),
            format!("{} shows what happens next", app.command("plan", "")),
        ),
        End::Suspended => (format!("{application} was suspended."), format!("{} goes on", app.command("resume", ""))),
        End::Degraded if revision.is_good() => (format!("{application} is Degraded."), mend),
        End::Degraded => (format!("{application} is Degraded. The rollout of {name} goes on in the cluster."), mend),
        End::TimedOut => (
            format!("{name} is not Healthy after {timeout:?}. {}", state.activity()),
            format!("the rollout goes on in the cluster; {} waits for its end", app.command("wait", "")),
        ),
    };
    let mut text = state.bad_news(&headline, None);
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

fn failure(app: &App, state: &State, revision: &Revision) -> Text {
    let name = name_of(revision);
    let failure = revision.status.as_ref().and_then(|status| status.failure.clone());
    let (headline, hint) = match revision.phase() {
        Phase::RollingBack | Phase::RolledBack => {
            (format!("{name} failed, and ksync rolls it back."), "commit a fix".to_owned())
        }
        Phase::Failed if revision.has_begun() => (
            format!("{name} failed."),
            format!("commit a fix, or run {} or {}", app.command("retry", ""), app.command("rollback", "")),
        ),
        Phase::Failed => (
            format!("{name} is blocked, so nothing was applied."),
            format!("{} shows what blocks it", app.command("plan", "")),
        ),
        _ => return state.bad_news(&format!("{} cannot be synced.", app.name), None),
    };
    let mut text = state.bad_news(&headline, failure);
    text.end().labelled("", style::HINT, "next: ", hint);
    text
}
