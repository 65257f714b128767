//! What happens to the managed objects when their Application is deleted.

use std::collections::BTreeSet;
use std::time::Duration;

use ksync_api::{Application, ConflictPolicy, DeletionPolicy, keys, reason};
use ksync_diagnosis::Subject;
use ksync_plan::{Inventory, Step, Work, deletion_rank, guard_deletions};
use kube::ResourceExt;

use crate::findings::{Findings, Hold, Position};
use crate::gate::{self, Intent, Proposal};
use crate::ownership::{self, Inquiry};
use crate::protocol::{Action, Event, Flow, Interrupt, Purpose, Query, need, write};
use crate::state::State;
use crate::{health, scene};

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
pub(crate) fn finalize(state: &State, application: &Application) -> Flow<Findings> {
    if !has_finalizer(application) {
        return Err(Interrupt::Pause(state.settings.resync_interval));
    }
    let waiting_for = |what: String| Findings::at(Position::Deleting(what)).recheck_within(RECHECK);
    let held_by = |hold: Hold| match hold {
        Hold::Siblings(doubt) => {
            waiting_for(format!("this to be fixed, since the objects may have moved there: {doubt}"))
        }
        Hold::Suspended => waiting_for(format!("`{}`", state.command("resume"))),
        // These hold only rollouts and repairs.
        Hold::Attempts { .. }
        | Hold::Dependencies { .. }
        | Hold::DependencyCycle(_)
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
    if let Err(failure) = scene::account(state)? {
        return give_up(failure.message, Vec::new());
    }
    if let Some(hold) = gate::hold(&Proposal::new(state, application, Intent::Finalize, &[]))? {
        return Ok(held_by(hold));
    }
    let inventory = scene::inventory(state, application, &[], &BTreeSet::new())?;
    let steps = steps(state, &inventory)?;
    let doomed: Vec<_> = steps.iter().filter(|step| step.work == Work::Delete).collect();
    let tried = state.tried(|purpose| *purpose == Purpose::Finalize);
    if tried.is_none() && !doomed.is_empty() {
        let writes = doomed.iter().map(|step| step.write(ConflictPolicy::Fail, "")).collect();
        return gate::execute(&Proposal::new(state, application, Intent::Finalize, &doomed), writes, Vec::new())
            .map(held_by);
    }
    if let Some(what) = tried.and_then(|tried| tried.waiting_for.clone()) {
        let Some(observation) = &state.answers.live.health else {
            let objects = inventory.objects().filter(|live| live.is_being_deleted()).cloned().collect();
            return Err(health::ask(state, Subject { objects, ..Subject::default() }));
        };
        return Ok(Findings { health: Some(health::summarize(observation, &[], 0, "")), ..waiting_for(what) });
    }
    let rejection = tried.and_then(|tried| tried.rejection.as_ref()).map(|failure| failure.message.clone());
    if let Some(problem) = rejection.or_else(|| inventory.gaps().into_iter().next()) {
        return give_up(problem, skipped(&steps).collect());
    }
    Err(set_finalizer(application, false, skipped(&steps).collect()))
}

/// In the order of deleting. Objects that another Application wants are spared.
fn steps(state: &State, inventory: &Inventory) -> Flow<Vec<Step>> {
    let mut steps: Vec<_> = inventory.objects().map(|live| Step::for_leftover(live.clone(), true)).collect();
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
    Ok(steps)
}
