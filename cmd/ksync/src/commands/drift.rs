//! `ksync drift`

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use ksync_api::{Plan, Revision};
use ksync_client::{State, name_of};
use ksync_preview::{Hotfix, Local, Preview};
use serde_json::json;

use crate::application::App;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::local::{ToolFlags, locate_application, unfetched};
use crate::output::{self, Format, Text, style, words};

/// Show how the cluster differs from what was deployed, and who changed it
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:\n  ksync drift web\n  ksync drift web -o patch | git apply")]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// Print the result for a program to read, or as a patch that brings the changes into git
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Shape,
    /// Make the patch for the files in this checkout [default: for the deployed commit, which is fetched]
    #[arg(long, value_name = "PATH")]
    local: Option<PathBuf>,
    #[command(flatten)]
    tools: ToolFlags,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Shape {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
    Patch,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let state = app.fresh_state().await?;
    let history = app.history(&state.application).await?;
    let Some(revision) = history.active() else {
        let hint = format!("{} says what it waits for", app.command("get", ""));
        return Err(hinted(format!("nothing of {} has been deployed yet", app.name), hint));
    };
    let recorded = revision.status.as_ref().and_then(|status| status.not_compared.as_ref());
    let recorded = recorded.map(|why| (&why.reason, &why.message));
    if let Some((reason, message)) = state.why_not_compared().map(|why| (&why.reason, &why.message)).or(recorded) {
        let hint = format!("{} shows more", app.command("get", ""));
        return Err(hinted(format!("{} could not be compared with the cluster. {reason}: {message}", app.name), hint));
    }
    let revision = &app.with_live_values(revision.clone()).await?;
    let (name, drift) = (name_of(revision), revision.status.as_ref().and_then(|status| status.drift.as_ref()));
    let applied = format!("Revision {name}, {}", words::source(revision));
    if let Some(outage) = state.git_outage() {
        output::note(Text::new().labelled("", style::WARNING, "warning: ", &outage.message));
    }
    let answer = json!({"application": app.name, "revision": name, "drift": drift});
    match (args.output, drift) {
        (Shape::Json, _) => Format::Json.print(&answer)?,
        (Shape::Yaml, _) => Format::Yaml.print(&answer)?,
        (Shape::Patch, None) => output::say(format_args!("No drift from {applied}")),
        (Shape::Patch, Some(drift)) => print_patch(&app, &args, &state, revision, drift).await?,
        (Shape::Text, None) => {
            output::print(Text::new().add(style::GOOD, "No drift").plain(" from ").plain(applied).end())?
        }
        (Shape::Text, Some(drift)) => {
            let mut text = Text::new();
            text.add(style::WARNING, "Drifted").plain(" from ").plain(applied).end().end();
            text.append(&output::plan::drift(drift, state.application.destination_namespace()));
            let effect = if state.awaiting_approval().is_some() { "deploys the pending plan" } else { "repairs it" };
            text.labelled(
                "",
                style::HINT,
                "next: ",
                format_args!(
                    "{} {effect}, and {} brings it into git",
                    app.command("sync", ""),
                    app.command("drift", "-o patch")
                ),
            );
            output::print(&text)?;
        }
    }
    Ok(Outcome::bad_if(drift.is_some()))
}

async fn print_patch(app: &App, args: &Args, state: &State, revision: &Revision, drift: &Plan) -> Result<()> {
    let (application, folder) = (&state.application, &revision.spec.source.path);
    let root = args.local.as_deref().map(|path| locate_application(path, folder)).transpose()?.map(|(root, _)| root);
    let age_keys = if application.spec.decryption.is_some() { args.tools.age_keys()? } else { None };
    let mut preview = Preview::new(
        app.cluster.clone(),
        Local { root, age_keys, programs: args.tools.programs.read()?, ..Local::default() },
    )?;
    let Hotfix { patch, rest } = preview.hotfix(application, revision, drift).await.map_err(unfetched)?;
    // git needs the bytes as they are, and a terminal must not obey them.
    if std::io::stdout().is_terminal() {
        let mut text = Text::new();
        patch.lines().for_each(|line| _ = text.plain(line).end());
        output::print(&text)?;
    } else {
        output::print_verbatim(&patch)?;
    }
    for line in rest {
        output::note(Text::new().labelled("", style::WARNING, "not in the patch: ", line));
    }
    Ok(())
}
