//! A copy of one remote.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use git2::{ObjectType, Oid, Repository};
use ksync_api::{Failure, reason};
use parking_lot::Mutex;

use super::download::{self, REMOTE_HEAD};
use super::objects::{Objects, References, damaged};
use super::signature::Signers;
use super::transport::{self, Limits, Session};
use super::{GitAddress, History};
use crate::{AllowedHosts, Result, SecretEntries, Tree, disk, http};

const LIMITS: Limits = Limits { time: Duration::from_secs(300), bytes: 2 << 30 };
/// Each fetch adds a pack and libgit2 never merges them, so above this number the copy is fetched again.
const MAX_PACKS: usize = 500;
const SHORTEST_ID: usize = 7;
const FULL_ID: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub id: String,
    pub subject: String,
    pub author: String,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
}

impl Commit {
    pub(super) fn of(commit: &git2::Commit<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).chars().take(200).collect();
        let (subject, author) = (text(commit.summary_bytes().unwrap_or_default()), text(commit.author().name_bytes()));
        Self { id: commit.id().to_string(), subject, author, time: commit.time().seconds() }
    }
}

/// The branches and tags of a remote, with their history. Reads still work while a fetch runs or hangs.
pub struct Mirror {
    folder: PathBuf,
    address: GitAddress,
    hosts: AllowedHosts,
    limits: Limits,
    fetching: Mutex<()>,
    /// Never held across the network.
    copy: Mutex<Option<Arc<Copy>>>,
    rebuilds: AtomicU64,
}

struct Copy {
    objects: Arc<Objects>,
    references: References,
}

impl Mirror {
    /// A mirror in a folder of `cache`. Two share it only if they have the same `owner` and address.
    pub fn new(cache: &Path, owner: &[&str], address: GitAddress) -> Self {
        transport::register();
        let folder = cache.join(disk::name_for(&[owner, &[address.url.as_str(), &address.path]].concat()));
        let hosts = AllowedHosts::default();
        let (fetching, copy, rebuilds) = Default::default();
        Self { folder, address, hosts, limits: LIMITS, fetching, copy, rebuilds }
    }

    pub fn address(&self) -> &GitAddress {
        &self.address
    }

    /// The same only for mirrors of one owner and address.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How often the copy has been fetched from scratch.
    pub fn rebuilds(&self) -> u64 {
        self.rebuilds.load(Ordering::SeqCst)
    }

    pub fn restricted_to(self, hosts: AllowedHosts) -> Self {
        Self { hosts, ..self }
    }

    /// Replaces the default limits for one fetch, 5 minutes and 2 GiB.
    pub fn with_limits(self, time: Duration, bytes: u64) -> Self {
        Self { limits: Limits { time, bytes }, ..self }
    }

    /// Whether a branch or tag changed, or the copy was rebuilt. A failure leaves the copy as it was.
    pub fn fetch(&self, secret: &SecretEntries) -> Result<bool> {
        self.fetch_like(None, secret)
    }

    /// The same, but a first fetch downloads only what `seed` lacks.
    pub fn fetch_like(&self, seed: Option<&Self>, secret: &SecretEntries) -> Result<bool> {
        let _lock = self.fetching.lock();
        let session = Session::new(&self.address, secret, &self.hosts, self.limits)?;
        if let (Ok(before), Ok(repository)) = (self.copy(), Repository::open_bare(&self.folder))
            && !self.is_too_large()
        {
            disk::mark_used(&self.folder);
            let updated = session.run(|| download::branches_and_tags(&repository, &session))?;
            drop(repository);
            match updated.map_err(damaged).and_then(|()| self.open()) {
                Ok(after) if after.references == before.references => return Ok(false),
                // A handle keeps every pack and folder that it has read, so an old one would grow with each commit.
                Ok(after) => {
                    *self.copy.lock() = Some(after);
                    return Ok(true);
                }
                Err(_) => {}
            }
        }
        self.replace(&session, seed).map(|()| true)
    }

    /// Becomes what `original` is now.
    pub fn copy_from(&self, original: &Self) -> Result<()> {
        let _lock = self.fetching.lock();
        let fresh = self.fresh_folder()?;
        original.link_into(&fresh).map_err(|error| disk::unwritable(&error))?;
        self.take_over(&fresh)
    }

