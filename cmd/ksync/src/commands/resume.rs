//! `ksync resume`

use anyhow::Result;
use serde_json::json;

use crate::application::App;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Text};

/// Let a suspended Application sync again
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let news = if app.get().await?.spec.suspend {
        app.applications().merge_patch(&app.name, &json!({"spec": {"suspend": null}})).await?;
        "is resumed"
    } else {
        "was not suspended"
    };
    output::print(Text::new().plain(format_args!("{} {news}.", app.name)).end())?;
    Ok(Outcome::Fine)
}
