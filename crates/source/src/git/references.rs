//! The branches and tags that a remote has listed, whether or not their commits were downloaded.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use git2::{Oid, Remote};

use super::objects::damaged;
use crate::{Pick, Result, disk};

pub(super) const FILE: &str = "listed-references";
const HEAD: &str = "HEAD";
const TAGS: &str = "refs/tags/";
const SHORTEST_ID: usize = 7;
const FULL_ID: usize = 40;

#[derive(Clone, Default, PartialEq)]
pub(super) struct References {
    /// An annotated tag has the id of its commit.
    pub(super) ids: BTreeMap<String, Oid>,
    /// The name that HEAD leads to.
    pub(super) default_branch: String,
}

impl References {
    /// Large hosts list a reference for each pull request, so others than branches and tags count only if `picks` name them.
    pub(super) fn listed_by(remote: &Remote<'_>, picks: &[Pick]) -> std::result::Result<Self, git2::Error> {
        let named: Vec<_> = picks.iter().flat_map(full_names).collect();
        let mut ids = BTreeMap::new();
        // The commit of a tag follows the tag itself, and replaces it here.
        for head in remote.list()? {
            let name = head.name().trim_end_matches("^{}");
            if name == HEAD
                || name.starts_with("refs/heads/")
                || name.starts_with(TAGS)
                || named.iter().any(|one| one == name)
            {
                ids.insert(name.to_owned(), head.oid());
            }
        }
        let default_branch = remote.default_branch().map(|name| String::from_utf8_lossy(&name).into_owned());
        Ok(Self { ids, default_branch: default_branch.unwrap_or_default() })
    }

    pub(super) fn read(folder: &Path) -> Result<Self> {
        let read = |text: String| {
            let mut lines = text.lines();
            let default_branch = lines.next()?.strip_prefix("default ")?.to_owned();
            let ids =
                lines.map(|line| line.split_once(' ').and_then(|(id, name)| Some((name.to_owned(), id.parse().ok()?))));
            Some(Self { ids: ids.collect::<Option<_>>()?, default_branch })
        };
        let found = fs::read_to_string(folder.join(FILE)).ok().and_then(read);
        found.ok_or_else(|| damaged(git2::Error::from_str("the list of references is unreadable")))
    }

    pub(super) fn text(&self) -> String {
        let lines = self.ids.iter().map(|(name, id)| format!("{id} {name}\n"));
        [format!("default {}\n", self.default_branch)].into_iter().chain(lines).collect()
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        disk::write(&folder.join(FILE), self.text().as_bytes())
    }

    /// Each reference that `pick` could mean, the likeliest first.
    pub(super) fn meanings(&self, pick: &Pick) -> Result<Vec<(String, Oid)>> {
        let mut names = full_names(pick);
        if let Pick::Range(range) = pick {
            let tags = self.ids.keys().filter_map(|name| name.strip_prefix(TAGS));
            names.extend(Pick::read_range(range)?.highest(tags).map(|tag| format!("{TAGS}{tag}")));
        }
        Ok(names.into_iter().filter_map(|name| self.ids.get(&name).map(|id| (name, *id))).collect())
    }
}

fn full_names(pick: &Pick) -> Vec<String> {
    match pick {
        Pick::Default => vec![HEAD.to_owned()],
        // A branch that is named like a commit must not be used in its place.
        Pick::Name(id) if is_full_id(id) => Vec::new(),
        // Nor must one that is named refs/tags/v1.
        Pick::Name(name) if name.starts_with("refs/") => vec![name.clone()],
        Pick::Name(name) => ["refs/heads/", TAGS, "refs/"].map(|prefix| format!("{prefix}{name}")).into(),
        Pick::Range(_) => Vec::new(),
    }
}

pub(super) fn is_id(text: &str) -> bool {
    (SHORTEST_ID..=FULL_ID).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn is_full_id(text: &str) -> bool {
    text.len() == FULL_ID && is_id(text)
}
