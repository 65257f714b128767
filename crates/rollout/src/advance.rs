//! Takes a rollout through its stages, and deals with one that cannot go on.

use std::ops::Range;
use std::time::Duration;

use ksync_api::{
    Failure, FailureAction, HealthState, HealthStatus, HookState, Operation, Phase, Progress, Revision, RevisionStatus,
    reason,
};
use ksync_plan::{Step, Work as StepWork, abridged};
use kube::ResourceExt;

use crate::attempts::{Retry, is_temporary, may_resume, retry, time_left};
use crate::findings::{AfterFailure, Findings, Hold, Position};
use crate::gate::{self, Intent, Proposal, approval};
use crate::protocol::{Action, Event, Flow, Interrupt, Note, Purpose, Remark, Work, is_pending};
use crate::scene::{Rollout, Rollouts};
use crate::stages::{self, Stage};
use crate::state::Tried;
use crate::{deletion, health, history, hooks, jobs, rollback};

/// For waits that no watch ends, such as for a webhook to come up.
const POLL: Duration = Duration::from_secs(2);
/// What blocks a failed rollout may be something that nothing watches.
const RECHECK_FAILED: Duration = Duration::from_secs(30);

/// Why a rollout does not go on.
enum Halt {
    /// With the reason that it fails for if the wait times out.
    Wait {
        message: String,
        on_timeout: String,
    },
    Fail(Failure),
    Held(Hold),
}

impl Halt {
    fn waiting_for(what: &str) -> Self {
        Self::Wait { message: format!("waiting for {what}"), on_timeout: reason::HEALTH_TIMEOUT.to_owned() }
    }

    fn waiting_out(Failure { reason, message }: Failure) -> Self {
        Self::Wait { message, on_timeout: reason }
    }

    fn for_rejection(failure: Failure) -> Self {
        if is_temporary(&failure) { Self::waiting_out(failure) } else { Self::Fail(failure) }
    }
}

/// `rollout` is the newest Revision, and has begun.
pub(crate) fn advance(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>) -> Flow<Findings> {
    let has_ended = rollout.revision.is_good() || history::is_undone(rollout.revision);
    let Some((status, progress)) = rollout.progress().filter(|_| !has_ended) else {
        return Ok(Findings::at(Position::Ended));
    };
    let stages = stages::remaining(&rollout.planned.changeset, progress);
    let unfinished = stages.iter().find_map(|stage| match stage {
        Stage::Write(work) => Some((*work, tried(rollout, *work)?)),
        Stage::AwaitHealthy(_) => None,
    });
    let is_pruning = unfinished.is_some_and(|(work, _)| work == Work::Prune);
    let final_failure = status.failure.clone().filter(|failure| status.phase == Phase::Failed && !may_resume(failure));
    let halt = match (final_failure, unfinished) {
        (Some(failure), _) => Halt::Fail(failure),
        (None, Some((_, tried))) => halt_after(tried),
        (None, None) => go_on(rollouts, rollout, progress, stages)?,
    };
    let findings = match halt {
        Halt::Held(hold) => Findings::at(Position::Held(hold)),
        _ if status.phase == Phase::Failed => after_failure(rollout, status)?,
        Halt::Fail(failure) => return Err(end(rollout, Some(&failure))),
        Halt::Wait { message, on_timeout } => {
            let recheck = time_to_wait(rollouts, rollout, status, &message, &on_timeout)?;
            Findings::at(Position::Waiting { message, is_pruning }).recheck_within(recheck)
        }
    };
    Ok(findings.recheck_within(unfinished.map(|_| rollout.scene.state.poll_interval(POLL))))
}

fn tried<'a>(rollout: &Rollout<'a>, work: Work) -> Option<&'a Tried> {
    let purpose = Purpose::Stage { revision: rollout.name(), attempt: rollout.attempt(), work };
    rollout.scene.state.tried(|other| *other == purpose)
}

fn halt_after(tried: &Tried) -> Halt {
    match tried.rejection.clone() {
        // Someone was quicker; the next plan shows who.
        Some(failure) if failure.reason == reason::CONFLICT => Halt::waiting_out(failure),
        Some(failure) => Halt::for_rejection(failure),
        None => Halt::waiting_for(tried.waiting_for.as_deref().unwrap_or_default()),
    }
}

/// Takes the next stage, or ends the rollout as Healthy if none is left. Returns only if neither is possible.
fn go_on(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>, progress: &Progress, stages: Vec<Stage>) -> Flow<Halt> {
    if let Some(halt) = await_hooks(rollouts, progress)? {
        return Ok(halt);
    }
    for stage in stages {
        let halt = match stage {
            Stage::AwaitHealthy(stages) => await_healthy(rollouts, rollout, progress, &stages)?,
            Stage::Write(work) => Some(write(rollout, work)?),
        };
        if let Some(halt) = halt {
            return Ok(halt);
        }
    }
    Err(end(rollout, None))
}

