//! A GitOps engine for Kubernetes that explains its own failures.

mod application;
mod commands;
mod exit;
mod globals;
mod installation;
mod invocation;
mod local;
mod output;
mod telemetry;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::commands::Cli;

/// A pass mostly builds and drops JSON maps, and spends a third of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let parsed =
        invocation::named(Cli::command()).try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = parsed.unwrap_or_else(|error| installation::with_advice_for_a_pod(error).exit());
    exit::report(cli.run().await).into()
}
