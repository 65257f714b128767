//! `ksync resume`

use anyhow::Result;

use crate::application::{App, Hint};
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
    let result = if app.client().set_suspended(false).await.hint(&app)? { "is resumed" } else { "was not suspended" };
    output::print(Text::new().plain(format_args!("{} {result}.", app.name)).end())?;
    Ok(Outcome::Fine)
}
