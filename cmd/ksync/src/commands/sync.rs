//! `ksync sync`

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Context, Result};
use ksync_api::{Plan, Revision};
use serde_json::json;

use super::plan::titled;
use crate::application::follow::{FollowFlags, Request, follow};
use crate::application::poll::Poll;
use crate::application::{App, BadNews, State, name_of};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text, style};

/// Approve the plan that waits, and follow its rollout
///
/// On a terminal it shows the plan and asks. Elsewhere it needs --revision, --digest or --yes.
/// With no new plan waiting, it approves the repair of drift.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    /// Approve this Revision, and no newer one
    #[arg(long, value_name = "NAME")]
    revision: Option<String>,
    /// Approve only the plan with this digest, as `ksync plan` prints it
    #[arg(long)]
    digest: Option<String>,
    /// Approve whatever plan waits, without asking
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    follow: FollowFlags,
}

impl Args {
    pub(super) fn new(app: &str, digest: Option<String>, yes: bool, follow: FollowFlags) -> Self {
        Self { app: app.to_owned(), revision: None, digest, yes, follow }
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let state = Poll::new(args.follow.timeout).planned(&app).await?;
    app.require_active(&state.application)?;
    if let Some(name) = &args.revision {
        require_newest(&app, &state, name).await?;
    }
    let Some(revision) = &state.latest else {
        output::print(&state.bad_news(&format!("{} cannot be synced.", app.name), None))?;
        return Ok(Outcome::BadNews);
    };
    let status = revision.status.clone().unwrap_or_default();
    let waiting = match (state.awaiting_approval(), &status.drift) {
        // What waits is older than a commit that does not render, so only someone who names it can mean it.
        _ if state.stalled().is_some() && args.revision.is_none() && args.digest.is_none() => None,
        (Some((_, plan)), _) => Some((plan, Request::Approval { digest: plan.digest.clone() })),
        (None, Some(drift)) => Some((drift, Request::Repair { digest: drift.digest.clone(), repairs: status.repairs })),
        (None, None) => None,
    };
    let present = waiting.as_ref().map(|(plan, _)| *plan).or(status.plan.as_ref());
    if args.digest.as_ref().is_some_and(|digest| present.is_none_or(|plan| plan.digest != *digest)) {
        let mut text = state.bad_news("The plan does not have that digest any more, so nothing was approved.", None);
        output::print(text.labelled("", style::HINT, "next: ", format!("read it with {}", app.command("plan", ""))))?;
        return Ok(Outcome::BadNews);
    }
    let request = match waiting {
        Some((plan, request)) if approve(&app, &args, revision, plan, &request).await? => request,
        Some(_) => return Ok(Outcome::BadNews),
        None if is_stopped(&app, &state)? => return Ok(Outcome::BadNews),
        None => Request::Watch,
    };
    if args.follow.no_wait {
        return Ok(Outcome::Fine);
    }
    // The time spent reading the plan does not count.
    follow(&app, &mut Poll::new(args.follow.timeout), name_of(revision), &request).await
}

async fn require_newest(app: &App, state: &State, name: &str) -> Result<()> {
    let named = app.revision(name).await?;
    match &state.latest {
        Some(latest) if name_of(latest) == name => Ok(()),
        Some(latest) if latest.spec.sequence > named.spec.sequence => {
            let mut hint = format!("read the new plan with {}", app.command("plan", ""));
            if named.is_good() {
                hint = format!("{hint}, or go back with {}", app.command("rollback", &format!("--revision {name}")));
            }
            Err(hinted(format!("{name} was superseded by {}, so nothing was approved", name_of(latest)), hint))
        }
        _ => Err(hinted(format!("{name} has no plan yet"), format!("{} waits for it", app.command("plan", "")))),
    }
}

/// With nothing to approve, says so, or says what keeps git from the cluster.
fn is_stopped(app: &App, state: &State) -> Result<bool> {
    let text = if let Some((revision, plan)) = state.blocked() {
        let mut text = titled(app, revision, plan, false);
        let headline = "This plan is blocked, so nothing was applied.";
        if plan.resources.iter().any(|planned| planned.blocked.is_some()) && state.status.diagnosis.is_empty() {
            text.add(style::BAD, headline).end();
        } else {
            text.append(&state.bad_news(headline, None));
        }
        text
    } else if state.stalled().is_some() {
        state.bad_news(&format!("{} cannot be synced.", app.name), None)
    } else if let Some(hold) = state.held() {
        let mut text = state.bad_news(&format!("{} is held at a rollback.", app.name), None);
        text.labelled("  ", style::PLAIN, "", &hold.message);
        text
    } else {
        output::say("No plan waits for approval.");
        return Ok(false);
    };
    output::print(&text)?;
    Ok(true)
}

/// Shows the plan, gets consent and records it. False if the answer was no.
async fn approve(app: &App, args: &Args, revision: &Revision, plan: &Plan, request: &Request) -> Result<bool> {
    let name = name_of(revision);
    let consented = args.yes || args.revision.is_some() || args.digest.is_some();
    let can_ask = stdin().is_terminal() && stderr().is_terminal();
    if !consented && !can_ask {
        let approve = app.command("sync", &format!("--revision {name}"));
        let hint = format!("read it with {}, then run {approve}, or pass --yes", app.command("plan", ""));
        return Err(hinted(format!("the plan of {name} needs approval, and there is no terminal to ask on"), hint));
    }
    // On stderr with the question, so that redirecting the result cannot hide what is being approved.
    output::note(titled(app, revision, plan, matches!(request, Request::Repair { .. })).end());
    if !consented && !confirm()? {
        output::say("Not approved.");
        return Ok(false);
    }
    let user = app.ask(revision, |user| json!({"approval": {"planDigest": plan.digest, "approvedBy": user}})).await?;
    output::say(format_args!("Approved {name} as {user}."));
    Ok(true)
}

fn confirm() -> Result<bool> {
    output::note(&Text::styled(style::STRONG, "Apply this plan? [y/N] "));
    let mut answer = String::new();
    stdin().read_line(&mut answer).context("cannot read the answer")?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
