//! `ksync drift`

use anyhow::Result;
use ksync_client::name_of;
use serde_json::json;

use crate::application::App;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, FormatFlag, Text, style, words};

/// Show how the cluster differs from what was deployed, and who changed it
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let state = app.state().await?;
    // A suspended Application is not compared, so "no drift" would be a guess.
    app.require_active(&state.application)?;
    let history = app.history(&state.application).await?;
    let Some(revision) = history.active() else {
        let hint = format!("{} says what it waits for", app.command("get", ""));
        return Err(hinted(format!("nothing of {} has been deployed yet", app.name), hint));
    };
    if let Some(why) = state.why_not_compared() {
        let hint = format!("{} shows more", app.command("get", ""));
        return Err(hinted(
            format!("{} could not be compared with the cluster. {}: {}", app.name, why.reason, why.message),
            hint,
        ));
    }
    let revision = &app.with_live_values(revision.clone()).await?;
    let (name, drift) = (name_of(revision), revision.status.as_ref().and_then(|status| status.drift.as_ref()));
    let applied = format!("Revision {name}, {}", words::source(revision));
    match (args.output.format, drift) {
        (Some(format), _) => format.print(&json!({"application": app.name, "revision": name, "drift": drift}))?,
        (None, None) => output::print(Text::new().add(style::GOOD, "No drift").plain(" from ").plain(applied).end())?,
        (None, Some(drift)) => {
            let mut text = Text::new();
            text.add(style::WARNING, "Drifted").plain(" from ").plain(applied).end().end();
            text.append(&output::plan::drift(drift, state.application.destination_namespace()));
            let effect = if state.awaiting_approval().is_some() { "deploys the pending plan" } else { "repairs it" };
            text.labelled("", style::HINT, "next: ", format_args!("{} {effect}", app.command("sync", "")));
            output::print(&text)?;
        }
    }
    Ok(Outcome::bad_if(drift.is_some()))
}
