//! `ksync unfreeze`

use anyhow::Result;
use ksync_api::SyncWindowSpec;
use ksync_client::freeze;

use super::reach::{self, Reach, ReachFlags};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Text, style};

/// End a freeze early
///
/// It ends what `ksync freeze` has made with the same arguments, and never a wider freeze. With --all, it ends every
/// one-off freeze of the namespace. It exits with 1 if one of the Applications stays frozen.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) reach: ReachFlags,
}

pub(crate) async fn run(Args { reach: flags }: Args, globals: &Globals) -> Result<Outcome> {
    let reach = Reach::find(&flags, globals).await?;
    let is_meant = |window: &SyncWindowSpec| {
        if flags.all { reach.target.has_scope_of(window) } else { reach.target.covers(window) }
    };
    let mut ended = Vec::new();
    for home in reach.homes(&reach.applications().await?) {
        ended.extend(freeze::unfreeze(&reach.any.cluster, &home, is_meant).await.map_err(reach::explain)?);
    }
    let mut text = Text::new();
    for window in &ended {
        text.plain(format_args!("{} is lifted: {}", reach::describe(window), window.spec.reason)).end();
    }
    if ended.is_empty() {
        text.plain("No freeze was made for exactly these Applications.").end();
    }
    output::print(&text)?;
    let applications = reach
        .until_seen(|one| !one.frozen_by.iter().any(|freeze| ended.iter().any(|window| reach::is_of(freeze, window))))
        .await?;
    let mut text = Text::new();
    for application in &applications {
        for freeze in application.status.iter().flat_map(|status| &status.frozen_by) {
            if !ended.iter().any(|window| reach::is_of(freeze, window)) {
                text.add(style::WARNING, format_args!("{} stays frozen ", reach.name_of(application)))
                    .plain(freeze)
                    .end();
            }
        }
    }
    output::print(&text)?;
    Ok(Outcome::bad_if(text != Text::new()))
}
