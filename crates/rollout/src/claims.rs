//! Which objects each Application wants, so that one neither takes nor prunes what another wants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Application, Failure, reason};
use ksync_manifest::{ClusterId, ObjectId};
use ksync_plan::{DesiredState, Owner as Name};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    /// Where the objects are.
    pub cluster: ClusterId,
    pub upstream: Option<Upstream>,
    pub account: Option<Deployer>,
    /// `None` while the Application does not render.
    pub objects: Option<Arc<BTreeSet<ObjectId>>>,
    /// What it wanted before that, if it may not have all of that yet. For a blocked child, an estimate from its files.
    pub last_rendered: Option<Arc<BTreeSet<ObjectId>>>,
    pub silence: Option<Silence>,
}

/// Whose rights an Application has in the cluster that it deploys to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deployer {
    ServiceAccount(Name),
    /// The user of this RemoteCluster's kubeconfig.
    RemoteCluster(Name),
}

impl Deployer {
    pub(crate) fn of(application: &Application, account: Option<&str>) -> Option<Self> {
        let named = |name| Name::new(application.metadata.namespace.as_deref().unwrap_or_default(), name);
        let remote = application.spec.destination.cluster.as_deref().map(named).map(Self::RemoteCluster);
        remote.or(account.map(named).map(Self::ServiceAccount))
    }
}

/// Why nobody can tell what has moved into an Application.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    Fetching,
    FetchFailed,
    Unrendered,
    Blocked,
}

impl Silence {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Fetching => "has not said yet what it wants",
            Self::FetchFailed => "cannot fetch its source",
            Self::Unrendered => "does not render",
            Self::Blocked => "is blocked, and its files do not show what it wants",
        }
    }
}

/// An Application that may want any object.
pub(crate) struct Doubt<'a> {
    pub(crate) about: &'a Name,
    /// `None` if it is not known.
    pub(crate) account: Option<&'a Deployer>,
    pub(crate) why: String,
}

impl<'a> Doubt<'a> {
    pub(crate) fn new(about: &'a Name, account: Option<&'a Deployer>, silence: Silence) -> Self {
        Self { about, account, why: format!("Application {about} {}", silence.describe()) }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upstream {
    pub repository: Name,
    /// The same for every spelling of one address.
    pub(crate) remote: String,
    /// The branch, tag or commit. `None` for the remote's HEAD.
    pub follows: Option<String>,
    pub commit: Option<String>,
    /// Some that the Application has been at before. They show that two addresses lead to one repository.
    pub earlier_commits: Vec<String>,
    /// The folder and the files that the Application names. It may read more.
    pub paths: Vec<String>,
    /// When the fetch began that the Application has seen the result of.
    pub as_of: Option<Instant>,
    /// Whether that fetch has failed, so that `commit` may be out of date.
    pub has_failed: bool,
    /// Why fetches have been failing for some time.
    pub outage: Option<Failure>,
    /// Whether the Repository accepts only signed commits.
    pub verifies_commits: bool,
}

impl Upstream {
    pub fn new(repository: Name, remote: String) -> Self {
        Self { repository, remote, ..Self::default() }
    }

    pub(crate) fn has_remote_of(&self, other: &Self) -> bool {
        let knows = |commit: &String| self.commit.iter().chain(&self.earlier_commits).any(|own| own == commit);
        self.remote == other.remote || other.commit.as_ref().is_some_and(knows)
    }

    /// In doubt, the remote's HEAD is taken to be the usual default branch.
    pub(crate) fn follows_same_as(&self, other: &Self) -> bool {
        fn branch(upstream: &Upstream) -> Option<&str> {
            let name = upstream.follows.as_deref().map(|name| name.trim_start_matches("refs/heads/"));
            name.filter(|name| !["", "HEAD", "main", "master"].contains(name))
        }
        branch(self) == branch(other)
    }

    fn is_at_commit_of(&self, other: &Self) -> bool {
        self.commit.is_some() && self.commit == other.commit
    }
}

/// That a folder, a branch or a Repository does not exist is an answer. Any other failure is none.
pub fn says_none(failure: &Failure) -> bool {
    [reason::PATH_NOT_FOUND, reason::REVISION_NOT_FOUND, reason::REPOSITORY_NOT_FOUND].contains(&&*failure.reason)
}

impl Claim {
    /// Its `last_rendered` and its `silence`, given the render of [`Application::sources_for_estimate`].
    pub fn of_blocked_child(
        child: &Application,
        estimate: Result<&DesiredState, Option<&Failure>>,
    ) -> (Option<Arc<BTreeSet<ObjectId>>>, Option<Silence>) {
        match estimate {
            // No commit moves an object into a published chart.
            _ if child.spec.source.chart().is_some() => (None, None),
            Ok(state) if !state.ids.is_empty() => (Some(state.ids.clone()), None),
            Err(Some(failure)) if says_none(failure) => (None, None),
            Err(Some(failure)) if failure.reason == reason::FETCH_PENDING => (None, Some(Silence::Fetching)),
            _ => (None, Some(Silence::Blocked)),
        }
    }

    /// Whether objects can move between the two: they deploy from one git remote to one cluster.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        let remotes = self.upstream.as_ref().zip(other.upstream.as_ref());
        self.cluster.identity() == other.cluster.identity()
            && remotes.is_some_and(|(own, other)| own.has_remote_of(other))
    }

    pub(crate) fn wants(&self, id: &ObjectId) -> bool {
        self.objects.as_ref().or(self.last_rendered.as_ref()).is_some_and(|objects| objects.contains(id))
    }
}

/// The claims of all Applications of one controller. A clone is cheap, and does not see later changes.
#[derive(Clone, Default)]
pub struct Claims {
    /// `None` before an Application's first reconcile.
    applications: Arc<BTreeMap<Name, Option<Arc<Claim>>>>,
    /// When each Repository's last fetch began.
    fetches: Arc<BTreeMap<Name, Instant>>,
}

impl Claims {
    /// Notes an Application before its first reconcile. Says whether it is new.
    pub fn expect(&mut self, application: &Name) -> bool {
        !self.knows(application) && Arc::make_mut(&mut self.applications).insert(application.clone(), None).is_none()
    }

