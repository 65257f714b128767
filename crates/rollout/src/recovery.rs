//! Finds out what is deployed when the history does not say: after a restore, after the keys or the Revisions were
//! lost, and for an Application that was created again. Nothing here changes a managed object.

use ksync_api::{
    Failure, HealthState, HookRun, HookState, Operation, Phase, Progress, Revision, RevisionSpec, RevisionStatus, keys,
    reason,
};
use ksync_manifest::Object;
use ksync_plan::{Changeset, DesiredState, Hook, Owner, why_kept};
use kube::ResourceExt;
use serde_json::json;

use crate::protocol::{Event, Flow};
use crate::scene::{Rollouts, Scene};
use crate::source::render_again;
use crate::{health, history, hooks, planning, snapshots};

/// How many Revisions before the newest are compared with the cluster.
const MOST_CANDIDATES: usize = 3;
const NEEDS_APPROVAL: &str = "ksync has lost its record of what it deployed, as in a restore from a backup, and cannot \
                              tell whether this Revision is meant to be deployed, so it needs approval";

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
                return take_as_deployed(scene, newest, desired);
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
    let has_seen_git = scene.source.desired().is_some_and(|in_git| in_git.state.hash == newest.spec.hash_in_git());
    if let Some(recovered) = history.revisions().iter().find(|one| has_seen_git && awaits_git(one)) {
        let status = RevisionStatus { awaits_git: false, ..recovered.status.clone().unwrap_or_default() };
        return Err(history::store(state, recovered, status, Vec::new()));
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

fn awaits_git(revision: &Revision) -> bool {
    revision.status.as_ref().is_some_and(|status| status.awaits_git)
}

/// Whether the newest Revision, or the one before it, may have been deployed or rolled back without a trace.
fn has_lost_record(scene: &Scene<'_>, newest: &Revision) -> bool {
    let is_lost = |revision: &Revision| {
        (revision.status.is_none() && !scene.state.owns(revision))
            || (newest.status.is_none() && !snapshots::has_known_hash(scene, revision))
    };
    newest.status.as_ref().is_some_and(|status| status.needs_approval.is_some())
        || scene.history.revisions().iter().rev().take(2).any(is_lost)
        || (newest.spec.restores.is_none() && scene.history.revisions().iter().any(awaits_git))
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
    if is_allowed {
        return Ok(true);
    }
    let before =
        scene.history.revisions().iter().nth_back(1).map(|before| state_if_known(scene, before)).transpose()?;
    let Some(before) = before.flatten() else {
        // Any other hook runs only in a plan that shows it.
        return Ok(!desired.desired.objects.iter().flat_map(|one| &one.hook).any(Hook::runs_in_a_rollback));
    };
    let mut changeset = Changeset::default();
    changeset.add_dormant_hooks(Some(before), desired, Operation::Unchanged);
    Ok(changeset.dormant_hooks.is_empty())
}

fn state_if_known<'a>(scene: &Scene<'a>, revision: &Revision) -> Flow<Option<&'a DesiredState>> {
    Ok(match scene.source.state_of(scene.state, revision)? {
        Err(_) if !scene.source.is_unread() => render_again(scene.state, revision)?.state.as_ref().ok(),
        stored => stored.ok(),
    })
}

fn find_earlier_deployed(scene: &Scene<'_>) -> Flow<()> {
    if scene.history.active().is_some() {
        return Ok(());
    }
    let earlier = scene.history.revisions().iter().rev().skip(1);
    for revision in earlier.filter(|one| one.spec.snapshot.is_some() || one.is_good()).take(MOST_CANDIDATES) {
        if let Some(desired) = state_if_known(scene, revision)?.filter(|_| !revision.has_begun())
            && planning::is_live(scene, revision, desired)?
        {
            return take_as_deployed(scene, revision, desired);
        }
    }
    Ok(())
}

/// Has the Revision put on record as applied in full. The health of the newest is then judged as after any rollout.
fn take_as_deployed(scene: &Scene<'_>, revision: &Revision, desired: &DesiredState) -> Flow<()> {
    let (now, name) = (scene.state.now.time, revision.name_any());
    let is_newest = scene.history.newest().is_some_and(|newest| std::ptr::eq(newest, revision));
    let (operation, hook) =
        failed_hook(scene, &name, desired).map_or((Operation::Unchanged, None), |(own, run)| (own, Some(run)));
    let failure = match (&hook, history::recorded_phase(scene.history, revision)) {
        (Some(run), _) => Some(Failure::new(reason::HOOK_FAILED, format!("the hook {} failed", run.resource))),
        (None, recorded) if is_newest || recorded == Some(Phase::Healthy) => None,
        (None, recorded) => {
            let verdicts = &health::observe(&Rollouts { scene, active: None, pending: None })?.health;
            let has_failed =
                recorded == Some(Phase::Failed) || verdicts.values().any(|one| one.state == HealthState::Degraded);
            has_failed.then(|| Failure::new(reason::HEALTH_TIMEOUT, format!("{name} has not become Healthy")))
        }
    };
    let stages = desired.desired.stages(operation).len().try_into().unwrap_or(i32::MAX);
    let attempts = hook.as_ref().map_or(1, |run| run.attempt);
    let status = RevisionStatus {
        phase: match (&failure, is_newest) {
            (Some(_), _) => Phase::Failed,
            (None, true) => Phase::Observing,
            (None, false) => Phase::Healthy,
        },
        attempts,
        awaits_git: is_newest && scene.source.desired().is_none(),
        service_account_name: Some(scene.account.to_owned()),
        started_at: Some(now),
        completed_at: failure.as_ref().map(|_| now),
        failure,
        progress: Some(Progress {
            operation,
            stages,
            applied: stages,
            synced: true,
            since: now,
            hooks: Vec::from_iter(hook),
            ..Progress::default()
        }),
        ..RevisionStatus::default()
    };
    let message = format!("the cluster holds the objects of {name}, so it counts as deployed. Nothing was written");
    Err(history::store(scene.state, revision, status, vec![Event::normal(reason::RECOVERED, message)]))
}

/// A hook of the Revision that is still there and has failed, with a kind of rollout that runs it in its stage.
fn failed_hook(scene: &Scene<'_>, revision: &str, desired: &DesiredState) -> Option<(Operation, HookRun)> {
    scene.state.memory.objects.labelled().filter(|live| ksync_diagnosis::has_failed_for_good(live)).find_map(|live| {
        let (attempt, stage) = hooks::run_in_stamp(live, revision)?;
        let runs_it = |operation: &Operation| {
            let stages = desired.desired.stages(*operation);
            let own = usize::try_from(stage).ok().and_then(|stage| stages.get(stage));
            own.is_some_and(|(_, objects)| objects.iter().any(|one| one.object.id() == live.id()))
        };
        let operation = [Operation::Upgrade, Operation::Install, Operation::Rollback].into_iter().find(runs_it)?;
        Some((operation, HookRun { resource: live.reference(), stage, attempt, state: HookState::Failed }))
    })
}
