//! The plan that the controller has made.

use anyhow::Result;
use ksync_api::{ApplicationStatus, Leftover, Phase, Plan, PlanSummary, PlannedResource, Revision};
use ksync_client::{Pending, State, is_forcible, name_of};

use super::{Answer, Args};
use crate::application::freshness::warn_of_stale;
use crate::application::poll::Check;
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
                Some(&app),
                &if args.is_for_comment() { revision } else { app.with_live_values(revision).await? },
                args.detail,
            ))
        }
        None => {
            let check = async || {
                let state = app.state().await?;
                let settled = state.is_planned() || state.unmet_dependency().is_some();
                Ok(if settled { Check::Done(state) } else { Check::Waiting(app.activity(&state).await?) })
            };
            let mut state = app.poll().expect("a plan", check).await?;
            if matches!(state.pending(), Pending::Nothing(_)) {
                app.fresh_state().await?;
                state = app.poll().expect("a plan", check).await?;
            } else {
                warn_of_stale(&app.cluster, state.status.heartbeat.clone()).await?;
            }
            if let Some(latest) = state.latest.take_if(|_| !args.is_for_comment()) {
                state.latest = Some(app.with_live_values(latest).await?);
            }
            let mut answer = pending(&app, &state, args.detail);
            answer.text.append(&holds(&app, &state));
            Ok(answer)
        }
    }
}

/// A plan, with a title that names its Revision.
pub(crate) fn titled(revision: &Revision, plan: &Plan, is_repair: bool, detail: Detail) -> Text {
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
        revision.spec.destination.namespace.as_deref().or(revision.metadata.namespace.as_deref()).unwrap_or_default(),
        detail,
    ));
    text
}

fn about(revision: &Revision) -> Answer {
    Answer {
        application: Some(revision.spec.application_ref.name.clone()),
        revision: revision.metadata.name.clone(),
        commit: revision.spec.source.revision.clone(),
        phase: Some(revision.phase()),
        source: words::source(revision),
        namespace: revision.spec.destination.namespace.clone().unwrap_or_default(),
        ..Answer::default()
    }
}

pub(crate) fn recorded_text(app: &App, revision: &Revision, detail: Detail) -> Text {
    recorded(Some(app), revision, detail).text
}

/// Without `app`, it suggests no command.
pub(super) fn recorded(app: Option<&App>, revision: &Revision, detail: Detail) -> Answer {
    let (name, status) = (name_of(revision), revision.status.clone().unwrap_or_default());
    let mut text = status.plan.as_ref().map(|plan| titled(revision, plan, false, detail)).unwrap_or_default();
    match status.phase {
        Phase::AwaitingApproval => {
            if let Some(stale) = &status.failure {
                text.labelled("", style::WARNING, "warning: ", &stale.message);
            }
            if let Some((app, plan)) = app.zip(status.plan.as_ref()) {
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
    if let Some((app, plan)) = app.zip(status.plan.as_ref().filter(|plan| is_forcible(plan))) {
        text.labelled(
            "",
            style::HINT,
            "next: ",
            format_args!("{} takes these fields", app.approve_command(revision, plan)),
        );
    }
    Answer { plan: status.plan, failure, text, ..about(revision) }
}

/// What keeps any plan from being applied.
fn holds(app: &App, state: &State) -> Text {
    let suspension = state
        .application
        .spec
        .suspend
        .then(|| format!("it is suspended, so nothing is applied until {}", app.command("resume", "")));
    let freezes = state.status.frozen_by.iter().map(|freeze| format!("it is frozen {freeze}"));
    let outage = state.git_outage().filter(|_| state.unread_git().is_none()).map(|outage| outage.message.clone());
    let mut text = Text::new();
    let dependency = state.unmet_dependency().filter(|_| matches!(state.pending(), Pending::Rollout(_)));
    let waits = state.awaited_promotion().into_iter().chain(dependency).map(|wait| wait.message.clone());
    for hold in suspension.into_iter().chain(freezes).chain(outage).chain(waits) {
        text.labelled("", style::WARNING, "warning: ", hold);
    }
    text
}

fn pending(app: &App, state: &State, detail: Detail) -> Answer {
    let revision = match state.pending() {
        Pending::Rollout(revision) => return recorded(Some(app), revision, detail),
        Pending::Unplanned(obstacle) => {
            let text = problem(state, &format!("{} has no plan.", app.name), obstacle.clone());
            return Answer { application: Some(app.name.clone()), failure: obstacle, text, ..Answer::default() };
        }
        Pending::Repair(revision, drift) => {
            let mut text = titled(revision, drift, true, detail);
            text.labelled(
                "",
                style::HINT,
                "next: ",
                format_args!("approve it with {}", app.approve_command(revision, drift)),
            );
            return Answer { drift: true, plan: Some(drift.clone()), text, ..about(revision) };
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
    Answer { plan: Some(plan_at_rest(&state.status)), text, ..about(revision) }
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
