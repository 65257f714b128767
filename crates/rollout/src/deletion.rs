//! What happens to the managed objects when their Application is deleted.

use std::collections::BTreeSet;
use std::time::Duration;

use ksync_api::{Application, DeletionPolicy, keys, reason};
use ksync_diagnosis::Subject;
use ksync_manifest::Object;
use ksync_plan::{HookPhase, Inventory, Step, Work, deletion_rank, guard_deletions};
use kube::ResourceExt;

use crate::event_hooks::{self, EventHooks, Unfinished};
use crate::findings::{Findings, Hold, Position};
use crate::gate::{self, Intent, Proposal};
use crate::ownership::{self, Inquiry};
use crate::protocol::{Action, Event, Flow, Interrupt, Purpose, Query, need, write};
use crate::source::Reading;
use crate::state::State;
use crate::{destination, health, pruning, scene};

const RECHECK: Duration = Duration::from_secs(5);
/// A prune that skips a thousand objects must not write a thousand Events.
const MOST_SKIPPED_EVENTS: usize = 20;

pub(crate) fn skipped(steps: &[Step]) -> impl Iterator<Item = Event> {
    let event = |step: &Step| Some(format!("{} is not deleted: {}", step.object, step.kept.as_ref()?));
    steps
        .iter()
        .filter_map(event)
        .map(|message| Event::normal(reason::PRUNE_SKIPPED, message))
        .take(MOST_SKIPPED_EVENTS)
}

pub(crate) fn has_finalizer(application: &Application) -> bool {
    application.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER)
}

/// Only an Application that deletes its objects has the finalizer, so any other can go while the controller is down.
pub(crate) fn update_finalizer(application: &Application) -> Flow<()> {
    let is_wanted = application.spec.deletion_policy == DeletionPolicy::DeleteManagedResources;
    let can_change = !is_wanted || application.metadata.deletion_timestamp.is_none();
    if can_change && is_wanted != has_finalizer(application) {
        return Err(set_finalizer(application, is_wanted, Vec::new()));
    }
    Ok(())
}

fn set_finalizer(application: &Application, is_wanted: bool, events: Vec<Event>) -> Interrupt {
    let others = application.finalizers().iter().filter(|finalizer| *finalizer != keys::FINALIZER).cloned();
    let finalizers = others.chain(is_wanted.then(|| keys::FINALIZER.to_owned())).collect();
    write(Action::SetFinalizers { finalizers, events })
}

