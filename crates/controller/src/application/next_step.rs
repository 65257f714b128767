//! What a rollout does next. Pure: everything that it depends on is passed in.

use std::collections::BTreeMap;
use std::time::Duration;

use ksync_api::{
    ApplicationSpec, Failure, HealthState, HookState, Progress, RevisionSpec, RevisionStatus, Time, reason,
};
use ksync_diagnosis::Verdict;
use ksync_manifest::ObjectId;
use ksync_plan::{Changeset, HookPhase, Step, abridged};

use crate::backoff;

const DEFAULT_HEALTH_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const PASSING: [&str; 3] = [reason::UNKNOWN_KIND, reason::NAMESPACE_NOT_FOUND, reason::WEBHOOK_UNAVAILABLE];

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Apply(usize),
    Prune,
    Complete,
    Halt(Halt),
}

#[derive(Debug, PartialEq)]
pub(super) enum Halt {
    /// The message says what for; the reason is the failure's if the wait times out.
    Wait(Failure),
    Fail(Failure),
}

impl Halt {
    /// A refusal that may pass by itself is waited out.
    pub(super) fn for_refusal(failure: Failure) -> Self {
        if PASSING.contains(&&*failure.reason) { Self::Wait(failure) } else { Self::Fail(failure) }
    }

    pub(super) fn waiting_for(what: &str) -> Self {
        Self::Wait(Failure::new(reason::HEALTH_TIMEOUT, format!("waiting for {what}")))
    }
}

/// Stages go one by one, each Healthy before the next. Pruning follows the last wave at once, since what it frees
/// may be what that wave needs; post-sync hooks and the end wait until everything is Healthy.
pub(super) fn next_step(progress: &Progress, changeset: &Changeset, health: &BTreeMap<ObjectId, Verdict>) -> Next {
    let stages = &changeset.stages;
    let applied = usize::try_from(progress.applied).unwrap_or_default().min(stages.len());
    let waves_end = stages.iter().position(|stage| stage.phase() == Some(HookPhase::PostSync)).unwrap_or(stages.len());
    let is_time_to_prune = applied >= waves_end && !progress.synced;
    let gate = match applied {
        _ if is_time_to_prune => 0..0,
        _ if applied >= waves_end => 0..applied,
        _ => applied.saturating_sub(1)..applied,
    };
    let gated = changeset.steps.iter().filter(|step| step.stage.is_some_and(|stage| gate.contains(&stage)));
    if let Some(halt) = hooks_halt(progress, health).or_else(|| health_halt(gated, health)) {
        return Next::Halt(halt);
    }
    let (next, steps): (_, Vec<_>) = match applied {
        _ if is_time_to_prune => (Next::Prune, changeset.deletions().collect()),
        _ if applied == stages.len() => return Next::Complete,
        _ => (Next::Apply(applied), changeset.in_stage(applied).collect()),
    };
    steps
        .into_iter()
        .find_map(|step| step.blocked.clone())
        .map_or(next, |failure| Next::Halt(Halt::for_refusal(failure)))
}

fn hooks_halt(progress: &Progress, health: &BTreeMap<ObjectId, Verdict>) -> Option<Halt> {
    if let Some(failed) = progress.hooks.iter().find(|run| run.state == HookState::Failed) {
        let why = health
            .get(&(&failed.resource).into())
            .map_or("it was deleted before it succeeded", |verdict| &verdict.message);
        return Some(Halt::Fail(Failure::new(
            reason::HOOK_FAILED,
            format!("the hook {} failed: {why}", failed.resource),
        )));
    }
    let running = progress.hooks.iter().filter(|run| run.state == HookState::Running && run.stage < progress.applied);
    let running: Vec<_> = running.map(|run| run.resource.to_string()).collect();
    (!running.is_empty()).then(|| Halt::waiting_for(&format!("the hook {} to finish", abridged(running))))
}

