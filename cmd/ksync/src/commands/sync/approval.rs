//! Showing a plan, getting consent to it, and approving it.

use anyhow::Result;
use ksync_api::{Plan, Revision};
use ksync_client::approve::{self, Approval, Decision, Reviewed};
use ksync_client::follow::Request;
use ksync_client::{State, is_forcible, name_of};

use crate::application::follow::{FollowFlags, follow};
use crate::application::{App, Ending, Hint, problem};
use crate::commands::plan::titled;
use crate::exit::hinted;
use crate::output::plan::Detail;
use crate::output::{self, Text, style};
use crate::question::{can_ask, confirm};

/// What the person agrees to.
#[derive(clap::Args, Debug, Default)]
pub(crate) struct Consent {
    /// Approve this Revision's first plan, and no newer one; a changed plan or a repair also needs --digest
    #[arg(long, value_name = "NAME")]
    pub(crate) revision: Option<String>,
    /// Approve only the plan with this digest, as `ksync plan` prints it
    #[arg(long)]
    pub(crate) digest: Option<String>,
    /// Approve any pending plan without asking
    #[arg(short, long)]
    pub(crate) yes: bool,
    /// Take the fields in conflict that the plan lists, this once
    #[arg(long)]
    pub(crate) force: bool,
    /// Apply this plan in spite of a freeze. It needs a right of its own, and is recorded
    #[arg(long)]
    pub(crate) override_freeze: bool,
    /// Deploy the newest commit although it is not promoted. It is recorded
    #[arg(long)]
    pub(crate) override_promotion: bool,
    #[command(flatten)]
    pub(crate) detail: Detail,
}

/// `state` has been planned.
pub(crate) async fn approve_and_follow(
    app: &App,
    consent: &Consent,
    flags: FollowFlags,
    mut state: State,
) -> Result<Ending> {
    let named = match &consent.revision {
        Some(name) => Some(app.revision(name).await?),
        None => None,
    };
    let reviewed = Reviewed {
        revision: named.as_ref(),
        digest: consent.digest.as_deref(),
        force: consent.force,
        overrides_freeze: consent.override_freeze,
        overrides_promotion: consent.override_promotion,
    };
    // An approval holds for one plan whenever it is read, but "nothing to do" must be recent.
    if matches!(approve::decide(&state, reviewed), Ok(Decision::Follow(_))) {
        app.fresh_state().await?;
        state = app.poll().planned(app).await?;
    }
    let stop = |result, text: &Text| Ok(Ending::problem(app, &state, result, text));
    let (revision, request) = match approve::decide(&state, reviewed).hint(app)? {
        Decision::Approve(approval) if ask(app, consent, &approval, false).await? => {
            (approval.revision, approval.request())
        }
        Decision::Approve(_) => return Ok(declined(app, &state)),
        Decision::Follow(revision) if !revision.has_begun() && state.awaited_promotion().is_some() => {
            let mut text = Text::new();
            text.plain(state.awaited_promotion().map_or("", |wait| &wait.message)).end();
            return stop(
                "AwaitingPromotion",
                text.labelled(
                    "",
                    style::HINT,
                    "next: ",
                    format!("wait, or run {}", app.command("sync", "--override-promotion")),
                ),
            );
        }
        Decision::Follow(revision) => {
            state.awaited_promotion().into_iter().for_each(|wait| output::say(&wait.message));
            output::say(format_args!("No plan waits for approval in {}.", app.name));
            (revision, Request::Watch)
        }
        Decision::DigestChanged => {
            let mut text =
                problem(&state, "The plan does not have that digest any more, so nothing was approved.", None);
            return stop(
                "PlanChanged",
                text.labelled("", style::HINT, "next: ", format!("read it with {}", app.command("plan", ""))),
            );
        }
        Decision::Blocked(revision, plan) => {
            return stop("Blocked", &blocked(app, &state, revision, plan, consent.detail));
        }
        Decision::CannotSync => {
            return stop("Stalled", &problem(&state, &format!("{} cannot be synced.", app.name), None));
        }
        Decision::Held(hold) => {
            let mut text = problem(&state, &format!("{} is held at a rollback.", app.name), None);
            return stop("RolledBack", text.labelled("  ", style::PLAIN, "", &hold.message));
        }
    };
    if flags.no_wait {
        return Ok(Ending::fine(app, &state, "NotFollowed", &Text::new()));
    }
    follow(app, name_of(revision), request).await
}

