//! Keeps the cache folder within its size limit.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ksync_api::{Failure, reason};
use sha2::{Digest, Sha256};

/// Deletes what was used least recently, among the items in `folders`, until they fit in `max_bytes`.
pub fn trim_cache(folders: &[PathBuf], max_bytes: u64) {
    let items = folders.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let mut items: Vec<_> =
        items.filter_map(|item| Some((item.metadata().ok()?.modified().ok()?, item.path()))).collect();
    items.sort();
    let mut total = 0;
    // The newest always stays: it is in use, and has its own limit.
    for (index, (_, path)) in items.iter().rev().enumerate() {
        total += size_of(path);
        if total > max_bytes && index > 0 {
            tracing::warn!("the cache is full; dropping what was used least recently");
            let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
        }
    }
}

pub(crate) fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_of(&entry.path())).sum(),
        Err(_) => path.symlink_metadata().map_or(0, |file| file.len()),
    }
}

/// Git never changes a file in place, so a copy of a repository can share its files.
pub(crate) fn link_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    if !from.is_dir() {
        return fs::hard_link(from, to);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        link_tree(&from.join(&name), &to.join(&name))
    })
}

pub(crate) fn mark_used(path: &Path) {
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

/// A file name that is a hash of `parts`.
pub(crate) fn name_for(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..16])
}

pub(crate) fn unwritable(error: &std::io::Error) -> Failure {
    let message = format!("cannot write to the cache: {}. Check --cache-dir and its free space", error.kind());
    Failure::new(reason::FETCH_FAILED, message)
}
