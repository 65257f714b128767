//! Notices where the cluster has left what was applied, and restores it where that is allowed.

use std::collections::HashSet;
use std::time::Duration;

use ksync_api::{ConflictPolicy, Failure, Plan, RevisionStatus, keys, reason};
use ksync_plan::{Step, Work, abridged};
use kube::ResourceExt;

use crate::findings::Drift;
use crate::gate::{self, Intent, Proposal};
use crate::protocol::{Event, Flow, Interrupt, Purpose, Remark, note};
use crate::scene::Rollout;
use crate::{history, pruning};

/// How often to look again at what cannot be checked or repaired.
const RECHECK: Duration = Duration::from_secs(15);
/// No watch may report what a write waits for, such as the PVCs of a StatefulSet.
const RECHECK_WAITING: Duration = Duration::from_secs(5);

/// Gives the drift that remains, and when time alone may change it.
pub(crate) fn repair_drift(rollout: &Rollout<'_>, is_newest: bool) -> Flow<(Drift, Option<Duration>)> {
    let state = rollout.scene.state;
    // Leftovers are the rollout's business until it has ended. Afterwards there are some only if prune is new.
    let concerns =
        |step: &&Step| rollout.planned.is_applied(step) || (step.work == Work::Delete && rollout.revision.is_good());
    let (blocked, checked): (Vec<&Step>, Vec<_>) =
        rollout.steps().iter().filter(concerns).partition(|step| step.blocked.is_some());
    let (rewrite_loop, mut differing) = set_rewrite_loops_aside(rollout, checked)?;
    differing.retain(|step| differs_from_git(step) || !step.additions.is_empty());
    let count = differing.len();
    let found = pruning::without_used(state, rollout.steps(), differing)?;
    let wider: Vec<_> = found.iter().map(|step| step.removing_additions()).collect();
    let differing: Vec<_> = found.iter().zip(&wider).map(|(step, wider)| wider.as_ref().unwrap_or(step)).collect();
    let until_free = (differing.len() < count).then(|| pruning::recheck(rollout));
    let repairs = rollout.revision.status.as_ref().map_or(0, |status| status.repairs);
    let plan = (!differing.is_empty())
        .then(|| rollout.record(differing.iter().copied(), ConflictPolicy::Adopt, &format!("repair {repairs}")));
    let rejection = plan.as_ref().map(|plan| repair(rollout, (&differing, &found), plan)).transpose()?.flatten();

    let (prunable, drifted): (Vec<&Step>, Vec<_>) = differing.iter().partition(|step| step.work == Work::Delete);
    let list = |steps: &[&Step], name: fn(&Step) -> String| {
        (!steps.is_empty()).then(|| abridged(steps.iter().map(|step| name(step)).collect()))
    };
    let changed = list(&drifted, Step::describe_drift);
    let (repeated, mut recheck) = state.memory.heal_backoff.describe(&drifted, state.now.instant).unzip();
    store_plan(rollout, plan, changed.as_deref(), repeated.is_some())?;
    let obstacle = blocked.iter().find_map(|step| step.blocked.clone());
    store_obstacle(rollout, obstacle.as_ref().filter(|_| !is_newest))?;
    let repeated = repeated.map(|message| Failure::new(reason::FIELD_FIGHT, message));
    let mut drift = Drift { rewrite_loop, repeated, ..Drift::default() };
    if is_newest {
        (drift.changed, drift.prunable) = (changed, list(&prunable, |step| step.object.to_string()));
        drift.doubt = prunable.iter().find_map(|step| step.doubt.clone());
        drift.risk = prunable.iter().find_map(|step| step.risk.clone());
        drift.obstacle = obstacle.or(rejection);
        recheck = recheck.into_iter().chain(drift.obstacle.as_ref().map(|_| state.poll_interval(RECHECK))).min();
        let tried = state.tried(|purpose| matches!(purpose, Purpose::Repair { .. }));
        recheck = recheck
            .into_iter()
            .chain(tried.and_then(|tried| tried.waiting_for.as_ref()).map(|_| RECHECK_WAITING))
            .min();
    }
    Ok((drift, recheck.into_iter().chain(until_free).min()))
}

fn differs_from_git(step: &Step) -> bool {
    step.has_drifted() || (step.work == Work::Delete && !step.object.is_being_deleted())
}

