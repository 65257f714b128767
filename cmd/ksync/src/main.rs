//! A GitOps engine for Kubernetes that explains its own failures.

mod allocator;
mod application;
mod commands;
mod deadline;
mod exit;
mod globals;
mod installation;
mod invocation;
mod local;
mod output;
mod question;
mod telemetry;

use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};

use crate::commands::Cli;

/// Blocking work goes to each idle thread in turn, so with a long wait none ever ends, and each keeps up to 4 MiB.
const IDLE_THREADS_END_AFTER: Duration = Duration::from_millis(50);

fn main() -> ExitCode {
    allocator::keep_no_spare_pages();
    let parsed =
        invocation::named(Cli::command()).try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = parsed.unwrap_or_else(|error| installation::with_advice_for_a_pod(error).exit());
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().thread_keep_alive(IDLE_THREADS_END_AFTER).on_thread_park(allocator::give_back_memory);
    match builder.build() {
        Ok(runtime) => {
            let result = runtime.block_on(cli.run());
            // After a timeout, a blocking thread may still wait for a remote or a credential plugin.
            runtime.shutdown_background();
            exit::report(result)
        }
        Err(error) => exit::report(Err(anyhow::Error::new(error).context("cannot start the runtime"))),
    }
    .into()
}
