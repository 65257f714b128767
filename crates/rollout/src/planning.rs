//! Compares a Revision with the cluster, and with what other Applications want.

use std::sync::{Arc, OnceLock};

use ksync_api::{History, Operation, Revision};
use ksync_plan::{Changeset, DesiredState, Planner, Step};
use kube::ResourceExt;

use crate::ownership::{self, Inquiry};
use crate::protocol::Flow;
use crate::scene::{Rollout, Scene};
use crate::state::Planned;

/// What is planned, and as what.
pub(crate) struct Candidate<'a> {
    pub(crate) revision: &'a Revision,
    pub(crate) state: &'a DesiredState,
    /// Only the newest Revision prunes.
    pub(crate) is_newest: bool,
    pub(crate) applied: usize,
}

/// `None` while other Applications have yet to say what they want.
pub(crate) fn rollout<'a>(
    scene: &'a Scene<'a>,
    revision: &'a Revision,
    state: &DesiredState,
) -> Flow<Option<Rollout<'a>>> {
    let newest = scene.history.newest().and_then(|newest| newest.metadata.name.as_deref());
    let is_newest = newest == revision.metadata.name.as_deref();
    let progress = revision.status.as_ref().and_then(|status| status.progress.as_ref());
    let applied = progress.map(|progress| progress.applied.try_into().unwrap_or_default());
    let key = (revision.name_any(), applied, is_newest);
    let known = scene.state.derived.lock().plans.iter().find(|(known, _)| *known == key).map(|(_, plan)| plan.clone());
    if let Some(planned) = known {
        return Ok(Some(Rollout { scene, revision, planned }));
    }
    let candidate = Candidate { revision, state, is_newest, applied: applied.unwrap_or_default() };
    let inquire = || ownership::inquire(scene.state, newest.unwrap_or_default());
    let Some(planned) = plan(scene, &candidate, inquire)?.map(Arc::new) else { return Ok(None) };
    let plans = &mut scene.state.derived.lock().plans;
    plans.retain(|((name, ..), _)| *name != key.0);
    plans.push((key, planned.clone()));
    Ok(Some(Rollout { scene, revision, planned }))
}

/// `None` while the inquiry is open. That is made only if the plan deletes something or takes it over.
pub(crate) fn plan(
    scene: &Scene<'_>,
    candidate: &Candidate<'_>,
    inquire: impl FnOnce() -> Flow<Inquiry>,
) -> Flow<Option<Planned>> {
    let Candidate { revision, state, is_newest, applied } = *candidate;
    let (sync, inventory) = (&scene.application.spec.sync, scene.inventory()?);
    let progress = revision.status.as_ref().and_then(|status| status.progress.as_ref());
    let planner = Planner {
        seen: &scene.state.memory.objects,
        desired: &state.desired,
        inventory: &inventory,
        policy: sync.conflict_policy,
        ignore: &scene.ignore,
        prune: sync.prune && is_newest,
        create_namespace: revision.spec.destination.namespace.as_deref().filter(|_| sync.create_namespace),
        revision: revision.metadata.name.as_deref().unwrap_or_default(),
        operation: progress.map_or_else(|| operation(scene.history, revision), |progress| progress.operation),
        applied,
    };
    let (mut changeset, operation) =
        if progress.is_some() { (planner.changeset()?, planner.operation) } else { planner.first_changeset()? };
    take_back_edits(scene, revision, &mut changeset)?;
    // What the cluster holds may have come from a Secret whose values have changed since, and are no longer known.
    let active = scene.history.active().map(|active| scene.source.state_of(scene.state, active)).transpose()?;
    changeset.hides_live_values = active.is_some_and(|state| state.is_err());
    let mut siblings = Vec::new();
    if ownership::concerns_siblings(&changeset) {
        match inquire()? {
            Inquiry::Open => return Ok(None),
            inquiry => siblings = ownership::respect_siblings(scene.state, inquiry, &mut changeset)?,
        }
    }
    let (state, changeset) = (state.clone(), Arc::new(changeset));
    Ok(Some(Planned { state, changeset, operation, applied, plan: OnceLock::new(), siblings }))
}

pub(crate) fn operation(history: &History, revision: &Revision) -> Operation {
    let is_deployed =
        |active: &Revision| active.is_good() && active.spec.desired_state_hash == revision.spec.desired_state_hash;
    if history.active().is_some_and(is_deployed) {
        Operation::Unchanged
    } else if revision.spec.restores.is_some() {
        Operation::Rollback
    } else if history.last_good().is_some() {
        Operation::Upgrade
    } else {
        Operation::Install
    }
}

/// Self-heal repairs only the stages that a rollout is known to have reached. An edit in a later one would block the
/// plan as a conflict for good, so the plan takes it back itself.
fn take_back_edits(scene: &Scene<'_>, revision: &Revision, changeset: &mut Changeset) -> Flow<()> {
    for earlier in scene.history.in_cluster().filter(|earlier| earlier.spec.sequence <= revision.spec.sequence) {
        if !scene.application.spec.sync.self_heal || !changeset.steps.iter().any(Step::is_blocked_by_edits) {
            break;
        }
        if let Ok(state) = scene.source.state_of(scene.state, earlier)? {
            changeset.take_back_edits(&state.desired);
        }
    }
    Ok(())
}
