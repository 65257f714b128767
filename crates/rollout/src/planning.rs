//! Compares a Revision with the cluster, and with what other Applications want.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ksync_api::{History, Operation, Progress, Revision};
use ksync_manifest::ObjectId;
use ksync_plan::{Changeset, ConfigStamp, DesiredState, Inventory, NewNamespace, Owner, Planner, Request, Step, Work};
use kube::ResourceExt;

use crate::ownership::{self, Inquiry};
use crate::protocol::Flow;
use crate::scene::{Candidate, Rollout, Scene};
use crate::state::{MOST_OPENED, Planned};
use crate::{config_reads, convergence, destination, force, leftovers, pruning, reviews};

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
    // Once the rollout has ended, its deletions are due.
    if let Some(planned) = known.filter(|known| !(known.defers_guards && revision.is_good())) {
        return Ok(Some(Rollout { scene, revision, planned }));
    }
    let candidate = Candidate { revision, state, is_newest, applied: applied.unwrap_or_default() };
    // A later commit may move what this one removes.
    let about = format!("{} {}", newest.unwrap_or_default(), scene.source.version.as_deref().unwrap_or_default());
    let inquire = || ownership::inquire(scene.state, &about);
    // Until it has its answers, planning again would only repeat requests.
    if scene.state.memory.inquiry.as_ref().is_some_and(|open| open.about == about) && inquire()? == Inquiry::Open {
        return Ok(None);
    }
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
    inquire: impl Fn() -> Flow<Inquiry>,
) -> Flow<Option<Planned>> {
    let Candidate { revision, state, .. } = *candidate;
    let (inventory, progress) =
        (scene.inventory()?, revision.status.as_ref().and_then(|status| status.progress.as_ref()));
    let (stamps, account) = (
        config_reads::stamps(scene, &state.desired, &inventory)?,
        Owner::new(&scene.state.name().namespace, scene.account),
    );
    let planner = Planner { account: Some(&account), ..planner(scene, candidate, &inventory, &stamps)? };
    let defers_guards = planner.defers_guards;
    let planned = match progress {
        Some(_) => planner.changeset().map(|changeset| (changeset, planner.operation)),
        None => planner.first_changeset(),
    };
    // What a deletion takes along is known for one reconcile only, so it is looked for once the inquiry has ended.
    let is_about_deletions = |requests: &Vec<Request>| {
        matches!(requests[..], [Request::Dependents(_), ..])
            && inventory.objects().any(|live| !state.ids.contains(&live.id()))
    };
    if planned.as_ref().is_err_and(is_about_deletions) && inquire()? == Inquiry::Open {
        return Ok(None);
    }
    let (mut changeset, operation) =
        planned.map_err(|requests| convergence::answer(scene, revision, &inventory, requests))?;
    take_back_edits(scene, revision, &mut changeset)?;
    hide_earlier_secrets(scene, &mut changeset)?;
    if progress.is_none() {
        let active = scene.history.active().map(|active| scene.source.state_of(scene.state, active)).transpose()?;
        changeset.add_dormant_hooks(active.and_then(Result::ok), state, operation);
    }
    reviews::ask_for(scene, candidate, &mut changeset)?;
    let (moved, left_behind) = destination::review(scene, revision)?.unzip();
    changeset.review = moved.or(changeset.review);
    let uses_new_annotations = reviews::new_annotations(candidate, &mut changeset);
    let outdated_config =
        if progress.is_none() { config_reads::outdated(scene, &changeset, scene.history.active()) } else { Vec::new() };
    config_reads::warn(&mut changeset, &outdated_config);
    let mut siblings = Vec::new();
    if ownership::concerns_siblings(&changeset, defers_guards) {
        match inquire()? {
            Inquiry::Open => return Ok(None),
            inquiry => siblings = ownership::respect_siblings(scene.state, inquiry, &mut changeset)?,
        }
    }
    if !defers_guards {
        pruning::guard_unchecked(scene.state, &mut changeset.steps)?;
    }
    let is_forced = force::apply(scene, revision, candidate.applied, &mut changeset);
    let (state, changeset, applied) = (state.clone(), Arc::new(changeset), candidate.applied);
    Ok(Some(Planned {
        state,
        changeset,
        operation,
        applied,
        plan: OnceLock::new(),
        outdated_config,
        uses_new_annotations,
        defers_guards,
        is_forced,
        left_behind,
        siblings,
    }))
}

