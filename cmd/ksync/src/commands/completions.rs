//! `ksync completions`

use anyhow::Result;
use clap::CommandFactory;

use crate::exit::Outcome;
use crate::output;

/// Print a completion script for a shell
///
/// For bash, add `source <(ksync completions bash)` to ~/.bashrc.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    // Into memory first: the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "ksync", &mut script);
    output::print_verbatim(&String::from_utf8(script)?)?;
    Ok(Outcome::Fine)
}
