//! The objects that git no longer has and that stay, and a person's request to prune them once.

use std::time::Duration;

use ksync_api::{Leftover, Revision, Time, keys};
use ksync_plan::Work;
use kube::ResourceExt;
use serde_json::json;

use crate::protocol::Flow;
use crate::scene::{Rollout, Scene};
use crate::{history, pruning};

/// A command that was interrupted must not leave a plan waiting for good.
const REQUEST_LASTS: Duration = Duration::from_secs(10 * 60);

pub(crate) fn list(rollout: &Rollout<'_>) -> Flow<Vec<Leftover>> {
    let mut all = Vec::new();
    for step in rollout.steps().iter().filter(|step| step.is_left_over() && !step.object.is_being_deleted()) {
        let waits_for = match step.work {
            Work::Delete if rollout.revision.is_good() => {
                let users = pruning::awaited(rollout.scene.state, rollout.steps(), step)?;
                (!users.is_empty()).then(|| format!("{} to stop using it", pruning::describe_users(&users)))
            }
            Work::Delete => rollout.revision.has_begun().then(|| "the rollout to end Healthy".to_owned()),
            _ => None,
        };
        if waits_for.is_some() || step.is_unpruned || step.kept.is_some() {
            all.push(Leftover { resource: step.object.reference(), kept: step.kept.clone(), waits_for });
        }
    }
    all.sort_by_key(|leftover| leftover.kept.is_some());
    all.truncate(Leftover::LIMIT);
    Ok(all)
}

/// Whether the plan is to have the deletions, although pruning is off.
pub(crate) fn is_prune_requested(scene: &Scene<'_>, revision: &Revision) -> bool {
    let asked = revision.annotations().get(keys::PRUNE_REQUESTED_AT).and_then(|text| text.parse().ok()).map(Time);
    revision.is_good() && asked.is_some_and(|asked| scene.state.now.time.since(asked) < REQUEST_LASTS)
}

/// Removes a request that has expired, or for which nothing is left to delete.
pub(crate) fn close_request(rollout: &Rollout<'_>) -> Flow<()> {
    if !rollout.revision.annotations().contains_key(keys::PRUNE_REQUESTED_AT) {
        return Ok(());
    }
    let due = rollout.planned.changeset.deletions().filter(|step| !step.object.is_being_deleted()).collect();
    if is_prune_requested(rollout.scene, rollout.revision)
        && !pruning::without_used(rollout.scene.state, rollout.steps(), due)?.is_empty()
    {
        return Ok(());
    }
    let patch = json!({"metadata": {"annotations": {keys::PRUNE_REQUESTED_AT: null}}});
    Err(history::patch(rollout.revision, patch, Vec::new()))
}
