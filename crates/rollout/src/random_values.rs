//! Gives a Revision the random values that are deployed, so that no rollout rotates a password unasked.

use ksync_api::{History, Revision, Source, SourceSet};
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
pub(crate) fn for_rollout(
    scene: &Scene<'_>,
    sources: &SourceSet,
    desired: &DesiredState,
) -> Flow<Option<DesiredState>> {
    if sources.iter().filter_map(Source::renewal).any(|text| is_new_request(scene.history, text)) {
        Ok(None)
    } else {
        kept(scene, desired, Restarts::Allowed)
    }
}

/// Each text is a request once.
fn is_new_request(history: &History, text: &str) -> bool {
    let has_met = |revision: &Revision| revision.spec.sources().iter().any(|source| source.renewal() == Some(text));
    !history.revisions().iter().any(|revision| revision.has_begun() && has_met(revision))
}
