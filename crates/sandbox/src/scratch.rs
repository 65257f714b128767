//! The folder that holds one run's files, and is deleted after it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use tempfile::TempDir;

const IN_MEMORY: &str = "/dev/shm";

pub struct Scratch {
    /// With links resolved, as programs print it.
    path: PathBuf,
    bytes: AtomicUsize,
    _folder: TempDir,
}

impl Scratch {
    /// A new folder in `parent`. If it holds secrets, it is in memory instead, where the machine supports that.
    pub fn new(parent: &Path, holds_secrets: bool) -> io::Result<Self> {
        let make = |parent: &Path| {
            let private = fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("ksync-sandbox-").permissions(private).tempdir_in(parent)?;
            Ok(Self { path: folder.path().canonicalize()?, bytes: 0.into(), _folder: folder })
        };
        if holds_secrets && let Ok(scratch) = make(IN_MEMORY.as_ref()) {
            return Ok(scratch);
        }
        fs::create_dir_all(parent).and_then(|()| make(parent))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Paths must be relative and stay inside the folder. Missing parent folders are created.
    pub fn write(&self, path: &str, content: &[u8]) -> io::Result<()> {
        self.bytes.fetch_add(content.len(), Ordering::Relaxed);
        self.create(path, |path| fs::write(path, content))
    }

    /// The size of all that was written with [`Self::write`].
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn link(&self, path: &str, target: &str) -> io::Result<()> {
        self.create(path, |path| std::os::unix::fs::symlink(self.path.join(target), path))
    }

    pub fn folder(&self, path: &str) -> io::Result<PathBuf> {
        self.create(path, |path| fs::create_dir_all(path)).map(|()| self.path.join(path))
    }

    fn create(&self, path: &str, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let path = self.path.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make(&path))
    }

    /// The folder's name is random, and would give the same error a different message each time.
    pub(crate) fn without_path(&self, text: &str) -> String {
        let path = self.path.to_string_lossy();
        text.replace(&format!("{path}/"), "").replace(&*path, ".")
    }
}
