//! Gives a Revision the random values that are deployed, so that no rollout rotates a password unasked.

use ksync_api::{History, Revision, Source};
use ksync_plan::{DesiredState, Restarts, keep_random_values, live_random_objects};

use crate::protocol::Flow;
use crate::scene::Scene;

/// `None` if `desired` has those values already.
pub(crate) fn kept(scene: &Scene<'_>, desired: &DesiredState, restarts: Restarts) -> Flow<Option<DesiredState>> {
    if !desired.has_random_values() {
        return Ok(None);
    }
    // It brings what is remembered of the live objects up to date.
    scene.inventory()?;
    let mut present = live_random_objects(&desired.desired, &scene.state.memory.objects)?;
    // The last rollout's snapshot has the values of deleted objects, and a whole set where it was applied only in part.
    let last = scene.history.revisions().iter().rfind(|revision| revision.has_begun());
    let earlier = last.map(|last| scene.source.state_of(scene.state, last)).transpose()?.and_then(Result::ok);
    if let Some((last, state)) = last.zip(earlier) {
        for one in state.desired.objects.iter().filter(|one| !one.volatile.is_empty()) {
            if !last.is_synced() || !present.contains_key(&one.object.id()) {
                present.insert(one.object.id(), one.object.clone());
            }
        }
    }
    let earlier = earlier.map(|earlier| &*earlier.desired);
    Ok(keep_random_values(&desired.desired, earlier, &present, restarts).map(|kept| desired.with_objects(kept)))
}

/// What a rollout of `desired` deploys. `None` if that is `desired` itself.
pub(crate) fn for_rollout(scene: &Scene<'_>, source: &Source, desired: &DesiredState) -> Flow<Option<DesiredState>> {
    if asks_for_renewal(scene.history, source) { Ok(None) } else { kept(scene, desired, Restarts::Allowed) }
}

/// Each text is a request once.
fn asks_for_renewal(history: &History, source: &Source) -> bool {
    let was_met = |revision: &Revision| revision.has_begun() && revision.spec.source.renewal() == source.renewal();
    source.renewal().is_some() && !history.revisions().iter().any(was_met)
}
