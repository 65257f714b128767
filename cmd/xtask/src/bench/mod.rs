//! `cargo xtask bench`

mod baselines;
mod budget;
mod changes;
mod cold_start;
mod console;
mod diagnosis;
mod evidence;
mod faults;
mod figures;
mod fleet;
mod flux;
mod growth;
mod objects;
mod race;
mod rest;
mod site;
mod stage;
mod team;
mod usage;
mod workload;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::figures::Table;
use self::workload::{Content, Format, Workload};
use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The number of Applications with plain YAML. Those with Kustomize or Helm are a fifth of it, and at least 20
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(20..))]
    apps: u16,
    /// How often to repeat the cold start with plain YAML, and the bare client
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The parts to run [default: all]
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    only: Vec<Part>,
    /// Compare with Flux. The folder holds source-controller, kustomize-controller, helm-controller and their CRDs
    #[arg(long, value_name = "FOLDER", conflicts_with = "counts")]
    flux: Option<PathBuf>,
    /// The values of --concurrent to run Flux with. Its best result counts
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "4,16,64")]
    flux_concurrent: Vec<u16>,
    /// The numbers of requests that the bare client sends at a time. Its best result counts
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "4,16,64")]
    bare_concurrent: Vec<u16>,
    /// The number of remote clusters in the part fleet
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(3..))]
    clusters: u16,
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
    /// With Kustomize: a cold start, a change of the shared base, a change of one overlay, and a restart
    Kustomize,
    /// The same with Helm
    Helm,
    /// Kustomize, with one service account for each Application
    Accounts,
    /// Kustomize, with each Application alone in its namespace
    Alone,
    /// Kustomize, with a full history
    History,
    /// Kustomize, with 20 ms of delay to the API server
    Delay,
    /// Kustomize, with ten times the Applications
    Large,
    /// Applications that fail or flap
    Faults,
    /// Planning 16 Applications with 4.5 MB of CRDs each
    Crds,
    /// The requests for 200 objects in 20 waves, and with 20 hooks
    Waves,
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
    /// A shared console with the open sessions of 50 people
    Team,
    /// Ten times the Applications, and ten times the objects
    Growth,
    /// A Deployment with many Pending Pods
    Diagnosis,
    /// Plain YAML over several clusters, one of them behind 100 ms of delay and one dead
    Fleet,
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
        let yaml = Workload::new(Format::Yaml, Content::Service, self.apps());
        let on_yaml = [Part::Yaml, Part::Changes, Part::Restart, Part::Idle, Part::Commits, Part::Team, Part::Console];
        if on_yaml.into_iter().any(|part| self.wants(part)) {
            self.after_cold_start(&yaml, |bench, stage| {
                let parts: [(Part, Sequel); 6] = [
                    (Part::Idle, rest::idle),
                    (Part::Changes, changes::run),
                    (Part::Commits, changes::many_commits),
                    (Part::Restart, rest::restart),
                    (Part::Team, team::run),
                    (Part::Console, console::run),
                ];
                parts.into_iter().try_for_each(|(part, run)| if bench.wants(part) { run(bench, stage) } else { Ok(()) })
            })
            .context("with plain YAML")?;
        }
        let sized = |apps| Workload::new(Format::Kustomize, Content::Service, apps);
        let usual = sized((self.apps() / 5).max(20));
        for (part, name, workload) in [
            (Part::Kustomize, "Kustomize", usual),
            (Part::Helm, "Helm", Workload { format: Format::Helm, ..usual }),
            (Part::Accounts, "Own accounts", Workload { has_own_accounts: true, ..usual }),
            (Part::Alone, "Own namespaces", Workload { namespaces: usual.apps, ..usual }),
            (Part::History, "Full history", Workload { history: 20, ..usual }),
            (Part::Delay, "20 ms of delay", Workload { delay: Duration::from_millis(20), ..usual }),
            (Part::Large, "Ten times the size", sized(10 * usual.apps)),
        ] {
            if self.wants(part) {
                race::run(self, name, &workload).context(name)?;
            }
        }
        if self.wants(Part::Faults) {
            faults::run(self)?;
        }
        if self.wants(Part::Crds) {
            growth::large_definitions(self)?;
        }
        if self.wants(Part::Waves) {
            growth::stages(self)?;
        }
        if self.wants(Part::Growth) {
            growth::run(self)?;
        }
        if self.wants(Part::Diagnosis) {
            diagnosis::run(self)?;
        }
        if self.wants(Part::Fleet) {
            fleet::run(self)?;
        }
        Ok(())
    }
}
