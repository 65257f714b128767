//! Takes a rollout through its stages, and deals with one that cannot go on.

use std::ops::Range;
use std::time::Duration;

use ksync_api::{
    Cause, Failure, HealthState, HealthStatus, HookState, Phase, PlannedResource, Progress, RevisionStatus, Time,
    reason,
};
use ksync_diagnosis::{lacks_a_node_of_its_own, starts_pods};
use ksync_manifest::ObjectId;
use ksync_plan::{Step, Work as StepWork, abridged};

use crate::attempts::{is_temporary, may_resume, time_left};
use crate::failure::after_failure;
use crate::findings::{AfterFailure, Findings, Hold, Position};
use crate::gate::{self, Intent, Proposal, approval};
use crate::protocol::{Event, Flow, Interrupt, Purpose, Remark, Work, note};
use crate::scene::{Rollout, Rollouts};
use crate::stages::{self, Stage};
use crate::state::Tried;
use crate::{deletion, health, history, hooks, jobs, pruning, soak};

/// For waits that no watch ends, such as for a webhook to come up.
const POLL: Duration = Duration::from_secs(2);
/// How long the API server gets to notice a changed quota, policy, webhook or role.
const ADMISSION_LAG: Duration = Duration::from_secs(30);

/// Why a rollout does not go on.
enum Halt {
    /// With the reason that it fails for if the wait times out.
    Wait {
        message: String,
        on_timeout: String,
    },
    /// Until this time.
    Soak(Time),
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

    fn for_rejection(rollout: &Rollout<'_>, failure: Failure) -> Self {
        let may_lag = rollout.progress().is_some_and(|(status, progress)| {
            // Each creation may fit by itself. The next plan then takes a deletion first, which the quota counts late.
            let may_free_quota =
                |planned: &PlannedResource| planned.destructive && failure.message.contains("exceeded quota");
            status
                .plan
                .iter()
                .flat_map(|plan| &plan.resources)
                .any(|planned| planned.checked_at_apply || may_free_quota(planned))
                && rollout.scene.state.now.time.since(progress.since) < ADMISSION_LAG
        });
        if may_lag || is_temporary(&failure) { Self::waiting_out(failure) } else { Self::Fail(failure) }
    }
}

