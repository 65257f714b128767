//! Asking the person at the terminal.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Context, Result};

use crate::deadline::Deadline;
use crate::output::{self, Text, style};

pub(crate) fn can_ask() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// The time until the answer does not count against the deadline.
pub(crate) fn confirm(question: &str, deadline: &Deadline) -> Result<bool> {
    output::note(&Text::styled(style::STRONG, format_args!("{question} [y/N] ")));
    let mut answer = String::new();
    deadline.pause_for(|| stdin().read_line(&mut answer)).context("cannot read the answer")?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
