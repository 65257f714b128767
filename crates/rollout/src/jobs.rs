//! Jobs that are no hooks and that have a TTL. A result that nobody has seen is no success.

use ksync_api::{Operation, Phase, Progress};
use ksync_plan::{Step, Write};

use crate::health;
use crate::protocol::Flow;
use crate::scene::{Rollout, Rollouts};

/// The writes that let the TTL run for the Jobs whose result is on record.
pub(crate) fn ttls_to_release<'r>(rollouts: &Rollouts<'_>, rollout: &'r Rollout<'_>) -> Flow<Vec<(&'r Step, Write)>> {
    let mut due = Vec::new();
    let applied = rollout.steps().iter().filter(|step| rollout.planned.is_applied(step));
    for (step, write) in applied.filter_map(|step| Some((step, step.release_ttl()?))) {
        let is_on_record = match rollout.revision.phase() {
            Phase::Healthy => true,
            Phase::Failed => health::observe(rollouts)?.health.get(&step.object.id()).is_some_and(|one| one.terminal),
            _ => false,
        };
        due.extend(is_on_record.then_some((step, write)));
    }
    Ok(due)
}

/// For a Job that is gone: whether this rollout or an earlier one has seen it succeed.
pub(crate) fn has_succeeded(rollout: &Rollout<'_>, progress: &Progress, step: &Step) -> Flow<bool> {
    let was_awaited = step.stage.is_some_and(|stage| stage + 1 < rollout.planned.applied);
    if was_awaited || progress.operation == Operation::Unchanged {
        return Ok(true);
    }
    let (scene, id) = (rollout.scene, step.object.id());
    let Some(good) = scene.history.last_good() else { return Ok(false) };
    let earlier = scene.source.state_of(scene.state, good)?;
    Ok(earlier.is_ok_and(|earlier| earlier.desired.get(&id) == rollout.planned.state.desired.get(&id)))
}
