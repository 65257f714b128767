//! `ksync suspend`

use anyhow::Result;
use serde_json::json;

use crate::application::App;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Text};

/// Stop syncing, self-healing and pruning an Application
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let news = if app.get().await?.spec.suspend {
        "was suspended already"
    } else {
        app.applications().merge_patch(&app.name, &json!({"spec": {"suspend": true}})).await?;
        "is suspended"
    };
    output::print(
        Text::new().plain(format_args!("{} {news}; {} undoes it.", app.name, app.command("resume", ""))).end(),
    )?;
    Ok(Outcome::Fine)
}