/// Deletes the objects, and then lets the Application go. Returns only while that has to wait.
pub(crate) fn finalize(state: &State, application: &Application, source: &Reading<'_>) -> Flow<Findings> {
    if !has_finalizer(application) {
        return Err(Interrupt::Pause(state.settings.resync_interval));
    }
    let waiting_for = |what: String| Findings::at(Position::Deleting(what)).recheck_within(RECHECK);
    let held_by = |hold: Hold| match hold {
        Hold::Siblings(doubt) => {
            waiting_for(format!("this to be fixed, since the objects may have moved there: {doubt}"))
        }
        Hold::Suspended => waiting_for(format!("`{}`", state.command("resume"))),
        Hold::Frozen(freeze) => waiting_for(format!("the end of the freeze {freeze}")),
        // These hold only rollouts and repairs.
        Hold::Attempts { .. }
        | Hold::Dependencies { .. }
        | Hold::DependencyCycle(_)
        | Hold::Promotion(_)
        | Hold::RolloutStep(_)
        | Hold::Blocked(_)
        | Hold::Approval(_)
        | Hold::RunningHook(_)
        | Hold::RepairNotAllowed
        | Hold::HealBackoff => waiting_for("the next reconcile".to_owned()),
    };
    // The account and its rights go with their namespace, which must not be held up for good.
    let give_up = |problem: String, events| match state.answers.is_namespace_ending {
        None => Err(need(Query::IsNamespaceEnding)),
        Some(false) => Ok(waiting_for(format!("this to be fixed: {problem}"))),
        Some(true) => Err(set_finalizer(application, false, events)),
    };
    if let Err(failure) = destination::reach(state, application)? {
        return failure.map_or(Err(Interrupt::Pause(RECHECK)), |failure| give_up(failure.message, Vec::new()));
    }
    if let Some(old) = state
        .memory
        .history
        .revisions()
        .iter()
        .rfind(|one| one.has_begun())
        .filter(|old| !state.memory.history.is_here(old))
    {
        return give_up(
            format!("the destination is no longer the cluster that {} was deployed to", old.name_any()),
            Vec::new(),
        );
    }
    if let Err(failure) = scene::account(state)? {
        return give_up(failure.message, Vec::new());
    }
    if let Some(hold) = gate::hold(&Proposal::new(state, application, Intent::Finalize, &[]))? {
        return Ok(held_by(hold));
    }
    let inventory = scene::inventory(state, application, &[], &BTreeSet::new())?;
    let explained = |findings: Findings, objects: Vec<Object>| match &state.answers.live.health {
        Some(observation) => Ok(Findings { health: Some(health::summarize(observation, &[], 0, "")), ..findings }),
        None => Err(health::ask(state, Subject { objects, ..Subject::default() })),
    };
    let active = state.memory.history.active();
    let desired = active.map(|active| source.state_of(state, active)).transpose()?.and_then(Result::ok);
    let hooks =
        active.zip(desired).map(|(revision, own)| EventHooks { state, application, revision, desired: &own.desired });
    let run_hooks = |phase| match hooks.as_ref().map(|hooks| hooks.run(phase)).transpose()?.flatten() {
        None => Ok(None),
        Some(Unfinished::Running { what, live }) => {
            explained(waiting_for(format!("{what} to finish")), Vec::from_iter(live)).map(Some)
        }
        Some(Unfinished::Stuck { problem, live }) => {
            explained(give_up(problem, Vec::new())?, Vec::from_iter(live)).map(Some)
        }
    };
    if let Some(findings) = run_hooks(HookPhase::PreDelete)? {
        return Ok(findings);
    }
    let steps = steps(state, &inventory, active.map(|active| event_hooks::stamp(active, HookPhase::PostDelete)))?;
    let doomed: Vec<_> = steps.iter().filter(|step| step.work == Work::Delete).collect();
    let tried = state.tried(|purpose| *purpose == Purpose::Finalize);
    if tried.is_none() && !doomed.is_empty() {
        let writes = doomed.iter().map(|step| step.write(&application.spec.sync, "")).collect();
        return gate::execute(&Proposal::new(state, application, Intent::Finalize, &doomed), writes, Vec::new())
            .map(held_by);
    }
    if let Some(what) = tried.and_then(|tried| tried.waiting_for.clone()) {
        return explained(
            waiting_for(what),
            inventory.objects().filter(|live| live.is_being_deleted()).cloned().collect(),
        );
    }
    let rejection = tried.and_then(|tried| tried.rejection.as_ref()).map(|failure| failure.message.clone());
    if let Some(problem) = rejection.or_else(|| inventory.gaps().into_iter().next()) {
        return give_up(problem, skipped(&steps).collect());
    }
    run_hooks(HookPhase::PostDelete)?.ok_or_else(|| set_finalizer(application, false, skipped(&steps).collect()))
}

/// In the order of deleting. What another Application wants, or another workload needs, is spared.
fn steps(state: &State, inventory: &Inventory, post_delete_stamp: Option<String>) -> Flow<Vec<Step>> {
    let is_last_hook =
        |live: &&Object| post_delete_stamp.is_some() && live.annotation(keys::ROLLOUT) == post_delete_stamp.as_deref();
    let objects = inventory.objects().filter(|live| !is_last_hook(live));
    let mut steps: Vec<_> = objects.map(|live| Step::for_leftover(live.clone(), Some(&[]))).collect();
    steps.sort_by_key(|step| deletion_rank(&step.object));
    guard_deletions(&state.memory.objects, &mut steps)?;
    // There is no plan that someone could approve.
    for step in &mut steps {
        step.risk.take().into_iter().for_each(|risk| step.keep(risk));
    }
    if steps.iter().any(|step| step.work == Work::Delete) {
        match ownership::inquire(state, ownership::DELETION)? {
            Inquiry::Open => return Err(Interrupt::Pause(ownership::inquiry_time_left(state))),
            inquiry => drop(ownership::guard_deletions(state, inquiry, &mut steps)?),
        }
    }
    let doomed = steps.iter().enumerate().filter(|(_, step)| step.work == Work::Delete);
    let users: Vec<_> =
        doomed.map(|(index, step)| Ok((index, pruning::users(state, &steps, step)?))).collect::<Flow<_>>()?;
    for (index, users) in users.into_iter().filter(|(_, users)| !users.is_empty()) {
        steps[index].keep(format!("{} still uses it", pruning::describe_users(&users)));
    }
    Ok(steps)
}
