//! Development commands for ksync, run as `cargo xtask`.

mod api_reference;
mod bench;
mod cargo;
mod chaos;
mod controller;
mod demo;
mod dist;
mod generate;
#[cfg(target_os = "linux")]
mod http;
mod image;
mod panics;
mod setup;
mod upgrade;

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use ksync_testkit::Cluster;
use ksync_testkit::programs::{self, Program};

/// Development commands for ksync
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Watch ksync deploy from git to a real cluster, catch a bad commit and explain it
    Demo(demo::Args),
    /// Get the programs that the tests need, and run every test
    Test {
        /// Passed on to `cargo test`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Put the controller through random commits, edits, faults and kills, and check that it recovers
    Chaos(chaos::Args),
    /// Upgrade each released build to this one on a real cluster, and check that nothing is disturbed or lost
    UpgradeTest(upgrade::Args),
    /// Measure the release binary with many Applications, against a bare client and kubectl
    Bench(bench::Args),
    /// Write the generated manifests and the reference pages of the manual
    Generate {
        /// Write nothing, and fail if they are out of date
        #[arg(long)]
        check: bool,
    },
    /// Build the container image, with no Docker daemon
    #[cfg(target_os = "linux")]
    Image(image::Args),
    /// Make the release archive for this machine's platform
    Dist(dist::Args),
    /// Run a local cluster until Ctrl-C, for tests to share or to try things by hand
    Cluster,
    /// Run the pinned version of a program
    Tool {
        #[arg(value_parser = TOOLS.map(Program::name))]
        name: String,
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
}

const TOOLS: [Program; 5] =
    [Program::Actionlint, Program::Helm, Program::Kubectl, Program::Kustomize, Program::Shellcheck];

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo(args) => demo::run(&args),
        // clap drops a leading `--`, which cargo needs.
        Task::Test { .. } => test(std::env::args_os().skip(2)),
        Task::Generate { check } => generate::run(check).map(|()| ExitCode::SUCCESS),
        Task::Chaos(args) => chaos::run(&args),
        Task::UpgradeTest(args) => upgrade::run(&args).map(|()| ExitCode::SUCCESS),
        #[cfg(target_os = "linux")]
        Task::Image(args) => image::run(args).map(|()| ExitCode::SUCCESS),
        Task::Dist(args) => dist::run(args).map(|()| ExitCode::SUCCESS),
        Task::Bench(args) => bench::run(&args),
        Task::Cluster => hold_cluster(),
        Task::Tool { name, args } => tool(&name, &args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn test(args: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    // Elsewhere nothing can be downloaded, and each test says what it lacks.
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        for program in [Program::RENDER, Program::CLUSTER, Program::SOURCES].concat() {
            programs::provide(program)?;
        }
        // Only the console's tests fail without it.
        if let Err(error) = programs::chromium() {
            eprintln!("warning: {error:#}");
        }
    }
    // At the root, cargo takes the whole workspace unless the arguments pick a package.
    exit_code_of(cargo::command().arg("test").args(args))
}

fn hold_cluster() -> Result<ExitCode> {
    let cluster = Cluster::start()?;
    eprintln!("The cluster runs until Ctrl-C. In another terminal:");
    println!("export KSYNC_TEST_CLUSTER={}", demo::quoted(cluster.folder()));
    println!("export KUBECONFIG={}", demo::quoted(cluster.kubeconfig()));
    loop {
        std::thread::park();
    }
}

fn tool(name: &str, args: &[OsString]) -> Result<ExitCode> {
    let program = TOOLS.into_iter().find(|program| program.name() == name).context("no such tool")?;
    exit_code_of(Command::new(programs::provide(program)?).args(args))
}

fn exit_code_of(command: &mut Command) -> Result<ExitCode> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