fn planner<'a>(
    scene: &'a Scene<'a>,
    candidate: &Candidate<'a>,
    inventory: &'a Inventory,
    config_stamps: &'a BTreeMap<ObjectId, ConfigStamp>,
) -> Flow<Planner<'a>> {
    let (Candidate { revision, state, is_newest, applied }, sync) = (*candidate, &scene.application.spec.sync);
    let progress = revision.status.as_ref().and_then(|status| status.progress.as_ref());
    let deployed = scene.history.deployed().filter(|deployed| deployed.spec.sequence < revision.spec.sequence);
    let deployed = deployed.map(|deployed| scene.source.state_of(scene.state, deployed)).transpose()?;
    let has_jobs = state.desired.objects.iter().any(|one| one.hook.is_none() && one.object.is("batch", "Job"));
    let last_good = scene.history.last_good().filter(|_| has_jobs && scene.history.active().is_some());
    let last_good = last_good.map(|good| scene.source.state_of(scene.state, good)).transpose()?;
    let new_namespace = revision.spec.destination.namespace.as_deref().filter(|_| sync.create_namespace);
    let prunes = is_newest && (sync.prune || leftovers::is_prune_requested(scene, revision));
    Ok(Planner {
        last_good: last_good.and_then(Result::ok).map(|good| &*good.desired),
        config_stamps,
        takes_over: revision.spec.source.render.converted_from.is_some(),
        account: None,
        deployed: deployed.and_then(Result::ok).map(|deployed| &*deployed.desired),
        seen: &scene.state.memory.objects,
        desired: &state.desired,
        inventory,
        policy: sync.conflict_policy,
        ignore: &scene.ignore,
        prune: prunes.then_some(&sync.prune_protected),
        defers_guards: revision.is_synced() && !revision.is_good() && !scene.state.answers.is_deletion_due,
        create_namespace: new_namespace.map(|name| NewNamespace { name, metadata: &sync.namespace_metadata }),
        revision: revision.metadata.name.as_deref().unwrap_or_default(),
        operation: progress.map_or_else(|| operation(scene.history, revision), |progress| begun_as(progress, state)),
        applied,
    })
}

/// A rollback of release 0.1.0 has also run the sync hooks, which only the number of its stages shows.
fn begun_as(progress: &Progress, state: &DesiredState) -> Operation {
    let fits = |operation| progress.stages.try_into() == Ok(state.desired.stages(operation).len());
    match progress.operation {
        Operation::Rollback if !fits(Operation::Rollback) && fits(Operation::RollbackWithHooks) => {
            Operation::RollbackWithHooks
        }
        operation => operation,
    }
}

/// Whether the cluster holds `state` and nothing that would be pruned. Hooks and random values do not count.
pub(crate) fn is_live(scene: &Scene<'_>, revision: &Revision, state: &DesiredState) -> Flow<bool> {
    let (inventory, candidate) =
        (scene.inventory()?, Candidate { revision, state, is_newest: true, applied: usize::MAX });
    let stamps = BTreeMap::new();
    let changeset =
        Planner { operation: Operation::Unchanged, ..planner(scene, &candidate, &inventory, &stamps)? }.changeset()?;
    let differs = |step: &Step| step.has_drifted() || step.work == Work::Delete || step.blocked.is_some();
    Ok(!changeset.steps.iter().any(differs))
}

/// The live objects may hold the secret values of any Revision that has reached them.
fn hide_earlier_secrets(scene: &Scene<'_>, changeset: &mut Changeset) -> Flow<()> {
    let history = scene.history;
    // Opening a snapshot makes its secret values known.
    for earlier in history.in_cluster().take(MOST_OPENED) {
        let is_lost = scene.source.state_of(scene.state, earlier)?.is_err();
        changeset.hides_live_values |= is_lost;
    }
    changeset.hides_live_values |=
        history.in_cluster().skip(MOST_OPENED).any(|earlier| earlier.spec.snapshot.is_none());
    // If it is not known which one is deployed, it may be any.
    let is_unknown = history.active().is_none();
    let earlier = history.in_cluster().chain(history.revisions().iter().filter(|_| is_unknown));
    earlier
        .filter_map(|earlier| earlier.spec.snapshot.as_ref())
        .for_each(|snapshot| changeset.hide(&snapshot.secret_fields));
    Ok(())
}

pub(crate) fn operation(history: &History, revision: &Revision) -> Operation {
    let is_deployed =
        |active: &Revision| active.is_good() && active.spec.desired_state_hash == revision.spec.desired_state_hash;
    let has_unknown_past = revision.status.as_ref().is_some_and(|status| status.needs_approval.is_some());
    if history.active().is_some_and(is_deployed) {
        Operation::Unchanged
    } else if history.active().is_none() && !has_unknown_past {
        Operation::Install
    } else if let Some(restore) = &revision.spec.restores {
        if restore.run_hooks { Operation::RollbackWithHooks } else { Operation::Rollback }
    } else if history.last_good().is_some() || has_unknown_past {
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
