//! Why an Application is not where it should be.

use ksync_api::Failure;

use super::State;
use crate::output::{Text, causes, style};

pub(crate) trait BadNews {
    /// A headline, the failure behind it, and the diagnosis.
    fn bad_news(&self, headline: &str, failure: Option<Failure>) -> Text;
}

impl BadNews for State {
    fn bad_news(&self, headline: &str, failure: Option<Failure>) -> Text {
        let mut text = Text::new();
        text.add(style::BAD, headline).end();
        let stalled = self.stalled().map(|condition| Failure::new(&condition.reason, &condition.message));
        if let Some(failure) = failure.or(stalled) {
            text.labelled("  ", style::STRONG, &format!("{}: ", failure.reason), &failure.message);
        }
        if !self.status.diagnosis.is_empty() {
            text.end().append(&causes::trees(&self.status.diagnosis));
        }
        text
    }
}
