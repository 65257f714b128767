//! All objects of one of ksync's kinds.
//!
//! People's lists share the memory of an object's version. One gets it only if the API server has named that very
//! version in a list or a watch of that person's, with which they could have read it whole.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use futures::future::join_all;
use ksync_api::GROUP;
use ksync_cluster::{Cluster, Result, Selector};
use ksync_manifest::{GroupKind, Object};
use ksync_sync::Interest;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::interest;
use crate::feed::Source;

/// When more objects have changed at once, one list is cheaper.
const MAX_GETS: usize = 30;

/// Each takes many times the memory of its result.
pub(super) static LARGE_READS: Semaphore = Semaphore::const_new(2);
/// By UID, the newest version that some list holds.
static KNOWN: LazyLock<Mutex<HashMap<String, Weak<dyn Any + Send + Sync>>>> = LazyLock::new(Mutex::default);

/// In a namespace, or in all if that is empty.
pub(crate) type ListOf<K> = (String, PhantomData<K>);
/// By namespace and name.
type Objects<K> = BTreeMap<(String, String), Arc<K>>;

impl<K> Source for ListOf<K>
where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Value = Objects<K>;

    /// The watch checks itself against a list of the metadata, which is far smaller.
    const INTERVAL: Duration = Duration::from_secs(600);

    async fn read(&self, cluster: &Cluster) -> Result<Self::Value> {
        let (api, _turn) = (cluster.typed::<K>(&self.0), LARGE_READS.acquire().await);
        if KNOWN.lock().values().any(|one| one.upgrade().is_some_and(|one| one.is::<K>()))
            && let Ok((listed, _)) = cluster.cached_metadata(api.kind(), &self.0, &Selector::default()).await
            && let Some(objects) = completed(cluster, Objects::new(), &listed).await
        {
            return Ok(objects);
        }
        let objects = api.list(&Selector::default()).await?.into_iter().map(entry).collect();
        KNOWN.lock().retain(|_, one| one.strong_count() > 0);
        Ok(objects)
    }

    fn interests(&self, _: &Self::Value) -> BTreeSet<Interest> {
        BTreeSet::from([interest(GroupKind::new(GROUP, &K::kind(&())), &self.0, Selector::default())])
    }

    async fn update(&self, cluster: &Cluster, last: &Self::Value, changed: &[Object]) -> Result<Option<Self::Value>> {
        match completed(cluster, last.clone(), changed).await {
            None => self.read(cluster).await.map(Some),
            objects => Ok(objects),
        }
    }

    async fn relisted(&self, cluster: &Cluster, listed: &[Object]) -> Option<Self::Value> {
        completed(cluster, Objects::new(), listed).await
    }
}

/// Puts in the objects with this metadata, and takes out those that are gone. `None` if that needs a list.
async fn completed<K>(cluster: &Cluster, mut objects: Objects<K>, changed: &[Object]) -> Option<Objects<K>>
where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let (newest, mut unknown) =
        (BTreeMap::from_iter(changed.iter().map(|one| ((one.namespace(), one.name()), one))), Vec::new());
    for ((namespace, name), object) in newest {
        let key = (namespace.to_owned(), name.to_owned());
        objects.remove(&key);
        match known(object.uid(), object["metadata"]["resourceVersion"].as_str()) {
            Some(whole) => drop(objects.insert(key, whole)),
            None => unknown.push(key),
        }
    }
    let get = |(namespace, name): (String, String)| async move { cluster.typed::<K>(&namespace).get(&name).await };
    let unknown = Some(unknown).filter(|all| all.len() <= MAX_GETS)?;
    // The user may have the right to list and not to get.
    let found = join_all(unknown.into_iter().map(get)).await.into_iter().collect::<Result<Vec<_>>>().ok()?;
    objects.extend(found.into_iter().flatten().map(entry));
    Some(objects)
}

fn known<K: Resource + Send + Sync + 'static>(uid: &str, version: Option<&str>) -> Option<Arc<K>> {
    let object = KNOWN.lock().get(uid)?.upgrade()?.downcast::<K>().ok()?;
    Some(object).filter(|object| object.meta().resource_version.as_deref() == version)
}

fn entry<K: Resource + Send + Sync + 'static>(mut object: K) -> ((String, String), Arc<K>) {
    (object.meta_mut().managed_fields, object.meta_mut().annotations) = (None, None);
    let (key, uid) = ((object.namespace().unwrap_or_default(), object.name_any()), object.uid().unwrap_or_default());
    let object = known(&uid, object.resource_version().as_deref()).unwrap_or_else(|| Arc::new(object));
    KNOWN.lock().insert(uid, Arc::<K>::downgrade(&object) as Weak<dyn Any + Send + Sync>);
    (key, object)
}
