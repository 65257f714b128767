//! One more attempt for a failed Revision.

use ksync_api::{Phase, Revision};
use serde_json::json;

use crate::follow::Request;
use crate::state::application_name;
use crate::{Client, Refusal, Result, State, name_of, require_active};

#[derive(Debug, PartialEq)]
pub struct Retry<'a> {
    pub revision: &'a Revision,
    /// How many attempts have been made.
    pub after_attempt: i32,
}

/// Only the newest Revision can be retried.
pub fn decide(state: &State) -> std::result::Result<Retry<'_>, Refusal> {
    require_active(&state.application)?;
    let Some(revision) = &state.latest else {
        return Err(Refusal::NoRevisionToRetry { application: application_name(&state.application) });
    };
    match &revision.status {
        Some(status) if status.phase == Phase::Failed => Ok(Retry { revision, after_attempt: status.attempts }),
        _ => Err(Refusal::NotFailed { revision: name_of(revision).to_owned(), phase: revision.phase() }),
    }
}

impl Retry<'_> {
    /// What to follow afterwards.
    pub fn request(&self) -> Request {
        Request::Retry { after_attempt: self.after_attempt }
    }
}

impl Client<'_> {
    /// Returns the user in whose name it asked.
    pub async fn retry(&self, retry: &Retry<'_>) -> Result<String> {
        let spec = |user: &str| json!({"retry": {"afterAttempt": retry.after_attempt, "requestedBy": user}});
        self.request(retry.revision, spec).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_failed_revision_is_retried_after_its_last_attempt() {
        let failed = revision(1, "a", applied("Failed"));
        assert_eq!(decide(&state(json!({}), &failed)), Ok(Retry { revision: &failed, after_attempt: 1 }));
        assert!(matches!(decide(&suspended(state(json!({}), &failed))), Err(Refusal::Suspended { .. })));
    }

    #[test]
    fn nothing_else_is_retried() {
        let healthy = state(json!({}), &revision(1, "a", applied("Healthy")));
        assert_eq!(decide(&healthy), Err(Refusal::NotFailed { revision: "web-1".into(), phase: Phase::Healthy }));
        let new = State::new(application(json!({})), None);
        assert_eq!(decide(&new), Err(Refusal::NoRevisionToRetry { application: "web".into() }));
    }
}
