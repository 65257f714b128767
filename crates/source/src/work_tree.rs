//! A folder on disk as a tree, under the rules that hold for a commit.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use ksync_api::{Failure, reason};
use parking_lot::Mutex;

use crate::tree::{Listing, MAX_FILE_BYTES, Store, blob_id, too_large};
use crate::{Entry, EntryKind, Result, Tree, submodules};

struct WorkTree {
    root: PathBuf,
    listings: Mutex<HashMap<String, Arc<Listing>>>,
}

impl Tree {
    /// The files under `root`. Each folder is listed once, so make a new tree to see later changes.
    pub fn of_folder(root: &Path) -> Self {
        Self::new(Arc::new(WorkTree { root: root.to_owned(), listings: Mutex::default() }), String::new())
    }
}

impl Store for WorkTree {
    fn list(&self, folder: &Entry) -> Result<Arc<Listing>> {
        if let Some(listing) = self.listings.lock().get(&folder.path) {
            return Ok(listing.clone());
        }
        let listing = Arc::new(list(&self.root.join(&folder.path)).map_err(|error| unreadable(folder, &error))?);
        self.listings.lock().insert(folder.path.clone(), listing.clone());
        Ok(listing)
    }

    fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        let path = self.root.join(&entry.path);
        let content = match entry.kind {
            EntryKind::Link => fs::read_link(path).map(|target| target.into_os_string().into_vec()),
            _ if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES as u64) => {
                return Err(too_large(&entry.path));
            }
            _ => fs::read(path),
        };
        content.map_err(|error| unreadable(entry, &error))
    }

    fn object_id(&self, file: &Entry) -> Option<String> {
        blob_id(&(file.kind == EntryKind::File).then(|| self.read(file).ok())??)
    }
}

fn list(folder: &Path) -> io::Result<Listing> {
    let mut listing = Listing::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(about) = entry.metadata() else { continue };
        let kind = match about.file_type() {
            _ if entry.file_name() == ".git" => continue,
            kind if kind.is_symlink() => EntryKind::Link,
            kind if kind.is_file() => EntryKind::File,
            kind if kind.is_dir() && is_missing_submodule(&entry.path()) => EntryKind::Submodule,
            kind if kind.is_dir() => EntryKind::Folder,
            _ => continue,
        };
        let id = format!("{}-{}-{}.{}-{}", about.dev(), about.ino(), about.ctime(), about.ctime_nsec(), about.len());
        listing.insert(entry.file_name().to_string_lossy().into_owned(), (kind, id));
    }
    Ok(listing)
}

/// One that is not checked out is an empty folder, and would render as if its files had been deleted.
fn is_missing_submodule(folder: &Path) -> bool {
    let is_listed_in = |checkout: &Path| {
        let (text, path) = (fs::read(checkout.join(".gitmodules")).unwrap_or_default(), folder.strip_prefix(checkout));
        path.is_ok_and(|path| submodules::url_of(&text, &path.to_string_lossy()).is_some())
    };
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) && folder.ancestors().any(is_listed_in)
}

fn unreadable(entry: &Entry, error: &io::Error) -> Failure {
    Failure::new(reason::PATH_NOT_FOUND, format!("cannot read ./{}: {error}", entry.path))
}
