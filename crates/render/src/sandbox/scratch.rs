//! The folder that holds one run's files, and is deleted after it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ksync_api::Failure;
use tempfile::TempDir;

use crate::{Result, render_failed};

const IN_MEMORY: &str = "/dev/shm";

pub(crate) struct Scratch {
    /// Without links, as programs print it.
    path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    /// One that holds secrets is in memory, where the machine has such a place.
    pub(super) fn new(parent: &Path, holds_secrets: bool) -> Result<Self> {
        let make = |parent: &Path| {
            let private = fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("ksync-render-").permissions(private).tempdir_in(parent)?;
            Ok(Self { path: folder.path().canonicalize()?, _folder: folder })
        };
        if holds_secrets && let Ok(scratch) = make(IN_MEMORY.as_ref()) {
            return Ok(scratch);
        }
        fs::create_dir_all(parent).and_then(|()| make(parent)).map_err(unwritable)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        self.create(path, |path| fs::write(path, content))
    }

    pub(crate) fn link(&self, path: &str, target: &str) -> Result<()> {
        self.create(path, |path| std::os::unix::fs::symlink(self.path.join(target), path))
    }

    pub(crate) fn folder(&self, path: &str) -> Result<PathBuf> {
        self.create(path, |path| fs::create_dir_all(path)).map(|()| self.path.join(path))
    }

    fn create(&self, path: &str, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let path = self.path.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make(&path)).map_err(unwritable)
    }

    /// The folder's name is random, and would make the same fault read differently each time.
    pub(super) fn without_path(&self, text: &str) -> String {
        let path = self.path.to_string_lossy();
        text.replace(&format!("{path}/"), "").replace(&*path, ".")
    }
}

fn unwritable(error: io::Error) -> Failure {
    render_failed(format!(
        "cannot write the files to render: {}. Check --cache-dir, /dev/shm and their free space",
        error.kind()
    ))
}
