//! The plan that the controller has made.

use anyhow::Result;
use ksync_api::{ApplicationStatus, Leftover, Phase, Plan, PlanSummary, PlannedResource, Revision};
use ksync_client::{Pending, State, name_of};
use ksync_view::status::activity;

use super::{Answer, Args};
use crate::application::poll::{Check, Poll};
use crate::application::{App, problem};
use crate::globals::Globals;
use crate::output::plan::Detail;
use crate::output::{self, Text, style, words};

pub(super) async fn answer(name: &str, args: &Args, globals: &Globals) -> Result<Answer> {
    let app = App::open(globals, name).await?;
    match &args.revision {
        Some(name) => {
            let revision = app.get().await.and(app.revision(name).await)?;
            Ok(recorded(
                &app,
                &if args.is_for_comment() { revision } else { app.with_live_values(revision).await? },
                args.detail,
            ))
        }
        None => {
            let check = async || {
                let state = app.state().await?;
                let settled = state.is_planned() || state.unmet_dependency().is_some();
                Ok(if settled { Check::Done(state) } else { Check::Waiting(activity(&state)) })
            };
            let mut state = Poll::new(&globals.deadline).expect("a plan", check).await?;
            if let Some(latest) = state.latest.take_if(|_| !args.is_for_comment()) {
                state.latest = Some(app.with_live_values(latest).await?);
            }
            pending(&app, &state, args.detail)
        }
    }
}

/// A plan, with a title that names its Revision.
pub(crate) fn titled(app: &App, revision: &Revision, plan: &Plan, is_repair: bool, detail: Detail) -> Text {
    let mut text = Text::new();
    let only_prunes = plan.summary.create + plan.summary.update == 0 && plan.summary.delete > 0;
    text.plain(match is_repair {
        true if only_prunes => "Pruning after Revision ",
        true => "Repair of drift from Revision ",
        false => "Revision ",
    });
    text.add(style::STRONG, name_of(revision)).plain(", ").plain(words::source(revision)).end();
    text.add(style::DIM, format_args!("Digest {}", plan.digest)).end().end();
    text.append(&output::plan::diff(
        plan,
        revision.spec.destination.namespace.as_ref().unwrap_or(&app.namespace),
        detail,
    ));
    text
}

fn about(app: &App, revision: &Revision) -> Answer {
    Answer {
        application: Some(app.name.clone()),
        revision: revision.metadata.name.clone(),
        commit: revision.spec.source.revision.clone(),
        phase: Some(revision.phase()),
        source: words::source(revision),
        namespace: revision.spec.destination.namespace.clone().unwrap_or_default(),
        ..Answer::default()
    }
}

fn recorded(app: &App, revision: &Revision, detail: Detail) -> Answer {
    let (name, status) = (name_of(revision), revision.status.clone().unwrap_or_default());
    let mut text = status.plan.as_ref().map(|plan| titled(app, revision, plan, false, detail)).unwrap_or_default();
    match status.phase {
        Phase::AwaitingApproval => {
            if let Some(stale) = &status.failure {
                text.labelled("", style::WARNING, "warning: ", &stale.message);
            }
            if let Some(plan) = &status.plan {
                text.labelled(
                    "",
                    style::HINT,
                    "next: ",
                    format_args!("approve it with {}", app.approve_command(revision, plan)),
                );
            }
        }
        phase if status.plan.is_none() => _ = text.plain(format_args!("{name} is {phase} and has no plan.")).end(),
        Phase::Failed if !revision.has_begun() => _ = text.add(style::BAD, "This plan is blocked.").end(),
        phase => _ = text.plain(format_args!("{name} is ")).add(style::phase(phase), phase).plain(".").end(),
    }
    let failure = status.failure.filter(|_| status.phase == Phase::Failed);
    let shown_in_plan = status.plan.iter().flat_map(|plan| &plan.resources).any(|planned| planned.blocked.is_some());
    if let Some(failure) = failure.as_ref().filter(|_| !shown_in_plan) {
        text.labelled("  ", style::BAD, &format!("{}: ", failure.reason), &failure.message);
    }
    Answer { plan: status.plan, failure, text, ..about(app, revision) }
}

fn pending(app: &App, state: &State, detail: Detail) -> Result<Answer> {
    app.require_active(&state.application)?;
    let revision = match state.pending() {
        Pending::Rollout(revision) => return Ok(recorded(app, revision, detail)),
        Pending::Unplanned(obstacle) => {
            let text = problem(state, &format!("{} has no plan.", app.name), obstacle.clone());
            return Ok(Answer { application: Some(app.name.clone()), failure: obstacle, text, ..Answer::default() });
        }
        Pending::Repair(revision, drift) => {
            let mut text = titled(app, revision, drift, true, detail);
            text.labelled(
                "",
                style::HINT,
                "next: ",
                format_args!("approve it with {}", app.approve_command(revision, drift)),
            );
            return Ok(Answer { drift: true, plan: Some(drift.clone()), text, ..about(app, revision) });
        }
        Pending::Nothing(revision) => revision,
    };
    let commit = words::commit(state.status.deployed_revision.as_deref());
    let mut text = Text::new();
    text.plain(format_args!("Nothing to change: {} is deployed at {commit}.", app.name)).end();
    match state.held() {
        Some(hold) => text.labelled("  ", style::WARNING, "RolledBack: ", &hold.message),
        None => text.add(style::DIM, format_args!("Just pushed? {} fetches now.", app.command("refresh", ""))).end(),
    };
    text.append(&output::plan::leftovers(&state.status, &app.command("sync", "--prune")));
    Ok(Answer { plan: Some(plan_at_rest(&state.status)), text, ..about(app, revision) })
}

/// It changes nothing, and lists the leftovers.
fn plan_at_rest(status: &ApplicationStatus) -> Plan {
    let planned = |leftover: &Leftover| PlannedResource {
        resource: leftover.resource.clone(),
        left_git: true,
        warnings: vec![format!("no longer in git, but not deleted: {}", leftover.why())],
        ..PlannedResource::default()
    };
    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let (unchanged, leftover) =
        (status.resources.total + number(status.leftovers.len()), number(status.prunable().count()));
    let summary = PlanSummary { unchanged, leftover, ..PlanSummary::default() };
    Plan { summary, resources: status.leftovers.iter().map(planned).collect(), ..Plan::default() }
}