    pub fn publish(&mut self, application: &Name, claim: Claim) {
        Arc::make_mut(&mut self.applications).insert(application.clone(), Some(Arc::new(claim)));
    }

    pub fn forget(&mut self, application: &Name) {
        Arc::make_mut(&mut self.applications).remove(application);
    }

    /// `None` for a Repository that is gone.
    pub fn note_fetch(&mut self, repository: &Name, started: Option<Instant>) {
        let fetches = Arc::make_mut(&mut self.fetches);
        match started {
            Some(started) => fetches.insert(repository.clone(), started),
            None => fetches.remove(repository),
        };
    }

    pub fn knows(&self, application: &Name) -> bool {
        self.applications.contains_key(application)
    }

    pub fn applications(&self) -> impl Iterator<Item = &Name> {
        self.applications.keys()
    }

    /// The Applications that deploy from the Repository, once for each path that they name in it.
    pub fn paths_in(&self, repository: &Name) -> (Vec<Name>, Vec<String>) {
        let upstreams = self.published().filter_map(|(name, claim)| Some((name, claim.upstream.as_ref()?)));
        let upstreams = upstreams.filter(|(_, upstream)| upstream.repository == *repository);
        upstreams.flat_map(|(name, upstream)| upstream.paths.iter().map(|path| (name.clone(), path.clone()))).unzip()
    }

    /// Whether the Application wants the object in that cluster, if that is known.
    pub(crate) fn wants(&self, application: &Name, cluster: &ClusterId, id: &ObjectId) -> Option<bool> {
        let claim = self.of(application)?;
        Some(claim.objects.as_ref()?.contains(id) && claim.cluster.identity() == cluster.identity())
    }

    /// The Applications besides `asker` that want the object.
    pub(crate) fn claimants(&self, asker: &Name, id: &ObjectId) -> impl Iterator<Item = (&Name, &Claim)> {
        let cluster = self.of(asker).map(|own| own.cluster.identity());
        self.published()
            .filter(move |(name, claim)| *name != asker && Some(claim.cluster.identity()) == cluster && claim.wants(id))
    }

