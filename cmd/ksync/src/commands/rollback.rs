//! `ksync rollback`

use anyhow::Result;
use ksync_api::{Failure, Revision, RollbackPlan};
use ksync_client::follow::Request;
use ksync_client::rollback::{self, Options, Rollback};
use ksync_client::{State, is_forcible, name_of};
use serde_json::json;

use super::sync::{Consent, approve_and_follow};
use crate::application::follow::{FollowFlags, NOT_STARTED, follow};
use crate::application::poll::Check;
use crate::application::{App, Hint};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::plan::Detail;
use crate::output::{self, Format, Text, style, words};
use crate::question::{can_ask, confirm};

/// Go back to an earlier Healthy Revision, and stay there until git changes the desired state
///
/// In a terminal, it shows the plan and asks for confirmation. Naming the Revision that was rolled back ends the hold.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// The Revision to restore [default: the last Healthy one that differs from the newest and has not failed since]
    #[arg(long, value_name = "NAME")]
    revision: Option<String>,
    /// Also run that Revision's sync and upgrade hooks, such as its migrations [default: only rollback hooks]
    #[arg(long)]
    run_hooks: bool,
    /// Take the fields in conflict that the plan lists, this once
    #[arg(long)]
    force: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result of --dry-run for a program to read
    #[arg(short, long, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Format>,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    pub(super) follow: FollowFlags,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let state = app.state().await?;
    if !args.dry_run {
        app.require_active(&state.application)?;
    }
    if rollback::blocked(&state, args.revision.as_deref()).is_some() {
        return resume(&app, &args, state).await;
    }
    let history = app.history(&state.application).await?;
    let rollback = rollback::decide(&state.application, &history, args.revision.as_deref()).hint(&app)?;
    let target = rollback.target;
    if let Some(late) = target.failed_after_rollout() {
        let warning = format!("{} failed after its rollout. {}: {}", name_of(target), late.reason, late.message);
        output::note(Text::new().labelled("", style::WARNING, "warning: ", warning));
    }
    let (asks, mut digest) = (can_ask() && !args.yes, None);
    if args.dry_run || args.force || asks {
        let planned = planned(&app, target, args.run_hooks).await?;
        digest = planned.plan.as_ref().map(|plan| plan.digest.clone());
        let (text, is_blocked) = describe(&app, &args, target, &planned);
        if args.dry_run || is_blocked {
            return show(&app, &args, name_of(target), &planned, &text).map(|()| Outcome::bad_if(is_blocked));
        }
        output::note(text.clone().end());
        if asks && !confirm("Roll back?", &app.deadline)? {
            output::say("Nothing was rolled back.");
            return Ok(Outcome::Problem);
        }
    }
    request(&app, &args, &rollback, Options { run_hooks: args.run_hooks, digest: digest.as_deref(), force: args.force })
        .await
}

/// Goes on with the rollback that conflicts have blocked.
async fn resume(app: &App, args: &Args, state: State) -> Result<Outcome> {
    if let Some((revision, plan)) = state.conflicted().filter(|_| args.dry_run || !args.force) {
        let failure = revision.status.as_ref().and_then(|status| status.failure.clone());
        let mut planned = RollbackPlan { plan: Some(plan.clone()), failure, ..RollbackPlan::default() };
        read_live_values(app, &mut planned).await?;
        let (text, is_blocked) = describe(app, args, revision, &planned);
        return show(app, args, restored_by(revision), &planned, &text).map(|()| Outcome::bad_if(is_blocked));
    }
    let consent = Consent { yes: args.yes || !can_ask(), force: true, detail: args.detail, ..Consent::default() };
    approve_and_follow(app, &consent, args.follow, state).await?.print()
}

fn restored_by(revision: &Revision) -> &str {
    revision
        .spec
        .restores
        .as_ref()
        .filter(|_| !revision.is_good())
        .map_or(name_of(revision), |restore| &restore.revision)
}