fn await_hooks(rollouts: &Rollouts<'_>, progress: &Progress) -> Flow<Option<Halt>> {
    if let Some(failed) = progress.hooks.iter().find(|run| run.state == HookState::Failed) {
        let verdict = health::observe(rollouts)?.health.get(&(&failed.resource).into());
        let why = verdict.map_or("it was deleted before it succeeded", |verdict| &verdict.message);
        let message = format!("the hook {} failed: {why}", failed.resource);
        return Ok(Some(Halt::Fail(Failure::new(reason::HOOK_FAILED, message))));
    }
    let running = progress.hooks.iter().filter(|run| run.state == HookState::Running && run.stage < progress.applied);
    let running: Vec<_> = running.map(|run| run.resource.to_string()).collect();
    Ok((!running.is_empty()).then(|| Halt::waiting_for(&format!("the hook {} to finish", abridged(running)))))
}

fn await_healthy(
    rollouts: &Rollouts<'_>,
    rollout: &Rollout<'_>,
    progress: &Progress,
    stages: &Range<usize>,
) -> Flow<Option<Halt>> {
    let counts = |step: &&Step| step.stage.is_some_and(|own| stages.contains(&own)) && step.hook.is_none();
    let mut unready = Vec::new();
    for step in rollout.steps().iter().filter(counts) {
        if step.has_expired() {
            if jobs::has_succeeded(rollout, progress, step)? {
                continue;
            }
            let message = format!("{} was deleted before ksync saw how it ended", step.object);
            return Ok(Some(Halt::Fail(Failure::new(reason::JOB_RESULT_UNKNOWN, message))));
        }
        match health::observe(rollouts)?.health.get(&step.object.id()) {
            Some(verdict) if matches!(verdict.state, HealthState::Healthy | HealthState::Suspended) => {}
            Some(verdict) if verdict.terminal => {
                let message = format!("{}: {}", step.object, verdict.message);
                return Ok(Some(Halt::Fail(Failure::new(&verdict.reason, message))));
            }
            _ => unready.push(step.object.to_string()),
        }
    }
    Ok((!unready.is_empty()).then(|| Halt::waiting_for(&format!("{} to be Healthy", abridged(unready)))))
}

fn write(rollout: &Rollout<'_>, work: Work) -> Flow<Halt> {
    let (scene, changeset) = (rollout.scene, &rollout.planned.changeset);
    let (steps, stamp, events): (Vec<_>, _, _) = match work {
        Work::Apply(stage) => {
            let is_due = |step: &&Step| {
                (step.work != StepWork::Nothing || step.blocked.is_some()) && !hooks::has_run(rollout, step)
            };
            let steps: Vec<_> = changeset.in_stage(stage).filter(is_due).collect();
            let events = Vec::from_iter(applied(rollout, stage, &steps));
            (steps, hooks::stamp(rollout, rollout.attempt(), stage), events)
        }
        Work::Prune => {
            let gaps = scene.inventory()?.gaps().into_iter().filter(|_| scene.application.spec.sync.prune);
            let gaps = gaps.map(|gap| Event::warning(reason::PRUNE_INVENTORY_INCOMPLETE, gap));
            let due =
                changeset.deletions().filter(|step| !step.needs_approval() || approval::was_given_for(rollout, step));
            (
                due.collect(),
                String::new(),
                deletion::skipped(&changeset.steps).filter(|_| scene.application.spec.sync.prune).chain(gaps).collect(),
            )
        }
    };
    let writes = steps.iter().map(|step| step.write(scene.application.spec.sync.conflict_policy, &stamp)).collect();
    let proposal = Proposal::new(scene.state, scene.application, Intent::Stage(rollout, work), &steps);
    Ok(match gate::execute(&proposal, writes, events)? {
        Hold::Blocked(failure) => Halt::for_rejection(failure),
        hold => {
            if let Hold::Approval(awaited) = &hold {
                approval::wait_for(rollout, approval::rest_of_plan(rollout), awaited, Vec::new())?;
            }
            Halt::Held(hold)
        }
    })
}

fn applied(rollout: &Rollout<'_>, stage: usize, steps: &[&Step]) -> Option<Event> {
    let names: Vec<_> =
        steps.iter().filter(|step| step.work != StepWork::Claim).map(|step| step.object.to_string()).collect();
    let stages = &rollout.planned.changeset.stages;
    let place = if stages.len() > 1 { format!(" ({})", stages[stage]) } else { String::new() };
    (!names.is_empty())
        .then(|| Event::normal(reason::APPLIED, format!("{}{place}: applied {}", rollout.name(), abridged(names))))
}

