//! Whether an Application is Ready at a commit, or still can be.

use ksync_api::{Condition, HealthState};

use crate::State;

#[derive(Debug, PartialEq, Eq)]
pub enum Readiness<'a> {
    Ready,
    /// It is stalled or held at a rollback, so waiting will not help.
    Stopped(&'a Condition),
    /// The controller sees this commit, and not the one that is waited for.
    OtherCommit(&'a str),
    InProgress,
}

/// `commit` is the start of a commit's hash. An empty one matches any.
pub fn readiness<'a>(state: &'a State, commit: &str) -> Readiness<'a> {
    let matches = |other: &Option<String>| other.as_deref().unwrap_or_default().starts_with(commit);
    // Whatever git has now, the commit that was named is deployed.
    let is_named_and_healthy =
        !commit.is_empty() && state.unread_git().is_some() && state.status.health.state == HealthState::Healthy;
    if (state.is_ready() || is_named_and_healthy) && matches(&state.status.deployed_revision) {
        Readiness::Ready
    } else if matches(&state.status.desired_revision) {
        state.stalled().or(state.held()).map_or(Readiness::InProgress, Readiness::Stopped)
    } else {
        state.status.desired_revision.as_deref().map_or(Readiness::InProgress, Readiness::OtherCommit)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::*;

    fn at(mut status: Value, desired: &str, deployed: &str) -> State {
        (status["desiredRevision"], status["deployedRevision"]) = (json!(desired), json!(deployed));
        State::new(application(status), None)
    }

    #[test]
    fn being_ready_at_another_commit_does_not_end_the_wait() {
        let ready = at(with_condition("Ready", "True", "Healthy"), "aaaa11", "aaaa11");
        assert_eq!([readiness(&ready, ""), readiness(&ready, "aaaa")], [Readiness::Ready, Readiness::Ready]);
        assert_eq!(readiness(&ready, "bbbb"), Readiness::OtherCommit("aaaa11"));
        assert_eq!(readiness(&at(json!({}), "bbbb22", "aaaa11"), "bbbb"), Readiness::InProgress);
    }

    #[test]
    fn a_stall_ends_only_the_wait_for_its_own_commit() {
        let broken = at(stalled("RenderFailed"), "bbbb22", "aaaa11");
        assert!(matches!(readiness(&broken, "bbbb"), Readiness::Stopped(_)));
        assert_eq!(readiness(&broken, "cccc"), Readiness::OtherCommit("bbbb22"));
    }
}
