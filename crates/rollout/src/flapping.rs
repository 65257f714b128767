//! Reports health that keeps changing once, and not at each change.

use std::time::Duration;

use ksync_api::Condition;
use kube::ResourceExt;

use crate::findings::Health;
use crate::flaps::{Flaps, Look};
use crate::protocol::{Flow, Interrupt, Remark, note};
use crate::scene::Scene;

/// While an Application flaps, its objects are read no more often than this.
pub(crate) const LOOK_EVERY: Duration = Duration::from_secs(20);

/// Puts the look at the cluster off, if nothing but the live objects can have changed.
pub(crate) fn slow_down(scene: &Scene<'_>) -> Flow<()> {
    let (state, flaps) = (scene.state, scene.state.memory.flaps.as_ref());
    let flaps = flaps.filter(|flaps| flaps.is_flapping() && !state.answers.has_noted_health);
    let left = flaps.filter(|flaps| flaps.last.inputs == inputs(scene));
    let left = left.map(|flaps| LOOK_EVERY.saturating_sub(state.now.since(flaps.last.at)));
    left.filter(|left| !left.is_zero()).map_or(Ok(()), |left| Err(Interrupt::Pause(left)))
}

/// Has `health` remembered. `None` while a rollout is under way, in which health is expected to change.
pub(crate) fn follow<'a>(scene: &Scene<'a>, health: &Health) -> Flow<Option<&'a Flaps>> {
    let (state, now) = (scene.state, scene.state.now.instant);
    if state.answers.has_noted_health {
        return Ok(state.memory.flaps.as_ref());
    }
    let Some(revision) = scene.history.newest().filter(|newest| newest.is_good()).map(ResourceExt::name_any) else {
        return Err(note(Remark::Flaps(None)));
    };
    let workloads = state.memory.objects.labelled().filter(|live| live.group() == "apps" || live.is("", "Pod"));
    let workload_versions = workloads.map(|live| live.resource_version().to_owned()).collect();
    let look = Look { at: now, health: health.state, workload_versions, inputs: inputs(scene) };
    let known = state.memory.flaps.clone().filter(|flaps| flaps.revision == revision);
    let mut flaps = known.unwrap_or_else(|| {
        // Flapping goes on after a restart.
        let stored = scene.application.status.as_ref().filter(|status| {
            status.latest_revision_name.as_ref() == Some(&revision)
                && Condition::find(&status.conditions, Condition::FLAPPING).is_some()
        });
        Flaps::new(revision, look.clone(), stored.map(|status| &*status.diagnosis))
    });
    flaps.note(look, &health.causes, state.memory.last_write);
    Err(note(Remark::Flaps(Some(Box::new(flaps)))))
}

fn inputs(scene: &Scene<'_>) -> Vec<Option<String>> {
    let revisions = scene.history.revisions().iter().map(ResourceExt::resource_version);
    let failure = scene.source.failure().or(scene.source.upstream.and_then(|upstream| upstream.outage.as_ref()));
    let source = [scene.source.version.clone(), failure.map(|failure| failure.message.clone())];
    revisions.chain(source).chain([scene.application.resource_version()]).collect()
}