fn end(rollout: &Rollout<'_>, failure: Option<&Failure>) -> Interrupt {
    let state = rollout.scene.state;
    let (phase, health) =
        if failure.is_some() { (Phase::Failed, HealthState::Degraded) } else { (Phase::Healthy, HealthState::Healthy) };
    let (failure, health) = (failure.map(|failure| state.redacted(failure)), Some(HealthStatus { state: health }));
    let healthy_since = failure.is_none().then_some(state.now.time);
    let status = RevisionStatus {
        phase,
        failure,
        health,
        completed_at: Some(state.now.time),
        healthy_since,
        ..rollout.status()
    };
    history::store(state, rollout.revision, status, Vec::new())
}

/// When to look again. Ends the attempt if it has waited too long.
fn time_to_wait(
    rollouts: &Rollouts<'_>,
    rollout: &Rollout<'_>,
    status: &RevisionStatus,
    message: &str,
    on_timeout: &str,
) -> Flow<Option<Duration>> {
    // The time that a person takes is not the rollout's.
    if status.phase == Phase::AwaitingApproval {
        return Ok(None);
    }
    let state = rollout.scene.state;
    let watching_since = state.memory.last_outage.unwrap_or_default().max(state.settings.connected_since);
    match time_left(&rollout.scene.application.spec, status, watching_since, state.now.time) {
        Ok(left) => Ok(Some(if on_timeout == reason::HEALTH_TIMEOUT { left } else { left.min(POLL) })),
        Err(limit) => {
            let causes = health::assess(rollouts)?.causes;
            let cause =
                causes.first().map(|cause| format!(". {}: {}", cause.reason, cause.message)).unwrap_or_default();
            let limit = jiff::SignedDuration::try_from(limit).unwrap_or_default();
            Err(end(rollout, Some(&Failure::new(on_timeout, format!("timed out after {limit:#}, {message}{cause}")))))
        }
    }
}

fn after_failure(rollout: &Rollout<'_>, status: &RevisionStatus) -> Flow<Findings> {
    let (scene, revision) = (rollout.scene, rollout.revision);
    let mut failure = status.failure.clone().unwrap_or_default();
    let failed = |failure, next, recheck| Ok(Findings::at(Position::Failed(failure, next)).recheck_within(recheck));
    match retry(&scene.application.spec, &revision.spec, status, scene.account, scene.state.now.time) {
        Retry::Now => return Err(start_over(rollout)),
        Retry::After(delay) => return failed(failure, AfterFailure::Retry, delay),
        Retry::Never => {}
    }
    if scene.application.spec.strategy.failure_policy.action == FailureAction::Rollback
        && revision.spec.restores.is_none()
        // Such a Revision has changed nothing, so there is nothing to undo.
        && status.progress.as_ref().is_some_and(|progress| progress.operation != Operation::Unchanged)
    {
        let differs = |good: &&Revision| good.spec.desired_state_hash != revision.spec.desired_state_hash;
        match scene.history.last_good().filter(differs) {
            // The failure is reported first: a quick rollback would leave no trace of it in the status.
            Some(_) if scene.state.answers.has_failed => {
                return failed(failure, AfterFailure::RollBack, Duration::ZERO);
            }
            Some(target) => match rollback::restore(scene, target, None)? {
                pending if is_pending(&pending) => return failed(failure, AfterFailure::RollBack, RECHECK_FAILED),
                why => failure.message.push_str(&format!(
                    ". It cannot be rolled back to {}: {}",
                    target.name_any(),
                    why.message
                )),
            },
            None => failure.message.push_str(". There is no earlier Healthy Revision to roll back to"),
        }
    }
    failed(failure, AfterFailure::GiveUp, scene.state.poll_interval(RECHECK_FAILED))
}

/// Hooks that have succeeded, or still run, are not started again.
fn start_over(rollout: &Rollout<'_>) -> Interrupt {
    let (scene, mut status) = (rollout.scene, rollout.status());
    let now = scene.state.now.time;
    let progress = status.progress.get_or_insert_default();
    (progress.applied, progress.since) = (0, now);
    progress.hooks.retain(|run| run.state != HookState::Failed);
    status.attempts += 1;
    status.service_account_name = Some(scene.account.to_owned());
    (status.phase, status.started_at, status.completed_at) = (Phase::Applying, Some(now), None);
    let event = Event::normal(reason::RETRYING, format!("attempt {} at {}", status.attempts, rollout.name()));
    let mut next = history::store(scene.state, rollout.revision, status, vec![event]);
    if let Interrupt::Write(actions) = &mut next {
        actions.push(Action::Note(Note(Remark::ForgetDryRuns)));
    }
    next
}
