//! An Application's live objects. The cluster is the only record of them.

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{ManagedKind, ResourceRef};
use ksync_manifest::{GroupKind, Object, ObjectId};

/// Where to look for objects. A place is a kind in one namespace, written as a reference without a name.
#[derive(Clone, Default)]
pub struct Places(BTreeMap<ObjectId, ResourceRef>);

impl Places {
    pub fn of(kinds: &[ManagedKind]) -> Self {
        let mut places = Self::default();
        for ManagedKind { api_version, kind, namespaces } in kinds {
            let cluster_wide = namespaces.is_empty().then(String::new);
            for namespace in namespaces.iter().cloned().chain(cluster_wide) {
                let place = ResourceRef {
                    api_version: api_version.clone(),
                    kind: kind.clone(),
                    namespace,
                    name: String::new(),
                };
                places.0.insert((&place).into(), place);
            }
        }
        places
    }

    /// Adds the places of `objects`, at their API versions.
    #[must_use]
    pub fn with<'a>(mut self, objects: impl Iterator<Item = &'a Object>) -> Self {
        let places: BTreeSet<_> = objects.map(|one| (one.api_version(), one.kind(), one.namespace())).collect();
        for (api_version, kind, namespace) in places {
            let [api_version, kind, namespace] = [api_version, kind, namespace].map(str::to_owned);
            let place = ResourceRef { api_version, kind, namespace, name: String::new() };
            self.0.insert((&place).into(), place);
        }
        self
    }

    #[must_use]
    pub fn only(&self, keeps: impl Fn(&GroupKind) -> bool) -> Self {
        let kinds: BTreeSet<_> = self.kinds().into_iter().filter(|kind| keeps(kind)).collect();
        Self(self.0.clone().into_iter().filter(|(place, _)| kinds.contains(&place.kind)).collect())
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.keys().all(|place| self.0.contains_key(place))
    }

    pub fn kinds(&self) -> BTreeSet<&GroupKind> {
        self.0.keys().map(|place| &place.kind).collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&ObjectId, &ResourceRef)> {
        self.0.iter()
    }
}

#[derive(Default)]
pub struct Inventory {
    objects: BTreeMap<ObjectId, Object>,
    searched: BTreeSet<ObjectId>,
    /// The places that could not be listed, and why.
    gaps: Vec<(ResourceRef, String)>,
}

impl Inventory {
    /// The objects that carry the Application's labels and that ksync has applied.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    /// What could not be listed, in words. Nothing is pruned there.
    pub fn gaps(&self) -> Vec<String> {
        self.gaps.iter().map(|(place, why)| format!("cannot look for {} objects to prune: {why}", place.kind)).collect()
    }

    /// Everywhere that objects are, may be, or will be once `desired` is applied.
    pub fn managed_kinds<'a>(&'a self, desired: impl Iterator<Item = &'a Object>) -> Vec<ManagedKind> {
        let known = desired.chain(self.objects()).map(|one| (one.api_version(), one.kind(), one.namespace()));
        let unlisted = self.gaps.iter().map(|(place, _)| (&*place.api_version, &*place.kind, &*place.namespace));
        let mut kinds: BTreeMap<GroupKind, (&str, BTreeSet<&str>)> = BTreeMap::new();
        for (api_version, kind, namespace) in known.chain(unlisted) {
            let entry = kinds.entry(GroupKind::from_api_version(api_version, kind));
            let (_, namespaces) = entry.or_insert_with(|| (api_version, BTreeSet::new()));
            namespaces.extend(Some(namespace).filter(|namespace| !namespace.is_empty()));
        }
        let managed = |(kind, (api_version, namespaces)): (GroupKind, (&str, BTreeSet<&str>))| ManagedKind {
            api_version: api_version.to_owned(),
            kind: kind.kind,
            namespaces: namespaces.into_iter().map(str::to_owned).collect(),
        };
        kinds.into_iter().map(managed).collect()
    }

    pub(crate) fn add<'a>(&mut self, place: &ObjectId, objects: impl Iterator<Item = (&'a ObjectId, &'a Object)>) {
        self.objects.extend(objects.map(|(id, object)| (id.clone(), object.clone())));
        self.searched.insert(place.clone());
    }

    pub(crate) fn add_gap(&mut self, place: &ResourceRef, why: &str) {
        self.gaps.push((place.clone(), why.to_owned()));
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&ObjectId, &Object)> {
        self.objects.iter()
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.objects.get(id)
    }

    /// Whether an object of ours with this identity would have been found.
    pub(crate) fn covers(&self, id: &ObjectId) -> bool {
        self.searched.contains(&ObjectId { name: String::new(), ..id.clone() })
    }
}
