//! Holds a rollout until its commit is promoted, and until its set has come to it.

use ksync_api::{Evidence, keys};
use kube::ResourceExt;

use super::approval;
use super::proposal::{Intent, Proposal};
use crate::findings::Hold;
use crate::promotion::{evidence_for_inputs, is_overridden, is_override_requested};
use crate::protocol::Flow;
use crate::scene::Rollout;

/// A rollback waits for neither.
fn waiting<'a>(proposal: &Proposal<'a>) -> Option<&'a Rollout<'a>> {
    match proposal.intent {
        Intent::Begin(rollout) if rollout.has_work() && rollout.revision.spec.restores.is_none() => Some(rollout),
        _ => None,
    }
}

/// What the plan of a Revision that has not begun shows.
pub(crate) fn evidence(rollout: &Rollout<'_>) -> Flow<Vec<Evidence>> {
    let (scene, revision) = (rollout.scene, rollout.revision);
    let promotion =
        scene.application.spec.promotion.as_ref().filter(|_| revision.spec.restores.is_none() && rollout.has_work());
    let Some(promotion) = promotion else { return Ok(Vec::new()) };
    if scene.source.desired_as(revision).is_none() {
        let unknown =
            |reference| crate::evidence::missing(reference, "cannot be asked while the source does not render");
        return Ok(promotion.after.iter().map(unknown).collect());
    }
    Ok([scene.source.promotion.evidence.clone(), evidence_for_inputs(scene.state, promotion, revision)?].concat())
}

pub(super) fn hold(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let Some(rollout) = waiting(proposal) else { return Ok(None) };
    let missing: Vec<_> = evidence(rollout)?.into_iter().filter(|one| !one.sufficient).collect();
    if missing.is_empty() || (is_overridden(rollout.revision) && approval::given(rollout, rollout.plan()).is_some()) {
        return Ok(None);
    }
    Ok(Some(match is_override_requested(proposal.state) || is_overridden(rollout.revision) {
        true => approval::awaiting(
            rollout,
            rollout.plan(),
            Some("it is not promoted, so it needs --override-promotion".to_owned()),
        ),
        false => Hold::Promotion(missing),
    }))
}

pub(super) fn rollout_step(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let released = proposal.application.annotations().get(keys::RELEASED_REVISION);
    let is_held = waiting(proposal).zip(released).is_some_and(|(rollout, released)| *released != rollout.name());
    Ok(is_held.then(|| {
        Hold::RolloutStep(proposal.application.labels().get(keys::APPLICATION_SET).cloned().unwrap_or_default())
    }))
}
