//! `ksync sync`

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Context, Result};
use ksync_api::{Plan, Revision};
use ksync_client::approve::{self, Approval, Decision, Reviewed};
use ksync_client::follow::Request;
use ksync_client::prune::{self, Answer};
use ksync_client::{State, name_of};

use super::plan::titled;
use crate::application::follow::{FollowFlags, follow};
use crate::application::poll::{Check, Poll};
use crate::application::{App, Hint, problem};
use crate::deadline::Deadline;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::plan::Detail;
use crate::output::{self, Text, style};

/// Approve the pending plan, and follow its rollout
///
/// In a terminal, it shows the plan and asks for confirmation. Without a terminal, it needs --revision, --digest or
/// --yes. If no new plan is pending, it approves the repair of drift.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// Approve this Revision's first plan, and no newer one; a changed plan or a repair also needs --digest
    #[arg(long, value_name = "NAME")]
    revision: Option<String>,
    /// Approve only the plan with this digest, as `ksync plan` prints it
    #[arg(long)]
    digest: Option<String>,
    /// Approve any pending plan without asking
    #[arg(short, long)]
    yes: bool,
    /// Afterwards, also delete the objects that git no longer has, although pruning is off; that is a plan of its own
    #[arg(long, conflicts_with = "no_wait")]
    prune: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    pub(super) follow: FollowFlags,
}

