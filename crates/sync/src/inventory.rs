//! Finds an Application's live objects. The cluster is the only record of them.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::{ManagedKind, ResourceRef};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_plan::{Desired, Owner};

use crate::{CONCURRENT_REQUESTS, Whereabouts};

/// A kind in one namespace, as a reference without a name.
type Place = ResourceRef;

#[derive(Default)]
pub struct Inventory {
    objects: BTreeMap<ObjectId, Object>,
    listed: BTreeSet<(GroupKind, String)>,
    unlisted: Vec<(Place, Error)>,
}

impl Inventory {
    /// Looks among the stored `kinds`, and those of `desired`, where an earlier Application of this name may have left objects.
    pub async fn read(
        cluster: &Cluster,
        owner: &Owner,
        kinds: &[ManagedKind],
        desired: Option<&Desired>,
    ) -> Result<Self, Error> {
        Self::read_knowing(&Whereabouts::default(), cluster, owner, kinds, desired).await
    }

    /// The same for a caller that remembers what it has read and written.
    pub async fn read_knowing(
        whereabouts: &Whereabouts,
        cluster: &Cluster,
        owner: &Owner,
        kinds: &[ManagedKind],
        desired: Option<&Desired>,
    ) -> Result<Self, Error> {
        let desired = desired.into_iter().flat_map(|desired| &desired.objects);
        let desired = desired.map(|desired| Place { name: String::new(), ..desired.object.reference() });
        let places: BTreeMap<ObjectId, Place> =
            kinds.iter().flat_map(places).chain(desired).map(|place| ((&place).into(), place)).collect();
        let lists = stream::iter(places.into_values()).map(|place| async {
            match list(whereabouts, cluster, &place, owner).await {
                Err(error) if error.is_outage() => Err(error),
                listed => Ok((place, listed)),
            }
        });
        let mut inventory = Self::default();
        for (place, listed) in lists.buffered(CONCURRENT_REQUESTS).try_collect::<Vec<_>>().await? {
            match listed {
                Ok(objects) => {
                    let ours = objects.into_iter().filter(|object| Owner::of(object).as_ref() == Some(owner));
                    inventory.objects.extend(ours.map(|object| (object.id(), object)));
                    inventory.listed.insert((ObjectId::from(&place).kind, place.namespace));
                }
                Err(error) => inventory.unlisted.push((place, error)),
            }
        }
        Ok(inventory)
    }

    /// The objects that carry the Application's labels and that ksync has applied.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    /// What could not be listed, in words. Leftovers there go unnoticed.
    pub fn gaps(&self) -> Vec<String> {
        let describe =
            |(place, error): &(Place, Error)| format!("cannot look for {} objects to prune: {error}", place.kind);
        self.unlisted.iter().map(describe).collect()
    }

    /// Everywhere that objects are, may be, or will be once `desired` is applied.
    pub fn managed_kinds<'a>(&self, desired: impl Iterator<Item = &'a Object>) -> Vec<ManagedKind> {
        let unlisted = self.unlisted.iter().map(|(place, _)| place.clone());
        let places = desired.map(Object::reference).chain(self.objects().map(Object::reference)).chain(unlisted);
        let mut kinds: BTreeMap<GroupKind, (String, BTreeSet<String>)> = BTreeMap::new();
        for place in places {
            let kind = GroupKind::from_api_version(&place.api_version, &place.kind);
            let (_, namespaces) = kinds.entry(kind).or_insert_with(|| (place.api_version, BTreeSet::new()));
            namespaces.extend(Some(place.namespace).filter(|namespace| !namespace.is_empty()));
        }
        let managed = |(kind, (api_version, namespaces)): (GroupKind, (String, BTreeSet<String>))| ManagedKind {
            api_version,
            kind: kind.kind,
            namespaces: namespaces.into_iter().collect(),
        };
        kinds.into_iter().map(managed).collect()
    }

    pub(crate) fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.objects.get(id)
    }

    /// Whether an object of ours with this identity would have been found.
    pub(crate) fn covers(&self, id: &ObjectId) -> bool {
        self.listed.contains(&(id.kind.clone(), id.namespace.clone()))
    }
}

fn places(managed: &ManagedKind) -> Vec<Place> {
    let place = |namespace: &str| Place {
        api_version: managed.api_version.clone(),
        kind: managed.kind.clone(),
        namespace: namespace.to_owned(),
        name: String::new(),
    };
    if managed.namespaces.is_empty() {
        vec![place("")]
    } else {
        managed.namespaces.iter().map(|name| place(name)).collect()
    }
}

async fn list(
    whereabouts: &Whereabouts,
    cluster: &Cluster,
    place: &Place,
    owner: &Owner,
) -> Result<Vec<Object>, Error> {
    let kind = match cluster.kind(&place.api_version, &place.kind).await? {
        Some(kind) => Some(kind),
        // The version may have been retired while its objects live on.
        None => cluster.preferred_kind(&ObjectId::from(place).kind).await?,
    };
    match kind {
        Some(kind) => {
            whereabouts.find(cluster, &kind, &place.namespace, owner, &Selector::labels(owner.selector())).await
        }
        None => Ok(Vec::new()),
    }
}
