//! `ksync rollback`

use anyhow::Result;
use ksync_client::follow::Request;
use ksync_client::{name_of, rollback};

use crate::application::follow::{FollowFlags, NOT_STARTED, follow};
use crate::application::poll::{Check, Poll};
use crate::application::{App, Hint};
use crate::exit::Outcome;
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
    /// Also run that Revision's sync and upgrade hooks, such as its migrations [default: only rollback hooks]
    #[arg(long)]
    run_hooks: bool,
    #[command(flatten)]
    pub(super) follow: FollowFlags,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let application = app.get().await?;
    let history = app.history(&application).await?;
    let rollback = rollback::decide(&application, &history, args.revision.as_deref()).hint(&app)?;
    let (user, target) = (app.client().roll_back(&rollback, args.run_hooks).await.hint(&app)?, rollback.target);
    output::say(format_args!("Asked as {user} to go back to {}, {}.", name_of(target), words::source(target)));
    if rollback.only_discards {
        let skipped = name_of(rollback.from);
        output::say(format_args!(
            "{skipped} was never applied, so this only discards it; --revision goes further back."
        ));
    }
    if args.follow.no_wait {
        return Ok(Outcome::Fine);
    }
    let mut poll = Poll::new(&globals.deadline);
    let check = async || {
        Ok(match app.client().started_rollback(&rollback).await.hint(&app)? {
            Some(name) => Check::Done(name),
            None => Check::Waiting(NOT_STARTED.to_owned()),
        })
    };
    let name = poll.expect("the rollback to begin", check).await?;
    follow(&app, &mut poll, &name, Request::Watch).await
}
