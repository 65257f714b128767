//! `ksync refresh`

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use ksync_api::{Condition, Repository, RepositoryState, keys};
use serde_json::{Value, json};

use crate::application::poll::{self, Look, Poll};
use crate::application::{App, BadNews, State};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text, style, words};

/// Fetch an Application's Repository and compare it with the cluster now
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// How long to wait for the controller
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = poll::duration)]
    timeout: Duration,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let application = app.get().await?;
    app.require_active(&application)?;
    let mut poll = Poll::new(args.timeout);
    if let Some(repository) = &application.spec.source.repository_ref
        && let Some(failure) = fetch(&app, &mut poll, &repository.name).await?
    {
        let mut text = Text::new();
        text.add(style::BAD, format_args!("Repository {} failed.", repository.name)).end();
        output::print(text.labelled("  ", style::STRONG, &format!("{}: ", failure.reason), &failure.message))?;
        return Ok(Outcome::BadNews);
    }
    let state = compare(&app, &mut poll).await?;
    if state.stalled().is_some() {
        output::print(&state.bad_news(&format!("{} cannot be synced.", app.name), None))?;
        return Ok(Outcome::BadNews);
    }
    let (sync, health) = (state.status.sync.state, state.status.health.state);
    let mut text = Text::from(format!("{} is ", app.name));
    text.add(style::sync(sync), sync).plain(" and ").add(style::health(health), health);
    text.plain(format_args!("; git is at {}.", words::commit(state.status.desired_revision.as_deref())));
    output::print(text.end())?;
    Ok(Outcome::Fine)
}

/// Has the Application compared with the cluster, and gives its state after that.
pub(super) async fn compare(app: &App, poll: &mut Poll) -> Result<State> {
    app.applications().merge_patch(&app.name, &request()).await?;
    let look = async || {
        let state = app.state().await?;
        let done = is_answered(&state.application.metadata.annotations, &state.status.last_handled_request);
        Ok(if done { Look::Done(state) } else { Look::Waiting("comparing git with the cluster".to_owned()) })
    };
    poll.expect("the comparison", look).await
}

/// Has the Repository fetched, and gives its Ready condition if that failed.
pub(super) async fn fetch(app: &App, poll: &mut Poll, name: &str) -> Result<Option<Condition>> {
    let repositories = app.cluster.typed::<Repository>(&app.namespace);
    match repositories.merge_patch(name, &request()).await {
        Err(error) if error.is_not_found() => {
            return Err(hinted(error, "create it, or correct the Application's spec.source.repositoryRef"));
        }
        result => result?,
    };
    let look = async || {
        let repository = repositories.get(name).await?.context("the Repository was deleted")?;
        let status = repository.status.unwrap_or_default();
        let done = is_answered(&repository.metadata.annotations, &status.last_handled_request);
        Ok(if done { Look::Done(status) } else { Look::Waiting(format!("fetching Repository {name}")) })
    };
    let status = poll.expect("the fetch", look).await?;
    let ready = Condition::find(&status.conditions, Condition::READY);
    Ok(ready.filter(|_| status.state == RepositoryState::Failed).cloned())
}

fn request() -> Value {
    json!({"metadata": {"annotations": {keys::REQUESTED_AT: jiff::Timestamp::now()}}})
}

/// Compares with the annotation as it stands: if someone has asked after us, their answer serves us too.
fn is_answered(annotations: &Option<BTreeMap<String, String>>, handled: &Option<String>) -> bool {
    handled.is_some() && annotations.as_ref().and_then(|all| all.get(keys::REQUESTED_AT)) == handled.as_ref()
}
