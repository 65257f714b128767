//! Keeps the record of a rollout's hooks, so that each runs once.

use ksync_api::{HealthState, HookRun, HookState, Phase, Time, keys};
use ksync_manifest::Object;
use ksync_plan::Step;

use crate::attempts::time_left;
use crate::findings::RunningHook;
use crate::protocol::{Flow, Remark, note};
use crate::scene::{Rollout, Rollouts};
use crate::{gate, health, jobs};

/// The value of the annotation that ties a hook's object to one run.
pub(crate) fn stamp(rollout: &Rollout<'_>, attempt: i32, stage: usize) -> String {
    format!("{}/{attempt}/{stage}", rollout.name())
}

/// The attempt and the stage in the object's [`stamp`], if that is of this Revision.
pub(crate) fn run_in_stamp(live: &Object, revision: &str) -> Option<(i32, i32)> {
    let (attempt, stage) =
        live.annotation(keys::ROLLOUT)?.strip_prefix(revision)?.strip_prefix('/')?.split_once('/')?;
    attempt.parse().ok().zip(stage.parse().ok())
}

pub(crate) fn has_run(rollout: &Rollout<'_>, step: &Step) -> bool {
    runs(rollout).iter().any(|run| is_run_of(run, step))
}

/// Records the results of the hooks that have ended.
pub(crate) fn record_results(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>) -> Flow<()> {
    let mut results = Vec::new();
    for (index, run) in runs(rollout).iter().enumerate().filter(|(_, run)| run.state == HookState::Running) {
        let Some((step, live)) = find(rollout, run) else { continue };
        let verdicts = &health::observe(rollouts)?.health;
        let result = match live.map(|live| verdicts.get(&live.id())) {
            None => HookState::Failed,
            Some(Some(verdict)) if verdict.terminal => HookState::Failed,
            Some(Some(verdict)) if verdict.finished => HookState::Succeeded,
            Some(Some(verdict)) if verdict.state == HealthState::Healthy && !step.runs_to_an_end() => {
                HookState::Succeeded
            }
            Some(_) => continue,
        };
        results.push((index, result));
    }
    if results.is_empty() {
        return Ok(());
    }
    let mut status = Box::new(rollout.status());
    results.into_iter().for_each(|(index, result)| status.progress.get_or_insert_default().hooks[index].state = result);
    Err(note(Remark::HookResults { revision: rollout.name(), status }))
}

/// The hook that the next rollout must wait for: to stop a migration halfway may damage data.
pub(crate) fn running(rollouts: &Rollouts<'_>) -> Flow<Option<RunningHook>> {
    let Some((active, (status, _))) = rollouts.active.as_ref().and_then(|active| Some((active, active.progress()?)))
    else {
        return Ok(None);
    };
    let scene = rollouts.scene;
    let Ok(time_left) = time_left(&scene.application.spec, status, Time::default(), scene.state.now.time) else {
        return Ok(None);
    };
    for run in runs(active).iter().filter(|run| run.state == HookState::Running) {
        let Some((_, Some(live))) = find(active, run).filter(|(step, _)| step.runs_to_an_end()) else { continue };
        // One that cannot start must not hold up the commit that fixes it.
        let is_broken =
            health::observe(rollouts)?.health.get(&live.id()).is_some_and(|one| one.state == HealthState::Degraded);
        if !is_broken || live["status"]["ready"].as_i64() > Some(0) || live["status"]["phase"] == "Running" {
            return Ok(Some(RunningHook { hook: live.reference(), revision: active.name(), time_left }));
        }
    }
    Ok(None)
}

/// Deletes the hooks that ask for it, and lets the TTL of the others run, and that of other Jobs.
pub(crate) fn clean_up(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>) -> Flow<()> {
    let (scene, stages) = (rollout.scene, &rollout.planned.changeset.stages);
    // A later hook of the same phase may need an earlier one, such as its service account.
    let unfinished = runs(rollout).iter().filter(|run| run.state != HookState::Succeeded);
    let open = unfinished.filter_map(|run| run.stage.try_into().ok()).chain(rollout.planned.applied..stages.len());
    let open_phases: Vec<_> = open.filter_map(|stage: usize| stages.get(stage)?.phase()).collect();
    let due = |run: &HookRun| {
        let (step, live) = find(rollout, run)?;
        let (hook, phase) = (step.hook.as_ref().filter(|_| live.is_some())?, stages[step.stage?].phase());
        let delete = match run.state {
            HookState::Running => return None,
            HookState::Failed => {
                hook.delete_on_failure && !matches!(rollout.revision.phase(), Phase::Applying | Phase::Observing)
            }
            HookState::Succeeded => hook.delete_on_success && phase.is_some_and(|own| !open_phases.contains(&own)),
        };
        Some((step, step.clean_up_hook(delete)?))
    };
    let due = runs(rollout).iter().filter_map(due).chain(jobs::ttls_to_release(rollouts, rollout)?);
    gate::clean_up(scene.state, scene.application, due.collect())
}

fn runs<'a>(rollout: &Rollout<'a>) -> &'a [HookRun] {
    rollout.progress().map_or(&[], |(_, progress)| &progress.hooks)
}

fn is_run_of(run: &HookRun, step: &Step) -> bool {
    step.hook.is_some() && run.stage.try_into().ok() == step.stage && run.resource == step.object.reference()
}

/// The run's step unless that is blocked, and the object of this very run if it exists.
fn find<'r>(rollout: &'r Rollout<'_>, run: &HookRun) -> Option<(&'r Step, Option<&'r Object>)> {
    let step = rollout.steps().iter().find(|step| is_run_of(run, step)).filter(|step| step.blocked.is_none())?;
    let own = stamp(rollout, run.attempt, step.stage?);
    Some((step, step.live.as_ref().filter(|live| live.annotation(keys::ROLLOUT) == Some(&own))))
}
