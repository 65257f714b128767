//! A GitOps engine for Kubernetes that explains its own failures.

mod application;
mod commands;
mod exit;
mod globals;
mod installation;
mod local;
mod output;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = commands::Cli::try_parse().unwrap_or_else(|error| installation::with_advice_for_a_pod(error).exit());
    exit::report(cli.run().await).into()
}
