//! A tree in which git's submodules are folders.

use std::collections::BTreeMap;
use std::sync::Arc;

use ksync_api::{Failure, reason};
use parking_lot::Mutex;

use crate::tree::{Listing, Store};
use crate::{Entry, EntryKind, Remote, RemoteCache, Result, Tree, join_path};

/// Before the commit, in the id of a submodule's folder.
const MARK: &str = "submodule ";
const MAX_DEPTH: usize = 8;

#[derive(Clone)]
struct Module {
    tree: Tree,
    /// What the relative addresses of its own submodules start from.
    url: String,
    depth: usize,
}

struct WithSubmodules {
    remotes: Arc<dyn RemoteCache>,
    /// By path. The root is one of them.
    modules: Mutex<BTreeMap<String, Module>>,
}

impl Tree {
    /// A submodule is asked for when something reads inside it. `url` is the address of this tree's repository.
    #[must_use]
    pub fn with_submodules(&self, url: &str, remotes: Arc<dyn RemoteCache>) -> Self {
        let root = Module { tree: self.clone(), url: url.to_owned(), depth: 0 };
        let modules = Mutex::new([(String::new(), root)].into());
        Self::new(Arc::new(WithSubmodules { remotes, modules }), self.root.id.clone())
    }
}

impl WithSubmodules {
    /// The innermost module that holds the entry, and the entry as that one sees it.
    fn locate(&self, entry: &Entry) -> Option<(Module, Entry)> {
        self.modules.lock().iter().rev().find_map(|(path, module)| {
            let inside = match entry.path.strip_prefix(path)? {
                "" => module.tree.root.clone(),
                rest => {
                    Entry { path: if path.is_empty() { rest } else { rest.strip_prefix('/')? }.into(), ..entry.clone() }
                }
            };
            Some((module.clone(), inside))
        })
    }

    fn open(&self, entry: &Entry) -> Result<(Module, Entry)> {
        let refused =
            |problem: &str| Failure::new(reason::PATH_REFUSED, format!("the submodule {} {problem}", entry.path));
        let (parent, inside) = self.locate(entry).ok_or_else(|| refused("is in no repository"))?;
        let Some(commit) = inside.id.strip_prefix(MARK) else { return Ok((parent, inside)) };
        if parent.depth >= MAX_DEPTH {
            return Err(refused(&format!("is nested more than {MAX_DEPTH} deep. Flatten the repositories")));
        }
        let list = parent.tree.find(".gitmodules")?.filter(|file| file.kind == EntryKind::File);
        let list = list.map(|file| parent.tree.read(&file)).transpose()?.unwrap_or_default();
        let url = url_of(&list, &inside.path)
            .ok_or_else(|| refused("has no url in .gitmodules. Add it, or remove the submodule"))?;
        let url = resolved(&parent.url, &url)
            .ok_or_else(|| refused("has a relative url, and its repository's is not known here"))?;
        let fetched = self.remotes.get(&Remote::Git { url: url.clone(), revision: commit.to_owned() });
        let in_module =
            |failure: Failure| Failure { message: format!("submodule {}: {}", entry.path, failure.message), ..failure };
        let module = Module { tree: fetched.map_err(in_module)?.files()?, url, depth: parent.depth + 1 };
        self.modules.lock().insert(entry.path.clone(), module.clone());
        Ok((module.clone(), module.tree.root))
    }
}

impl Store for WithSubmodules {
    fn list(&self, folder: &Entry) -> Result<Arc<Listing>> {
        let (module, inside) = self.open(folder)?;
        let mut listing = module.tree.store.list(&inside)?;
        // One on disk has no commit, and stays refused.
        let is_module =
            |(kind, id): &(EntryKind, String)| *kind == EntryKind::Submodule && id.len() == 40 && !id.contains('-');
        if listing.values().any(is_module) {
            for entry in Arc::make_mut(&mut listing).values_mut().filter(|entry| is_module(entry)) {
                *entry = (EntryKind::Folder, format!("{MARK}{}", entry.1));
            }
        }
        Ok(listing)
    }

    fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        self.open(entry).and_then(|(module, inside)| module.tree.store.read(&inside))
    }

    fn object_id(&self, file: &Entry) -> Option<String> {
        self.locate(file).and_then(|(module, inside)| module.tree.store.object_id(&inside))
    }
}

/// The url that a `.gitmodules` gives the submodule at `path`.
pub(crate) fn url_of(list: &[u8], path: &str) -> Option<String> {
    let text = format!("\n{}", String::from_utf8_lossy(list));
    text.split("[submodule").find_map(|section| {
        let entries = || section.lines().filter_map(|line| line.split_once('='));
        let entry = |key: &str| {
            let (_, value) = entries().rfind(|(own, _)| own.trim().eq_ignore_ascii_case(key))?;
            Some(value.trim().trim_matches('"'))
        };
        entry("url").filter(|_| entry("path").is_some_and(|own| join_path("", own) == path)).map(str::to_owned)
    })
}

/// A relative address starts from that of the repository itself, as if that were a folder.
fn resolved(base: &str, url: &str) -> Option<String> {
    if !url.starts_with("./") && !url.starts_with("../") {
        return Some(url.to_owned());
    }
    let start = match base.find("://") {
        Some(scheme) => scheme + 4 + base[scheme + 3..].find('/')?,
        None => base.find(':')? + 1,
    };
    let root = if base[start..].starts_with('/') { "/" } else { "" };
    Some(format!("{}{root}{}", &base[..start], join_path(&base[start..], url)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_starts_from_that_of_the_repository() {
        for (base, url, expected) in [
            ("https://git.example/team/app.git", "../lib.git", Some("https://git.example/team/lib.git")),
            ("git@git.example:team/app", "../../ops/lib", Some("git@git.example:ops/lib")),
            ("ssh://git.example:22/app/", "./lib", Some("ssh://git.example:22/app/lib")),
            ("", "https://other.example/lib", Some("https://other.example/lib")),
            ("", "../lib", None),
        ] {
            assert_eq!(resolved(base, url).as_deref(), expected);
        }
    }

    #[test]
    fn a_submodule_is_found_by_its_path_and_not_by_its_name() {
        let list = b"[submodule \"a\"]\r\n\turl = one\r\n\tpath = \"vendor/b\"\r\n[submodule \"vendor/b\"]\n path=c\n url=two\n";
        assert_eq!(
            ["vendor/b", "c", "a"].map(|path| url_of(list, path)),
            [Some("one".into()), Some("two".into()), None]
        );
    }
}
