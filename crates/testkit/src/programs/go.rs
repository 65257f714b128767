//! Programs that are built from their Go modules, for platforms without a pinned package.

use anyhow::{Result, ensure};

use super::cache::Job;
use super::catalog::GoPackage;
use crate::process::{is_on_path, stdout_of};

/// Go checks the module against its checksum database.
pub(super) fn build(package: &GoPackage, job: &Job) -> Result<()> {
    ensure!(is_on_path("go"), "this platform has no pinned package of it: install it, or install Go to have it built");
    let GoPackage { path, version, version_variable } = package;
    let mut command = job.command("go")?;
    command.args(["install", "-trimpath", &format!("-ldflags=-s -w -X {version_variable}={version}")]);
    command.arg(format!("{path}@{version}")).env("CGO_ENABLED", "0").env("GOBIN", job.destination.join("bin"));
    stdout_of(&mut command).map(drop)
}
