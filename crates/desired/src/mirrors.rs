//! Which mirror each Repository reads. Those with the same address and the same credentials share one, and its fetches.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Instant;

use ksync_api::{Failure, Repository};
use ksync_plan::Owner as Name;
use ksync_source::{AllowedHosts, GitAddress, Mirror, Pick, SecretEntries};
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::error::{Result, SourceError};
use crate::off_runtime::{lengthy, on_own_thread};

/// Which fetches of other Repositories may answer a poll.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Those that begin after the poll. This is for a push or a refresh.
    Latest,
    /// Also those that have begun since the one that answered the Repository's last poll.
    Routine,
}

pub struct Fetched {
    /// When the fetch began.
    pub started: Instant,
    /// Whether a branch or tag has changed since the Repository's last poll, or the cache was rebuilt.
    pub has_changed: bool,
    /// The other Repositories that have yet to hear of a change which this poll has fetched.
    pub uninformed: Vec<Name>,
}

pub(crate) struct Mirrors {
    folder: PathBuf,
    hosts: AllowedHosts,
    /// By folder.
    remotes: Mutex<HashMap<PathBuf, Weak<Remote>>>,
    readers: Mutex<HashMap<Name, Reader>>,
}

struct Remote {
    mirror: Arc<Mirror>,
    /// Locked while a fetch runs.
    last_fetch: tokio::sync::Mutex<Option<Fetch>>,
}

#[derive(Clone)]
struct Fetch {
    started: Instant,
    /// With the name of the Secret, which the message may give.
    failure: Option<(String, Failure)>,
    /// How many fetches have changed the mirror.
    changes: u64,
}

#[derive(Clone)]
struct Reader {
    /// The Repository's UID, its Secret's name and its address.
    made_for: [String; 3],
    remote: Arc<Remote>,
    /// The fetch that has answered its last poll.
    seen: Option<Fetch>,
}

pub(crate) fn name_of(repository: &Repository) -> Name {
    Name::new(&repository.namespace().unwrap_or_default(), &repository.name_any())
}

fn identity(repository: &Repository) -> [String; 3] {
    let git = &repository.spec.git;
    let secret = git.auth.as_ref().map(|auth| auth.secret_ref.name.clone());
    [repository.uid().unwrap_or_default(), secret.unwrap_or_default(), git.url.clone()]
}

impl Mirrors {
    pub(crate) fn new(folder: PathBuf, hosts: AllowedHosts) -> Self {
        Self { folder, hosts, remotes: Mutex::default(), readers: Mutex::default() }
    }

    /// `None` until the Repository has been used with its present spec.
    pub(crate) fn of(&self, repository: &Repository) -> Option<Arc<Mirror>> {
        self.reader(repository).map(|reader| reader.remote.mirror.clone())
    }

    pub(crate) fn open(&self, repository: &Repository, secret: &SecretEntries) -> Result<Arc<Mirror>> {
        let remote = self.remote(repository, &secret.digest())?;
        self.assign(repository, &remote, None);
        Ok(remote.mirror.clone())
    }

