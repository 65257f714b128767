//! `ksync sync`

mod approval;
mod promotion;
mod pruning;

use anyhow::Result;
use ksync_client::prune;

pub(super) use self::approval::{Consent, approve_and_follow};
use crate::application::follow::FollowFlags;
use crate::application::{App, Ending, Selection};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::FormatFlag;

/// Approve the pending plan, and follow its rollout
///
/// In a terminal, it shows the plan and asks for confirmation. Without a terminal, it needs --revision, --digest or
/// --yes. If no new plan is pending, it approves the repair of drift. With applicationset/NAME, it approves the
/// removal of Applications that the set waits for.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    consent: Consent,
    /// Afterwards, also delete the objects that git no longer has, although pruning is off; that is a plan of its own
    #[arg(long, conflicts_with = "no_wait")]
    prune: bool,
    #[command(flatten)]
    pub(super) follow: FollowFlags,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    if !args.selection.is_single() && (args.consent.revision.is_some() || args.consent.digest.is_some()) {
        return Err(hinted("--revision and --digest name the plan of one Application", "name only that Application"));
    }
    if let Some(set) = super::set::named(args.selection.name(), globals).await? {
        return super::set::approve(set, &args.consent, globals).await;
    }
    args.selection.run(globals, args.output.format(), async |app| sync(app, &args).await).await
}

async fn sync(app: &App, args: &Args) -> Result<Ending> {
    let state = app.poll().planned(app).await?;
    if let Some(revision) =
        state.latest.as_ref().filter(|_| args.consent.override_promotion && state.awaited_promotion().is_some())
    {
        return promotion::override_once(app, revision, args).await;
    }
    // The plan that prunes has the repair of any drift in it.
    if let Some(revision) = prune::target(&state).filter(|_| args.prune) {
        return pruning::prune_once(app, &state, revision, &args.consent).await;
    }
    let ending = approve_and_follow(app, &args.consent, args.follow, state).await?;
    if !args.prune || ending.outcome != Outcome::Fine {
        return Ok(ending);
    }
    let state = app.state().await?;
    let Some(revision) = prune::target(&state) else { return Ok(ending) };
    if args.output.format().is_none() {
        ending.print()?;
    }
    pruning::prune_once(app, &state, revision, &args.consent).await
}
