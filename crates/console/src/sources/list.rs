//! All Applications, or all Repositories.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use ksync_api::GROUP;
use ksync_cluster::{Cluster, Result, Selector};
use ksync_manifest::{GroupKind, Object};
use ksync_sync::Interest;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interest;
use crate::feed::Source;

/// When more objects have changed at once, one list is cheaper.
const MAX_GETS: usize = 30;

/// The objects of one of ksync's kinds in a namespace, or in all if that is empty.
pub(crate) type ListOf<K> = (String, PhantomData<K>);

impl<K> Source for ListOf<K>
where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    /// By namespace and name.
    type Value = BTreeMap<(String, String), Arc<K>>;

    /// The watch checks itself against a list of the metadata, which is far smaller.
    const INTERVAL: Duration = Duration::from_secs(600);

    async fn read(&self, cluster: &Cluster) -> Result<Self::Value> {
        let objects = cluster.typed::<K>(&self.0).list(&Selector::default()).await?;
        Ok(objects.into_iter().map(entry).collect())
    }

    fn interests(&self, _: &Self::Value) -> BTreeSet<Interest> {
        BTreeSet::from([interest(GroupKind::new(GROUP, &K::kind(&())), &self.0, Selector::default())])
    }

    async fn update(&self, cluster: &Cluster, last: &Self::Value, changed: &[Object]) -> Result<Option<Self::Value>> {
        let names: BTreeSet<(String, String)> =
            changed.iter().map(|object| (object.namespace().to_owned(), object.name().to_owned())).collect();
        if names.len() <= MAX_GETS {
            let get =
                |(namespace, name): (String, String)| async move { cluster.typed::<K>(&namespace).get(&name).await };
            // The caller may have the right to list and not to get.
            if let Ok(found) =
                join_all(names.clone().into_iter().map(get)).await.into_iter().collect::<Result<Vec<_>>>()
            {
                let mut objects = last.clone();
                objects.retain(|name, _| !names.contains(name));
                objects.extend(found.into_iter().flatten().map(entry));
                return Ok(Some(objects));
            }
        }
        self.read(cluster).await.map(Some)
    }
}

fn entry<K: Resource>(mut object: K) -> ((String, String), Arc<K>) {
    object.meta_mut().managed_fields = None;
    object.meta_mut().annotations = None;
    ((object.namespace().unwrap_or_default(), object.name_any()), Arc::new(object))
}
