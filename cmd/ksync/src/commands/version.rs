//! `ksync version`

use anyhow::Result;
use serde_json::json;

use crate::exit::Outcome;
use crate::output::{self, FormatFlag, Text};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Print the version of ksync and of its API; needs no cluster
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    match args.output.format() {
        Some(format) => format.print(&json!({"version": VERSION, "apiVersion": ksync_api::API_VERSION}))?,
        None => output::print(Text::from(format!("ksync {VERSION} ({})", ksync_api::API_VERSION)).end())?,
    }
    Ok(Outcome::Fine)
}
