//! `ksync revision`

use anyhow::Result;
use ksync_api::Revision;

use super::plan::recorded_text;
use crate::application::App;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::plan::Detail;
use crate::output::{self, FormatFlag};

/// Show one Revision: its commit, approver, outcome and plan
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Revision, as `ksync history` lists it
    name: String,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let any = App::open(globals, "").await?;
    let Some(revision) = any.cluster.typed::<Revision>(&any.namespace).get(&args.name).await? else {
        let message = format!("there is no Revision {} in the namespace {}", args.name, any.namespace);
        return Err(hinted(message, "`ksync history APP` lists their names"));
    };
    match args.output.format() {
        Some(format) => format.print(&output::stored(&revision))?,
        None => {
            let app = any.named(&revision.spec.application_ref.name);
            let mut text = super::history::table(std::slice::from_ref(&revision));
            output::print(text.end().append(&recorded_text(
                &app,
                &app.with_live_values(revision).await?,
                args.detail,
            )))?;
        }
    }
    Ok(Outcome::Fine)
}
