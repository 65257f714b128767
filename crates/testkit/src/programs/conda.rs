//! Packages from conda-forge.

use anyhow::{Context, Result, ensure};

use super::cache::Job;
use super::catalog::CondaPackage;
use crate::process::{announce, is_on_path, stdout_of};

pub(super) fn download(packages: &[CondaPackage], job: &Job) -> Result<()> {
    if is_on_path("micromamba") { with_micromamba(packages, job) } else { with_rattler(packages, job) }
}

/// Uses conda's Rust libraries, through the small program beside this crate.
fn with_rattler(packages: &[CondaPackage], job: &Job) -> Result<()> {
    let target = job.clients.join("conda-fetch");
    let fetcher = target.join("debug/conda-fetch");
    let mut build = job.share_lock(super::cargo())?;
    build.args([
        "build",
        "--locked",
        "--manifest-path",
        concat!(env!("CARGO_MANIFEST_DIR"), "/conda-fetch/Cargo.toml"),
    ]);
    build.arg("--target-dir").arg(&target);
    if fetcher.exists() {
        build.arg("--quiet");
    } else {
        announce("  micromamba is not on PATH, so a conda client is built first. This happens once.");
    }
    ensure!(build.status().context("cannot run cargo")?.success(), "the conda client does not build");

    let mut fetch = job.command(fetcher)?;
    fetch.arg(&job.destination).args(packages.iter().map(|package| format!("{}={}", package.file, package.sha256)));
    ensure!(fetch.status()?.success(), "the download failed; to use a mirror of conda-forge, set CONDA_CHANNEL_ALIAS");
    Ok(())
}

fn with_micromamba(packages: &[CondaPackage], job: &Job) -> Result<()> {
    let root = job.clients.join("micromamba");
    let mut command = job.command("micromamba")?;
    command.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--root-prefix").arg(&root).arg("--prefix").arg(&job.destination);
    command.env("CONDA_PKGS_DIRS", root.join("pkgs")).env("HOME", &root);
    // With another home it leaves the user's list of environments alone, but should still follow their settings.
    for (variable, file) in [("CONDARC", ".condarc"), ("MAMBARC", ".mambarc")] {
        let settings = std::env::home_dir().map(|home| home.join(file)).filter(|path| path.exists());
        command.envs(std::env::var_os(variable).or(settings.map(Into::into)).map(|path| (variable, path)));
    }
    for package in packages {
        let mut parts: Vec<_> = package.stem().rsplitn(3, '-').collect();
        parts.reverse();
        command.arg(parts.join("="));
    }
    stdout_of(&mut command)?;

    // micromamba has checked each download against this record.
    for package in packages {
        let path = job.destination.join(format!("conda-meta/{}.json", package.stem()));
        let record = std::fs::read(path).with_context(|| format!("micromamba did not install {}", package.file))?;
        let sha256 = &serde_json::from_slice::<serde_json::Value>(&record)?["sha256"];
        ensure!(sha256 == package.sha256, "{} has SHA-256 {sha256}, not the pinned {}", package.file, package.sha256);
    }
    Ok(())
}