    pub(crate) async fn fetch(
        &self,
        repository: &Repository,
        secret: SecretEntries,
        freshness: Freshness,
    ) -> Result<Fetched> {
        let (asked, remote) = (Instant::now(), self.remote(repository, &secret.digest())?);
        let (same, other) = match self.reader(repository) {
            Some(reader) if Arc::ptr_eq(&reader.remote, &remote) => (Some(reader), None),
            other => (None, other),
        };
        let seen = same.and_then(|reader| reader.seen);
        let answers = |fetch: &&Fetch| {
            let is_unseen = freshness == Freshness::Routine && seen.iter().any(|seen| seen.started < fetch.started);
            (fetch.started >= asked || is_unseen) && fetch.failure.iter().all(|(name, _)| name == secret.name())
        };
        let mut last = remote.last_fetch.lock().await;
        let changes = last.as_ref().map_or(0, |fetch| fetch.changes);
        let fetch = match last.as_ref().filter(answers) {
            Some(shared) => shared.clone(),
            None => {
                // A new token must not cost a whole clone. Without one, the old mirror may hold more than is public.
                let seed =
                    other.as_ref().filter(|_| secret.iter().next().is_some()).map(|old| old.remote.mirror.clone());
                let (started, mirror, name) = (Instant::now(), remote.mirror.clone(), secret.name().to_owned());
                let fetched = on_own_thread(move || mirror.fetch_like(seed.as_deref(), &secret)).await;
                let changes = changes + u64::from(fetched == Ok(true));
                last.insert(Fetch { started, failure: fetched.err().map(|failure| (name, failure)), changes }).clone()
            }
        };
        drop(last);
        if fetch.failure.is_some() && other.is_some() {
            self.detach(repository).await?;
        } else {
            self.assign(repository, &remote, Some(fetch.clone()));
        }
        if let Some((_, failure)) = fetch.failure {
            return Err(SourceError::Failed(failure));
        }
        let (own, readers) = (name_of(repository), self.readers.lock());
        let sharing = readers.iter().filter(|(name, reader)| **name != own && Arc::ptr_eq(&reader.remote, &remote));
        Ok(Fetched {
            started: fetch.started,
            has_changed: seen.is_none_or(|seen| seen.changes != fetch.changes),
            uninformed: sharing.filter(|_| fetch.changes != changes).map(|(name, _)| name.clone()).collect(),
        })
    }

    /// For a Repository that has lost its credentials. It keeps a copy of what it had, and gets nothing newer.
    pub(crate) async fn detach(&self, repository: &Repository) -> Result<()> {
        let own = self.remote(repository, &identity(repository)[0])?;
        if let Some(shared) = self.reader(repository).filter(|reader| !Arc::ptr_eq(&reader.remote, &own)) {
            let (copy, original) = (own.mirror.clone(), shared.remote.mirror.clone());
            // Without the copy, reads fail as they do with an empty cache.
            let _ = lengthy(move || copy.copy_from(&original)).await;
            self.assign(repository, &own, None);
        }
        Ok(())
    }

    /// The Repository was deleted.
    pub(crate) fn forget(&self, repository: &Name) {
        let old = self.readers.lock().remove(repository);
        self.release(old);
    }

    fn reader(&self, repository: &Repository) -> Option<Reader> {
        self.readers.lock().get(&name_of(repository)).filter(|reader| reader.made_for == identity(repository)).cloned()
    }

    fn remote(&self, repository: &Repository, owner: &str) -> Result<Arc<Remote>> {
        let address = GitAddress::parse(&repository.spec.git.url).map_err(Failure::from)?;
        let mirror = Mirror::new(&self.folder, &[owner], address).restricted_to(self.hosts.clone());
        let (pick, mut remotes) = (Pick::of(&repository.spec, None), self.remotes.lock());
        if let Some(known) = remotes.get(mirror.folder()).and_then(Weak::upgrade) {
            known.mirror.follow(&pick);
            return Ok(known);
        }
        mirror.follow(&pick);
        let remote = Arc::new(Remote { mirror: Arc::new(mirror), last_fetch: None.into() });
        remotes.retain(|_, other| other.strong_count() > 0);
        remotes.insert(remote.mirror.folder().to_owned(), Arc::downgrade(&remote));
        Ok(remote)
    }

    fn assign(&self, repository: &Repository, remote: &Arc<Remote>, seen: Option<Fetch>) {
        let reader = Reader { made_for: identity(repository), remote: remote.clone(), seen };
        let old = self.readers.lock().insert(name_of(repository), reader);
        self.release(old);
    }

    /// Deletes a mirror that no Repository reads any more.
    fn release(&self, old: Option<Reader>) {
        let Some(Reader { remote, .. }) = old else { return };
        if self.readers.lock().values().all(|reader| !Arc::ptr_eq(&reader.remote, &remote)) {
            tokio::task::spawn_blocking(move || remote.mirror.delete());
        }
    }
}
