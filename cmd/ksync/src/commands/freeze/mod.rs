//! `ksync freeze` and `ksync unfreeze`

mod reach;
pub(super) mod unfreeze;

use std::time::Duration;

use anyhow::{Context, Result};
use ksync_api::Time;
use ksync_client::freeze;

use self::reach::{Reach, ReachFlags};
use crate::application::poll;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text};

/// Stop syncing, self-healing and pruning for a while, in your name
///
/// It makes a SyncWindow. Plans, health, drift and diagnosis go on, and rollback still works. Without APP or -l, it
/// freezes every Application in the namespace, later ones too.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:\n  ksync freeze web --for 2h --reason 'Incident 4711'\n  \
    ksync freeze -A -l tier=prod --for 3d --reason 'Sales weekend'")]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) reach: ReachFlags,
    /// How long it lasts, such as 2h or 3d
    #[arg(long = "for", value_name = "DURATION", value_parser = length)]
    length: Duration,
    /// Why, for everyone who reads the status
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
}

fn length(text: &str) -> Result<Duration, String> {
    Some(poll::duration(text)?).filter(|length| length.as_secs() > 0).ok_or_else(|| "it must be at least 1s".to_owned())
}

fn reason(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    (1..=256).contains(&text.chars().count()).then(|| text.to_owned()).ok_or("expected 1 to 256 characters")
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let until = Time(Time::now().0.checked_add(args.length).context("--for is too long")?);
    let reach = Reach::find(&args.reach, globals).await?;
    let applications = reach.applications().await?;
    if applications.is_empty() {
        return Err(hinted(
            "no Application matches, so nothing was frozen",
            "`ksync apps -A` lists the Applications of every namespace",
        ));
    }
    let mut windows = Vec::new();
    for home in reach.homes(&applications) {
        let window = freeze::freeze(&reach.any.cluster, &home, &reach.target, until, &args.reason)
            .await
            .map_err(reach::explain)?;
        output::print(Text::from(format!("{} created.", reach::describe(&window))).end())?;
        windows.push(window);
    }
    let frozen = reach
        .until_seen(|one| one.frozen_by.iter().any(|freeze| windows.iter().any(|window| reach::is_of(freeze, window))))
        .await?;
    let names = ksync_plan::abridged(frozen.iter().map(|one| reach.name_of(one)).collect());
    output::print(
        Text::from(format!("Frozen until {}: {names}. {} ends it.", until.0, args.reach.command("unfreeze", globals)))
            .end(),
    )?;
    Ok(Outcome::Fine)
}
