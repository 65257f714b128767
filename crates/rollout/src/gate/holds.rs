//! The holds that need only a few lines.

use ksync_api::Phase;
use ksync_plan::Work;

use super::proposal::{Intent, Proposal};
use crate::attempts::{Retry, retry, uses_an_attempt};
use crate::findings::Hold;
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

pub(super) fn running_hook(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    Ok(proposal.running_hook.cloned().map(Box::new).map(Hold::RunningHook))
}

pub(super) fn heal_backoff(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let Intent::Repair { approver: None, .. } = proposal.intent else { return Ok(None) };
    let (backoff, now) = (&proposal.state.memory.heal_backoff, proposal.state.now.instant);
    let must_wait = proposal.steps.iter().any(|step| step.work != Work::Delete && !backoff.allows(step, now));
    Ok(must_wait.then_some(Hold::HealBackoff))
}
