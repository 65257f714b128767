//! `ksync retry`

use anyhow::Result;
use ksync_client::{name_of, retry};

use crate::application::follow::{FollowFlags, follow};
use crate::application::{App, Hint};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output;

/// Give a failed Revision one more attempt, and follow it
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    #[command(flatten)]
    pub(super) follow: FollowFlags,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let state = app.state().await?;
    let retry = retry::decide(&state).hint(&app)?;
    let (user, name) = (app.client().retry(&retry).await.hint(&app)?, name_of(retry.revision));
    output::say(format_args!("Asked as {user} for attempt {} of {name}.", retry.after_attempt + 1));
    if args.follow.no_wait {
        return Ok(Outcome::Fine);
    }
    follow(&app, name, retry.request()).await?.print()
}
