//! A copy of one remote.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use git2::{ErrorCode, ObjectType, Oid, Repository};
use ksync_api::{Failure, reason};
use parking_lot::Mutex;

use super::download::{self, Download};
use super::objects::{Objects, damaged};
use super::references::{self, References, is_full_id, is_id};
use super::signature::Signers;
use super::transport::{self, Limits, Session};
use super::{GitAddress, History};
use crate::pick::Followed;
use crate::{AllowedHosts, Pick, Result, SecretEntries, Tree, disk, http};

const LIMITS: Limits = Limits { time: Duration::from_secs(300), bytes: 2 << 30 };
/// Each fetch adds a pack and libgit2 never merges them, so above this number the copy is fetched again.
const MAX_PACKS: usize = 500;
/// Blame follows a line at least this far back.
const HISTORY_DEPTH: i32 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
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

/// The branches and tags of a remote that are in use, with their recent history. Reads still work while a fetch runs or hangs.
pub struct Mirror {
    folder: PathBuf,
    address: GitAddress,
    hosts: AllowedHosts,
    limits: Limits,
    depth: i32,
    followed: Followed,
    fetching: Mutex<()>,
    /// Never held across the network.
    copy: Mutex<Option<Arc<Copy>>>,
    rebuilds: AtomicU64,
}

struct Copy {
    objects: Arc<Objects>,
    references: References,
    /// The ids that were looked for in all of the remote.
    searched: Mutex<HashSet<String>>,
}

impl Mirror {
    /// A mirror in a folder of `cache`. Two share it only if they have the same `owner` and address.
    pub fn new(cache: &Path, owner: &[&str], address: GitAddress) -> Self {
        transport::register();
        let folder = cache.join(disk::name_for(&[owner, &[address.url.as_str(), &address.path]].concat()));
        let hosts = AllowedHosts::default();
        let (followed, fetching, copy, rebuilds) = Default::default();
        Self { folder, address, hosts, limits: LIMITS, depth: HISTORY_DEPTH, followed, fetching, copy, rebuilds }
    }

    /// For files that nobody is blamed for.
    pub fn without_history(self) -> Self {
        Self { depth: 1, ..self }
    }

    /// The repository on disk with a session for it.
    pub(super) fn for_push(&self, secret: &SecretEntries) -> Result<(Repository, Arc<Session>)> {
        let repository = download::open(&self.folder).map_err(damaged)?;
        Ok((repository, Session::new(&self.address, secret, &self.hosts, self.limits)?))
    }

