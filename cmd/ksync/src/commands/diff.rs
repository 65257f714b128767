//! `ksync diff`

use std::path::PathBuf;

use anyhow::Result;
use ksync_api::reason;
use ksync_preview::{Compared, Error, Local, Preview, Side};
use serde_json::json;

use crate::application::App;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::local::{ToolFlags, locate, unfetched};
use crate::output::{self, FormatFlag, Text, style, words};

/// Show how two Revisions of an Application differ, field by field
///
/// Both are rendered again, with your credentials. Secret values are never shown.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:\n  ksync diff web web-7967fd980669 web-1c0e55a2b7d4\n  ksync diff web v1.2.0 main")]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// A Revision's name or commit, as `ksync history` lists them, or any branch, tag or commit
    #[arg(value_name = "REV1")]
    from: String,
    /// The one to compare it with
    #[arg(value_name = "REV2")]
    to: String,
    /// Read the commits from this checkout instead of fetching the Repository
    #[arg(long, value_name = "PATH")]
    local: Option<PathBuf>,
    #[command(flatten)]
    tools: ToolFlags,
    /// Exit with 1 if they differ
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let root = args.local.as_deref().map(locate).transpose()?.map(|(root, _)| root);
    let app = App::open(globals, &args.app).await?;
    let application = app.get().await?;
    let local =
        Local { root, age_keys: args.tools.age_keys()?, programs: args.tools.programs.read()?, ..Local::default() };
    let compared = Preview::new(app.cluster.clone(), local)?.compare(&application, &args.from, &args.to).await;
    let Compared { from, to, plan } = compared.map_err(|error| match &error {
        Error::Source(failure)
            if [reason::REVISION_NOT_FOUND, reason::REPOSITORY_NOT_FOUND].contains(&&*failure.reason) =>
        {
            hinted(&error, format_args!("{} lists the Revisions", app.command("history", "")))
        }
        _ => unfetched(error),
    })?;
    match args.output.format() {
        Some(format) => format.print(&json!({"application": app.name, "from": from, "to": to, "diff": plan}))?,
        None => {
            let mut text = title("From ", &from);
            text.append(&title("To   ", &to)).end();
            output::print(text.append(&output::plan::comparison(&plan, application.destination_namespace())))?;
        }
    }
    Ok(Outcome::bad_if(args.exit_code && plan.summary.has_changes()))
}

fn title(label: &str, side: &Side) -> Text {
    let mut text = Text::from(label);
    if let Some(name) = &side.revision {
        text.add(style::STRONG, name).plain(", ");
    }
    text.plain(words::titled(side.commit.as_deref(), &side.subject)).end();
    text
}
