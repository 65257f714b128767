//! Asks how the deployed objects are doing, and why.

use std::time::Duration;

use ksync_api::{Cause, HealthState, HookState, Phase, ResourceCounts, keys, reason};
use ksync_diagnosis::{Refusal, Subject};
use ksync_manifest::Object;
use ksync_plan::{Owner, Step, Work};

use crate::findings::Health;
use crate::protocol::{Flow, Interrupt, Observation, Query, need};
use crate::scene::{Rollout, Rollouts};
use crate::state::State;

/// How long a workload's controller gets to notice a write before ksync looks for reasons and reports them.
pub(crate) const SETTLING: Duration = Duration::from_secs(5);

pub(crate) fn observe<'a>(rollouts: &Rollouts<'a>) -> Flow<&'a Observation> {
    let (scene, state) = (rollouts.scene, rollouts.scene.state);
    if let Some(known) = &state.answers.live.health {
        return Ok(known);
    }
    let objects: Vec<Object> = match &rollouts.active {
        Some(active) => objects_that_count(active),
        // Without the manifests, the labels tell what is deployed.
        None => scene.inventory()?.objects().filter(|live| live.annotation(keys::ROLLOUT).is_none()).cloned().collect(),
    };
    let has_failed = scene.history.active().is_some_and(|active| active.phase() == Phase::Failed);
    let settling = state.memory.last_write.and_then(|written| SETTLING.checked_sub(state.now.since(written)));
    if let Some(left) = settling.filter(|left| !left.is_zero() && !has_failed && objects.iter().any(is_unnoticed)) {
        return Err(Interrupt::Pause(left));
    }
    let newest = rollouts.pending.as_ref().or(rollouts.active.as_ref());
    let refused = newest.into_iter().flat_map(Rollout::steps).filter_map(|step| {
        let failure = step.blocked.as_ref()?;
        let is_the_servers = [reason::APPLY_REFUSED, reason::WEBHOOK_UNAVAILABLE].contains(&&*failure.reason);
        is_the_servers.then(|| Refusal { object: step.object.clone(), failure: state.redacted(failure) })
    });
    let upcoming = rollouts.active.iter().flat_map(|active| {
        active.steps().iter().filter(|step| step.stage.is_some() && !active.planned.is_applied(step))
    });
    let upcoming = upcoming.map(|step| step.object.clone()).collect();
    Err(ask(state, Subject { objects, refused: refused.collect(), upcoming, ..Subject::default() }))
}

pub(crate) fn ask(state: &State, subject: Subject) -> Interrupt {
    let stored = state.application().and_then(|application| application.status.as_ref());
    need(Query::Health(Subject {
        previous: stored.map(|status| status.diagnosis.clone()).unwrap_or_default(),
        ..subject
    }))
}

pub(crate) fn assess(rollouts: &Rollouts<'_>) -> Flow<Health> {
    let observation = observe(rollouts)?;
    let applied =
        rollouts.active.iter().flat_map(|active| active.steps().iter().filter(|step| active.planned.is_applied(step)));
    let unseen = applied.filter(|step| step.live.is_none() && step.has_drifted());
    let (unreadable, missing): (Vec<&Step>, _) = unseen.partition(|step| !step.is_absent);
    let hint = format!("Run `{}` to create it again, or set spec.sync.selfHeal", rollouts.scene.state.command("sync"));
    let mut health = summarize(observation, &missing, unreadable.len(), &hint);
    // Without the manifests, a deleted object would go unnoticed.
    let is_unchecked = match rollouts.scene.history.active() {
        Some(active) => rollouts.active.is_none() || (health.counts.total == 0 && active.phase() == Phase::Failed),
        None => health.counts.total == 0,
    };
    if is_unchecked && health.state == HealthState::Healthy {
        health.state = HealthState::Unknown;
    }
    Ok(health)
}

/// Whether it is a workload whose status is still about an earlier spec.
fn is_unnoticed(live: &Object) -> bool {
    live.group() == "apps"
        && live.kind() != "ControllerRevision"
        && live["status"]["observedGeneration"].as_i64() < live["metadata"]["generation"].as_i64()
}

/// Hooks count until they have succeeded, and leftovers only while their deletion drags on.
fn objects_that_count(active: &Rollout<'_>) -> Vec<Object> {
    let runs = active.revision.status.iter().flat_map(|status| &status.progress).flat_map(|progress| &progress.hooks);
    let open_hooks: Vec<_> = runs.filter(|run| run.state != HookState::Succeeded).map(|run| &run.resource).collect();
    let counts = |step: &Step, live: &Object| match (step.stage, &step.hook) {
        (None, _) => step.work == Work::Delete && live.is_being_deleted(),
        (Some(_), Some(_)) => active.planned.is_applied(step) && open_hooks.contains(&&live.reference()),
        (Some(_), None) => {
            active.planned.is_applied(step)
                || Owner::of(live).as_ref() == Some(active.scene.state.memory.objects.owner())
        }
    };
    active.steps().iter().filter_map(|step| step.live.clone().filter(|live| counts(step, live))).collect()
}

pub(crate) fn summarize(observation: &Observation, missing: &[&Step], unreadable: usize, hint: &str) -> Health {
    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let count =
        |states: &[HealthState]| observation.health.values().filter(|verdict| states.contains(&verdict.state)).count();
    let counts = ResourceCounts {
        total: number(observation.health.len() + missing.len() + unreadable),
        healthy: number(count(&[HealthState::Healthy, HealthState::Suspended])),
        progressing: number(count(&[HealthState::Progressing])),
        degraded: number(count(&[HealthState::Degraded]) + missing.len()),
        unknown: number(count(&[HealthState::Unknown]) + unreadable),
    };
    let by_severity = [
        (counts.degraded, HealthState::Degraded),
        (counts.progressing, HealthState::Progressing),
        (counts.unknown, HealthState::Unknown),
    ];
    let state = by_severity.into_iter().find(|(count, _)| *count > 0).map_or(HealthState::Healthy, |(_, state)| state);

    let mut causes = observation.causes.clone();
    for resource in missing.iter().map(|step| step.object.reference()) {
        if observation.causes.iter().all(|cause| cause.resource != resource) {
            causes.push(Cause {
                reason: reason::RESOURCE_MISSING.to_owned(),
                message: format!("{resource} is in git and was applied, but has been deleted"),
                summary: resource.to_string(),
                chain: vec![resource.clone()],
                resource,
                hint: hint.to_owned(),
                ..Cause::default()
            });
        }
    }
    let is_truncated = observation.is_truncated || causes.len() > Cause::LIMIT;
    causes.truncate(Cause::LIMIT);
    Health { state, counts, causes, is_truncated, is_explained: observation.explained }
}
