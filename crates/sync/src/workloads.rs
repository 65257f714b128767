//! Reads what runs in a cluster.

use futures::future::try_join_all;
use ksync_cluster::{Cluster, Error, Selector};
use ksync_diagnosis::{Usage, pod_selector};
use ksync_manifest::{GroupKind, Object};

/// Of one namespace, or of all if that is empty.
pub async fn usage(cluster: &Cluster, namespace: &str) -> Result<Usage, Error> {
    let (mut objects, mut unlisted, all) = (Vec::new(), Vec::new(), Selector::default());
    let lists = try_join_all(Usage::kinds().map(|kind| list(cluster, kind, namespace, &all))).await?;
    for (kind, listed) in Usage::kinds().zip(lists) {
        match listed {
            Some(listed) => objects.extend(listed),
            None => unlisted.push(kind.kind),
        }
    }
    Ok(Usage::of(&objects, unlisted))
}

/// `None` if they cannot be listed.
pub async fn pods_of(cluster: &Cluster, workload: &Object) -> Result<Option<Vec<Object>>, Error> {
    list(cluster, GroupKind::new("", "Pod"), workload.namespace(), &Selector::labels(pod_selector(workload))).await
}

async fn list(
    cluster: &Cluster,
    kind: GroupKind,
    namespace: &str,
    selector: &Selector,
) -> Result<Option<Vec<Object>>, Error> {
    let Some(kind) = cluster.preferred_kind(&kind).await? else { return Ok(Some(Vec::new())) };
    match cluster.list(&kind, namespace, selector).await {
        Err(error) if error.is_outage() => Err(error),
        listed => Ok(listed.ok()),
    }
}
