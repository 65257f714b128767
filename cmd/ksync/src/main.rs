//! A GitOps engine for Kubernetes that explains its own failures.

mod application;
mod commands;
mod exit;
mod globals;
mod local;
mod output;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    exit::report(commands::Cli::parse().run().await).into()
}
