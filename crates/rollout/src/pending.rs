//! The newest Revision, until its rollout begins.

use std::time::Duration;

use ksync_api::{Approval, Failure, Phase, Plan, Progress, RevisionStatus, reason};
use kube::ResourceExt;

use crate::attempts::uses_an_attempt;
use crate::findings::{Findings, Hold, Position, RunningHook};
use crate::gate::{self, Intent, Proposal, approval};
use crate::protocol::{Event, Flow, Interrupt, Topic};
use crate::scene::Rollout;
use crate::{blame, history, predictions, pruning};

/// No watch reports what blocks a plan, such as missing rights, so it is checked again: this soon, then ever later.
const RECHECK_BLOCKED: Duration = Duration::from_secs(1);
/// No watch reports a changed admission policy or new rights, which may clear a prediction.
const RECHECK_PREDICTED: Duration = Duration::from_secs(20);

/// Begins the rollout, or else stores what holds it.
pub(crate) fn begin(rollout: &Rollout<'_>, running_hook: Option<&RunningHook>) -> Flow<Findings> {
    let (state, steps) = (rollout.scene.state, Vec::from_iter(rollout.steps()));
    let proposal = Proposal::new(state, rollout.scene.application, Intent::Begin(rollout), &steps).after(running_hook);
    let Some(hold) = gate::admit(&proposal)? else { return Err(store_as_begun(rollout, explained_plan(rollout)?)?) };
    let (mut recheck, mut topics) = (None, Vec::new());
    match &hold {
        Hold::Attempts { next_in, .. } => recheck = *next_in,
        Hold::Blocked(failure) => recheck = Some(block(rollout, explained_plan(rollout)?, failure)?),
        Hold::Approval(awaited) => {
            let plan = explained_plan(rollout)?;
            let events = predictions::events(rollout, &plan);
            approval::wait_for(rollout, plan, awaited, events)?;
        }
        _ => {
            let is_for_people = matches!(hold, Hold::Suspended | Hold::Frozen(_));
            let bare = || Ok(Plan { evidence: gate::promotion::evidence(rollout)?, ..rollout.plan().clone() });
            let status = rollout.status_with(if is_for_people { explained_plan(rollout) } else { bare() }?);
            let status = RevisionStatus { phase: Phase::Pending, failure: None, completed_at: None, ..status };
            recheck = running_hook.map(|running| running.time_left);
            history::save(state, rollout.revision, status, Vec::new())?;
        }
    }
    if matches!(hold, Hold::Blocked(_) | Hold::Approval(_)) {
        let is_held = predictions::why_held(rollout)?.is_some();
        recheck = recheck.into_iter().chain(is_held.then_some(RECHECK_PREDICTED)).min();
        let forecast = predictions::forecast(rollout)?.filter(|forecast| !forecast.predictions.is_empty());
        let interests =
            forecast.filter(|_| is_held || approval::is_required(rollout)).into_iter().flat_map(|one| &one.interests);
        topics.extend(interests.map(|interest| Topic::Objects(state.cluster().clone(), interest.clone())));
    }
    Ok(Findings { recheck, topics, ..Findings::at(Position::Held(hold)) })
}

/// With its predictions, and the lines in git that are at fault.
fn explained_plan(rollout: &Rollout<'_>) -> Flow<Plan> {
    if !rollout.has_work() {
        return Ok(rollout.plan().clone());
    }
    let mut plan = predictions::plan_with_predictions(rollout)?;
    pruning::explain(rollout, &mut plan)?;
    plan.evidence = gate::promotion::evidence(rollout)?;
    blame::add_to_plan(rollout, plan)
}

/// Says when to check the plan again.
fn block(rollout: &Rollout<'_>, plan: Plan, failure: &Failure) -> Flow<Duration> {
    let (scene, events) = (rollout.scene, predictions::events(rollout, &plan));
    let mut status = rollout.status_with(plan);
    let now = scene.state.now.time;
    let is_limited = uses_an_attempt(failure) && scene.application.spec.strategy.failure_policy.max_attempts.is_some();
    let is_asked_for = rollout.revision.spec.retry.as_ref().is_some_and(|retry| retry.after_attempt == status.attempts);
    if is_limited || is_asked_for || status.phase != Phase::Failed {
        status.attempts += i32::from(is_limited || is_asked_for);
        status.completed_at = Some(now);
    }
    let blocked_for = now.since(status.completed_at.unwrap_or(now));
    status.service_account_name = Some(scene.account.to_owned());
    status = RevisionStatus { phase: Phase::Failed, failure: Some(failure.clone()), ..status };
    history::save(scene.state, rollout.revision, status, events)?;
    Ok((blocked_for / 4).max(RECHECK_BLOCKED))
}

/// The rollout is on record, with its plan and its approval, before anything is applied.
fn store_as_begun(rollout: &Rollout<'_>, plan: Plan) -> Flow<Interrupt> {
    let (scene, name, restores) = (rollout.scene, rollout.name(), rollout.revision.spec.restores.as_ref());
    let now = scene.state.now.time;
    let forced = rollout.planned.is_forced;
    let requested =
        |approved_by| Approval { approved_by, approved_at: now, plan_digest: plan.digest.clone(), force: forced };
    let approval = match approval::given(rollout, &plan).filter(|_| rollout.has_work()) {
        None => restores.and_then(|restore| restore.requested_by.clone()).map(requested),
        given => given,
    };
    let unpromoted = if plan.missing_evidence().next().is_some() { ", although it is not promoted" } else { "" };
    let mut events = predictions::events(rollout, &plan);
    events.extend(match (restores, approval.as_ref().map(|approval| &*approval.approved_by)) {
        (Some(restore), by) => {
            let message =
                format!("{name} restores {}, as {} asked", restore.revision, by.unwrap_or("the failure policy"));
            Some(Event::normal(reason::ROLLING_BACK, message))
        }
        (None, by) => by.map(|approver| {
            Event::normal(
                reason::APPROVED,
                format!("{approver} approved {name}{}{unpromoted}", if forced { ", with force" } else { "" }),
            )
        }),
    });
    // Under automatic sync, nobody has read the plan.
    let warnings = plan.first_warnings().into_iter().filter(|_| rollout.has_work() || plan.summary.leftover > 0);
    events.extend(warnings.map(|warning| Event::warning(reason::PLAN_WARNING, format!("{name}: {warning}"))));
    let stages = rollout.planned.changeset.stages.len().try_into().unwrap_or(i32::MAX);
    let status = RevisionStatus {
        phase: Phase::Applying,
        plan: Some(plan),
        annotations_approved: rollout.planned.uses_new_annotations && approval.is_some() && restores.is_none(),
        outdated_config: rollout.planned.outdated_config.clone(),
        approval,
        attempts: rollout.attempt() + 1,
        service_account_name: Some(scene.account.to_owned()),
        started_at: Some(now),
        completed_at: None,
        failure: None,
        progress: Some(Progress {
            operation: rollout.planned.operation,
            stages,
            since: now,
            forced,
            ..Progress::default()
        }),
        previous_revision: scene.history.deployed().map(ResourceExt::name_any),
        ..rollout.status()
    };
    Ok(history::store(scene.state, rollout.revision, status, events))
}
