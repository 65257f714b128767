//! Whether a plan may be applied.

use ksync_api::{Approval, Failure, Phase, Plan, RevisionStatus, reason};
use ksync_plan::{Step, Work};

use super::proposal::{Intent, Proposal};
use crate::findings::{Awaited, Hold};
use crate::protocol::{Event, Flow, Interrupt};
use crate::scene::Rollout;
use crate::{history, predictions};

pub(super) fn hold(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    match proposal.intent {
        Intent::Begin(rollout) if is_required_to_begin(rollout)? && given(rollout, rollout.plan()).is_none() => {
            Ok(Some(awaiting(rollout, rollout.plan(), predictions::why_held(rollout)?)))
        }
        Intent::Stage(rollout, _) => hold_stage(rollout, proposal.steps),
        Intent::Repair { rollout, approver: None } => {
            let sync = &proposal.application.spec.sync;
            let may_prune = sync.automatic && sync.prune && rollout.planned.changeset.caution.is_none();
            // Its rollback has been deleted, and the next Revision takes its place.
            let may_heal = sync.self_heal && !history::is_undone(rollout.revision);
            // A deletion in the rollout's own plan has only been waiting until nothing used the object.
            let is_allowed = |step: &&Step| match step.work {
                Work::Delete if sync.prune && was_given_for(rollout, step) => true,
                _ if step.needs_approval() => false,
                Work::Delete => may_prune || (sync.prune && !is_required(rollout) && was_planned(rollout, step)),
                _ => may_heal,
            };
            Ok((!proposal.steps.iter().all(is_allowed)).then_some(Hold::RepairNotAllowed))
        }
        _ => Ok(None),
    }
}

pub(crate) fn is_required(rollout: &Rollout<'_>) -> bool {
    // A rollback goes back to what was approved before, because a person or the failure policy has asked.
    let is_free = rollout.scene.application.spec.sync.automatic || rollout.revision.spec.restores.is_some();
    !is_free || why_always_required(rollout).is_some()
}

fn why_always_required<'r>(rollout: &'r Rollout<'_>) -> Option<&'r String> {
    let (changeset, status) = (&rollout.planned.changeset, rollout.revision.status.as_ref());
    let moved = changeset.review.as_ref().filter(|_| rollout.planned.left_behind.is_some());
    moved
        .or(status.and_then(|status| status.needs_approval.as_ref()))
        .or(changeset.review.as_ref())
        .or(changeset.caution.as_ref())
}

/// Whether a person has read and approved a plan with this step. Asking for a rollback is no such approval.
pub(crate) fn was_given_for(rollout: &Rollout<'_>, step: &Step) -> bool {
    let (spec, Some(status)) = (&rollout.revision.spec, &rollout.revision.status) else { return false };
    // A later repair takes the place of the request.
    let is_on_record =
        |plan: &Plan| spec.restores.is_none() && status.approval.iter().any(|one| one.plan_digest == plan.digest);
    status.plan.iter().any(|plan| given(rollout, plan).is_some() || is_on_record(plan)) && was_planned(rollout, step)
}

fn was_planned(rollout: &Rollout<'_>, step: &Step) -> bool {
    let plan = rollout.revision.status.as_ref().and_then(|status| status.plan.as_ref());
    plan.is_some_and(|plan| step.is_covered_by(plan, rollout.scene.state.secrets()))
}

pub(crate) fn is_required_to_begin(rollout: &Rollout<'_>) -> Flow<bool> {
    Ok(rollout.has_work() && (is_required(rollout) || predictions::why_held(rollout)?.is_some()))
}

/// The Revision's approval, if it is for this very plan.
pub(crate) fn given(rollout: &Rollout<'_>, plan: &Plan) -> Option<Approval> {
    let request = rollout.revision.spec.approval.as_ref().filter(|request| request.plan_digest == plan.digest)?;
    let (approved_by, plan_digest) = (request.approved_by.clone(), plan.digest.clone());
    Some(Approval {
        approved_by,
        approved_at: rollout.scene.state.now.time,
        plan_digest,
        force: rollout.planned.is_forced,
    })
}

