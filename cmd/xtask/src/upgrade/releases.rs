//! The released commits, and their builds from git history.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};

use super::docs::Docs;
use crate::cargo;

/// Every release that can be upgraded to this build.
pub(super) const RELEASES: &[Release] =
    &[Release { version: "0.1.0", commit: "9dbed0691ed608460215f6cf653adcce1af59f41" }];

/// Under its own name, the released binary would replace `target/debug/ksync`.
const BINARY: &str = "ksync-released";

pub(super) struct Release {
    /// Its heading in `CHANGELOG.md`.
    pub(super) version: &'static str,
    commit: &'static str,
}

impl Release {
    /// Builds it, unless an earlier run has.
    pub(super) fn binary(&self) -> Result<PathBuf> {
        let target = cargo::target_folder()?;
        let folder = target.join("releases").join(self.commit);
        let (binary, workspace) = (folder.join("ksync"), folder.join("workspace"));
        if binary.is_file() {
            return Ok(binary);
        }
        self.export(&workspace)?;
        eprintln!("Building {self}.");
        let mut command = cargo::command();
        command.current_dir(&workspace).env("CARGO_TARGET_DIR", &target).env("CARGO_INCREMENTAL", "0");
        // It has no examples, but asking for them gives the dependencies the features that they have in the current build.
        let built = cargo::build_with(&mut command, BINARY, &["--workspace", "--examples", "--locked"])?;
        // In two steps, so that a run that is interrupted leaves no half of a binary.
        let copy = workspace.join(BINARY);
        fs::copy(built, &copy)?;
        fs::rename(copy, &binary)?;
        fs::remove_dir_all(workspace)?;
        Ok(binary)
    }

    /// Its README and its manual.
    pub(super) fn docs(&self) -> Result<Docs> {
        let mut pages = Vec::new();
        for entry in tar::Archive::new(&*self.archive(&["README.md", "docs"])?).entries()? {
            let entry = entry?;
            if entry.path()?.extension().is_some_and(|extension| extension == "md") {
                pages.push(std::io::read_to_string(entry)?);
            }
        }
        Ok(Docs(pages.join("\n\n")))
    }

    /// Cargo tells a workspace's crates apart by their paths from its root, and would take the released ones for the
    /// current ones. So they go one folder down, named after the commit. Dependencies stay shared.
    fn export(&self, workspace: &Path) -> Result<()> {
        let archive = self.archive(&[])?;
        if workspace.exists() {
            fs::remove_dir_all(workspace)?;
        }
        let tree = workspace.join(self.commit);
        fs::create_dir_all(&tree)?;
        tar::Archive::new(&*archive).unpack(&tree)?;
        for file in ["Cargo.toml", "Cargo.lock"] {
            fs::rename(tree.join(file), workspace.join(file))?;
        }
        edit(&workspace.join("Cargo.toml"), |manifest| {
            let moved = |manifest: String, folder| {
                manifest.replace(&format!("\"{folder}/"), &format!("\"{}/{folder}/", self.commit))
            };
            ["crates", "cmd"].into_iter().fold(manifest, moved)
        })?;
        edit(&tree.join("cmd/ksync/Cargo.toml"), |manifest| {
            format!("{manifest}\n[[bin]]\nname = \"{BINARY}\"\npath = \"src/main.rs\"\n")
        })
    }

    fn archive(&self, paths: &[&str]) -> Result<Vec<u8>> {
        self.archive_from(cargo::workspace_root(), paths)
    }

    fn archive_from(&self, clone: &Path, paths: &[&str]) -> Result<Vec<u8>> {
        if git(clone, &["cat-file", "-e", self.commit]).is_err() {
            let is_shallow = git(clone, &["rev-parse", "--is-shallow-repository"]);
            if is_shallow.context("the upgrade test needs a git clone of ksync")?.trim_ascii() == b"true" {
                bail!("this clone is shallow, and lacks the commit {}: run `git fetch --unshallow`", self.commit);
            }
            bail!("this clone lacks the commit {}: fetch it from ksync's repository", self.commit);
        }
        git(clone, &[&["archive", "--format=tar", self.commit], paths].concat())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({:.7})", self.version, self.commit)
    }
}

fn git(folder: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new("git").current_dir(folder).args(args).output().context("cannot run git")?;
    ensure!(output.status.success(), "git {}: {}", args.join(" "), String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

fn edit(path: &Path, change: impl FnOnce(String) -> String) -> Result<()> {
    let before = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(fs::write(path, change(before))?)
}

#[cfg(test)]
mod tests {
    use ksync_testkit::GitRepo;

    use super::*;

    #[test]
    fn a_shallow_clone_is_told_how_to_get_the_release() {
        let origin = GitRepo::new();
        let release = Release { version: "1.0.0", commit: origin.write("a", "1").commit("First").leak() };
        origin.commit("Second");
        release.archive_from(origin.path(), &[]).unwrap();

        let clone = tempfile::tempdir().unwrap();
        git(clone.path(), &["clone", "--depth=1", &format!("file://{}", origin.path().display()), "."]).unwrap();
        let error = release.archive_from(clone.path(), &[]).unwrap_err().to_string();
        assert!(error.contains("git fetch --unshallow"), "{error}");
    }
}
