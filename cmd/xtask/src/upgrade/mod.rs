//! `cargo xtask upgrade-test`

mod changelog;
mod docs;
mod installation;
mod interface;
mod manifests;
mod migration;
mod releases;
mod resume;
mod snapshot;
mod stage;
mod states;
mod writes;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use ksync_testkit::Cluster;

use self::docs::Docs;
use self::interface::Interface;
use self::releases::{RELEASES, Release};
use self::snapshot::Snapshot;
use self::stage::Stage;
use self::writes::Writes;
use crate::cargo;
use crate::panics::without_panic;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Upgrade to this ksync instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let current = cargo::given_or_built(args.binary.as_deref())?;
    for release in RELEASES {
        upgrade_from(release, &current).with_context(|| format!("the upgrade from {release} FAILED"))?;
    }
    Ok(())
}

fn upgrade_from(release: &Release, current: &Path) -> Result<()> {
    let changelog = fs::read_to_string(cargo::workspace_root().join("CHANGELOG.md")).context("CHANGELOG.md")?;
    let explained = changelog::names_with_upgrade_steps(&changelog, release.version)?;
    let (released, docs) = (release.binary()?, release.docs()?);

    let started = Instant::now();
    let cluster = Cluster::start()?;
    let folder = tempfile::Builder::new().prefix("ksync-upgrade-").tempdir()?;
    let mut stage = without_panic(|| Stage::new(&cluster, &released, folder.path()))?;
    if let Err(error) = without_panic(|| check(&mut stage, &docs, current, &explained)) {
        let folder = folder.keep();
        if let Err(error) = without_panic(|| stage.save_state()) {
            eprintln!("cannot save the cluster's state: {error:#}");
        }
        return Err(anyhow!("{error:#}\nBoth controllers' logs and the objects are in {}", folder.display()));
    }
    println!("The upgrade from {release} passed in {} s.", started.elapsed().as_secs());
    Ok(())
}

fn check(stage: &mut Stage, docs: &Docs, current: &Path, explained: &[String]) -> Result<()> {
    states::reach(stage).context("with the released build")?;
    println!("ok: the released build has brought {} Applications into their states", states::APPS.len());
    let interface = Interface::record(stage, docs).context("with the released build")?;
    let (before, mut writes) = (Snapshot::take(stage)?, Writes::from_now(stage));
    before.save(&stage.folder.join("before.json"))?;
    let notified = stage.notifications().len();

    stage.upgrade(current)?;
    resume::nothing_happens_unasked(stage, &before, &mut writes, notified)?;
    stage.wait("the Revisions have the present format", || migration::verify(stage, &before))?;
    println!("ok: the Revisions have new hashes and snapshots");
    let mut losses = interface.losses_at_rest(stage)?;
    resume::every_application_goes_on(stage, &before, &mut writes)?;
    losses.extend(interface.losses_after_work(stage)?);
    stage.never_panicked()?;

    let unexplained = interface::unexplained(losses, explained);
    report("these no longer work as released, and CHANGELOG.md has no upgrade step for them", &unexplained)?;
    println!("ok: {interface} still work, or have an upgrade step");
    Ok(())
}

/// Fails with all the problems, if there are any.
fn report(headline: &str, problems: &[String]) -> Result<()> {
    ensure!(problems.is_empty(), "{headline}:\n  {}", problems.join("\n  "));
    Ok(())
}

/// The items of a JSON array, or none.
fn items(array: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    array.as_array().into_iter().flatten()
}

/// A JSON string, or an empty one.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
