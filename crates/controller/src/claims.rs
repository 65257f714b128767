//! Which objects each Application wants, so that one neither takes nor prunes what another is after.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use ksync_manifest::ObjectId;
use parking_lot::Mutex;

use crate::Name;

#[derive(Clone, Default)]
pub(crate) struct Claim {
    pub(crate) upstream: Option<Upstream>,
    /// `None` while the Application does not render.
    pub(crate) objects: Option<BTreeSet<ObjectId>>,
    /// Whether it has files that do not render, so that nobody can tell what has moved into them.
    pub(crate) is_opaque: bool,
}

#[derive(Clone)]
pub(crate) struct Upstream {
    pub(crate) repository: Name,
    url: String,
    pub(crate) commit: Option<String>,
    /// The folder and the files that the Application names. It may read more.
    pub(crate) paths: Vec<String>,
    /// When the fetch began that the Application has seen the result of.
    pub(crate) as_of: Option<Instant>,
}

impl Upstream {
    pub(crate) fn new(repository: Name, url: &str) -> Self {
        Self { repository, url: Self::remote(url).to_owned(), commit: None, paths: Vec::new(), as_of: None }
    }

    /// The part of an address that tells one remote from another.
    pub(crate) fn remote(url: &str) -> &str {
        url.trim_end_matches('/').trim_end_matches(".git")
    }
}

impl Claim {
    fn wants(&self, id: &ObjectId) -> Option<bool> {
        Some(self.objects.as_ref()?.contains(id))
    }
}

/// Has an entry for every Application of this controller, which is `None` before its first pass.
#[derive(Default)]
pub(crate) struct Claims(Mutex<HashMap<Name, Option<Claim>>>);

impl Claims {
    /// Says whether the Application is new.
    pub(crate) fn expect(&self, application: &Name) -> bool {
        let mut entries = self.0.lock();
        !entries.contains_key(application) && entries.insert(application.clone(), None).is_none()
    }

    /// The Applications that deploy from the Repository, once for each path that they name in it.
    pub(crate) fn paths_in(&self, repository: &Name) -> (Vec<Name>, Vec<String>) {
        let entries = self.0.lock();
        let upstreams = entries.iter().filter_map(|(name, entry)| Some((name, upstream_of(entry)?)));
        let upstreams = upstreams.filter(|(_, upstream)| upstream.repository == *repository);
        upstreams.flat_map(|(name, upstream)| upstream.paths.iter().map(|path| (name.clone(), path.clone()))).unzip()
    }

    pub(crate) fn knows(&self, application: &Name) -> bool {
        self.0.lock().contains_key(application)
    }

    pub(crate) fn applications(&self) -> Vec<Name> {
        self.0.lock().keys().cloned().collect()
    }

    pub(crate) fn publish(&self, application: &Name, claim: Claim) {
        self.0.lock().insert(application.clone(), Some(claim));
    }

    pub(crate) fn forget(&self, application: &Name) {
        self.0.lock().remove(application);
    }

    /// Whether the Application wants the object, if that is known.
    pub(crate) fn wants(&self, application: &Name, id: &ObjectId) -> Option<bool> {
        self.0.lock().get(application)?.as_ref()?.wants(id)
    }

    /// An Application other than `asker`, from the same git remote, that wants the object.
    pub(crate) fn claimant(&self, asker: &Name, id: &ObjectId) -> Option<Name> {
        self.sibling(asker, |claim| claim.wants(id) == Some(true))
    }

    pub(crate) fn opaque_sibling(&self, asker: &Name) -> Option<Name> {
        self.sibling(asker, |claim| claim.is_opaque)
    }

    /// The Applications that may not have seen what `asker` had seen at `asked`, each with its Repository if known.
    pub(crate) fn lagging(&self, asker: &Name, asked: Instant) -> Vec<(Name, Option<Name>)> {
        let entries = self.0.lock();
        let own = entries.get(asker).and_then(upstream_of);
        let is_behind = |other: &Upstream| {
            own.is_some_and(|own| own.url == other.url && own.commit != other.commit) && other.as_of < Some(asked)
        };
        let lagging = entries.iter().filter(|(_, entry)| entry.is_none() || upstream_of(entry).is_some_and(is_behind));
        lagging
            .map(|(name, entry)| (name.clone(), upstream_of(entry).map(|upstream| upstream.repository.clone())))
            .collect()
    }

    fn sibling(&self, asker: &Name, fits: impl Fn(&Claim) -> bool) -> Option<Name> {
        let entries = self.0.lock();
        let url = &upstream_of(entries.get(asker)?)?.url;
        let is_sibling = |claim: &Claim| claim.upstream.as_ref().is_some_and(|upstream| upstream.url == *url);
        entries
            .iter()
            .filter(|(name, entry)| {
                *name != asker && entry.as_ref().is_some_and(|claim| is_sibling(claim) && fits(claim))
            })
            .map(|(name, _)| name)
            .min()
            .cloned()
    }
}

fn upstream_of(entry: &Option<Claim>) -> Option<&Upstream> {
    entry.as_ref()?.upstream.as_ref()
}
