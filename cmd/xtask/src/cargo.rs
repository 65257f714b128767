//! Running cargo on this workspace.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn workspace_root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

pub(crate) fn command() -> Command {
    let mut command = ksync_testkit::programs::cargo();
    command.current_dir(workspace_root());
    command
}

/// Builds the `ksync` binary, and returns its path.
pub(crate) fn build_ksync() -> Result<PathBuf> {
    // With `--workspace`, dependencies get the features that they have in the tests, and are built once for both.
    build("ksync", &["--workspace"])
}

/// The `ksync` that a test's `--binary` names, or else a new build.
pub(crate) fn given_or_built(binary: Option<&Path>) -> Result<PathBuf> {
    let Some(path) = binary else { return build_ksync() };
    ensure!(path.is_file(), "--binary: {} is not a file", path.display());
    Ok(std::path::absolute(path)?)
}

/// Where this workspace is built.
pub(crate) fn target_folder() -> Result<PathBuf> {
    let args = ["metadata", "--no-deps", "--format-version=1"];
    let output = command().args(args).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    let metadata: Value = serde_json::from_slice(&output.stdout).context("`cargo metadata` failed")?;
    metadata["target_directory"].as_str().map(PathBuf::from).context("cargo did not name its target folder")
}

/// Builds one of the workspace's binaries for speed, and returns its path.
pub(crate) fn build_release(binary: &str) -> Result<PathBuf> {
    build(binary, &["--release", "--workspace"])
}

/// `--binary`, for the commands that package ksync.
#[derive(clap::Args)]
pub(crate) struct Binary {
    /// Package this `ksync` instead of making a release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl Binary {
    pub(crate) fn get(self) -> Result<PathBuf> {
        let Some(path) = self.binary else { return build("ksync", &["--release", "--locked", "--package=ksync"]) };
        let path = path.canonicalize().with_context(|| format!("cannot find --binary {}", path.display()))?;
        let said = Command::new(&path).arg("--version").output().map(|output| output.stdout).unwrap_or_default();
        let wanted = format!("ksync {VERSION}");
        ensure!(said.trim_ascii() == wanted.as_bytes(), "--binary {} is not {wanted} for this machine", path.display());
        Ok(path)
    }
}

fn build(binary: &str, flags: &[&str]) -> Result<PathBuf> {
    build_with(&mut command(), binary, flags)
}

/// Builds a binary of the workspace that `cargo` is set to run in, and returns its path.
pub(crate) fn build_with(cargo: &mut Command, binary: &str, flags: &[&str]) -> Result<PathBuf> {
    let args = ["build", "--bin", binary, "--message-format=json-render-diagnostics"];
    let output = cargo.args(args).args(flags).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "{binary} does not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    let executables = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    executables.last().with_context(|| format!("cargo did not say where it put {binary}"))
}
