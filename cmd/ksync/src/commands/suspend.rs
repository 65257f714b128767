//! `ksync suspend`

use anyhow::Result;

use crate::application::{App, Ending, Hint, Selection};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::Text;

/// Stop syncing, self-healing and pruning Applications
///
/// Plans, drift and diagnosis go on.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    args.selection.run(globals, None, suspend).await
}

async fn suspend(app: &App) -> Result<Ending> {
    let result =
        if app.client().set_suspended(true).await.hint(app)? { "is suspended" } else { "was suspended already" };
    let mut text = Text::from(format!("{} {result}; {} undoes it.", app.name, app.command("resume", "")));
    Ok(Ending::new(app, Outcome::Fine, "Suspended", text.end()))
}