/// Makes the repairs that the gate allows. Gives the server's rejection of one, if they were tried in vain.
/// Only an approval removes what people have added, which the steps of `planned` do and those of `found` do not.
fn repair(rollout: &Rollout<'_>, (planned, found): (&[&Step], &[&Step]), plan: &Plan) -> Flow<Option<Failure>> {
    let (state, application) = (rollout.scene.state, rollout.scene.application);
    let approval = rollout.revision.spec.approval.as_ref().filter(|approval| approval.plan_digest == plan.digest);
    let intent = Intent::Repair { rollout, approver: approval.map(|approval| &*approval.approved_by) };
    let mut allowed = Vec::new();
    for step in if approval.is_some() { planned } else { found }.iter().filter(|step| differs_from_git(step)) {
        if gate::hold(&Proposal::new(state, application, intent, std::slice::from_ref(step)))?.is_none() {
            allowed.push(*step);
        }
    }
    if allowed.is_empty() {
        return Ok(None);
    }
    let name = rollout.name();
    match state.tried(|purpose| matches!(purpose, Purpose::Repair { revision, .. } if *revision == name)) {
        // The next reconcile finds out what became of the rest.
        Some(tried) if tried.has_written => Err(Interrupt::Pause(Duration::ZERO)),
        Some(tried) => Ok(tried.rejection.clone()),
        None => {
            let writes = allowed.iter().map(|step| step.write(&application.spec.sync, "")).collect();
            gate::execute(&Proposal::new(state, application, intent, &allowed), writes, Vec::new()).map(|_| None)
        }
    }
}

fn store_plan(rollout: &Rollout<'_>, plan: Option<Plan>, changed: Option<&str>, is_repeated: bool) -> Flow<()> {
    let stored = rollout.revision.status.as_ref().and_then(|status| status.drift.as_ref());
    // While drift keeps coming back, the value may change many times a second, and each would be a write.
    if stored == plan.as_ref() || (is_repeated && stored.is_some() && plan.is_some()) {
        return Ok(());
    }
    let is_new = plan.as_ref().map(|plan| &plan.digest) != stored.map(|plan| &plan.digest);
    let events = changed.filter(|_| is_new && !is_repeated).map(|what| Event::warning(reason::DRIFTED, what));
    let mut status = RevisionStatus { drift: plan, ..rollout.status() };
    // A restart has come between the repair and its record. The approval must not serve for the same drift again.
    let approved = rollout.revision.spec.approval.as_ref().map(|approval| &approval.plan_digest);
    if status.drift.is_none() && approved == stored.map(|plan| &plan.digest) {
        status.repairs += 1;
    }
    Err(history::store(rollout.scene.state, rollout.revision, status, Vec::from_iter(events)))
}

/// The Application's conditions are about the newest Revision. Only a new reason is worth a write.
fn store_obstacle(rollout: &Rollout<'_>, obstacle: Option<&Failure>) -> Flow<()> {
    let (state, stored) =
        (rollout.scene.state, rollout.revision.status.as_ref().and_then(|one| one.not_compared.as_ref()));
    if stored.map(|failure| &failure.reason) == obstacle.map(|failure| &failure.reason) {
        return Ok(());
    }
    let status = RevisionStatus { not_compared: obstacle.map(|failure| state.redacted(failure)), ..rollout.status() };
    Err(history::store(state, rollout.revision, status, Vec::new()))
}

/// An object that differs straight after its own apply would differ after the next one too. Gives the others.
fn set_rewrite_loops_aside<'s>(rollout: &Rollout<'_>, steps: Vec<&'s Step>) -> Flow<(Option<Failure>, Vec<&'s Step>)> {
    let (application, unsettled) = (rollout.scene.application, &rollout.scene.state.memory.unsettled);
    // The stored verdict carries over a restart, until someone edits or refreshes the Application.
    let was_looping = application.status.as_ref().is_some_and(|status| {
        status.conditions.iter().any(|condition| condition.reason == reason::REWRITE_LOOP)
            && status.observed_generation == application.metadata.generation
            && status.last_handled_request.as_ref() == application.annotations().get(keys::REQUESTED_AT)
    });
    let is_looping = |step: &&Step| step.differs_by_itself() && (was_looping || unsettled.contains(&step.object.id()));
    let (looping, others): (Vec<_>, Vec<_>) = steps.into_iter().partition(is_looping);
    let ids: HashSet<_> = looping.iter().map(|step| step.object.id()).collect();
    if ids != *unsettled {
        return Err(note(Remark::Unsettled(ids)));
    }
    let failure = looping.first().map(|step| {
        let message = format!(
            "{} still differs at {} straight after it was applied, so it is not applied again. Most likely a mutating \
             webhook writes a new value each time: list the field in spec.sync.ignoreFields",
            step.object,
            abridged(step.changed_fields().into_iter().map(|(path, _)| path).collect())
        );
        Failure::new(reason::REWRITE_LOOP, message)
    });
    Ok((failure, others))
}
