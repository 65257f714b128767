//! `ksync suspend`

use anyhow::Result;

use crate::application::{App, Hint};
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
    let has_changed = app.client().set_suspended(true).await.hint(&app)?;
    let result = if has_changed { "is suspended" } else { "was suspended already" };
    output::print(
        Text::new().plain(format_args!("{} {result}; {} undoes it.", app.name, app.command("resume", ""))).end(),
    )?;
    Ok(Outcome::Fine)
}
