//! `ksync retry`

use anyhow::Result;
use ksync_api::Phase;
use serde_json::json;

use crate::application::follow::{FollowFlags, Request, follow};
use crate::application::poll::Poll;
use crate::application::{App, name_of};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output;

/// Give a failed Revision one more attempt, and follow it
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    #[command(flatten)]
    follow: FollowFlags,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let state = app.state().await?;
    app.require_active(&state.application)?;
    let refusal = |why: String| {
        hinted(format!("there is nothing to retry: {why}"), format!("{} shows where it stands", app.command("get", "")))
    };
    let revision = state.latest.as_ref().ok_or_else(|| refusal(format!("{} has no Revision", app.name)))?;
    let name = name_of(revision);
    if revision.phase() != Phase::Failed {
        return Err(refusal(format!("the newest Revision, {name}, is {}", revision.phase())));
    }
    let attempts = revision.status.as_ref().map_or(0, |status| status.attempts);
    let user = app.ask(revision, |user| json!({"retry": {"afterAttempt": attempts, "requestedBy": user}})).await?;
    output::say(format_args!("Asked as {user} for attempt {} of {name}.", attempts + 1));
    if args.follow.no_wait {
        return Ok(Outcome::Fine);
    }
    follow(&app, &mut Poll::new(args.follow.timeout), name, &Request::Retry { after_attempt: attempts }).await
}