    /// Rebuilds the copy after a read has failed as `CacheDamaged`, unless that has happened since.
    /// `rebuilds` is the count from before that read.
    pub fn repair(&self, secret: &SecretEntries, rebuilds: u64) -> Result<()> {
        let _lock = self.fetching.lock();
        if self.rebuilds() != rebuilds {
            return Ok(());
        }
        self.replace(&Session::new(&self.address, secret, &self.hosts, self.limits)?, None)
    }

    /// Tries to get a commit that is no longer reachable from a branch or tag.
    pub fn fetch_commit(&self, secret: &SecretEntries, id: &str) -> Result<()> {
        if id.len() != FULL_ID || !is_id(id) {
            return Err(self.not_found(id));
        }
        let _lock = self.fetching.lock();
        let session = Session::new(&self.address, secret, &self.hosts, self.limits)?;
        let repository = Repository::open_bare(&self.folder).map_err(damaged)?;
        session.run(|| download::commit(&repository, &session, id))?.map_err(|_| self.not_found(id))
    }

    pub fn delete(&self) {
        let _lock = self.fetching.lock();
        *self.copy.lock() = None;
        let _ = fs::remove_dir_all(&self.folder);
    }

    /// The commit that a branch, a tag or an id names; for `None`, that of the remote's HEAD.
    pub fn resolve(&self, revision: Option<&str>) -> Result<Commit> {
        let copy = self.copy()?;
        let id = self.commit_id(&copy, revision.map(str::trim).filter(|name| !matches!(*name, "" | "HEAD")))?;
        let repository = copy.objects.repository.lock();
        Ok(Commit::of(&repository.find_commit(id).map_err(damaged)?))
    }

    /// The history has its own repository handle, so that a long walk does not block renders.
    pub fn history(&self, commit: &str) -> Result<History> {
        let id = self.commit_id(&*self.copy()?, Some(commit))?;
        Ok(History::new(Repository::open_bare(&self.folder).map_err(damaged)?, id))
    }

    /// Fails unless one of the public keys in `signers` has signed the commit.
    pub fn verify(&self, commit: &str, signers: &SecretEntries) -> Result<()> {
        let (keys, copy) = (Signers::of(signers)?, self.copy()?);
        let id = self.commit_id(&copy, Some(commit))?;
        let extracted = copy.objects.repository.lock().extract_signature(&id, None);
        let verdict = match extracted {
            Ok((signature, signed)) => keys.check(&signature, &signed),
            Err(error) if error.class() == git2::ErrorClass::Object => Err("is not signed".to_owned()),
            Err(error) => return Err(damaged(error)),
        };
        verdict.map_err(|problem| {
            let message =
                format!("commit {id} {problem}. Push one that is signed by a key in Secret {}", signers.name());
            Failure::new(reason::UNTRUSTED_COMMIT, message)
        })
    }

    pub fn tree(&self, commit: &str) -> Result<Tree> {
        let copy = self.copy()?;
        let id = self.commit_id(&copy, Some(commit))?;
        let root = copy.objects.repository.lock().find_commit(id).map_err(damaged)?.tree_id();
        Ok(Tree::new(copy.objects.clone(), root.to_string()))
    }

