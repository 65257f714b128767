//! What follows a failed attempt: another one, the failure hooks, a rollback, or nothing.

use std::time::Duration;

use ksync_api::{AuditAction, AuditEntry, FailureAction, HookState, Operation, Phase, RevisionStatus, reason};
use ksync_plan::HookPhase;
use kube::ResourceExt;

use crate::attempts::{Retry, health_timeout, retry};
use crate::event_hooks::{EventHooks, Unfinished};
use crate::findings::{AfterFailure, Findings, Position};
use crate::protocol::{Action, Event, Flow, Interrupt, Note, Remark, is_pending};
use crate::scene::Rollout;
use crate::{history, rollback};

/// What blocks a failed rollout may be something that nothing watches.
const RECHECK_FAILED: Duration = Duration::from_secs(30);

pub(crate) fn after_failure(rollout: &Rollout<'_>, status: &RevisionStatus) -> Flow<Findings> {
    let (scene, revision, now) = (rollout.scene, rollout.revision, rollout.scene.state.now.time);
    let mut failure = status.failure.clone().unwrap_or_default();
    let failed = |failure, next, recheck| Ok(Findings::at(Position::Failed(failure, next)).recheck_within(recheck));
    match retry(&scene.application.spec, &revision.spec, status, scene.account, now) {
        Retry::Now => return Err(start_over(rollout)),
        Retry::After(delay) => return failed(failure, AfterFailure::Retry, delay),
        Retry::Never => {}
    }
    // Such a Revision has changed nothing, so there is nothing to undo.
    let is_unchanged = status.progress.as_ref().is_none_or(|progress| progress.operation == Operation::Unchanged);
    if is_unchanged || revision.spec.restores.is_some() {
        return failed(failure, AfterFailure::GiveUp, scene.state.poll_interval(RECHECK_FAILED));
    }
    let hooks = EventHooks {
        state: scene.state,
        application: scene.application,
        revision,
        desired: &rollout.planned.state.desired,
    };
    let time_left = health_timeout(&scene.application.spec).checked_sub(now.since(status.completed_at.unwrap_or(now)));
    match (hooks.run(HookPhase::SyncFail)?, time_left) {
        (None, _) => {}
        (Some(Unfinished::Running { what, .. }), Some(left)) => {
            failure.message.push_str(&format!(". Waiting for {what}"));
            return failed(failure, AfterFailure::Retry, left.min(RECHECK_FAILED));
        }
        (Some(Unfinished::Running { what, .. }), None) => {
            failure.message.push_str(&format!(". Also, {what} has not ended"))
        }
        (Some(Unfinished::Stuck { problem, .. }), _) => {
            failure.message.push_str(&format!(". A failure hook cannot start: {problem}"))
        }
    }
    if scene.application.spec.strategy.failure_policy.action == FailureAction::Rollback {
        match scene.history.rollback_target(revision) {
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
    (progress.applied, progress.since, progress.soaking_since, progress.forced) = (0, now, None, false);
    progress.hooks.retain(|run| run.state != HookState::Failed);
    if let Some(request) =
        rollout.revision.spec.retry.as_ref().filter(|request| request.after_attempt == status.attempts)
    {
        let (user, detail) = (request.requested_by.clone(), format!("attempt {}", status.attempts + 1));
        status.add_to_audit(AuditEntry {
            time: now,
            action: AuditAction::Retry,
            user,
            detail,
            ..AuditEntry::default()
        });
    }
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
