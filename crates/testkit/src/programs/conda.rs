//! Packages from conda-forge.

use anyhow::{Context, Result, ensure};

use super::cache::Job;
use super::catalog::CondaPackage;
use crate::process::stdout_of;

pub(super) fn download(packages: &[CondaPackage], job: &Job) -> Result<()> {
    with_micromamba(packages, job)
}

fn with_micromamba(packages: &[CondaPackage], job: &Job) -> Result<()> {
    let root = job.clients.join("micromamba");
    let mut command = job.command("micromamba")?;
    command.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--root-prefix").arg(&root).arg("--prefix").arg(&job.destination);
    command.env("CONDA_PKGS_DIRS", root.join("pkgs")).env("MAMBA_REGISTER_ENVS", "false");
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