pub(super) fn declined(app: &App, state: &State) -> Ending {
    output::say("Not approved.");
    Ending::problem(app, state, "NeedsApproval", &Text::new())
}

fn blocked(app: &App, state: &State, revision: &Revision, plan: &Plan, detail: Detail) -> Text {
    let mut text = titled(revision, plan, false, detail);
    let headline = "This plan is blocked, so nothing was applied.";
    if plan.resources.iter().any(|planned| planned.blocked.is_some()) && state.status.diagnosis.is_empty() {
        text.add(style::BAD, headline).end();
    } else {
        text.append(&problem(state, headline, None));
    }
    if is_forcible(plan) {
        text.labelled(
            "",
            style::HINT,
            "next: ",
            format_args!("{} takes these fields", app.approve_command(revision, plan)),
        );
    }
    text
}

/// Shows the plan, asks for approval and records it. False if the answer was no.
pub(super) async fn ask(app: &App, consent: &Consent, approval: &Approval<'_>, prunes: bool) -> Result<bool> {
    let name = name_of(approval.revision);
    let is_given = consent.yes
        || consent.digest.as_ref() == Some(&approval.plan.digest)
        || (consent.revision.is_some() && approval.is_named_by_revision());
    if !is_given && !can_ask() {
        return Err(unasked(app, consent, approval, prunes));
    }
    let mut plan = approval.plan.clone();
    app.read_live_values(approval.revision, &mut plan).await?;
    if approval.force {
        output::plan::show_as_forced(&mut plan);
    }
    let mut text = titled(approval.revision, &plan, approval.is_repair, consent.detail);
    for one in &approval.overrides {
        text.labelled(
            "",
            style::WARNING,
            "warning: ",
            format_args!("this overrides the SyncWindow {} in {}", one.windows.join(", "), one.namespace),
        );
    }
    // On stderr with the question, so that redirecting the result cannot hide what is being approved.
    output::note(text.end());
    if !is_given && !confirm("Apply this plan?", &app.deadline)? {
        return Ok(false);
    }
    let user = app.client().approve(approval).await.hint(app)?;
    output::say(format_args!("Approved {name} as {user}{}.", if approval.force { ", with force" } else { "" }));
    Ok(true)
}

fn unasked(app: &App, consent: &Consent, approval: &Approval<'_>, prunes: bool) -> anyhow::Error {
    let (name, plan) = (name_of(approval.revision), app.command("plan", ""));
    let read = format!("read it with {plan}; it shows the command that approves it");
    let (what, hint) = match consent.revision {
        // No other command shows this plan.
        _ if prunes => {
            output::note(titled(approval.revision, approval.plan, true, consent.detail).end());
            let approve = app.command("sync", &format!("--prune --digest {}", approval.plan.digest));
            let what = if consent.digest.is_some() { "has another digest" } else { "needs approval" };
            (format!("the plan that prunes {} {what}", app.name), format!("read it above, then run {approve}"))
        }
        Some(_) if approval.is_repair => {
            (format!("{name} is deployed, and the repair of its drift is another plan"), read)
        }
        Some(_) => (format!("the plan of {name} has changed since it was first made"), read),
        None => {
            let approve = app.approve_command(approval.revision, approval.plan);
            (
                format!("the plan of {name} needs approval"),
                format!("read it with {plan}, then run {approve}, or pass --yes"),
            )
        }
    };
    hinted(format!("{what}, and there is no terminal to ask on"), hint)
}
