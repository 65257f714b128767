//! The time for which a rollout must stay Healthy before it counts as good.

use std::time::Duration;

use ksync_api::{Failure, FailureAction, HealthState, Operation, Phase, Time, reason};
use ksync_diagnosis::can_be_unhealthy;

use crate::protocol::{Flow, Interrupt};
use crate::scene::{Rollout, Rollouts};
use crate::{health, history, late_failure};

const DEFAULT: Duration = Duration::from_secs(60);

pub(crate) fn duration(rollout: &Rollout<'_>) -> Duration {
    let (scene, spec) = (rollout.scene, &rollout.scene.application.spec);
    if rollout.planned.operation == Operation::Unchanged || rollout.revision.spec.restores.is_some() {
        return Duration::ZERO;
    }
    let mut objects = rollout.steps().iter().filter(|step| step.stage.is_some() && step.hook.is_none());
    spec.health.soak.map_or_else(
        || {
            let may_roll_back = spec.strategy.failure_policy.action == FailureAction::Rollback
                && scene.history.rollback_target(rollout.revision).is_some()
                && objects.any(|step| can_be_unhealthy(&step.object.group_kind()));
            if may_roll_back { DEFAULT } else { Duration::ZERO }
        },
        Duration::from,
    )
}

/// `None` until the soak has begun.
pub(crate) fn end(rollout: &Rollout<'_>) -> Option<Time> {
    rollout.progress()?.1.soaking_since?.0.checked_add(duration(rollout)).ok().map(Time)
}

/// Has the soak begun. Gives its end, unless that has come.
pub(crate) fn await_end(rollout: &Rollout<'_>) -> Flow<Option<Time>> {
    let now = rollout.scene.state.now.time;
    let end = end(rollout).ok_or_else(|| set_start(rollout, Some(now)))?;
    Ok(Some(end).filter(|end| now < *end))
}

/// Gives what has failed since the soak began. After a failure that is not the Revision's fault, it begins again.
pub(crate) fn failure(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>) -> Flow<Option<Failure>> {
    let start = rollout.progress().and_then(|(_, progress)| progress.soaking_since);
    let Some(start) = start.filter(|_| !duration(rollout).is_zero()) else { return Ok(None) };
    let health = health::assess(rollouts)?;
    let what = match health.causes.first().filter(|_| health.state == HealthState::Degraded) {
        Some(cause) => Some(format!("{} ({}): {}", cause.reason, cause.summary, cause.message)),
        None => late_failure::ended_container(rollout, start)?,
    };
    let Some(what) = what else { return Ok(None) };
    if late_failure::is_excused(rollout, &health.causes)? {
        return Err(set_start(rollout, None));
    }
    let message = format!("it has not stayed Healthy for {}. {what}", ksync_api::Duration::from(duration(rollout)));
    Ok(Some(Failure::new(reason::SOAK_FAILED, message)))
}

fn set_start(rollout: &Rollout<'_>, start: Option<Time>) -> Interrupt {
    let (state, mut status) = (rollout.scene.state, rollout.status());
    let progress = status.progress.get_or_insert_default();
    (progress.soaking_since, progress.since) = (start, state.now.time);
    (status.phase, status.completed_at) = (Phase::Observing, None);
    history::store(state, rollout.revision, status, Vec::new())
}