    /// With `asked`, those count too that have not answered the inquiry of that time.
    pub(crate) fn doubts(&self, asker: &Name, asked: Option<Instant>) -> Vec<Doubt<'_>> {
        let own = self.of(asker).and_then(|claim| claim.upstream.as_ref());
        let why = |claim: &Claim| {
            let other = claim.upstream.as_ref().filter(|other| !own.is_some_and(|own| own.is_at_commit_of(other)));
            match claim.silence {
                Some(Silence::Fetching) | None if other.is_some_and(|other| other.has_failed) => {
                    Some(Silence::FetchFailed)
                }
                None => other.filter(|other| asked.is_some() && other.as_of < asked).map(|_| Silence::Fetching),
                silence => silence,
            }
        };
        let silent = self.siblings(asker).filter_map(|(name, claim)| Some((name, claim.account.as_ref(), why(claim)?)));
        let unheard = self.applications.iter().filter(|(_, claim)| claim.is_none() && asked.is_some());
        let mut doubts: Vec<_> = silent
            .chain(unheard.map(|(name, _)| (name, None, Silence::Fetching)))
            .map(|(about, account, silence)| Doubt::new(about, account, silence))
            .collect();
        // The commit may define a new Application.
        let own = self.applications.get_key_value(asker).zip(own);
        if let Some(((about, _), own)) =
            own.filter(|(_, own)| asked.is_some_and(|asked| self.is_stale(&own.repository, asked)))
        {
            doubts.push(Doubt {
                about,
                account: None,
                why: format!("the fetch of Repository {} has not ended", own.repository),
            });
        }
        doubts
    }

    fn is_stale(&self, repository: &Name, asked: Instant) -> bool {
        self.fetches.get(repository).is_some_and(|started| *started < asked)
    }

    /// The Repositories and the Applications that may not have seen what `asker` had seen at `asked`.
    /// Its own Repository is among them, since the commit may define a new Application.
    pub(crate) fn lagging(&self, asker: &Name, asked: Instant) -> (BTreeSet<Name>, Vec<Name>) {
        let is_stale = |repository: &Name| self.is_stale(repository, asked);
        let own = self.of(asker).and_then(|claim| claim.upstream.as_ref());
        let mut repositories: BTreeSet<_> =
            own.map(|own| own.repository.clone()).filter(is_stale).into_iter().collect();
        let unheard = self.applications.iter().filter(|(_, claim)| claim.is_none());
        let mut applications: Vec<_> = unheard.map(|(name, _)| name.clone()).collect();
        for (name, claim) in self.siblings(asker) {
            let Some(other) = &claim.upstream else { continue };
            let has_seen_it = own.is_some_and(|own| own.is_at_commit_of(other)) || other.as_of >= Some(asked);
            if has_seen_it && claim.silence != Some(Silence::Fetching) {
                continue;
            }
            if is_stale(&other.repository) {
                repositories.insert(other.repository.clone());
            } else {
                applications.push(name.clone());
            }
        }
        (repositories, applications)
    }

    pub(crate) fn of(&self, application: &Name) -> Option<&Claim> {
        self.applications.get(application)?.as_deref()
    }

    fn published(&self) -> impl Iterator<Item = (&Name, &Claim)> {
        self.applications.iter().filter_map(|(name, claim)| Some((name, claim.as_deref()?)))
    }

    fn siblings(&self, asker: &Name) -> impl Iterator<Item = (&Name, &Claim)> {
        let own = self.of(asker);
        self.published().filter(move |(name, claim)| *name != asker && own.is_some_and(|own| own.is_sibling_of(claim)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_counts_for_any_remote_and_only_in_its_cluster() {
        let (id, asker, other) = (ObjectId::default(), Name::new("a", "asker"), Name::new("b", "other"));
        let claim = |url: &str, cluster: ClusterId| Claim {
            cluster,
            upstream: Some(Upstream::new(Name::default(), url.to_owned())),
            objects: Some(Arc::new([id.clone()].into())),
            ..Claim::default()
        };
        let mut claims = Claims::default();
        claims.publish(&asker, claim("https://host/shop", ClusterId::HOME));
        for (url, cluster, is_claimant, wants_it_at_home) in [
            ("https://host/shop", ClusterId::HOME, true, true),
            ("https://host/other", ClusterId::HOME, true, true),
            ("https://host/shop", ClusterId::remote("edge", "uid", "hub"), false, false),
            ("https://host/shop", ClusterId::remote("itself", "uid", ""), true, true),
        ] {
            claims.publish(&other, claim(url, cluster));
            assert_eq!(claims.claimants(&asker, &id).count() == 1, is_claimant, "{url}");
            assert_eq!(claims.wants(&other, &ClusterId::HOME, &id), Some(wants_it_at_home), "{url}");
        }
    }
}
