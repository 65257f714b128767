//! `ksync resume`

use anyhow::Result;

use crate::application::{App, Ending, Hint, Selection};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::Text;

/// Let suspended Applications sync again
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    args.selection.run(globals, None, resume).await
}

async fn resume(app: &App) -> Result<Ending> {
    let result = if app.client().set_suspended(false).await.hint(app)? { "is resumed" } else { "was not suspended" };
    Ok(Ending::new(app, Outcome::Fine, "Resumed", Text::from(format!("{} {result}.", app.name)).end()))
}
