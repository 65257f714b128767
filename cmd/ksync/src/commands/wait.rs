//! `ksync wait`

use std::time::Duration;

use anyhow::Result;
use ksync_api::Failure;
use ksync_client::wait::{Readiness, readiness};
use ksync_view::status::activity;

use crate::application::poll::{self, Check, Poll};
use crate::application::{App, problem};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Text, style, words};

/// Wait until an Application is deployed and Healthy; for pipelines
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// Wait until this commit is deployed; a short hash is enough
    #[arg(long, value_name = "HASH", value_parser = commit_prefix)]
    commit: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = poll::duration)]
    pub(super) timeout: Duration,
}

fn commit_prefix(text: &str) -> Result<String, &'static str> {
    if (4..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(text.to_ascii_lowercase());
    }
    Err("expected at least 4 digits of a commit's hash; `git rev-parse NAME` prints the hash of a branch or tag")
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let wanted = args.commit.unwrap_or_default();
    let mut gave_up = Text::new();
    let check = async || {
        let state = app.state().await?;
        let line = match readiness(&state, &wanted) {
            Readiness::Ready => {
                let has_leftovers = state.status.prunable().next().is_some();
                let what = if has_leftovers { "deployed and Healthy" } else { "Synced and Healthy" };
                let mut text = Text::styled(style::GOOD, format_args!("{} is {what}", app.name));
                text.plain(format_args!(" at {}.", words::commit(state.status.deployed_revision.as_deref()))).end();
                if has_leftovers {
                    let note =
                        format!("it is OutOfSync, because of the leftovers that {} lists", app.command("get", ""));
                    text.labelled("", style::WARNING, "warning: ", note);
                }
                return Ok(Check::Done((Outcome::Fine, text)));
            }
            Readiness::Stopped(why) => {
                let headline = format!("{} will not become Ready by itself.", app.name);
                let text = problem(&state, &headline, Some(Failure::new(&why.reason, &why.message)));
                return Ok(Check::Done((Outcome::Problem, text)));
            }
            Readiness::OtherCommit(seen) => {
                format!("ksync sees the commit {}, not {wanted}", words::commit(Some(seen)))
            }
            Readiness::InProgress => activity(&state),
        };
        gave_up = problem(&state, &format!("Gave up on {} after {:?}: {line}", app.name, args.timeout), None);
        if !state.is_current() {
            gave_up.labelled("", style::HINT, "hint: ", "is `ksync controller` running?");
        }
        Ok(Check::Waiting(line))
    };
    let end = Poll::new(&globals.deadline).until(check).await?;
    let (outcome, text) = end.unwrap_or((Outcome::Problem, gave_up));
    output::print(&text)?;
    Ok(outcome)
}