fn health_halt<'a>(steps: impl Iterator<Item = &'a Step>, health: &BTreeMap<ObjectId, Verdict>) -> Option<Halt> {
    let mut unready = Vec::new();
    for step in steps.filter(|step| step.hook.is_none() && !step.has_expired()) {
        match health.get(&step.object.id()) {
            Some(verdict) if matches!(verdict.state, HealthState::Healthy | HealthState::Suspended) => {}
            Some(verdict) if verdict.terminal => {
                return Some(Halt::Fail(Failure::new(
                    &verdict.reason,
                    format!("{}: {}", step.object, verdict.message),
                )));
            }
            _ => unready.push(step.object.to_string()),
        }
    }
    (!unready.is_empty()).then(|| Halt::waiting_for(&format!("{} to be Healthy", abridged(unready))))
}

/// Whether a rollout that has failed may go on by itself once its way is clear. After a refused write, or a Job that
/// failed and was cleaned up, the way only looks clear.
pub(super) fn may_resume(failure: &Failure) -> bool {
    const OBSTACLES: [&str; 4] =
        [reason::HEALTH_TIMEOUT, reason::CONFLICT, reason::SHARED_RESOURCE, reason::IMMUTABLE_FIELD];
    OBSTACLES.contains(&&*failure.reason) || PASSING.contains(&&*failure.reason)
}

/// How much longer a wait may last, or the limit that it has run into. Time before `watching_since` does not count.
pub(super) fn patience(
    spec: &ApplicationSpec,
    status: &RevisionStatus,
    watching_since: Time,
    now: Time,
) -> Result<Duration, Duration> {
    let stage = (
        spec.health.timeout.map_or(DEFAULT_HEALTH_TIMEOUT, Duration::from),
        status.progress.as_ref().map(|progress| progress.since),
    );
    let attempt = spec.strategy.failure_policy.timeout.map(|timeout| (timeout.into(), status.started_at));
    let left = |(limit, start): (Duration, Option<Time>)| {
        // Times are stored in whole seconds, so one more makes sure that the limit has really passed.
        let waited = now.since(start.unwrap_or(now).max(watching_since));
        ((limit + Duration::from_secs(1)).saturating_sub(waited), limit)
    };
    let (left, limit) = attempt.map(left).into_iter().fold(left(stage), Ord::min);
    if left.is_zero() { Err(limit) } else { Ok(left) }
}

#[derive(Debug, PartialEq)]
pub(super) enum Retry {
    Now,
    After(Duration),
    Never,
}

/// Whether a Revision whose last attempt failed gets another.
pub(super) fn retry(
    spec: &ApplicationSpec,
    revision: &RevisionSpec,
    status: &RevisionStatus,
    account: &str,
    now: Time,
) -> Retry {
    let is_asked_for = revision.retry.as_ref().is_some_and(|request| request.after_attempt == status.attempts);
    if is_asked_for || status.service_account_name.as_deref() != Some(account) {
        return Retry::Now;
    }
    if status.attempts >= spec.strategy.failure_policy.max_attempts.unwrap_or(1) {
        return Retry::Never;
    }
    let pause = backoff(status.attempts.try_into().unwrap_or_default());
    let left = pause.saturating_sub(now.since(status.completed_at.unwrap_or(now)));
    if left.is_zero() { Retry::Now } else { Retry::After(left) }
}

#[cfg(test)]
mod tests {
    use ksync_api::{HookRun, RetryRequest};
    use ksync_manifest::Object;
    use ksync_plan::{Hook, Stage};
    use serde_json::json;

    use super::*;