    /// Such as `refs/heads/main`. Empty if the remote has none.
    pub(super) fn default_branch(&self) -> Result<String> {
        Ok(self.copy()?.references.default_branch.clone())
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
        if let (Ok(before), Ok(repository)) = (self.copy(), download::open(&self.folder))
            && !self.is_too_large()
        {
            disk::mark_used(&self.folder);
            match self.update(&repository, &session)? {
                Ok(listed) if listed == before.references && self.folder.join(references::FILE).exists() => {
                    return Ok(false);
                }
                // A handle keeps every pack and folder that it has read, so an old one would grow with each commit.
                Ok(listed) => {
                    *self.copy.lock() = Some(listed.write(&self.folder).and_then(|()| self.open())?);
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

    /// Gets what [`Self::resolve`] lacks. No branch or tag moves by that, so the next fetch still reports every change.
    pub fn download(&self, secret: &SecretEntries, pick: &Pick) -> Result<()> {
        let _lock = self.fetching.lock();
        let session = Session::new(&self.address, secret, &self.hosts, self.limits)?;
        if self.copy().is_err() || download::open(&self.folder).is_err() {
            self.replace(&session, None)?;
        }
        let (copy, repository) = (self.copy()?, download::open(&self.folder).map_err(damaged)?);
        let download = Download { repository: &repository, session: &session, depth: self.depth };
        let failed = |error: git2::Error| http::failed(&self.address.url, error.message().trim());
        let is_pending = || self.commit_id(&copy, pick).is_err_and(|failure| failure.reason == reason::FETCH_PENDING);
        match pick {
            _ if !is_pending() => {}
            Pick::Name(id) if copy.references.meanings(pick)?.is_empty() => {
                if session.run(|| download.commit(id))?.is_err() {
                    session.run(|| download.everything())?.map_err(failed)?;
                }
                copy.searched.lock().insert(id.clone());
            }
            _ => drop(session.run(|| download.references(std::slice::from_ref(pick)))?.map_err(failed)?),
        }
        Ok(())
    }

    /// Equal for as long as the remote lists the same references.
    pub fn version(&self) -> String {
        self.copy().map(|copy| disk::name_for(&[&copy.references.text()])).unwrap_or_default()
    }

    pub fn delete(&self) {
        let _lock = self.fetching.lock();
        *self.copy.lock() = None;
        let _ = fs::remove_dir_all(&self.folder);
    }

    /// Has each fetch download this too, for as long as someone asks for it.
    pub fn follow(&self, pick: &Pick) {
        if !matches!(pick, Pick::Name(id) if is_full_id(id)) {
            self.followed.note(pick);
        }
    }

    /// Fails as `FetchPending` if that needs a [`Self::download`].
    pub fn resolve(&self, pick: impl Into<Pick>) -> Result<Commit> {
        let (copy, pick) = (self.copy()?, pick.into());
        self.follow(&pick);
        let id = self.commit_id(&copy, &pick)?;
        let repository = copy.objects.repository.lock();
        Ok(Commit::of(&repository.find_commit(id).map_err(damaged)?))
    }

    /// The history has its own repository handle, so that a long walk does not block renders.
    pub fn history(&self, commit: &str) -> Result<History> {
        let id = self.commit_id(&*self.copy()?, &Some(commit).into())?;
        Ok(History::new(download::open(&self.folder).map_err(damaged)?, id))
    }

    /// Fails unless one of the public keys in `signers` has signed the commit.
    pub fn verify(&self, commit: &str, signers: &SecretEntries) -> Result<()> {
        let (keys, copy) = (Signers::of(signers)?, self.copy()?);
        let id = self.commit_id(&copy, &Some(commit).into())?;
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
        let id = self.commit_id(&copy, &Some(commit).into())?;
        let root = copy.objects.repository.lock().find_commit(id).map_err(damaged)?.tree_id();
        Ok(Tree::new(copy.objects.clone(), root.to_string()))
    }

    fn commit_id(&self, copy: &Copy, pick: &Pick) -> Result<Oid> {
        let name = if let Pick::Name(name) = pick { name.as_str() } else { "" };
        let mut meanings = copy.references.meanings(pick)?;
        let by_id = is_id(name).then(|| copy.objects.commit_by_prefix(name)).transpose()?.flatten();
        meanings.extend(by_id.map(|id| (id.to_string(), id)));
        let pending = || Failure::new(reason::FETCH_PENDING, format!("{pick} of {} is being fetched", self.address));
        let Some((first, id)) = meanings.first() else {
            return Err(if is_id(name) && !copy.searched.lock().contains(name) {
                pending()
            } else {
                self.not_found(copy, pick)
            });
        };
        if let Some((other, _)) = meanings.iter().find(|(_, other)| other != id) {
            let message = format!("{name:?} names two different commits in {}. Write {first} or {other}", self.address);
            return Err(Failure::new(reason::AMBIGUOUS_REVISION, message));
        }
        match copy.objects.repository.lock().find_object(*id, None) {
            Ok(object) if object.kind() == Some(ObjectType::Commit) => Ok(*id),
            Ok(_) => Err(self.not_found(copy, pick)),
            Err(error) if error.code() == ErrorCode::NotFound && self.is_intact() => Err(pending()),
            Err(error) => Err(damaged(error)),
        }
    }

    /// Whether all that was downloaded is still there.
    fn is_intact(&self) -> bool {
        let check = |repository: Repository| {
            let mut kept = repository.references()?;
            kept.try_for_each(|reference| reference?.peel(ObjectType::Any).map(drop))
        };
        download::open(&self.folder).and_then(check).is_ok()
    }

    fn not_found(&self, copy: &Copy, pick: &Pick) -> Failure {
        let problem = match pick {
            Pick::Default if copy.references.ids.is_empty() => "has no commits. Push one".to_owned(),
            Pick::Default => {
                "has no default branch (HEAD). Set spec.git.revision to a branch, tag or commit".to_owned()
            }
            Pick::Name(name) => format!("has no branch, tag or commit {name:?}. Check its spelling, or push it"),
            Pick::Range(range) => format!("has no tag in the range {range}. Push one, or widen spec.git.semver"),
        };
        Failure::new(reason::REVISION_NOT_FOUND, format!("{} {problem}", self.address))
    }

    /// Lists the references, and downloads those in use.
    fn update(
        &self,
        repository: &Repository,
        session: &Arc<Session>,
    ) -> Result<std::result::Result<References, git2::Error>> {
        let download = Download { repository, session, depth: self.depth };
        session.run(|| download.references(&self.followed.all()))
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
        Ok(Arc::new(Copy { references: References::read(&self.folder)?, objects, searched: Mutex::default() }))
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
        let fetched =
            download::create(&fresh).map_err(damaged).and_then(|repository| self.update(&repository, session));
        let failed = |error: git2::Error| http::failed(&self.address.url, error.message().trim());
        if let Err(failure) = fetched.and_then(|fetched| fetched.map_err(failed)?.write(&fresh)) {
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
        let boundary = self.folder.join("shallow").exists().then_some("shallow");
        ["HEAD", "config", references::FILE, "refs", "objects"].into_iter().chain(boundary).try_for_each(link)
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
