//! Brings a bare repository up to date with its remote.

use std::path::Path;
use std::sync::Arc;

use git2::{AutotagOption, Direction, FetchOptions, RemoteCallbacks, RemoteUpdateFlags, Repository};

use super::transport::{self, Session};

const REFSPECS: [&str; 2] = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
/// Names the remote's default branch. It is absent when the remote has none.
pub(super) const REMOTE_HEAD: &str = "refs/remote-head";

pub(super) fn create(path: &Path) -> Result<Repository, git2::Error> {
    Repository::init_opts(path, git2::RepositoryInitOptions::new().bare(true).external_template(false))
}

pub(super) fn branches_and_tags(repository: &Repository, session: &Arc<Session>) -> Result<(), git2::Error> {
    let mut remote = repository.remote_anonymous(transport::URL)?;
    remote.connect(Direction::Fetch)?;
    let head = remote.default_branch().ok().and_then(|name| String::from_utf8(name.to_vec()).ok());
    remote.download(&REFSPECS, Some(&mut options(session)))?;
    let _ = remote.disconnect();
    // First, so that a deleted branch `a` makes room for a new `a/b`.
    remote.prune(None)?;
    remote.update_tips(None, RemoteUpdateFlags::empty(), AutotagOption::None, None)?;

    let stored = repository.find_reference(REMOTE_HEAD).ok();
    match (head, stored) {
        (Some(head), Some(stored)) if stored.symbolic_target_bytes() == Some(head.as_bytes()) => Ok(()),
        (Some(head), _) => repository.reference_symbolic(REMOTE_HEAD, &head, true, "").map(drop),
        (None, Some(mut stored)) => stored.delete(),
        (None, None) => Ok(()),
    }
}

/// Asks for a commit that is not reachable from a branch or tag. Not every server allows that.
pub(super) fn commit(repository: &Repository, session: &Arc<Session>, id: &str) -> Result<(), git2::Error> {
    repository.remote_anonymous(transport::URL)?.download(&[id], Some(&mut options(session)))
}

fn options(session: &Arc<Session>) -> FetchOptions<'_> {
    let mut callbacks = RemoteCallbacks::new();
    // Indexing continues after the last byte has arrived.
    callbacks.transfer_progress(|_| session.check_deadline().is_ok());
    let mut options = FetchOptions::new();
    options.remote_callbacks(callbacks).download_tags(AutotagOption::None).update_fetchhead(false);
    options
}
