//! The objects that git no longer has and that stay, and a person's request to prune them once.

use std::time::Duration;

use ksync_api::{Leftover, Revision, Time, keys};
use kube::ResourceExt;
use serde_json::json;

use crate::history;
use crate::protocol::Flow;
use crate::scene::{Rollout, Scene};

/// A command that was interrupted must not leave a plan waiting for good.
const REQUEST_LASTS: Duration = Duration::from_secs(10 * 60);

pub(crate) fn list(rollout: &Rollout<'_>) -> Vec<Leftover> {
    let steps = || rollout.steps().iter().filter(|step| !step.object.is_being_deleted());
    let all = steps().filter(|step| step.is_unpruned).chain(steps().filter(|step| step.kept.is_some()));
    all.take(Leftover::LIMIT)
        .map(|step| Leftover { resource: step.object.reference(), kept: step.kept.clone() })
        .collect()
}

/// Whether the plan is to have the deletions, although pruning is off.
pub(crate) fn is_prune_requested(scene: &Scene<'_>, revision: &Revision) -> bool {
    let asked = revision.annotations().get(keys::PRUNE_REQUESTED_AT).and_then(|text| text.parse().ok()).map(Time);
    revision.is_good() && asked.is_some_and(|asked| scene.state.now.time.since(asked) < REQUEST_LASTS)
}

/// Removes a request that has expired, or for which nothing is left to delete.
pub(crate) fn close_request(rollout: &Rollout<'_>) -> Flow<()> {
    let is_open = is_prune_requested(rollout.scene, rollout.revision)
        && rollout.planned.changeset.deletions().any(|step| !step.object.is_being_deleted());
    if is_open || !rollout.revision.annotations().contains_key(keys::PRUNE_REQUESTED_AT) {
        return Ok(());
    }
    let patch = json!({"metadata": {"annotations": {keys::PRUNE_REQUESTED_AT: null}}});
    Err(history::patch(rollout.revision, patch, Vec::new()))
}
