//! Follows the health of a Revision after its rollout, and marks it if its own workloads fail.

use std::time::Duration;

use ksync_api::{AuditAction, AuditEntry, Cause, HealthState, LateFailure, Time, reason};
use ksync_diagnosis::{ended_since, reason as cause};
use ksync_plan::cut;

use crate::findings::Health;
use crate::protocol::{Event, Flow, Query, need};
use crate::scene::Rollout;
use crate::{history, peers};

/// One bad moment must not send a later rollback back past a release that has worked for weeks.
const FORGIVEN_AFTER: Duration = Duration::from_secs(30 * 60);
/// How much later than its effect a cause outside the Revision may be seen, and how long a repaired edit may linger.
const LAG: Duration = Duration::from_secs(60);
/// For this long after a rollout, a single crash is enough for the mark.
const PROBATION: Duration = Duration::from_secs(10 * 60);
const CONTAINER_FAULTS: [&str; 8] = [
    cause::CRASH_LOOP_BACK_OFF,
    cause::OOM_KILLED,
    cause::CONTAINER_FAILED,
    cause::RUN_CONTAINER_ERROR,
    cause::READINESS_PROBE_FAILED,
    cause::LIVENESS_PROBE_FAILED,
    cause::STARTUP_PROBE_FAILED,
    cause::POST_START_HOOK_FAILED,
];

/// Whether a failure may be the fault of a node, of a dependency or of an edit by hand, and not of the Revision.
pub(crate) fn is_excused(rollout: &Rollout<'_>, causes: &[Cause]) -> Flow<bool> {
    let (scene, state) = (rollout.scene, rollout.scene.state);
    let is_nodes =
        |one: &Cause| one.resource.kind == "Node" || [cause::NODE_NOT_READY, cause::EVICTED].contains(&&*one.reason);
    let began = rollout.revision.status.as_ref().and_then(|status| status.started_at).unwrap_or(state.now.time);
    let mut applied = rollout.steps().iter().filter(|step| rollout.planned.is_applied(step));
    let mut entries = rollout.revision.status.iter().flat_map(|status| &status.audit);
    if causes.iter().any(|one| is_nodes(one) || one.is_behind_a_call())
        || applied.any(|step| step.is_tampered_with(began))
        || entries.any(|entry| entry.action == AuditAction::DriftRepair && state.now.time.since(entry.time) < LAG)
    {
        return Ok(true);
    }
    for dependency in &scene.application.spec.depends_on {
        let status = peers::read(state, &peers::name_of(&state.name().namespace, dependency))?
            .ok()
            .and_then(|one| one.status.as_ref());
        if status.is_none_or(|status| status.resources.healthy < status.resources.total) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Keeps `healthySince` and `failedAfterRollout` of the deployed Revision up to date.
pub(crate) fn record(active: &Rollout<'_>, health: &Health) -> Flow<()> {
    let Some(stored) = active.revision.status.as_ref().filter(|_| active.revision.is_good()) else { return Ok(()) };
    let (state, now) = (active.scene.state, active.scene.state.now.time);
    let (mut since, mut mark, mut excused) =
        (stored.healthy_since, stored.failed_after_rollout.clone(), stored.excused);
    match health.state {
        HealthState::Healthy => {
            excused = false;
            // Time in which nobody could look proves nothing.
            let stored = active.scene.application.status.iter().flat_map(|status| &status.diagnosis);
            let blind_until = state.answers.target.as_ref().and_then(|target| target.reachable.clone()?.ok());
            if stored.into_iter().any(|cause| cause.resource.kind == "RemoteCluster") {
                since = since.max(blind_until);
            }
            let healthy_for = now.since(*since.get_or_insert(now));
            mark.take_if(|_| healthy_for >= FORGIVEN_AFTER);
        }
        HealthState::Degraded => {
            since = None;
            // Pods go on crashing for minutes after their dependency is back, so an excuse lasts until all is well.
            if !excused && mark.as_ref().is_none_or(|mark| now.since(mark.time) < LAG) {
                excused = is_excused(active, &health.causes)?;
                let fault = health.causes.iter().find(|one| {
                    CONTAINER_FAULTS.contains(&&*one.reason) || (one.container.is_some() && one.resource.kind != "Pod")
                });
                mark = mark.or_else(|| fault.map(|fault| failure(active, fault))).filter(|_| !excused);
            }
        }
        _ => {
            let ended = stored.completed_at.filter(|ended| mark.is_none() && !excused && now.since(*ended) < PROBATION);
            if let Some(message) = ended.map(|ended| ended_container(active, ended)).transpose()?.flatten() {
                excused = is_excused(active, &health.causes)?;
                mark =
                    (!excused).then(|| LateFailure { time: now, reason: cause::CONTAINER_FAILED.to_owned(), message });
                since = None;
            }
        }
    }
    if (since, &mark, excused) == (stored.healthy_since, &stored.failed_after_rollout, stored.excused) {
        return Ok(());
    }
    let (mut status, mut events) = (stored.clone(), Vec::new());
    if let Some(new) = mark.as_ref().filter(|_| stored.failed_after_rollout.is_none()) {
        let detail = format!("{}: {}", new.reason, new.message);
        let text = format!(
            "{} has failed after its rollout, so it is no default target of a rollback. {detail}",
            active.name()
        );
        events.push(Event::warning(reason::FAILED_AFTER_ROLLOUT, text));
        status.add_to_audit(AuditEntry {
            time: now,
            action: AuditAction::FailureAfterRollout,
            detail,
            ..AuditEntry::default()
        });
    }
    (status.healthy_since, status.failed_after_rollout, status.excused) = (since, mark, excused);
    Err(history::store(state, active.revision, status, events))
}

/// A container that crashes is started again at once, so its workload may never look unhealthy.
pub(crate) fn ended_container(rollout: &Rollout<'_>, since: Time) -> Flow<Option<String>> {
    let workloads = rollout.steps().iter().filter(|step| step.stage.is_some()).filter_map(|step| step.live.as_ref());
    for workload in workloads.filter(|live| live.group() == "apps" && live["spec"]["selector"].is_object()) {
        let pods = rollout.scene.state.answers.live.pods.get(&workload.id());
        let pods = pods.ok_or_else(|| need(Query::Pods(workload.clone())))?;
        if let Some(ended) = pods.as_deref().and_then(|pods| ended_since(pods, since.0)) {
            return Ok(Some(format!("The {ended}")));
        }
    }
    Ok(None)
}

fn failure(active: &Rollout<'_>, fault: &Cause) -> LateFailure {
    let state = active.scene.state;
    let message = cut(&state.redact(&format!("{}: {}", fault.summary, fault.message)), AuditEntry::LONGEST_DETAIL);
    LateFailure { time: state.now.time, reason: fault.reason.clone(), message }
}
