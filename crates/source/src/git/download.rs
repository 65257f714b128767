//! Downloads into a bare repository those commits of its remote that are in use.

use std::path::Path;
use std::sync::Arc;

use git2::{AutotagOption, Direction, FetchOptions, Oid, Remote, RemoteCallbacks, Repository, RepositoryOpenFlags};

use super::references::{References, is_full_id};
use super::transport::{self, Session};
use crate::{Pick, disk};

const EVERYTHING: [&str; 2] = ["refs/heads/*", "refs/tags/*"];
/// To git, this depth asks for all history.
const UNLIMITED: i32 = i32::MAX;

type Result<T> = std::result::Result<T, git2::Error>;

pub(super) fn create(path: &Path) -> Result<Repository> {
    Repository::init_opts(path, git2::RepositoryInitOptions::new().bare(true).external_template(false))
}

/// `Repository::open_bare` does not read where a shallow history ends, so walks would run into missing commits.
pub(super) fn open(path: &Path) -> Result<Repository> {
    let flags = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::BARE | RepositoryOpenFlags::NO_DOTGIT;
    Repository::open_ext(path, flags, std::iter::empty::<&Path>())
}

pub(super) struct Download<'a> {
    pub(super) repository: &'a Repository,
    pub(super) session: &'a Arc<Session>,
    /// How many commits of history the first download brings. Later ones bring what is new.
    pub(super) depth: i32,
}

impl Download<'_> {
    /// Lists the remote's references, and downloads those that `picks` mean.
    pub(super) fn references(&self, picks: &[Pick]) -> Result<References> {
        let mut remote = self.repository.remote_anonymous(transport::URL)?;
        remote.connect(Direction::Fetch)?;
        let listed = References::listed_by(&remote, picks)?;
        let mut wanted: Vec<_> = picks.iter().flat_map(|pick| listed.meanings(pick).unwrap_or_default()).collect();
        wanted.retain(|(_, id)| !self.has(*id));
        if !wanted.is_empty() {
            self.run(&mut remote, &Vec::from_iter(wanted.iter().map(|(name, _)| name.as_str())), self.first_depth()?)?;
        }
        let _ = remote.disconnect();
        wanted.iter().try_for_each(|(name, id)| self.keep(name, *id))?;
        Ok(listed)
    }

    /// Asks for one commit, which not every server allows. `id` may be abbreviated, and is then not asked for.
    pub(super) fn commit(&self, id: &str) -> Result<()> {
        if !is_full_id(id) {
            return Err(git2::Error::from_str("the id is abbreviated"));
        }
        self.run(&mut self.repository.remote_anonymous(transport::URL)?, &[id], self.first_depth()?)?;
        self.keep(id, id.parse()?)
    }

    /// For a commit that can be found in no other way.
    pub(super) fn everything(&self) -> Result<()> {
        let depth = if self.repository.is_shallow() { UNLIMITED } else { 0 };
        let refspecs = EVERYTHING.map(|names| format!("{names}:{names}"));
        self.run(
            &mut self.repository.remote_anonymous(transport::URL)?,
            &refspecs.each_ref().map(String::as_str),
            depth,
        )
    }

    fn has(&self, id: Oid) -> bool {
        self.repository.odb().is_ok_and(|objects| objects.exists(id))
    }

    /// libgit2 cannot negotiate a depth and common commits in one fetch over HTTP.
    fn first_depth(&self) -> Result<i32> {
        Ok(if self.repository.references()?.next().is_none() { self.depth } else { 0 })
    }

    /// The next download tells the server of the commits that have a reference here.
    fn keep(&self, name: &str, id: Oid) -> Result<()> {
        self.repository.reference(&format!("refs/kept/{}", disk::name_for(&[name])), id, true, "").map(drop)
    }

    fn run(&self, remote: &mut Remote<'_>, refspecs: &[&str], depth: i32) -> Result<()> {
        let mut callbacks = RemoteCallbacks::new();
        // Indexing continues after the last byte has arrived.
        callbacks.transfer_progress(|_| self.session.check_deadline().is_ok());
        let mut options = FetchOptions::new();
        options.remote_callbacks(callbacks).download_tags(AutotagOption::None).update_fetchhead(false).depth(depth);
        remote.download(refspecs, Some(&mut options))
    }
}
