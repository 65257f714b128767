//! Packages from the machine's apt sources, unpacked without root and without installing them.

use std::fs;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::cache::Job;
use super::catalog::DebianPackage;
use crate::process::{announce, is_on_path, stdout_of};

pub(super) fn download(package: &DebianPackage, job: &Job) -> Result<()> {
    let DebianPackage { name, version, sha256 } = package;
    require_apt(name)?;
    let apt_get = |args: &[&str]| apt_get(job, args);
    // One unreachable source fails the update, and matters only if the download then fails too.
    let update = apt_get(&["update"]);
    let pinned = apt_get(&["download", &format!("{name}={version}")]).is_ok();
    if !pinned {
        announce(&format!("  apt does not offer {name} {version}; taking this distribution's version"));
        apt_get(&["download", name]).map_err(|error| match update {
            Ok(_) => error,
            Err(update) => update.context(error),
        })?;
    }

    let mut files = fs::read_dir(&job.scratch)?.flatten().map(|entry| entry.path());
    let file = files.find(|path| path.extension().is_some_and(|end| end == "deb")).context("apt-get left no file")?;
    if pinned {
        let actual = hex::encode(Sha256::digest(fs::read(&file)?));
        ensure!(actual == *sha256, "{name} {version} has SHA-256 {actual}, not the pinned {sha256}");
    }
    stdout_of(job.command("dpkg-deb")?.arg("--extract").arg(file).arg(&job.destination))?;
    Ok(())
}

/// The distribution's versions of the packages, with all that they need and the machine lacks.
pub(super) fn download_with_dependencies(names: &[&str], job: &Job) -> Result<()> {
    require_apt(&names.join(" and "))?;
    let archives = job.scratch.join("archives");
    fs::create_dir_all(archives.join("partial"))?;
    let _ = apt_get(job, &["update"]);
    let flags = ["-o", "Debug::NoLocking=1", "install", "--download-only", "--no-install-recommends", "--yes"];
    apt_get(job, &[&flags, names].concat())?;
    let files = fs::read_dir(archives)?.flatten().map(|entry| entry.path());
    for file in files.filter(|path| path.extension().is_some_and(|end| end == "deb")) {
        stdout_of(job.command("dpkg-deb")?.arg("--extract").arg(file).arg(&job.destination))?;
    }
    Ok(())
}

fn require_apt(name: &str) -> Result<()> {
    ensure!(
        is_on_path("apt-get") && is_on_path("dpkg-deb"),
        "conda-forge does not have it, and this machine has no apt: install {name} with your package manager"
    );
    Ok(())
}

fn apt_get(job: &Job, args: &[&str]) -> Result<String> {
    // Lists of our own, because the machine's may be absent or stale, and only root can refresh them.
    let lists = job.clients.join("apt");
    fs::create_dir_all(lists.join("partial"))?;
    let mut command = job.command("apt-get")?;
    command.arg("-o").arg(format!("Dir::State::Lists={}", lists.display()));
    command.arg("-o").arg(format!("Dir::Cache={}", job.scratch.display()));
    stdout_of(command.arg("-qq").args(args).current_dir(&job.scratch))
}
