//! A tree in which some files have another content.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::tree::{Listing, Store};
use crate::{Entry, Result, Tree, disk};

struct Edited {
    original: Tree,
    files: BTreeMap<String, String>,
}

impl Tree {
    /// The keys of `files` are paths of files that exist, with all links followed.
    pub fn edited(&self, files: BTreeMap<String, String>) -> Self {
        Self::new(Arc::new(Edited { original: self.clone(), files }), String::new())
    }
}

impl Store for Edited {
    fn list(&self, folder: &Entry) -> Result<Arc<Listing>> {
        self.original.store.list(if folder.path.is_empty() { &self.original.root } else { folder })
    }

    fn object_id(&self, file: &Entry) -> Option<String> {
        self.files
            .get(&file.path)
            .map(|content| disk::name_for(&[content]))
            .or_else(|| self.original.store.object_id(file))
    }

    fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        match self.files.get(&entry.path) {
            Some(content) => Ok(content.clone().into_bytes()),
            None => self.original.store.read(entry),
        }
    }
}
