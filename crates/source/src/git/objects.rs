//! Reads the objects of a bare repository.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use git2::{ErrorCode, ObjectType, Oid, Repository};
use ksync_api::{Failure, reason};
use parking_lot::Mutex;

use crate::tree::{Listing, MAX_FILE_BYTES, Store, too_large};
use crate::{Entry, EntryKind, Result};

/// How many entries of folders are kept parsed. In a monorepo, every Application walks through the same large ones.
const MAX_LISTED: usize = 100_000;
const LINK_MODE: i32 = 0o120000;

pub(super) struct Objects {
    pub(super) repository: Mutex<Repository>,
    listings: Mutex<(usize, HashMap<String, Arc<Listing>>)>,
}

impl Objects {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Ok(Self::of(super::download::open(path).map_err(damaged)?))
    }

    pub(super) fn of(repository: Repository) -> Self {
        Self { repository: Mutex::new(repository), listings: Mutex::default() }
    }

    /// The commit whose id starts with `prefix`.
    pub(super) fn commit_by_prefix(&self, prefix: &str) -> Result<Option<Oid>> {
        match self.repository.lock().find_object_by_prefix(prefix, None) {
            Ok(object) => Ok(object.peel(ObjectType::Commit).ok().map(|commit| commit.id())),
            Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::Ambiguous) => Ok(None),
            Err(error) => Err(damaged(error)),
        }
    }
}

impl Store for Objects {
    fn list(&self, folder: &Entry) -> Result<Arc<Listing>> {
        if let Some(listing) = self.listings.lock().1.get(&folder.id) {
            return Ok(listing.clone());
        }
        let repository = self.repository.lock();
        let tree = Oid::from_str(&folder.id).and_then(|id| repository.find_tree(id)).map_err(damaged)?;
        let mut listing = Listing::new();
        for entry in &tree {
            let name = String::from_utf8_lossy(entry.name_bytes()).into_owned();
            let kind = match entry.kind() {
                // git does not write such names, and on disk they would mean another place.
                _ if matches!(&*name, "" | "." | ".." | ".git") || name.contains('/') => continue,
                Some(ObjectType::Tree) => EntryKind::Folder,
                Some(ObjectType::Commit) => EntryKind::Submodule,
                _ if entry.filemode() == LINK_MODE => EntryKind::Link,
                _ => EntryKind::File,
            };
            listing.insert(name, (kind, entry.id().to_string()));
        }
        let (listing, mut kept) = (Arc::new(listing), self.listings.lock());
        if kept.0 > MAX_LISTED {
            *kept = Default::default();
        }
        kept.0 += listing.len() + 1;
        kept.1.insert(folder.id.clone(), listing.clone());
        Ok(listing)
    }

    fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        let (repository, id) = (self.repository.lock(), Oid::from_str(&entry.id).map_err(damaged)?);
        let database = repository.odb().map_err(damaged)?;
        if database.read_header(id).map_err(damaged)?.0 > MAX_FILE_BYTES {
            return Err(too_large(&entry.path));
        }
        Ok(database.read(id).map_err(damaged)?.data().to_vec())
    }
}

pub(super) fn damaged(error: git2::Error) -> Failure {
    tracing::debug!(%error, "cannot read the git cache");
    Failure::new(
        reason::CACHE_DAMAGED,
        "the cached copy of the repository is gone or damaged. The next fetch rebuilds it",
    )
}
