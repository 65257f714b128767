//! `cargo xtask chaos`

mod charts;
mod checks;
mod model;
mod restore;
mod stage;
mod steps;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use ksync_testkit::Cluster;

use self::stage::Stage;
use self::steps::Player;
use crate::panics::without_panic;
use crate::{cargo, setup};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Decides the series of steps
    #[arg(long, value_name = "N")]
    seed: u32,
    /// How many steps a run takes
    #[arg(long, value_name = "N", default_value_t = 40)]
    steps: u32,
    /// How many seeds to run in a row, counting up from --seed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Use this ksync instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let binary = cargo::given_or_built(args.binary.as_deref())?;
    let cluster = Cluster::start()?;
    setup::prepare(&cluster, &binary)?;

    let mut failed = Vec::new();
    for seed in (u64::from(args.seed)..).take(args.runs as usize) {
        if let Err(error) = run_seed(&cluster, &binary, seed, args.steps) {
            eprintln!("seed {seed} FAILED: {error:#}");
            eprintln!("To repeat it: cargo xtask chaos --seed {seed} --steps {}", args.steps);
            failed.push(seed);
        }
    }
    ensure!(failed.is_empty(), "{} of {} runs failed, with the seeds {failed:?}", failed.len(), args.runs);
    Ok(ExitCode::SUCCESS)
}

fn run_seed(cluster: &Cluster, binary: &Path, seed: u64, steps: u32) -> Result<()> {
    let started = Instant::now();
    let folder = tempfile::Builder::new().prefix("ksync-chaos-").tempdir()?;
    let mut stage = without_panic(|| Stage::new(cluster, binary, folder.path()))?;
    let outcome = without_panic(|| {
        checks::wait_until_converged(&mut stage).context("before the first step")?;
        stage.remember_uids();
        let mut player = Player::new(&mut stage, seed)?;
        let (before_restore, keeps_keys) = (steps * 2 / 3, seed.is_multiple_of(2));
        player.play(1..=before_restore)?;
        checks::wait_until_converged(player.stage).context("before the restore")?;
        checks::writes_stop(player.stage).context("before the restore")?;
        restore::restore(player.stage, keeps_keys).context("in the restore")?;
        player.play(before_restore + 1..=steps)?;
        let summary =
            format!("{}; a restore {} the keys", player.summary(), if keeps_keys { "with" } else { "without" });
        checks::wait_until_converged(&mut stage)?;
        checks::writes_stop(&stage)?;
        checks::still_converged(&stage)?;
        stage.controller.never_panicked()?;
        Ok(summary)
    });
    match outcome {
        Ok(summary) => {
            let (seconds, exits, conflicts) = (started.elapsed().as_secs(), stage.controller.exits, stage.conflicts);
            println!(
                "seed {seed} passed in {seconds} s: {summary}; {exits} starts without an API server; {conflicts} conflicts settled"
            );
            Ok(())
        }
        Err(error) => {
            let folder = folder.keep();
            if let Err(error) = without_panic(|| stage.save_state(&folder)) {
                eprintln!("cannot save the cluster's state: {error:#}");
            }
            Err(anyhow!("{error:#}\nThe steps, the controller's log and the objects are in {}", folder.display()))
        }
    }
}
