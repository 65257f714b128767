//! Which objects each Application wants, so that one neither takes nor prunes what another wants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use ksync_manifest::{ClusterId, ObjectId};
use ksync_plan::Owner as Name;

const UNANSWERED: &str = "has not said yet what it wants";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    /// Where the objects are.
    pub cluster: ClusterId,
    pub upstream: Option<Upstream>,
    pub account: Option<Name>,
    /// `None` while the Application does not render.
    pub objects: Option<Arc<BTreeSet<ObjectId>>>,
    pub silence: Option<Silence>,
}

/// Why nobody can tell what has moved into an Application.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    Fetching,
    FetchFailed,
    Unrendered,
}

/// An Application that may want any object.
pub(crate) struct Doubt<'a> {
    pub(crate) about: &'a Name,
    /// `None` if it is not known.
    pub(crate) account: Option<&'a Name>,
    pub(crate) why: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    pub repository: Name,
    remote: String,
    pub commit: Option<String>,
    /// The folder and the files that the Application names. It may read more.
    pub paths: Vec<String>,
    /// When the fetch began that the Application has seen the result of.
    pub as_of: Option<Instant>,
    /// Whether that fetch has failed, so that `commit` may be out of date.
    pub has_failed: bool,
    /// Whether the Repository accepts only signed commits.
    pub verifies_commits: bool,
}

impl Upstream {
    pub fn new(repository: Name, url: &str) -> Self {
        let remote = url.trim_end_matches('/').trim_end_matches(".git").to_owned();
        Self {
            repository,
            remote,
            commit: None,
            paths: Vec::new(),
            as_of: None,
            has_failed: false,
            verifies_commits: false,
        }
    }

    fn is_at_commit_of(&self, other: &Self) -> bool {
        self.commit.is_some() && self.commit == other.commit
    }
}

impl Claim {
    /// Whether objects can move between the two: they deploy from one git remote to one cluster.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        let remotes = self.upstream.as_ref().zip(other.upstream.as_ref());
        self.cluster == other.cluster && remotes.is_some_and(|(own, other)| own.remote == other.remote)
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
        Some(claim.objects.as_ref()?.contains(id) && claim.cluster == *cluster)
    }

    /// The siblings of `asker` that want the object.
    pub(crate) fn claimants(&self, asker: &Name, id: &ObjectId) -> impl Iterator<Item = (&Name, &Claim)> {
        self.siblings(asker).filter(|(_, claim)| claim.objects.as_ref().is_some_and(|objects| objects.contains(id)))
    }

    /// With `asked`, those count too that have not answered the inquiry of that time.
    pub(crate) fn doubts(&self, asker: &Name, asked: Option<Instant>) -> Vec<Doubt<'_>> {
        let own = self.of(asker).and_then(|claim| claim.upstream.as_ref());
        let why = |claim: &Claim| {
            let other = claim.upstream.as_ref().filter(|other| !own.is_some_and(|own| own.is_at_commit_of(other)));
            match claim.silence {
                Some(Silence::Unrendered) => Some("does not render"),
                Some(Silence::FetchFailed) => Some("cannot fetch its source"),
                _ if other.is_some_and(|other| other.has_failed) => Some("cannot fetch its source"),
                Some(Silence::Fetching) => Some(UNANSWERED),
                None => other.filter(|other| asked.is_some() && other.as_of < asked).map(|_| UNANSWERED),
            }
        };
        let silent = self.siblings(asker).filter_map(|(name, claim)| Some((name, claim.account.as_ref(), why(claim)?)));
        let unheard = self.applications.iter().filter(|(_, claim)| claim.is_none() && asked.is_some());
        let mut doubts: Vec<_> = silent
            .chain(unheard.map(|(name, _)| (name, None, UNANSWERED)))
            .map(|(about, account, why)| Doubt { about, account, why: format!("Application {about} {why}") })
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

    fn of(&self, application: &Name) -> Option<&Claim> {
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
    fn a_claim_counts_only_for_the_same_remote_and_the_same_cluster() {
        let (id, asker, other) = (ObjectId::default(), Name::new("a", "asker"), Name::new("b", "other"));
        let claim = |url: &str, cluster: ClusterId| Claim {
            cluster,
            upstream: Some(Upstream::new(Name::default(), url)),
            objects: Some(Arc::new([id.clone()].into())),
            ..Claim::default()
        };
        let mut claims = Claims::default();
        claims.publish(&asker, claim("https://host/shop", ClusterId::HOME));
        for (url, cluster, is_claimant, wants_it_at_home) in [
            ("https://host/shop.git/", ClusterId::HOME, true, true),
            ("https://host/other", ClusterId::HOME, false, true),
            ("https://host/shop", ClusterId::remote("edge"), false, false),
        ] {
            claims.publish(&other, claim(url, cluster));
            assert_eq!(claims.claimants(&asker, &id).count() == 1, is_claimant, "{url}");
            assert_eq!(claims.wants(&other, &ClusterId::HOME, &id), Some(wants_it_at_home), "{url}");
        }
    }
}