    fn commit_id(&self, copy: &Copy, revision: Option<&str>) -> Result<Oid> {
        let names = match revision {
            None => vec![REMOTE_HEAD.to_owned()],
            // A branch that is named like a commit must not be used in its place.
            Some(id) if id.len() == FULL_ID && is_id(id) => Vec::new(),
            // Nor must one that is named refs/tags/v1.
            Some(name) if name.starts_with("refs/") => vec![name.to_owned()],
            Some(name) => ["refs/heads/", "refs/tags/", "refs/", ""].map(|prefix| format!("{prefix}{name}")).into(),
        };
        let mut meanings = Vec::new();
        for (name, target) in names.iter().filter_map(|name| Some((name, copy.references.get(name)?))) {
            let repository = copy.objects.repository.lock();
            let commit = repository.find_object(*target, None).map_err(damaged)?.peel(ObjectType::Commit);
            meanings.push((name.clone(), commit.map_err(|_| self.not_found(revision.unwrap_or("HEAD")))?.id()));
        }
        if let Some((first, commit)) = meanings.first().cloned() {
            let revision = revision.unwrap_or_default();
            let by_id = is_id(revision).then(|| copy.objects.commit_by_prefix(revision)).transpose()?.flatten();
            meanings.extend(by_id.map(|id| (id.to_string(), id)));
            let Some((other, _)) = meanings.iter().find(|(_, other)| *other != commit) else { return Ok(commit) };
            let message =
                format!("{revision:?} names two different commits in {}. Write {first} or {other}", self.address);
            return Err(Failure::new(reason::AMBIGUOUS_REVISION, message));
        }
        let Some(revision) = revision else {
            let advice = match copy.references.is_empty() {
                true => "has no commits. Push one",
                false => "has no default branch (HEAD). Set spec.git.revision to a branch, tag or commit",
            };
            return Err(Failure::new(reason::REVISION_NOT_FOUND, format!("{} {advice}", self.address)));
        };
        match is_id(revision).then(|| copy.objects.commit_by_prefix(revision)).transpose()?.flatten() {
            Some(id) => Ok(id),
            None if !self.is_intact(copy) => {
                Err(damaged(git2::Error::from_str("a branch or tag points to a missing object")))
            }
            None => Err(self.not_found(revision)),
        }
    }

    fn is_intact(&self, copy: &Copy) -> bool {
        let Ok(repository) = Repository::open_bare(&self.folder) else { return false };
        repository.odb().is_ok_and(|database| copy.references.values().all(|id| database.exists(*id)))
    }

    fn not_found(&self, revision: &str) -> Failure {
        let message =
            format!("{} has no branch, tag or commit {revision:?}. Check its spelling, or push it", self.address);
        Failure::new(reason::REVISION_NOT_FOUND, message)
    }

    fn copy(&self) -> Result<Arc<Copy>> {
        let mut copy = self.copy.lock();
        match &*copy {
            Some(copy) => Ok(copy.clone()),
            None => Ok(copy.insert(self.open()?).clone()),
        }
    }

    fn open(&self) -> Result<Arc<Copy>> {
        let objects = Arc::new(Objects::open(&self.folder)?);
        Ok(Arc::new(Copy { references: objects.references()?, objects }))
    }

    fn is_too_large(&self) -> bool {
        let packs = self.folder.join("objects/pack");
        // Each pack has an index file too.
        fs::read_dir(&packs).is_ok_and(|files| files.count() / 2 > MAX_PACKS)
            || disk::size_of(&packs) > 2 * self.limits.bytes
    }

    /// Fetches everything into a new folder, which then replaces the old one.
    fn replace(&self, session: &Arc<Session>, seed: Option<&Self>) -> Result<()> {
        let mut fresh = self.fresh_folder()?;
        if seed.is_some_and(|seed| seed.link_into(&fresh).is_err()) {
            fresh = self.fresh_folder()?;
        }
        let fetched = session.run(|| download::branches_and_tags(&download::create(&fresh)?, session));
        let failed = |error: git2::Error| http::failed(&self.address.url, error.message().trim());
        if let Err(failure) = fetched.and_then(|fetched| fetched.map_err(failed)) {
            let _ = fs::remove_dir_all(&fresh);
            return Err(failure);
        }
        self.take_over(&fresh)
    }

    fn fresh_folder(&self) -> Result<PathBuf> {
        let fresh = self.folder.with_extension("new");
        let _ = fs::remove_dir_all(&fresh);
        fs::create_dir_all(&fresh).map_err(|error| disk::unwritable(&error))?;
        Ok(fresh)
    }

    /// The references come first, so that a fetch meanwhile leaves none without its objects.
    fn link_into(&self, folder: &Path) -> std::io::Result<()> {
        let link = |name: &str| disk::link_tree(&self.folder.join(name), &folder.join(name));
        ["HEAD", "config", "refs", "objects"].into_iter().try_for_each(link)
    }

    fn take_over(&self, fresh: &Path) -> Result<()> {
        let mut copy = self.copy.lock();
        let _ = fs::remove_dir_all(&self.folder);
        fs::rename(fresh, &self.folder).map_err(|error| disk::unwritable(&error))?;
        *copy = Some(self.open()?);
        self.rebuilds.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }
}

fn is_id(text: &str) -> bool {
    (SHORTEST_ID..=FULL_ID).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
