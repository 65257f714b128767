//! Exit codes: 0 for success, 1 if the command found a problem, and 2 if it could not run.

use std::fmt;

use crate::invocation;
use crate::output::{self, Text, style};

/// The result of a command that ran to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Fine,
    /// Unhealthy, failed, or different.
    Problem,
    /// It could not run for one of several Applications, and has said why.
    Incomplete,
}

impl Outcome {
    pub(crate) fn bad_if(bad: bool) -> Self {
        if bad { Self::Problem } else { Self::Fine }
    }
}

#[derive(Debug)]
struct Hinted {
    message: String,
    hint: String,
    is_timeout: bool,
}

impl fmt::Display for Hinted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Hinted {}

/// An error that also says what to do.
pub(crate) fn hinted(message: impl fmt::Display, hint: impl fmt::Display) -> anyhow::Error {
    Hinted { message: message.to_string(), hint: hint.to_string(), is_timeout: false }.into()
}

/// The same, for a request that was given up at `--timeout`.
pub(crate) fn timed_out(message: impl fmt::Display, hint: impl fmt::Display) -> anyhow::Error {
    Hinted { message: message.to_string(), hint: hint.to_string(), is_timeout: true }.into()
}

pub(crate) fn is_timeout(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Hinted>().is_some_and(|hinted| hinted.is_timeout)
}

/// For a wait whose timeout has the exit code 1, whether the cluster was slow or a request hung.
pub(crate) fn problem_if_timed_out(error: anyhow::Error) -> anyhow::Result<Outcome> {
    if !is_timeout(&error) {
        return Err(error);
    }
    report(Err(error));
    Ok(Outcome::Problem)
}

/// Prints the error, if there is one, and gives the exit code.
pub(crate) fn report(result: anyhow::Result<Outcome>) -> u8 {
    match result {
        Ok(Outcome::Fine) => 0,
        Ok(Outcome::Problem) => 1,
        Ok(Outcome::Incomplete) => 2,
        Err(error) => {
            let mut text = Text::new();
            text.labelled("", style::BAD, "error: ", invocation::with_own_name(&format!("{error:#}")));
            if let Some(Hinted { hint, .. }) = error.chain().find_map(|cause| cause.downcast_ref()) {
                text.labelled("", style::HINT, "hint: ", hint);
            }
            output::note(&text);
            2
        }
    }
}
