//! The files of one commit or folder. Paths are relative to its root, and no path can leave it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ksync_api::{Failure, reason};

use crate::Result;

pub(crate) const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_LINKS: usize = 40;
/// No entry of a repository may have this name.
pub const RESERVED_NAME: &str = ".kuvryn-sync-checkout";
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    Submodule,
}

/// A file or folder, with all links in its path resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: String,
    pub kind: EntryKind,
    /// Changes when the content does: the object id in git.
    pub id: String,
}

/// A folder's entries by name, with their ids.
pub(crate) type Listing = BTreeMap<String, (EntryKind, String)>;

pub(crate) trait Store: Send + Sync {
    fn list(&self, folder: &Entry) -> Result<Arc<Listing>>;
    /// The content of a file, or the target of a link.
    fn read(&self, entry: &Entry) -> Result<Vec<u8>>;
    /// A file's object id in git, where that is not the id that it is listed with.
    fn object_id(&self, _file: &Entry) -> Option<String> {
        None
    }
}

#[derive(Clone)]
pub struct Tree {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) root: Entry,
}

impl Tree {
    pub(crate) fn new(store: Arc<dyn Store>, root_id: String) -> Self {
        Self { store, root: Entry { path: String::new(), kind: EntryKind::Folder, id: root_id } }
    }

    /// Equal for equal content. A folder on disk has none.
    pub fn id(&self) -> Option<&str> {
        Some(self.root.id.as_str()).filter(|id| !id.is_empty())
    }

    /// The file or folder that `path` leads to.
    pub fn find(&self, path: &str) -> Result<Option<Entry>> {
        self.find_noting_links(path, &mut BTreeMap::new())
    }

    /// Like [`Self::find`], and adds each link on the way to `links`, with the path where it ends.
    pub fn find_noting_links(&self, path: &str, links: &mut BTreeMap<String, String>) -> Result<Option<Entry>> {
        let mut stack = Vec::new();
        let found = self.walk(&mut stack, path, path, links, &mut 0)?;
        Ok(found.then(|| stack.pop().unwrap_or_else(|| self.root.clone())))
    }

    /// Follows `path` and updates `stack`, the entries from the root down. False if there is no such path.
    fn walk(
        &self,
        stack: &mut Vec<Entry>,
        path: &str,
        asked: &str,
        links: &mut BTreeMap<String, String>,
        followed: &mut usize,
    ) -> Result<bool> {
        let leaves = |followed: usize| {
            let how = if followed == 0 { "is" } else { "leads through a symbolic link to a place" };
            refused(format!("{asked} {how} outside the repository. Use a relative path that stays inside it"))
        };
        if path.starts_with('/') {
            return Err(leaves(*followed));
        }
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let folder = stack.last().unwrap_or(&self.root);
            if folder.kind != EntryKind::Folder {
                return Ok(false);
            }
            if name == ".." {
                stack.pop().ok_or_else(|| leaves(*followed))?;
                continue;
            }
            let Some((kind, id)) = self.store.list(folder)?.get(name).cloned() else { return Ok(false) };
            let mut entry = Entry { path: join_path(&folder.path, name), kind, id };
            if let Some(id) = self.store.object_id(&entry) {
                entry.id = id;
            }
            refuse_unreadable(&entry, name)?;
            if kind != EntryKind::Link {
                stack.push(entry);
                continue;
            }
            *followed += 1;
            if *followed > MAX_LINKS {
                return Err(refused(format!("{asked} leads into a loop of symbolic links. Remove one of them")));
            }
            let target = String::from_utf8_lossy(&self.store.read(&entry)?).into_owned();
            if !self.walk(stack, &target, asked, links, followed)? {
                return Ok(false);
            }
            links.insert(entry.path, stack.last().unwrap_or(&self.root).path.clone());
        }
        Ok(true)
    }

    /// The names in a folder, in order, with their kinds. Links are not followed.
    pub fn list(&self, folder: &Entry) -> Result<Vec<(String, EntryKind)>> {
        Ok(self.store.list(folder)?.iter().map(|(name, (kind, _))| (name.clone(), *kind)).collect())
    }

    pub fn read(&self, file: &Entry) -> Result<Vec<u8>> {
        let content = self.store.read(file)?;
        if content.starts_with(LFS_POINTER) {
            let advice = "ksync does not fetch from Git LFS: commit the file itself";
            return Err(refused(format!("{} is a Git LFS pointer. {advice}", file.path)));
        }
        Ok(content)
    }

    /// The file at `path`, which must exist.
    pub fn file(&self, path: &str) -> Result<Entry> {
        self.find(path)?.filter(|entry| entry.kind == EntryKind::File).ok_or_else(|| {
            let message = format!("there is no file {path}. Paths are relative to the repository's root");
            Failure::new(reason::PATH_NOT_FOUND, message)
        })
    }
}

fn refuse_unreadable(entry: &Entry, name: &str) -> Result<()> {
    let path = &entry.path;
    if name == RESERVED_NAME {
        Err(refused(format!("{path} has a reserved name. Rename it")))
    } else if entry.kind == EntryKind::Submodule {
        Err(refused(format!("{path} is a git submodule that is not checked out. Run `git submodule update --init`")))
    } else {
        Ok(())
    }
}

/// The id that a file has in git. Ids go into the desired-state hash, so they must not depend on where a file lies.
pub(crate) fn blob_id(content: &[u8]) -> Option<String> {
    Some(git2::Oid::hash_object(git2::ObjectType::Blob, content).ok()?.to_string())
}

pub(crate) fn too_large(path: &str) -> Failure {
    refused(format!("{path} is larger than {} MiB. Split it", MAX_FILE_BYTES >> 20))
}

fn refused(message: String) -> Failure {
    Failure::new(reason::PATH_REFUSED, message)
}

/// `relative` as seen from `folder`, without `.` and without the `..` that can be dropped.
pub fn join_path(folder: &str, relative: &str) -> String {
    if relative.starts_with('/') {
        return relative.to_owned();
    }
    let mut names = Vec::new();
    for name in folder.split('/').chain(relative.split('/')) {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.join("/")
}

pub fn parent_path(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}
