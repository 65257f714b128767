//! The commits of a checkout on this machine.

use std::path::Path;
use std::sync::Arc;

use git2::Repository;
use ksync_api::{Failure, reason};

use super::Commit;
use super::objects::Objects;
use crate::{Result, Tree};

/// The address of the remote `origin` of the checkout at `root`.
pub fn origin_of(root: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(Repository::open(root).ok()?.find_remote("origin").ok()?.url_bytes()).into_owned())
}

impl Tree {
    /// The commit that `revision` names in the checkout at `root`, as git would read it: `HEAD~2`, `origin/main`.
    pub fn of_checkout(root: &Path, revision: &str) -> Result<(Commit, Self)> {
        let not_found =
            |problem: String| Failure::new(reason::REVISION_NOT_FOUND, format!("{} {problem}", root.display()));
        let repository = Repository::open(root)
            .map_err(|error| not_found(format!("cannot be read as a git checkout: {}", error.message())))?;
        let (commit, tree) = {
            let commit =
                repository.revparse_single(revision).and_then(|object| object.peel_to_commit()).map_err(|_| {
                    not_found(format!("has no branch, tag or commit {revision:?}. Check its spelling, or fetch it"))
                })?;
            (Commit::of(&commit), commit.tree_id().to_string())
        };
        Ok((commit, Self::new(Arc::new(Objects::of(repository)), tree)))
    }
}
