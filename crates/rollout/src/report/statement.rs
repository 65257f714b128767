//! What a condition, an Event or a notification says, whether that is good or bad.

use ksync_api::{Cause, Failure};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Statement {
    pub(super) reason: String,
    pub(super) message: String,
}

impl Statement {
    pub(super) fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into() }
    }
}

impl From<&Failure> for Statement {
    fn from(failure: &Failure) -> Self {
        Self::new(&failure.reason, &failure.message)
    }
}

impl From<&Cause> for Statement {
    fn from(cause: &Cause) -> Self {
        Self::new(&cause.reason, format!("{}: {}", cause.summary, cause.message))
    }
}
