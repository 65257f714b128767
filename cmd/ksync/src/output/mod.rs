//! Everything that reaches the terminal. Results go to stdout, progress and errors to stderr.
//!
//! Never use `println!`: it panics on a closed pipe and lets escape sequences from git or the cluster through.

pub(crate) mod blame;
pub(crate) mod causes;
mod conditions;
mod data;
pub(crate) mod markdown;
pub(crate) mod plan;
pub(crate) mod spreadsheet;
pub(crate) mod style;
mod table;
mod text;

use std::io::{self, Write};

use anyhow::{Context, Result};

pub(crate) use conditions::conditions;
pub(crate) use data::{Format, FormatFlag, stored, stored_list};
pub(crate) use ksync_view::words;
pub(crate) use table::Table;
pub(crate) use text::Text;

/// Writes a result.
pub(crate) fn print(text: &Text) -> Result<()> {
    write_result(anstream::stdout().lock(), text.as_ansi())
}

/// Writes a result that is safe as it stands, and that no colour setting may alter.
pub(crate) fn print_verbatim(text: &str) -> Result<()> {
    write_result(io::stdout().lock(), text)
}

/// Writes progress or an error.
pub(crate) fn note(text: &Text) {
    // There is nowhere left to report that stderr is broken.
    let _ = anstream::stderr().lock().write_all(text.as_ansi().as_bytes());
}

/// Writes one plain line of progress.
pub(crate) fn say(line: impl std::fmt::Display) {
    note(Text::new().plain(line).end());
}

/// Says that a listing is empty. An empty namespace stands for all.
pub(crate) fn say_none(kinds: &str, namespace: &str) {
    match namespace {
        "" => say(format_args!("There are no {kinds}.")),
        _ => say(format_args!("There are no {kinds} in the namespace {namespace}; -A looks in all.")),
    }
}

/// A reader that has left, as `head` does, is no error and does not change the exit code.
fn write_result(mut stream: impl Write, text: &str) -> Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
