//! `ksync wait`

use std::time::Duration;

use anyhow::Result;
use ksync_api::Failure;
use ksync_client::State;
use ksync_client::wait::{Readiness, readiness};
use ksync_view::status::activity;

use crate::application::poll::{self, Check};
use crate::application::{App, Ending, Selection, freshness, problem};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{FormatFlag, Text, style, words};

/// Wait until Applications are deployed and Healthy; for pipelines
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Wait until this commit is deployed; a short hash is enough
    #[arg(long, value_name = "HASH", value_parser = commit_prefix)]
    commit: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = poll::duration)]
    pub(super) timeout: Duration,
    #[command(flatten)]
    output: FormatFlag,
}

fn commit_prefix(text: &str) -> Result<String, &'static str> {
    if (4..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(text.to_ascii_lowercase());
    }
    Err("expected at least 4 digits of a commit's hash; `git rev-parse NAME` prints the hash of a branch or tag")
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let wanted = args.commit.as_deref().unwrap_or_default();
    args.selection.run(globals, args.output.format(), async |app| wait(app, wanted).await).await
}

async fn wait(app: &App, wanted: &str) -> Result<Ending> {
    let mut gave_up = None;
    let check = async || {
        let state = app.state().await?;
        let liveness = app.liveness(&state).await?;
        let stale = liveness.caveat().filter(|_| liveness.is_stopped() || liveness.is_in_doubt());
        let line = match (&stale, readiness(&state, wanted)) {
            (Some(caveat), _) => caveat.clone(),
            (None, Readiness::Ready) => {
                freshness::warn(&liveness);
                return Ok(Check::Done(Ending::fine(app, &state, "Healthy", &success(app, &state))));
            }
            (None, Readiness::Stopped(why)) => {
                let headline = format!("{} will not become Ready by itself.", app.name);
                let text = problem(&state, &headline, Some(Failure::new(&why.reason, &why.message)));
                let result = if state.stalled().is_some() { "Stalled" } else { "RolledBack" };
                return Ok(Check::Done(Ending::problem(app, &state, result, &text)));
            }
            (None, Readiness::OtherCommit(seen)) => {
                format!("ksync sees the commit {}, not {wanted}", words::commit(Some(seen)))
            }
            (None, Readiness::InProgress) => activity(&state),
        };
        let mut text =
            problem(&state, &format!("Gave up on {} after {:?}: {line}", app.name, app.deadline.timeout), None);
        if !state.is_current() || stale.is_some() {
            text.labelled("", style::HINT, "hint: ", "is `ksync controller` running?");
        }
        gave_up = Some(if stale.is_some() {
            Ending::new(app, Outcome::Problem, "Stale", &text)
        } else {
            Ending::problem(app, &state, "TimedOut", &text)
        });
        Ok(Check::Waiting(line))
    };
    match app.poll().until(check).await {
        Ok(ending) => ending.or(gave_up).ok_or_else(|| app.deadline.unanswered()),
        Err(error) => Ending::if_timed_out(app, error),
    }
}

fn success(app: &App, state: &State) -> Text {
    let leftovers = state
        .status
        .prunable()
        .next()
        .map(|_| format!("it is OutOfSync, because of the leftovers that {} lists", app.command("get", "")));
    let caveats: Vec<_> =
        leftovers.into_iter().chain(state.git_outage().map(|outage| outage.message.clone())).collect();
    let what = if caveats.is_empty() { "Synced and Healthy" } else { "deployed and Healthy" };
    let mut text = Text::styled(style::GOOD, format_args!("{} is {what}", app.name));
    text.plain(format_args!(" at {}.", words::commit(state.status.deployed_revision.as_deref()))).end();
    for caveat in caveats {
        text.labelled("", style::WARNING, "warning: ", caveat);
    }
    text
}