    /// `db` in wave 0, `api` in wave 1, and the post-sync hook `smoke`.
    fn changeset() -> Changeset {
        let stage = |phase, wave| Stage::Wave { phase, wave, alone: None };
        let step = |(stage, name): (usize, &str)| Step {
            object: Object::new(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}})),
            stage: Some(stage),
            hook: (name == "smoke").then(Hook::default),
            ..Step::default()
        };
        Changeset {
            stages: vec![stage(HookPhase::Sync, 0), stage(HookPhase::Sync, 1), stage(HookPhase::PostSync, 0)],
            steps: ["db", "api", "smoke"].into_iter().enumerate().map(step).collect(),
            ..Changeset::default()
        }
    }

    fn next(applied: i32, synced: bool, healthy: &[&str], hook: Option<HookState>) -> Next {
        let changeset = changeset();
        let verdict = Verdict {
            state: HealthState::Healthy,
            reason: String::new(),
            message: String::new(),
            terminal: false,
            finished: false,
        };
        let healthy = changeset.steps.iter().filter(|step| healthy.contains(&step.object.name()));
        let health = healthy.map(|step| (step.object.id(), verdict.clone())).collect();
        let run = |state| HookRun { resource: changeset.steps[2].object.reference(), stage: 2, attempt: 1, state };
        next_step(
            &Progress { applied, synced, hooks: hook.map(run).into_iter().collect(), ..Progress::default() },
            &changeset,
            &health,
        )
    }

    fn waits(what: &str) -> Next {
        Next::Halt(Halt::waiting_for(what))
    }

    #[test]
    fn a_rollout_goes_wave_by_wave_then_prunes_then_runs_its_hooks() {
        assert_eq!(next(0, false, &[], None), Next::Apply(0));
        assert_eq!(next(1, false, &[], None), waits("Pod/db to be Healthy"));
        assert_eq!(next(1, false, &["db"], None), Next::Apply(1));
        assert_eq!(next(2, false, &["db"], None), Next::Prune);
        assert_eq!(next(2, true, &["api"], None), waits("Pod/db to be Healthy"));
        assert_eq!(next(2, true, &["db", "api"], None), Next::Apply(2));
        assert_eq!(next(3, true, &["db", "api"], Some(HookState::Running)), waits("the hook Pod/smoke to finish"));
        assert_eq!(next(3, true, &["db", "api"], Some(HookState::Succeeded)), Next::Complete);
        assert!(matches!(next(3, true, &["db", "api"], Some(HookState::Failed)), Next::Halt(Halt::Fail(_))));
    }

    fn at(second: i64) -> Time {
        Time(jiff::Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_wait_ends_at_the_nearer_limit_and_an_outage_does_not_count() {
        let mut spec = ApplicationSpec::default();
        let progress = Some(Progress { since: at(100), ..Progress::default() });
        let status = RevisionStatus { started_at: Some(at(0)), progress, ..RevisionStatus::default() };
        assert_eq!(patience(&spec, &status, at(0), at(401)), Err(DEFAULT_HEALTH_TIMEOUT));
        assert!(patience(&spec, &status, at(390), at(401)).is_ok());
        spec.strategy.failure_policy.timeout = Some(Duration::from_secs(120).into());
        assert_eq!(patience(&spec, &status, at(0), at(111)), Ok(Duration::from_secs(10)));
        assert_eq!(patience(&spec, &status, at(0), at(121)), Err(Duration::from_secs(120)));
    }

    #[test]
    fn attempts_back_off_and_end_until_someone_acts() {
        let (mut spec, mut revision) = (ApplicationSpec::default(), RevisionSpec::default());
        spec.strategy.failure_policy.max_attempts = Some(3);
        let failed = |attempts| RevisionStatus {
            attempts,
            completed_at: Some(at(0)),
            service_account_name: Some("a".into()),
            ..Default::default()
        };
        assert_eq!(retry(&spec, &revision, &failed(2), "a", at(1)), Retry::After(backoff(2) - Duration::from_secs(1)));
        assert_eq!(retry(&spec, &revision, &failed(2), "a", at(999)), Retry::Now);
        assert_eq!(retry(&spec, &revision, &failed(3), "a", at(999)), Retry::Never);
        assert_eq!(retry(&spec, &revision, &failed(3), "b", at(1)), Retry::Now);
        revision.retry = Some(RetryRequest { after_attempt: 3, ..RetryRequest::default() });
        assert_eq!(retry(&spec, &revision, &failed(3), "a", at(1)), Retry::Now);
        assert_eq!(retry(&spec, &revision, &failed(4), "a", at(1)), Retry::Never);
    }
}