/// The plan of what a rollout that has begun has yet to do.
pub(crate) fn rest_of_plan(rollout: &Rollout<'_>) -> Plan {
    let rest = rollout.steps().iter().filter(|step| !rollout.planned.is_applied(step));
    rollout.record(rest, rollout.scene.application.spec.sync.conflict_policy, "rest")
}

/// Has the Revision stored as awaiting approval of `plan`.
pub(crate) fn wait_for(rollout: &Rollout<'_>, plan: Plan, awaited: &Awaited, mut events: Vec<Event>) -> Flow<()> {
    let (state, name) = (rollout.scene.state, rollout.name());
    let command = state.approve_command(&name, &plan.digest);
    let failure = rollout.revision.spec.approval.as_ref().map(|stale| {
        let by = &stale.approved_by;
        let message = format!(
            "the plan of {name} is no longer the one that {by} approved, so it is not applied. Review it again with `{command}`"
        );
        Failure::new(reason::APPROVAL_STALE, message)
    });
    events.push(match &failure {
        Some(stale) => Event::warning(&stale.reason, &stale.message),
        None => Event::normal(reason::AWAITING_APPROVAL, awaited.message(&command)),
    });
    let status =
        RevisionStatus { phase: Phase::AwaitingApproval, failure, completed_at: None, ..rollout.status_with(plan) };
    history::save(state, rollout.revision, status, events)
}

/// The cluster changes during a rollout. A deletion or takeover that the approver did not see needs a new approval.
fn hold_stage(rollout: &Rollout<'_>, steps: &[&Step]) -> Flow<Option<Hold>> {
    let Some(stored) = rollout.revision.status.as_ref().filter(|_| is_required(rollout)) else { return Ok(None) };
    let digest = stored.approval.as_ref().map(|approval| &approval.plan_digest);
    let approved = stored.plan.as_ref().filter(|plan| Some(&plan.digest) == digest);
    let is_covered =
        |step: &&Step| approved.is_some_and(|plan| step.is_covered_by(plan, rollout.scene.state.secrets()));
    // The digest also covers what a large plan has left out.
    let is_unchanged = || approved.is_some_and(|approved| approved.digest == rollout.plan().digest);
    if steps.iter().all(|step| !step.is_drastic() || is_covered(step)) || is_unchanged() {
        return Ok(None);
    }
    let plan = rest_of_plan(rollout);
    if approved.is_some_and(|approved| approved.digest == plan.digest) {
        return Ok(None);
    }
    let Some(approval) = given(rollout, &plan) else { return Ok(Some(awaiting(rollout, &plan, None))) };
    Err(go_on_with(rollout, plan, approval))
}

/// Puts an approval with force on record that was given in the middle of the rollout.
pub(crate) fn record_force(rollout: &Rollout<'_>) -> Flow<()> {
    let used = rollout.revision.status.as_ref().and_then(|status| status.approval.as_ref());
    let Some(plan) = rollout.planned.is_forced.then(|| rest_of_plan(rollout)) else { return Ok(()) };
    match given(rollout, &plan).filter(|_| used.is_none_or(|used| used.plan_digest != plan.digest)) {
        Some(approval) => Err(go_on_with(rollout, plan, approval)),
        None => Ok(()),
    }
}

fn go_on_with(rollout: &Rollout<'_>, plan: Plan, approval: Approval) -> Interrupt {
    let (now, mut status) = (rollout.scene.state.now.time, rollout.status());
    let progress = status.progress.get_or_insert_default();
    (progress.since, progress.forced) = (now, progress.forced || approval.force);
    (status.plan, status.approval, status.failure) = (Some(plan), Some(approval), None);
    (status.phase, status.started_at, status.completed_at) = (Phase::Applying, Some(now), None);
    history::store(rollout.scene.state, rollout.revision, status, Vec::new())
}

pub(super) fn awaiting(rollout: &Rollout<'_>, plan: &Plan, predicted: Option<String>) -> Hold {
    let is_unexpected = rollout.scene.application.spec.sync.automatic || rollout.revision.spec.restores.is_some();
    let caution = || why_always_required(rollout).filter(|_| is_unexpected).cloned();
    Hold::Approval(Awaited {
        revision: rollout.name(),
        digest: plan.digest.clone(),
        summary: plan.summary,
        why: predicted.or_else(caution),
    })
}