async fn planned(app: &App, target: &Revision, run_hooks: bool) -> Result<RollbackPlan> {
    app.fresh_state().await?;
    let asked_at = jiff::Timestamp::now();
    let check = async || {
        let answer = app.client().rollback_plan(target, run_hooks, asked_at).await.hint(app)?;
        Ok(answer.map_or_else(|| Check::Waiting("planning the rollback".to_owned()), Check::Done))
    };
    let mut planned = app.poll().expect("the rollback's plan", check).await?;
    read_live_values(app, &mut planned).await?;
    Ok(planned)
}

async fn read_live_values(app: &App, planned: &mut RollbackPlan) -> Result<()> {
    let target = match app.target(&app.get().await?).await {
        Err(ksync_cluster::Error::NoContext(_)) => return Ok(()),
        target => target?,
    };
    if let Some(plan) = &mut planned.plan {
        ksync_sync::read_live_values(&target, plan).await?;
    }
    Ok(())
}

/// What blocks the plan, unless `--force` lifts it.
fn obstacle<'a>(args: &Args, planned: &'a RollbackPlan) -> Option<&'a Failure> {
    planned.failure.as_ref().filter(|_| !(args.force && planned.plan.as_ref().is_some_and(is_forcible)))
}

/// Also says whether the plan is blocked.
fn describe(app: &App, args: &Args, target: &Revision, planned: &RollbackPlan) -> (Text, bool) {
    let (mut plan, failure) = (planned.plan.clone(), obstacle(args, planned));
    let can_force = plan.as_ref().is_some_and(is_forcible);
    plan.iter_mut().filter(|_| failure.is_none()).for_each(output::plan::show_as_forced);
    let mut text = Text::from("Rollback to Revision ");
    text.add(style::STRONG, restored_by(target)).plain(", ").plain(words::source(target)).end().end();
    if let Some(plan) = &plan {
        text.append(&output::plan::diff(
            plan,
            target.spec.destination.namespace.as_ref().unwrap_or(&app.namespace),
            args.detail,
        ));
    }
    if let Some(failure) = &failure {
        text.add(style::BAD, "This rollback is blocked.").end();
        if plan.iter().flat_map(|plan| &plan.resources).all(|planned| planned.blocked.is_none()) {
            text.labelled("  ", style::BAD, &format!("{}: ", failure.reason), &failure.message);
        }
        if can_force {
            let command = app.command("rollback", &format!("--revision {} --force", restored_by(target)));
            text.labelled("", style::HINT, "next: ", format_args!("{command} takes these fields"));
        }
    }
    (text, failure.is_some())
}

fn show(app: &App, args: &Args, target: &str, planned: &RollbackPlan, text: &Text) -> Result<()> {
    let failure = obstacle(args, planned);
    match args.output {
        Some(format) => format
            .print(&json!({"application": app.name, "revision": target, "plan": planned.plan, "failure": failure})),
        None => output::print(text),
    }
}

async fn request(app: &App, args: &Args, rollback: &Rollback<'_>, options: Options<'_>) -> Result<Outcome> {
    let (user, target) = (app.client().roll_back(rollback, options).await.hint(app)?, rollback.target);
    output::say(format_args!("Asked as {user} to go back to {}, {}.", name_of(target), words::source(target)));
    if rollback.only_discards {
        let skipped = name_of(rollback.from);
        output::say(format_args!(
            "{skipped} was never applied, so this only discards it; --revision goes further back."
        ));
    }
    if args.follow.no_wait {
        return Ok(Outcome::Fine);
    }
    let check = async || {
        Ok(match app.client().started_rollback(rollback).await.hint(app)? {
            Some(name) => Check::Done(name),
            None => Check::Waiting(NOT_STARTED.to_owned()),
        })
    };
    let name = app.poll().expect("the rollback to begin", check).await?;
    follow(app, &name, Request::Watch).await?.print()
}