/// `rollout` is the newest Revision, and has begun.
pub(crate) fn advance(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>) -> Flow<Findings> {
    let has_ended = rollout.revision.is_good() || history::is_undone(rollout.revision);
    let Some((status, progress)) = rollout.progress().filter(|_| !has_ended) else {
        return Ok(Findings::at(Position::Ended));
    };
    if rollout.scene.application.spec.suspend {
        let failure = status.failure.clone().filter(|_| status.phase == Phase::Failed);
        return Ok(Findings::at(
            failure.map_or(Position::Held(Hold::Suspended), |why| Position::Failed(why, AfterFailure::GiveUp)),
        ));
    }
    approval::record_force(rollout)?;
    let stages = stages::remaining(&rollout.planned.changeset, progress, !soak::duration(rollout).is_zero());
    // What the Pods need may be written out of turn.
    let early = [Work::FreeQuota, Work::FreeNodes, Work::Apply(rollout.planned.applied)].map(Stage::Write);
    let unfinished = stages.iter().chain(&early).find_map(|stage| match stage {
        Stage::Write(work) => Some((*work, tried(rollout, *work).filter(|tried| !tried.is_complete)?)),
        Stage::AwaitHealthy(_) | Stage::Soak => None,
    });
    let is_pruning = unfinished.is_some_and(|(work, _)| work == Work::Prune);
    let final_failure = status.failure.clone().filter(|failure| status.phase == Phase::Failed && !may_resume(failure));
    let halt = match (final_failure, unfinished) {
        (Some(failure), _) => Halt::Fail(failure),
        (None, Some((_, tried))) => halt_after(rollout, tried),
        (None, None) => go_on(rollouts, rollout, progress, stages)?,
    };
    let findings = match halt {
        Halt::Held(hold) => Findings::at(Position::Held(hold)),
        _ if status.phase == Phase::Failed => after_failure(rollout, status)?,
        Halt::Fail(failure) => return Err(end(rollout, Some(&failure))),
        Halt::Soak(end) => {
            let message = format!("Healthy so far. It counts as good if it stays so until {}", end.0);
            Findings::at(Position::Waiting { message, is_pruning: false })
                .recheck_within(end.since(rollout.scene.state.now.time))
        }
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

fn halt_after(rollout: &Rollout<'_>, tried: &Tried) -> Halt {
    match tried.rejection.clone() {
        // Someone was quicker; the next plan shows who.
        Some(failure) if failure.reason == reason::CONFLICT => Halt::waiting_out(failure),
        Some(failure) => Halt::for_rejection(rollout, failure),
        None => Halt::waiting_for(tried.waiting_for.as_deref().unwrap_or_default()),
    }
}

/// Takes the next stage, or ends the rollout as Healthy if none is left. Returns only if neither is possible.
fn go_on(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>, progress: &Progress, stages: Vec<Stage>) -> Flow<Halt> {
    if let Some(halt) = await_hooks(rollouts, rollout, progress)? {
        return Ok(halt);
    }
    if let Some(failure) = soak::failure(rollouts, rollout)? {
        return Ok(Halt::Fail(failure));
    }
    for stage in stages {
        let halt = match stage {
            Stage::AwaitHealthy(stages) => match await_healthy(rollouts, rollout, progress, &stages)? {
                Some(wait @ Halt::Wait { .. }) => unblock(rollouts, rollout)?.or(Some(wait)),
                halt => halt,
            },
            Stage::Write(work) => write(rollout, work)?,
            Stage::Soak => soak::await_end(rollout)?.map(Halt::Soak),
        };
        if let Some(halt) = halt {
            return Ok(halt);
        }
    }
    Err(end(rollout, None))
}

/// Takes a later step now if the Pods cannot start without it.
fn unblock(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>) -> Flow<Option<Halt>> {
    let (causes, applied) = (&health::observe(rollouts)?.causes, rollout.planned.applied);
    // `helm upgrade` does not wait for the Pods before it makes a hook's object.
    let is_helms_hook = |step: &Step| step.hook.as_ref().is_some_and(|hook| hook.is_helms);
    if rollout.revision.is_synced() && upcoming_root(rollout, causes).is_some_and(is_helms_hook) {
        return write(rollout, Work::Apply(applied));
    }
    if causes.iter().any(lacks_a_node_of_its_own)
        && let Some(halt) = write(rollout, Work::FreeNodes)?
    {
        return Ok(Some(halt));
    }
    let is_quota = |cause: &Cause| cause.resource.kind == "ResourceQuota";
    // The prediction has taken the deletions into account, so if it says the same, they would not help.
    let mut predictions =
        rollout.revision.status.iter().flat_map(|status| &status.plan).flat_map(|plan| &plan.predictions);
    if causes.iter().any(is_quota) && !predictions.any(is_quota) { write(rollout, Work::FreeQuota) } else { Ok(None) }
}

/// The step that has yet to make the object whose absence is a cause.
fn upcoming_root<'r>(rollout: &'r Rollout<'_>, causes: &[Cause]) -> Option<&'r Step> {
    let roots: Vec<ObjectId> = causes.iter().map(|cause| (&cause.resource).into()).collect();
    let is_upcoming = |step: &&Step| step.work == StepWork::Create && !rollout.planned.is_applied(step);
    rollout.steps().iter().filter(is_upcoming).find(|step| roots.contains(&step.object.id()))
}

fn await_hooks(rollouts: &Rollouts<'_>, rollout: &Rollout<'_>, progress: &Progress) -> Flow<Option<Halt>> {
    if let Some(failed) = progress.hooks.iter().find(|run| run.state == HookState::Failed) {
        let verdict = health::observe(rollouts)?.health.get(&(&failed.resource).into());
        let why = verdict.map_or("it was deleted before it succeeded", |verdict| &verdict.message);
        let message = format!("the hook {} failed: {why}", failed.resource);
        return Ok(Some(Halt::Fail(Failure::new(reason::HOOK_FAILED, message))));
    }
    let running = progress.hooks.iter().filter(|run| run.state == HookState::Running && run.stage < progress.applied);
    let running: Vec<_> = running.map(|run| run.resource.to_string()).collect();
    if running.is_empty() {
        return Ok(None);
    }
    let lacking = upcoming_root(rollout, &health::observe(rollouts)?.causes).map(|step| {
        format!(
            ". It needs {}, which is applied only after it. Make that an earlier hook, or run this one later",
            step.object
        )
    });
    Ok(Some(Halt::waiting_for(&format!("the hook {} to finish{}", abridged(running), lacking.unwrap_or_default()))))
}

fn await_healthy(
    rollouts: &Rollouts<'_>,
    rollout: &Rollout<'_>,
    progress: &Progress,
    stages: &Range<usize>,
) -> Flow<Option<Halt>> {
    let counts = |step: &&Step| step.stage.is_some_and(|own| stages.contains(&own)) && step.hook.is_none();
    let mut unready = Vec::new();
    for step in rollout.steps().iter().filter(counts).filter(|step| ksync_diagnosis::is_awaited(&step.object)) {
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

/// `None` if it is about deletions, and none is due.
fn write(rollout: &Rollout<'_>, work: Work) -> Flow<Option<Halt>> {
    let (scene, changeset) = (rollout.scene, &rollout.planned.changeset);
    if rollout.planned.defers_guards && changeset.deletions().next().is_some() {
        return Err(note(Remark::DeletionIsDue));
    }
    let may_go = |step: &&Step| {
        let is_going = step.object.is_being_deleted() && step.object.items("/metadata/finalizers").is_empty();
        step.work != StepWork::Delete
            || (!is_going && (!step.needs_approval() || approval::was_given_for(rollout, step)))
    };
    let (steps, stamp, events): (Vec<_>, _, _) = match work {
        Work::Apply(stage) => {
            let is_due = |step: &&Step| {
                (step.work != StepWork::Nothing || step.blocked.is_some()) && !hooks::has_run(rollout, step)
            };
            let steps: Vec<_> = changeset.in_stage(stage).filter(is_due).filter(may_go).collect();
            let steps = pruning::without_used(scene.state, rollout.steps(), steps)?;
            let events = Vec::from_iter(applied(rollout, stage, &steps));
            (steps, hooks::stamp(rollout, rollout.attempt(), stage), events)
        }
        Work::Synced => {
            let gaps = scene.inventory()?.gaps().into_iter().filter(|_| scene.application.spec.sync.prune);
            let gaps = gaps.map(|gap| Event::warning(reason::PRUNE_INVENTORY_INCOMPLETE, gap));
            let skipped = deletion::skipped(&changeset.steps).filter(|_| scene.application.spec.sync.prune);
            (Vec::new(), String::new(), skipped.chain(gaps).collect())
        }
        Work::FreeQuota | Work::FreeNodes | Work::Prune if tried(rollout, work).is_some() => return Ok(None),
        Work::FreeQuota | Work::FreeNodes | Work::Prune => {
            let due = changeset.deletions().filter(may_go).filter(|step| match work {
                Work::FreeQuota => starts_pods(&step.object),
                Work::FreeNodes => step.holds_nodes,
                _ => true,
            });
            let due = pruning::without_used(scene.state, rollout.steps(), due.collect())?;
            if due.is_empty() {
                return Ok(None);
            }
            (due, String::new(), Vec::new())
        }
    };
    let writes = steps.iter().map(|step| step.write(&scene.application.spec.sync, &stamp)).collect();
    let proposal = Proposal::new(scene.state, scene.application, Intent::Stage(rollout, work), &steps);
    Ok(Some(match gate::execute(&proposal, writes, events)? {
        Hold::Blocked(failure) => {
            // An approval with force needs a plan that lists the fields.
            if steps.iter().any(|step| step.is_blocked_by_edits()) {
                history::save(
                    scene.state,
                    rollout.revision,
                    rollout.status_with(approval::rest_of_plan(rollout)),
                    Vec::new(),
                )?;
            }
            Halt::for_rejection(rollout, failure)
        }
        hold => {
            if let Hold::Approval(awaited) = &hold {
                approval::wait_for(rollout, approval::rest_of_plan(rollout), awaited, Vec::new())?;
            }
            Halt::Held(hold)
        }
    }))
}

fn applied(rollout: &Rollout<'_>, stage: usize, steps: &[&Step]) -> Option<Event> {
    let names: Vec<_> = steps
        .iter()
        .filter(|step| !matches!(step.work, StepWork::Claim | StepWork::Delete))
        .map(|step| step.object.to_string())
        .collect();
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
    let soaking_since = rollout.progress().and_then(|(_, progress)| progress.soaking_since);
    let healthy_since = failure.is_none().then_some(soaking_since.unwrap_or(state.now.time));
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
    let watching_since = state.unhindered_since().max(soak::end(rollout).unwrap_or_default());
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
