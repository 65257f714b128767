//! A GitOps engine for Kubernetes that explains its own failures.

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

use std::cell::Cell;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{CommandFactory, FromArgMatches};

use crate::commands::Cli;

/// A reconcile mostly builds and drops JSON maps, and spends a third of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Blocking work goes to each idle thread in turn, so with a long wait none ever ends, and each keeps up to 4 MiB.
const IDLE_THREADS_END_AFTER: Duration = Duration::from_millis(50);

/// The allocator gives memory back only while it allocates, so an idle controller would keep its peak.
fn give_back_memory() {
    const INTERVAL: Duration = Duration::from_secs(2);
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() > INTERVAL {
        mimalloc::collect(true);
        LAST.set(Instant::now());
    }
}

fn main() -> ExitCode {
    let parsed =
        invocation::named(Cli::command()).try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = parsed.unwrap_or_else(|error| installation::with_advice_for_a_pod(error).exit());
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    match builder.enable_all().thread_keep_alive(IDLE_THREADS_END_AFTER).on_thread_park(give_back_memory).build() {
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
