//! `ksync repo get`

use anyhow::Result;
use ksync_api::Repository;

use crate::application::freshness::warn_of_stale;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, FormatFlag};

/// Show one Repository
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand, Debug)]
enum Verb {
    /// Show one Repository, with the reason for any failure
    Get {
        /// The Repository
        name: String,
        #[command(flatten)]
        output: FormatFlag,
    },
}

pub(crate) async fn run(Args { verb: Verb::Get { name, output } }: Args, globals: &Globals) -> Result<Outcome> {
    let cluster = globals.connect().await?;
    let namespace = globals.namespace(&cluster);
    let Some(repository) = cluster.typed::<Repository>(namespace).get(&name).await? else {
        return Err(hinted(
            format!("there is no Repository {name} in the namespace {namespace}"),
            "`ksync repos -A` lists them",
        ));
    };
    let heartbeat = repository.status.as_ref().and_then(|status| status.heartbeat.clone());
    match output.format() {
        Some(format) => format.print(&output::stored(&repository))?,
        None => output::print(&super::repos::table(vec![repository], false))?,
    }
    warn_of_stale(&cluster, heartbeat).await?;
    Ok(Outcome::Fine)
}
