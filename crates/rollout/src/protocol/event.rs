//! A Kubernetes Event. Each one reports a change, so none is ever repeated or counted up.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub const LONGEST_MESSAGE: usize = 1000;

    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason: reason.to_owned(), message: message.into() }
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}
