//! `cargo xtask bench`

mod baselines;
mod budget;
mod changes;
mod cold_start;
mod console;
mod diagnosis;
mod evidence;
mod figures;
mod growth;
mod rest;
mod stage;
mod usage;
mod workload;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::figures::Table;
use self::workload::{Format, Workload};
use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The number of Applications; the other sizes follow from it
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(20..))]
    apps: u16,
    /// How often to repeat each cold start and the floor
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The parts to run [default: all]
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    only: Vec<Part>,
    /// The controller's --drift-resync-interval, in seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    resync: u64,
    /// Count requests only: use the debug build, and measure no baseline
    #[arg(long)]
    counts: bool,
    /// Use this ksync instead of building one. Without --counts, xtask itself must be a release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
enum Part {
    /// A cold start from plain YAML
    Yaml,
    /// A cold start from Kustomize, then a change of the shared base
    Kustomize,
    /// A cold start from Helm
    Helm,
    /// One file changes, drift, and evidence of a fault
    Changes,
    /// `ksync apps`, a restart, and objects that ksync does not manage
    Restart,
    /// Two resyncs without a change
    Idle,
    /// Memory over many commits
    Commits,
    /// The console in a browser, with one large Application added
    Console,
    /// Ten times the Applications, and ten times the objects
    Growth,
    /// A Deployment with many Pending Pods
    Diagnosis,
}

/// A part that goes on where a cold start has ended.
type Sequel = fn(&mut Bench, &mut stage::Stage) -> Result<()>;

/// What every part needs.
struct Bench<'a> {
    args: &'a Args,
    binary: PathBuf,
    table: Table,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let binary = match &args.binary {
        Some(path) => std::path::absolute(path)?,
        None if args.counts => cargo::build_ksync()?,
        None => return run_release_build(),
    };
    ensure!(binary.is_file(), "--binary: {} is not a file", binary.display());
    ensure!(
        args.counts || !cfg!(debug_assertions),
        "--binary needs --counts, or `cargo run --release --package xtask`"
    );
    let mut bench = Bench { args, binary, table: Table::new(args.counts) };
    let measured = bench.measure();
    print!("{}", bench.table);
    measured.and(bench.table.check_counts()).map(|()| ExitCode::SUCCESS)
}

/// This program is the bare client, so unoptimized it would flatter ksync.
fn run_release_build() -> Result<ExitCode> {
    let (ksync, xtask) = (cargo::build_release("ksync")?, cargo::build_release("xtask")?);
    crate::exit_code_of(Command::new(xtask).args(std::env::args_os().skip(1)).arg("--binary").arg(ksync))
}

impl Bench<'_> {
    fn wants(&self, part: Part) -> bool {
        self.args.only.is_empty() || self.args.only.contains(&part)
    }

    fn apps(&self) -> usize {
        self.args.apps.into()
    }

    fn measure(&mut self) -> Result<()> {
        let workload = |format| Workload::services(format, self.args.apps.into());
        let (yaml, kustomize, helm) = (workload(Format::Yaml), workload(Format::Kustomize), workload(Format::Helm));
        let mut baselines = baselines::Known::default();
        let on_yaml = [Part::Yaml, Part::Changes, Part::Restart, Part::Idle, Part::Commits];
        if on_yaml.into_iter().any(|part| self.wants(part)) {
            let compared = self.wants(Part::Yaml).then_some(&mut baselines);
            self.after_cold_start(&yaml, compared, |bench, stage| {
                let parts: [(Part, Sequel); 4] = [
                    (Part::Idle, rest::idle),
                    (Part::Changes, changes::run),
                    (Part::Commits, changes::many_commits),
                    (Part::Restart, rest::restart),
                ];
                parts.into_iter().try_for_each(|(part, run)| if bench.wants(part) { run(bench, stage) } else { Ok(()) })
            })
            .context("with plain YAML")?;
        }
        if self.wants(Part::Kustomize) {
            self.after_cold_start(&kustomize, Some(&mut baselines), changes::shared_base).context("with Kustomize")?;
        }
        if self.wants(Part::Helm) || self.wants(Part::Console) {
            let compared = self.wants(Part::Helm).then_some(&mut baselines);
            let sequel: Sequel = if self.wants(Part::Console) { console::run } else { |_, _| Ok(()) };
            self.after_cold_start(&helm, compared, sequel).context("with Helm")?;
        }
        if self.wants(Part::Growth) {
            growth::run(self)?;
        }
        if self.wants(Part::Diagnosis) {
            diagnosis::run(self)?;
        }
        Ok(())
    }
}
