//! Why an Application is not Synced and Healthy.

use ksync_api::Failure;
use ksync_client::State;

use crate::output::{Text, causes, style};

/// A headline, the failure behind it, and the diagnosis.
pub(crate) fn problem(state: &State, headline: &str, failure: Option<Failure>) -> Text {
    let mut text = Text::new();
    text.add(style::BAD, headline).end();
    let stalled =
        state.stalled().or(state.unread_git()).map(|condition| Failure::new(&condition.reason, &condition.message));
    if let Some(failure) = failure.or(stalled) {
        text.labelled("  ", style::STRONG, &format!("{}: ", failure.reason), &failure.message);
    }
    if !state.status.diagnosis.is_empty() {
        text.end().append(&causes::trees(&state.status.diagnosis));
    }
    text
}