impl Args {
    pub(super) fn new(app: &str, digest: Option<String>, yes: bool, follow: FollowFlags) -> Self {
        Self { app: app.to_owned(), revision: None, digest, yes, prune: false, detail: Detail::default(), follow }
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let mut state = Poll::new(&globals.deadline).planned(&app).await?;
    // The plan that prunes has the repair of any drift in it.
    if !args.prune || prune::target(&state).is_none() {
        let outcome = approve_and_follow(&app, &args, &state, globals).await?;
        if !args.prune || outcome != Outcome::Fine {
            return Ok(outcome);
        }
        state = app.state().await?;
    }
    let Some(revision) = prune::target(&state) else { return Ok(Outcome::Fine) };
    app.require_active(&state.application)?;
    app.client().ask_for_prune_plan(revision).await.hint(&app)?;
    let outcome = prune_once(&app, &args, globals).await;
    if !matches!(outcome, Ok(Outcome::Fine)) {
        app.client().withdraw_prune_request(revision).await.hint(&app)?;
    }
    outcome
}

async fn prune_once(app: &App, args: &Args, globals: &Globals) -> Result<Outcome> {
    let mut poll = Poll::new(&globals.deadline);
    let check = async || {
        let state = app.state().await?;
        let is_answered = !matches!(prune::answer(&state), Answer::Unanswered);
        Ok(if is_answered { Check::Done(state) } else { Check::Waiting("waiting for the plan that prunes".to_owned()) })
    };
    let state = poll.expect("a plan", check).await?;
    match prune::answer(&state) {
        Answer::Plan(approval) if ask(app, args, &approval, &globals.deadline).await? => {
            follow(app, &mut poll, name_of(approval.revision), approval.request()).await
        }
        Answer::Plan(_) => Ok(Outcome::Problem),
        Answer::Stalled => stop(&problem(&state, &format!("{} cannot be pruned.", app.name), None)),
        Answer::NothingToDelete | Answer::Unanswered => {
            output::say("Nothing is left to delete.");
            Ok(Outcome::Fine)
        }
    }
}

async fn approve_and_follow(app: &App, args: &Args, state: &State, globals: &Globals) -> Result<Outcome> {
    let named = match &args.revision {
        Some(name) => Some(app.revision(name).await?),
        None => None,
    };
    let reviewed = Reviewed { revision: named.as_ref(), digest: args.digest.as_deref() };
    let (revision, request) = match approve::decide(state, reviewed).hint(app)? {
        Decision::Approve(approval) if ask(app, args, &approval, &globals.deadline).await? => {
            (approval.revision, approval.request())
        }
        Decision::Approve(_) => return Ok(Outcome::Problem),
        Decision::Follow(revision) => {
            output::say("No plan waits for approval.");
            (revision, Request::Watch)
        }
        Decision::DigestChanged => {
            let mut text =
                problem(state, "The plan does not have that digest any more, so nothing was approved.", None);
            return stop(text.labelled("", style::HINT, "next: ", format!("read it with {}", app.command("plan", ""))));
        }
        Decision::Blocked(revision, plan) => return stop(&blocked(app, state, revision, plan, args.detail)),
        Decision::CannotSync => return stop(&problem(state, &format!("{} cannot be synced.", app.name), None)),
        Decision::Held(hold) => {
            let mut text = problem(state, &format!("{} is held at a rollback.", app.name), None);
            return stop(text.labelled("  ", style::PLAIN, "", &hold.message));
        }
    };
    if args.follow.no_wait {
        return Ok(Outcome::Fine);
    }
    follow(app, &mut Poll::new(&globals.deadline), name_of(revision), request).await
}

fn stop(explanation: &Text) -> Result<Outcome> {
    output::print(explanation)?;
    Ok(Outcome::Problem)
}

fn blocked(app: &App, state: &State, revision: &Revision, plan: &Plan, detail: Detail) -> Text {
    let mut text = titled(app, revision, plan, false, detail);
    let headline = "This plan is blocked, so nothing was applied.";
    if plan.resources.iter().any(|planned| planned.blocked.is_some()) && state.status.diagnosis.is_empty() {
        text.add(style::BAD, headline).end();
    } else {
        text.append(&problem(state, headline, None));
    }
    text
}

/// Shows the plan, asks for approval and records it. False if the answer was no.
async fn ask(app: &App, args: &Args, approval: &Approval<'_>, deadline: &Deadline) -> Result<bool> {
    let name = name_of(approval.revision);
    let consented = args.yes
        || args.digest.as_ref() == Some(&approval.plan.digest)
        || (args.revision.is_some() && approval.is_named_by_revision());
    let can_ask = stdin().is_terminal() && stderr().is_terminal();
    if !consented && !can_ask {
        let (plan, hint) = (app.command("plan", ""), "it shows the command that approves it");
        let (what, hint) = match args.revision {
            // No other command shows this plan.
            _ if args.prune && approval.is_repair => {
                output::note(titled(app, approval.revision, approval.plan, true, args.detail).end());
                let approve = app.command("sync", &format!("--prune --digest {}", approval.plan.digest));
                let what = if args.digest.is_some() { "has another digest" } else { "needs approval" };
                (format!("the plan that prunes {} {what}", app.name), format!("read it above, then run {approve}"))
            }
            Some(_) if approval.is_repair => (
                format!("{name} is deployed, and the repair of its drift is another plan"),
                format!("read it with {plan}; {hint}"),
            ),
            Some(_) => (
                format!("the plan of {name} has changed since it was first made"),
                format!("read it with {plan}; {hint}"),
            ),
            None => {
                let approve = app.approve_command(approval.revision, approval.plan);
                (
                    format!("the plan of {name} needs approval"),
                    format!("read it with {plan}, then run {approve}, or pass --yes"),
                )
            }
        };
        return Err(hinted(format!("{what}, and there is no terminal to ask on"), hint));
    }
    // On stderr with the question, so that redirecting the result cannot hide what is being approved.
    let mut plan = approval.plan.clone();
    ksync_sync::read_live_values(&app.cluster, &mut plan).await?;
    output::note(titled(app, approval.revision, &plan, approval.is_repair, args.detail).end());
    if !consented && !deadline.pause_for(confirm)? {
        output::say("Not approved.");
        return Ok(false);
    }
    let user = app.client().approve(approval).await.hint(app)?;
    output::say(format_args!("Approved {name} as {user}."));
    Ok(true)
}

fn confirm() -> Result<bool> {
    output::note(&Text::styled(style::STRONG, "Apply this plan? [y/N] "));
    let mut answer = String::new();
    stdin().read_line(&mut answer).context("cannot read the answer")?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
