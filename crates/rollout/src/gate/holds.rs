//! The holds that need only a few lines.

use ksync_api::Phase;
use ksync_plan::Work;

use super::proposal::{Intent, Proposal};
use crate::attempts::{Retry, retry, uses_an_attempt};
use crate::findings::Hold;
use crate::freeze;
use crate::protocol::Flow;

pub(super) fn suspension(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    Ok(proposal.application.spec.suspend.then_some(Hold::Suspended))
}

/// With `maxAttempts` set, a rejected plan waits its turn like a failed rollout, and in the end stays blocked.
pub(super) fn attempts(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let (Intent::Begin(rollout), spec) = (proposal.intent, &proposal.application.spec) else { return Ok(None) };
    let failed = rollout.revision.status.as_ref().filter(|status| status.phase == Phase::Failed);
    let Some(status) = failed.filter(|_| spec.strategy.failure_policy.max_attempts.is_some()) else { return Ok(None) };
    let Some(failure) = status.failure.clone().filter(uses_an_attempt) else { return Ok(None) };
    Ok(match retry(spec, &rollout.revision.spec, status, rollout.scene.account, proposal.state.now.time) {
        Retry::Now => None,
        Retry::After(delay) => Some(Hold::Attempts { failure, next_in: Some(delay) }),
        Retry::Never => Some(Hold::Attempts { failure, next_in: None }),
    })
}

/// One blocked object holds all that is proposed with it.
pub(super) fn blocked(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let failure = match proposal.intent {
        Intent::Begin(rollout) => rollout.planned.changeset.blocker(),
        _ => proposal.steps.iter().find_map(|step| step.blocked.clone()),
    };
    Ok(failure.map(|failure| Hold::Blocked(proposal.state.redacted(&failure))))
}

/// A rollout leaves a doubtful deletion to an approval. An Application's deletion has no plan to approve, so it waits.
pub(super) fn siblings(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let doubt = proposal.steps.iter().find_map(|step| step.doubt.clone());
    Ok(doubt.filter(|_| matches!(proposal.intent, Intent::Finalize)).map(Hold::Siblings))
}

/// A rollback is the way out of a fault, so no freeze holds it.
pub(super) fn freeze(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let changes_values = || proposal.steps.iter().any(|step| !matches!(step.work, Work::Nothing | Work::Claim));
    let (rollout, plan) = match proposal.intent {
        Intent::CleanUp | Intent::EventHook => return Ok(None),
        Intent::Begin(rollout) | Intent::Stage(rollout, _) if rollout.revision.spec.holds_git_back() => {
            return Ok(None);
        }
        Intent::Begin(rollout) if rollout.has_work() => (Some(rollout), Some(rollout.plan())),
        Intent::Stage(rollout, _) if changes_values() => {
            (Some(rollout), rollout.progress().and_then(|(status, _)| status.plan.as_ref()))
        }
        Intent::Begin(_) | Intent::Stage(..) => return Ok(None),
        Intent::Repair { rollout, approver } => (approver.map(|_| rollout), None),
        Intent::Restart | Intent::Finalize => (None, None),
    };
    let is_repair = matches!(proposal.intent, Intent::Repair { .. });
    let request = rollout.and_then(|rollout| rollout.revision.spec.approval.as_ref());
    let request = request.filter(|request| is_repair || plan.is_some_and(|plan| plan.digest == request.plan_digest));
    let overrides = request.map_or(&[][..], |request| &request.overrides);
    let mut frozen_by = freeze::verdict(proposal.state, proposal.application)?.frozen_by.into_iter();
    Ok(frozen_by.find(|freeze| !freeze.is_overridden_by(overrides)).map(|freeze| Hold::Frozen(Box::new(freeze))))
}

pub(super) fn running_hook(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    Ok(proposal.running_hook.cloned().map(Box::new).map(Hold::RunningHook))
}

pub(super) fn heal_backoff(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let Intent::Repair { approver: None, .. } = proposal.intent else { return Ok(None) };
    let (backoff, now) = (&proposal.state.memory.heal_backoff, proposal.state.now.instant);
    let must_wait = proposal.steps.iter().any(|step| step.work != Work::Delete && !backoff.allows(step, now));
    Ok(must_wait.then_some(Hold::HealBackoff))
}
