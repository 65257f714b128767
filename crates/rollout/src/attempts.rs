//! How long an attempt at a Revision may wait, and whether a failed one gets another.

use std::time::Duration;

use ksync_api::{ApplicationSpec, Failure, RevisionSpec, RevisionStatus, Time, reason};

use crate::clock::backoff;

const DEFAULT_HEALTH_TIMEOUT: Duration = Duration::from_secs(5 * 60);

pub(crate) fn health_timeout(spec: &ApplicationSpec) -> Duration {
    spec.health.timeout.map_or(DEFAULT_HEALTH_TIMEOUT, Duration::from)
}

/// Whether a rejection may end by itself, and so is waited out.
pub(crate) fn is_temporary(failure: &Failure) -> bool {
    [reason::UNKNOWN_KIND, reason::NAMESPACE_NOT_FOUND, reason::WEBHOOK_UNAVAILABLE, reason::SERVER_ERROR]
        .contains(&&*failure.reason)
}

/// Whether the server has rejected a plan, as opposed to the plan having to wait for something.
pub(crate) fn uses_an_attempt(failure: &Failure) -> bool {
    [reason::FORBIDDEN, reason::APPLY_REFUSED].contains(&&*failure.reason)
}

/// Whether a rollout that has failed may go on by itself once its way is clear. After a refused write, or a Job that
/// failed and was cleaned up, the way only looks clear.
pub(crate) fn may_resume(failure: &Failure) -> bool {
    const OBSTACLES: [&str; 4] =
        [reason::HEALTH_TIMEOUT, reason::CONFLICT, reason::SHARED_RESOURCE, reason::IMMUTABLE_FIELD];
    OBSTACLES.contains(&&*failure.reason) || is_temporary(failure)
}

/// How much longer a wait may last, or the limit that it has run into. Time before `watching_since` does not count.
pub(crate) fn time_left(
    spec: &ApplicationSpec,
    status: &RevisionStatus,
    watching_since: Time,
    now: Time,
) -> Result<Duration, Duration> {
    let stage = (health_timeout(spec), status.progress.as_ref().map(|progress| progress.since));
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
pub(crate) enum Retry {
    Now,
    After(Duration),
    Never,
}

/// Whether a Revision whose last attempt failed gets another.
pub(crate) fn retry(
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
    use ksync_api::{Progress, RetryRequest};

    use super::*;

    fn at(second: i64) -> Time {
        Time(jiff::Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_wait_ends_at_the_nearer_limit_and_an_outage_does_not_count() {
        let mut spec = ApplicationSpec::default();
        let progress = Some(Progress { since: at(100), ..Progress::default() });
        let status = RevisionStatus { started_at: Some(at(0)), progress, ..RevisionStatus::default() };
        assert_eq!(time_left(&spec, &status, at(0), at(401)), Err(DEFAULT_HEALTH_TIMEOUT));
        assert!(time_left(&spec, &status, at(390), at(401)).is_ok());
        spec.strategy.failure_policy.timeout = Some(Duration::from_secs(120).into());
        assert_eq!(time_left(&spec, &status, at(0), at(111)), Ok(Duration::from_secs(10)));
        assert_eq!(time_left(&spec, &status, at(0), at(121)), Err(Duration::from_secs(120)));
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
