//! Files in memory as a tree, such as those of a compressed archive.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use flate2::read::GzDecoder;

use crate::tree::{Listing, MAX_FILE_BYTES, Store, blob_id, too_large};
use crate::{Entry, EntryKind, Result, Tree, join_path};

const MAX_UNPACKED_BYTES: u64 = 128 << 20;
const MAX_ENTRIES: usize = 50_000;
const MAX_PATH_BYTES: usize = 1024;

/// By path, the content of each file and the target of each link.
pub(crate) type Files = BTreeMap<String, (EntryKind, Vec<u8>)>;

pub(crate) fn unpack(archive: &[u8]) -> io::Result<Files> {
    let too_large = || io::Error::other(format!("it holds more than {} MiB", MAX_UNPACKED_BYTES >> 20));
    let (mut unpacker, mut files, mut bytes) =
        (tar::Archive::new(GzDecoder::new(archive).take(MAX_UNPACKED_BYTES)), Files::new(), 0u64);
    for (count, entry) in unpacker.entries()?.enumerate() {
        let mut entry = entry?;
        let path = join_path("", String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches('/'));
        bytes = bytes.saturating_add(entry.size());
        if bytes > MAX_UNPACKED_BYTES {
            return Err(too_large());
        } else if count >= MAX_ENTRIES {
            return Err(io::Error::other(format!("it holds more than {MAX_ENTRIES} files")));
        } else if path.split('/').any(|name| name == "..") || path.len() > MAX_PATH_BYTES {
            return Err(io::Error::other("it has a path that leads outside it, or is too long"));
        }
        let (kind, target) = (entry.header().entry_type(), entry.link_name_bytes().unwrap_or_default().into_owned());
        let file = match kind {
            _ if kind.is_file() => {
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                (EntryKind::File, content)
            }
            _ if kind.is_symlink() => (EntryKind::Link, target),
            // The target of a hard link is written from the root.
            _ if kind.is_hard_link() => {
                (EntryKind::Link, ["../".repeat(path.matches('/').count()).into(), target].concat())
            }
            _ => continue,
        };
        files.insert(path, file);
    }
    if unpacker.into_inner().limit() == 0 { Err(too_large()) } else { Ok(files) }
}

type Folders = HashMap<String, Arc<Listing>>;

struct InMemory {
    load: Box<dyn Fn() -> Result<Files> + Send + Sync>,
    loaded: OnceLock<Result<(Files, Folders)>>,
}

impl Tree {
    /// `load` runs at the first read, which a cached render never makes.
    pub(crate) fn lazy(id: &str, load: impl Fn() -> Result<Files> + Send + Sync + 'static) -> Self {
        Self::new(Arc::new(InMemory { load: Box::new(load), loaded: OnceLock::new() }), id.to_owned())
    }

    pub fn empty() -> Self {
        Self::lazy("empty", || Ok(Files::new()))
    }
}

impl InMemory {
    fn loaded(&self) -> Result<&(Files, Folders)> {
        let load = || (self.load)().map(|files| (folders_of(&files), files)).map(|(folders, files)| (files, folders));
        self.loaded.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

fn folders_of(files: &Files) -> Folders {
    let mut folders: HashMap<String, Listing> = HashMap::new();
    for (path, (kind, content)) in files {
        let (mut rest, mut entry) = (path.as_str(), (*kind, blob_id(content).unwrap_or_default()));
        while !rest.is_empty() {
            let (folder, name) = rest.rsplit_once('/').unwrap_or(("", rest));
            folders.entry(folder.to_owned()).or_default().insert(name.to_owned(), entry);
            (rest, entry) = (folder, (EntryKind::Folder, String::new()));
        }
    }
    folders.into_iter().map(|(path, listing)| (path, Arc::new(listing))).collect()
}

impl Store for InMemory {
    fn list(&self, folder: &Entry) -> Result<Arc<Listing>> {
        Ok(self.loaded()?.1.get(&folder.path).cloned().unwrap_or_default())
    }

    fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        let content = self.loaded()?.0.get(&entry.path).map_or(&[][..], |(_, content)| content);
        if content.len() > MAX_FILE_BYTES { Err(too_large(&entry.path)) } else { Ok(content.to_vec()) }
    }
}
