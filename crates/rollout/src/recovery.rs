//! Finds out what is deployed when the history does not say: after a restore, after the keys or the Revisions were
//! lost, and for an Application that was created again. Nothing here changes a managed object.

use ksync_api::{Operation, Phase, Progress, Revision, RevisionSpec, RevisionStatus, keys, reason};
use ksync_manifest::Object;
use ksync_plan::{Changeset, DesiredState, Owner, why_kept};
use kube::ResourceExt;
use serde_json::json;

use crate::protocol::{Event, Flow, Interrupt};
use crate::scene::Scene;
use crate::{history, planning, snapshots};

/// How many Revisions before the newest are compared with the cluster.
const MOST_CANDIDATES: usize = 3;
const NEEDS_APPROVAL: &str = "ksync has lost its record of what it deployed, as in a restore from a backup, and the cluster \
                              differs from this Revision, so it needs approval";

/// What the cluster holds of the Application.
#[derive(PartialEq)]
enum Remains {
    Nothing,
    /// Only what a deletion leaves, such as Secrets.
    Kept,
    Objects,
}

pub(crate) fn recover(scene: &Scene<'_>) -> Flow<()> {
    let (state, history) = (scene.state, scene.history);
    let Some(newest) = history.newest() else { return Ok(()) };
    let is_inherited = history.active().is_some_and(|active| !state.owns(active));
    let is_unknown = history.pending().is_some() && (history.active().is_none() || has_lost_record(scene, newest));
    if is_inherited || is_unknown {
        let Ok(desired) = scene.source.state_of(state, newest)? else { return Ok(()) };
        let remains = remains(scene, desired)?;
        if is_inherited && remains != Remains::Objects {
            let spec = RevisionSpec { reinstall: true, ..newest.spec.clone() };
            return Err(history::add(scene, spec, desired.clone()));
        }
        if remains != Remains::Nothing && !newest.has_begun() {
            snapshots::take_live_random_values(scene, newest, desired)?;
            if may_have_begun(scene, newest, desired)? && planning::is_live(scene, newest, desired)? {
                return Err(take_as_deployed(scene, newest, desired));
            }
        }
        if remains == Remains::Objects && is_unknown {
            let status = newest.status.clone().unwrap_or_default();
            history::save(
                state,
                newest,
                RevisionStatus { needs_approval: Some(NEEDS_APPROVAL.to_owned()), ..status },
                Vec::new(),
            )?;
            find_earlier_deployed(scene)?;
        }
    }
    if let Some(marked) = history.revisions().iter().find(|one| one.annotations().contains_key(keys::ORPHANED_AT)) {
        return Err(history::patch(
            marked,
            json!({"metadata": {"annotations": {keys::ORPHANED_AT: null}}}),
            Vec::new(),
        ));
    }
    match history.active().into_iter().chain([newest]).find(|revision| !state.owns(revision)) {
        Some(inherited) => {
            Err(history::patch(inherited, json!({"spec": {"applicationUID": scene.application.uid()}}), Vec::new()))
        }
        None => Ok(()),
    }
}

/// Whether the newest Revision, or the one before it, may have been deployed or rolled back without a trace.
fn has_lost_record(scene: &Scene<'_>, newest: &Revision) -> bool {
    let is_lost = |revision: &Revision| {
        (revision.status.is_none() && !scene.state.owns(revision))
            || (newest.status.is_none() && !snapshots::has_known_hash(scene, revision))
    };
    newest.status.as_ref().is_some_and(|status| status.needs_approval.is_some())
        || scene.history.revisions().iter().rev().take(2).any(is_lost)
}

/// The labels are enough on an object that git has, since a restore of the objects may have lost their managedFields.
fn remains(scene: &Scene<'_>, desired: &DesiredState) -> Flow<Remains> {
    let inventory = scene.inventory()?;
    let is_lasting = |object: &&Object| object.annotation(keys::ROLLOUT).is_none() && !object.is_being_deleted();
    let is_ours = |object: &&Object| Owner::of(object).is_some() || desired.ids.contains(&object.id());
    let live: Vec<_> = scene.state.memory.objects.labelled().filter(is_lasting).filter(is_ours).collect();
    let has_earlier_life = scene.history.revisions().iter().any(|revision| !scene.state.owns(revision));
    let is_missing = |wanted: &Object| why_kept(wanted).is_none();
    Ok(if has_earlier_life && !inventory.gaps().is_empty() {
        Remains::Objects
    } else if live.is_empty() {
        Remains::Nothing
    } else if live.iter().all(|object| why_kept(object).is_some())
        && desired.desired.objects.iter().any(|wanted| wanted.hook.is_none() && is_missing(&wanted.object))
    {
        Remains::Kept
    } else {
        Remains::Objects
    })
}

/// The live objects cannot show whether someone has approved a change of the hooks alone.
fn may_have_begun(scene: &Scene<'_>, newest: &Revision, desired: &DesiredState) -> Flow<bool> {
    let is_allowed =
        scene.application.spec.sync.automatic || newest.spec.approval.is_some() || newest.spec.restores.is_some();
    let Some(before) = scene.history.revisions().iter().nth_back(1).filter(|_| !is_allowed) else { return Ok(true) };
    let Ok(before) = scene.source.state_of(scene.state, before)? else { return Ok(true) };
    let mut changeset = Changeset::default();
    changeset.add_dormant_hooks(Some(before), desired, Operation::Unchanged);
    Ok(changeset.dormant_hooks.is_empty())
}

fn find_earlier_deployed(scene: &Scene<'_>) -> Flow<()> {
    if scene.history.active().is_some() {
        return Ok(());
    }
    let earlier = scene.history.revisions().iter().rev().skip(1);
    for revision in earlier.filter(|one| one.spec.snapshot.is_some() || one.is_good()).take(MOST_CANDIDATES) {
        let desired = match scene.source.state_of(scene.state, revision)? {
            Err(_) if !scene.source.is_unread() => {
                crate::source::render_again(scene.state, revision)?.state.as_ref().ok()
            }
            stored => stored.ok(),
        };
        if let Some(desired) = desired.filter(|_| !revision.has_begun())
            && planning::is_live(scene, revision, desired)?
        {
            return Err(take_as_deployed(scene, revision, desired));
        }
    }
    Ok(())
}

/// Puts the Revision on record as applied in full. Its health is judged as after any rollout.
fn take_as_deployed(scene: &Scene<'_>, revision: &Revision, desired: &DesiredState) -> Interrupt {
    let (now, operation) = (scene.state.now.time, Operation::Unchanged);
    let stages = desired.desired.stages(operation).len().try_into().unwrap_or(i32::MAX);
    let is_newest = scene.history.newest().is_some_and(|newest| std::ptr::eq(newest, revision));
    let status = RevisionStatus {
        phase: if is_newest { Phase::Observing } else { Phase::Healthy },
        attempts: 1,
        service_account_name: Some(scene.account.to_owned()),
        started_at: Some(now),
        progress: Some(Progress { operation, stages, applied: stages, synced: true, since: now, hooks: Vec::new() }),
        ..RevisionStatus::default()
    };
    let message = format!(
        "the cluster holds the objects of {}, so it counts as deployed. Nothing was written",
        revision.name_any()
    );
    history::store(scene.state, revision, status, vec![Event::normal(reason::RECOVERED, message)])
}
