//! `ksync refresh`

use std::time::Duration;

use anyhow::Result;
use ksync_api::Failure;
use ksync_client::State;
use ksync_client::refresh::Fetch;

use crate::application::poll::{self, Check, Poll};
use crate::application::{App, Ending, Hint, Selection, freshness, problem};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{Text, style, words};

/// Fetch git and compare it with the cluster now
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// How long to wait for the controller
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = poll::duration)]
    pub(super) timeout: Duration,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    args.selection.run(globals, None, refresh).await
}

async fn refresh(app: &App) -> Result<Ending> {
    let (application, mut poll) = (app.get().await?, app.poll());
    for repository in application.spec.repositories() {
        let Some(failure) = fetch(app, &mut poll, repository).await? else { continue };
        let mut text = Text::new();
        text.add(style::BAD, format_args!("Repository {repository} failed.")).end();
        text.labelled("  ", style::STRONG, &format!("{}: ", failure.reason), &failure.message);
        return Ok(Ending::new(app, Outcome::Problem, "Stalled", &text));
    }
    let state = compare(app, &mut poll).await?;
    freshness::note_freeze(&state);
    if state.stalled().is_some() {
        return Ok(Ending::problem(
            app,
            &state,
            "Stalled",
            &problem(&state, &format!("{} cannot be synced.", app.name), None),
        ));
    }
    let (sync, health) = (state.status.sync.state, state.status.health.state);
    let mut text = Text::from(format!("{} is ", app.name));
    text.add(style::sync(sync), sync).plain(" and ").add(style::health(health), health);
    let version = words::commit(state.status.desired_revision.as_deref());
    let source =
        if state.status.desired_revision.as_deref().is_some_and(|pin| ksync_api::is_pin(pin) && !pin.contains(':')) {
            "git"
        } else {
            "its source"
        };
    text.plain(format_args!("; {source} is at {version}."));
    Ok(Ending::fine(app, &state, "Refreshed", text.end()))
}

/// Asks for a comparison with the cluster, and returns the state after it.
pub(super) async fn compare(app: &App, poll: &mut Poll) -> Result<State> {
    app.client().request_comparison().await.hint(app)?;
    let check = async || {
        let state = app.client().check_comparison().await.hint(app)?;
        Ok(state.map_or_else(|| Check::Waiting("comparing git with the cluster".to_owned()), Check::Done))
    };
    poll.expect("the comparison", check).await
}

/// Asks for a fetch of the Repository, and returns why it failed, if it did.
pub(super) async fn fetch(app: &App, poll: &mut Poll, name: &str) -> Result<Option<Failure>> {
    app.client().request_fetch(name).await.hint(app)?;
    let check = async || {
        Ok(match app.client().check_fetch(name).await.hint(app)? {
            Fetch::Pending => Check::Waiting(format!("fetching Repository {name}")),
            Fetch::Done => Check::Done(None),
            Fetch::Failed(failure) => Check::Done(Some(failure)),
        })
    };
    poll.expect("the fetch", check).await
}
