//! The folder of downloaded programs.
//!
//! An entry cannot be moved, because conda writes its path into programs. So it is filled in place, and a mark beside
//! it says that it is unfinished.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use crate::process::announce;

pub(super) struct Cache {
    root: PathBuf,
}

/// One download, with the cache to itself.
pub(super) struct Job {
    /// Does not exist yet, and becomes the entry.
    pub(super) destination: PathBuf,
    /// Empty, and removed afterwards.
    pub(super) scratch: PathBuf,
    /// Kept between downloads, for a package client's own files.
    pub(super) clients: PathBuf,
    lock: File,
}

impl Job {
    pub(super) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Result<Command> {
        self.share_lock(Command::new(program))
    }

    /// A child that holds the lock keeps others out even if it outlives this process.
    pub(super) fn share_lock(&self, mut command: Command) -> Result<Command> {
        command.stdin(self.lock.try_clone()?);
        Ok(command)
    }
}

impl Cache {
    pub(super) fn open() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user_cache = etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir());
        let root = variable("KSYNC_PROGRAMS_DIR")
            .or_else(|| Some(user_cache?.join("ksync/programs")))
            .context("there is no home folder: set KSYNC_PROGRAMS_DIR to a folder for downloads")?;
        Ok(Self { root: std::path::absolute(root)? })
    }

    pub(super) fn finished(&self, id: &str) -> Option<PathBuf> {
        Some(self.root.join(id)).filter(|folder| folder.is_dir() && !self.unfinished_mark(id).exists())
    }

    fn unfinished_mark(&self, id: &str) -> PathBuf {
        self.root.join(format!("{id}.unfinished"))
    }

    /// The entry `id`, made by `download` unless another process gets there first.
    pub(super) fn fill(&self, id: &str, download: impl FnOnce(&Job) -> Result<()>) -> Result<PathBuf> {
        let lock = self.lock().with_context(|| {
            format!("cannot write to {}: set KSYNC_PROGRAMS_DIR to another folder", self.root.display())
        })?;
        if let Some(folder) = self.finished(id) {
            return Ok(folder);
        }
        let (folder, scratch) = (self.root.join(id), self.root.join(".scratch"));
        fs::write(self.unfinished_mark(id), "")?;
        for stale in [&folder, &scratch].into_iter().filter(|path| path.exists()) {
            fs::remove_dir_all(stale).context("cannot remove an interrupted download")?;
        }
        fs::create_dir(&scratch)?;
        let job = Job { destination: folder.clone(), scratch, clients: self.root.join(".clients"), lock };

        announce(&format!("  Downloading {id}"));
        let started = Instant::now();
        let outcome = download(&job);
        let _ = fs::remove_dir_all(&job.scratch);
        outcome?;
        fs::remove_file(self.unfinished_mark(id))?;
        announce(&format!("   Downloaded in {:.0?} into {}", started.elapsed(), self.root.display()));
        Ok(folder)
    }

    fn lock(&self) -> std::io::Result<File> {
        fs::create_dir_all(&self.root)?;
        let lock = File::options().read(true).append(true).create(true).open(self.root.join(".lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                announce(&format!("      Waiting for another download into {}", self.root.display()));
                lock.lock()?;
            }
            other => other?,
        }
        Ok(lock)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn write_program(job: &Job) -> Result<()> {
        fs::create_dir(&job.destination)?;
        Ok(fs::write(job.destination.join("program"), "whole")?)
    }

    #[test]
    fn concurrent_callers_share_one_download() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { root: root.path().into() };
        let downloads = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let folder = cache.fill("tool", |job| {
                        downloads.fetch_add(1, Ordering::SeqCst);
                        write_program(job)
                    });
                    assert_eq!(fs::read_to_string(folder.unwrap().join("program")).unwrap(), "whole");
                });
            }
        });
        assert_eq!(downloads.into_inner(), 1);
    }

    #[test]
    fn a_failed_or_interrupted_download_is_never_taken_for_an_entry() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { root: root.path().into() };
        cache.fill("tool", |job| write_program(job).and(Err(anyhow::anyhow!("wrong checksum")))).unwrap_err();
        assert_eq!(cache.finished("tool"), None);

        fs::create_dir_all(root.path().join("tool/half")).unwrap();
        let folder = cache.fill("tool", write_program).unwrap();
        assert!(folder.join("program").exists() && !folder.join("half").exists());
    }
}
