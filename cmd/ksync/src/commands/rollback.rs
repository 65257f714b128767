//! `ksync rollback`

use anyhow::Result;
use ksync_api::Revision;
use serde_json::json;

use crate::application::follow::{FollowFlags, NOT_TAKEN_UP, Request, follow};
use crate::application::poll::{Look, Poll};
use crate::application::{App, name_of};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, words};

/// Go back to an earlier Healthy Revision, and stay there until git changes the desired state
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// The Revision to restore [default: the last Healthy one that differs from the newest]
    #[arg(long, value_name = "NAME")]
    revision: Option<String>,
    #[command(flatten)]
    follow: FollowFlags,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let application = app.get().await?;
    app.require_active(&application)?;
    let history = app.history(&application).await?;
    let refusal = |message: String| hinted(message, format!("{} lists the Revisions", app.command("history", "")));
    let nowhere = || refusal(format!("{} has no earlier Healthy Revision to go back to", app.name));
    let (newest, earlier) = history.split_last().ok_or_else(nowhere)?;
    let differs = |revision: &Revision| revision.spec.desired_state_hash != newest.spec.desired_state_hash;
    let target = match &args.revision {
        Some(name) => app.revision(name).await?,
        None => earlier.iter().rfind(|revision| revision.is_good() && differs(revision)).ok_or_else(nowhere)?.clone(),
    };
    let name = name_of(&target);
    if !target.is_good() {
        return Err(refusal(format!("{name} is {}; only a Healthy Revision can be restored", target.phase())));
    }
    if !differs(&target) {
        return Err(refusal(format!("{name} is what {} deploys already", app.name)));
    }
    let user = app.ask(&target, |user| json!({"rollback": {"from": name_of(newest), "requestedBy": user}})).await?;
    output::say(format_args!("Asked as {user} to go back to {name}, {}.", words::source(&target)));
    if history.iter().rfind(|revision| revision.has_begun()).is_some_and(|deployed| name_of(deployed) == name) {
        let skipped = name_of(newest);
        output::say(format_args!(
            "{skipped} was never applied, so this only sets it aside; --revision goes further back."
        ));
    }
    if args.follow.no_wait {
        return Ok(Outcome::Fine);
    }
    let mut poll = Poll::new(args.follow.timeout);
    let look = async || {
        let next = app.state().await?.latest.filter(|latest| latest.spec.sequence > newest.spec.sequence);
        Ok(next.map_or_else(|| Look::Waiting(NOT_TAKEN_UP.to_owned()), Look::Done))
    };
    let next = poll.expect("the rollback to begin", look).await?;
    if next.spec.restores.as_ref().is_none_or(|restore| restore.revision != name) {
        return Err(refusal(format!("{} came first, so the request has lapsed", name_of(&next))));
    }
    follow(&app, &mut poll, name_of(&next), &Request::Watch).await
}
