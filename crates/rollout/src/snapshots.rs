//! Gives a snapshot to each Revision that needs one and has none, and drops those that nothing can need.
//!
//! A Revision lacks one after an upgrade, and after a restore or a loss of the keys.

use ksync_api::{Revision, RevisionSpec};
use ksync_plan::{DesiredState, Restarts};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::protocol::{Action, Flow, Interrupt, Remark, is_pending, note, write};
use crate::scene::Scene;
use crate::source::{render_again, snapshot};
use crate::{planning, random_values};

/// Says whether a fetch has yet to show what the newest Revision is, so that git cannot be compared with it.
pub(crate) fn make_missing(scene: &Scene<'_>) -> Flow<bool> {
    let (state, history) = (scene.state, scene.history);
    if scene.source.is_unread() {
        return Ok(false);
    }
    let mut is_fetching = false;
    for revision in history.active().into_iter().chain(history.pending()) {
        let is_sealed =
            revision.spec.snapshot.as_ref().is_some_and(|sealed| sealed.key_id == state.settings.seal_key_id);
        if !is_sealed || !has_known_hash(scene, revision) || scene.source.state_of(state, revision)?.is_err() {
            is_fetching |= seal_again(scene, revision)? && !has_known_hash(scene, revision);
        }
    }
    // The other Healthy Revisions are rendered when someone rolls back to them.
    let targets =
        history.last_good().into_iter().chain(history.newest().and_then(|newest| history.good_before(newest)));
    for target in targets.filter(|target| target.spec.snapshot.is_none() && has_known_hash(scene, target)) {
        if !state.memory.unsealable.contains(&target.name_any()) && !seal_again(scene, target)? {
            return Err(note(Remark::Unsealable(target.name_any())));
        }
    }
    Ok(is_fetching)
}

pub(crate) fn has_known_hash(scene: &Scene<'_>, revision: &Revision) -> bool {
    scene.state.settings.key.has_made(&revision.spec.desired_state_hash)
}

/// Renders the Revision again, and has that sealed if it is still its state. Says whether a fetch is awaited.
fn seal_again(scene: &Scene<'_>, revision: &Revision) -> Flow<bool> {
    let RevisionSpec { desired_state_hash, restores, destination, .. } = &revision.spec;
    let is_same_source = |wanted: &&crate::source::InGit<'_>| {
        wanted.sources == revision.spec.sources()
            && wanted.release == revision.spec.release
            && destination.namespace.as_deref() == Some(scene.application.destination_namespace())
    };
    let rendered = match scene.source.desired_as(revision).or(scene.source.desired().filter(is_same_source)) {
        Some(wanted) => wanted.state,
        None => match &render_again(scene.state, revision)?.state {
            Ok(rendered) => rendered,
            Err(failure) => return Ok(is_pending(failure)),
        },
    };
    let mut spec = json!({"desiredStateHash": rendered.hash});
    if has_known_hash(scene, revision) {
        if rendered.hash != *desired_state_hash {
            return Ok(false);
        }
    } else {
        // Only the live objects can show that what the render reads from the cluster is still the same.
        if revision.has_begun() && !rendered.inputs.read.is_empty() && !planning::is_live(scene, revision, rendered)? {
            return Ok(false);
        }
        if restores.is_some() {
            // Which state was rolled back is no longer known. Holding the present one rolls nothing out.
            let Some(wanted) = scene.source.desired() else { return Ok(false) };
            // A backup may be older than the commit that has ended the rollback.
            let has_ended = !revision.has_begun() && planning::is_live(scene, revision, wanted.state)?;
            spec["restores"] = json!({"heldStateHash": if has_ended { &rendered.hash } else { &wanted.state.hash }});
        }
    }
    let has_been_applied = revision.has_begun() || revision.spec.restores.is_some();
    let kept = if has_been_applied { random_values::kept(scene, rendered, Restarts::Avoided)? } else { None };
    Err(seal(revision, Some(kept.unwrap_or_else(|| rendered.clone())), json!({"spec": spec})))
}

/// Has the Revision's snapshot take over the random values that the cluster has.
pub(crate) fn take_live_random_values(scene: &Scene<'_>, revision: &Revision, state: &DesiredState) -> Flow<()> {
    replace(scene, revision, random_values::kept(scene, state, Restarts::Avoided)?)
}

/// While a Revision waits, someone may rotate a password, or the account may get the right to read it.
pub(crate) fn update_pending(scene: &Scene<'_>) -> Flow<()> {
    let Some(pending) = scene.history.pending().filter(|_| !scene.state.answers.has_sealed) else { return Ok(()) };
    let Ok(state) = scene.source.state_of(scene.state, pending)? else { return Ok(()) };
    replace(scene, pending, random_values::for_rollout(scene, &pending.spec.sources(), state)?)
}

fn replace(scene: &Scene<'_>, revision: &Revision, state: Option<DesiredState>) -> Flow<()> {
    match state {
        Some(state) if snapshot(scene.state, revision)?.is_ok() => Err(seal(revision, Some(state), json!({}))),
        _ => Ok(()),
    }
}

/// Only a Revision that was Healthy, or may have been, can be rolled back to.
pub(crate) fn drop_unneeded(scene: &Scene<'_>) -> Flow<()> {
    let history = scene.history;
    let in_use: Vec<_> =
        history.in_cluster().chain(history.newest()).chain(history.undone()).chain(history.held()).collect();
    let is_needed = |revision: &Revision| {
        revision.is_good() || revision.has_lost_outcome() || in_use.iter().any(|used| std::ptr::eq(*used, revision))
    };
    match history.revisions().iter().find(|revision| revision.spec.snapshot.is_some() && !is_needed(revision)) {
        // During a restore, the Revision that says which ones were Healthy may be yet to come.
        Some(unneeded) if history.active().is_some() || scene.state.owns(unneeded) => {
            Err(seal(unneeded, None, json!({})))
        }
        _ => Ok(()),
    }
}

fn seal(revision: &Revision, state: Option<DesiredState>, patch: Value) -> Interrupt {
    write(Action::SealRevision { revision: Box::new(revision.clone()), state, patch })
}
