//! The cache folder: its size limit, and files that are named by their digest.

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

pub(crate) fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

/// A reader sees the old content or the new one, and never a part.
pub(crate) fn write(path: &Path, content: &[u8]) -> crate::Result<()> {
    let partial = path.with_added_extension(name_for(&[&format!("{:?}", std::thread::current().id())]));
    let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&partial, content));
    made.and_then(|()| fs::rename(&partial, path)).map_err(|error| unwritable(&error))
}

/// A folder of files that are named by their digest.
pub(crate) struct Blobs(pub(crate) PathBuf);

impl Blobs {
    /// Gives the digest.
    pub(crate) fn write(&self, content: &[u8]) -> crate::Result<String> {
        let digest = digest_of(content);
        write(&self.0.join(&digest), content).map(|()| digest)
    }

    pub(crate) fn has(&self, digest: &str) -> bool {
        crate::registry::is_digest(digest) && self.0.join(digest).is_file()
    }

    /// A damaged file is deleted, so that it is downloaded again.
    pub(crate) fn read(&self, digest: &str) -> crate::Result<Vec<u8>> {
        let content = self.has(digest).then(|| fs::read(self.0.join(digest)).ok()).flatten();
        let content = content.ok_or_else(|| damaged(digest))?;
        if digest_of(&content) != digest {
            let _ = fs::remove_file(self.0.join(digest));
            return Err(damaged(digest));
        }
        mark_used(&self.0);
        Ok(content)
    }
}

pub(crate) fn damaged(what: &str) -> Failure {
    Failure::new(reason::CACHE_DAMAGED, format!("the cached copy of {what} is gone or damaged"))
}

pub(crate) fn unwritable(error: &std::io::Error) -> Failure {
    let message = format!("cannot write to the cache: {}. Check --cache-dir and its free space", error.kind());
    Failure::new(reason::FETCH_FAILED, message)
}
