//! How a command ends: 0 is fine, 1 is bad news, 2 means that it could not do its job.

use std::fmt;

use crate::invocation;
use crate::output::{self, Text, style};

/// The answer of a command that did its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Fine,
    /// Unhealthy, failed, or different.
    BadNews,
}

impl Outcome {
    pub(crate) fn bad_if(bad: bool) -> Self {
        if bad { Self::BadNews } else { Self::Fine }
    }
}

#[derive(Debug)]
struct Hinted {
    message: String,
    hint: String,
}

impl fmt::Display for Hinted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Hinted {}

/// An error that also says what to do.
pub(crate) fn hinted(message: impl fmt::Display, hint: impl fmt::Display) -> anyhow::Error {
    Hinted { message: message.to_string(), hint: hint.to_string() }.into()
}

/// Prints the error, if there is one, and gives the exit code.
pub(crate) fn report(result: anyhow::Result<Outcome>) -> u8 {
    match result {
        Ok(Outcome::Fine) => 0,
        Ok(Outcome::BadNews) => 1,
        Err(error) => {
            let mut text = Text::new();
            text.labelled("", style::BAD, "error: ", invocation::suited(&format!("{error:#}")));
            if let Some(Hinted { hint, .. }) = error.chain().find_map(|cause| cause.downcast_ref()) {
                text.labelled("", style::HINT, "hint: ", hint);
            }
            output::note(&text);
            2
        }
    }
}
