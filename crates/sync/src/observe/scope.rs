//! The live objects of a namespace or of an Application, for a look with the caller's own rights.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::{Application, GROUP};
use ksync_cluster::{Cluster, Error, Kind, Selector};
use ksync_diagnosis::{HiddenRead, can_be_unhealthy, is_custom_group};
use ksync_manifest::{GroupKind, Object};

use super::{PARALLEL_READS, why_hidden};

#[derive(Clone, Debug, Default)]
pub struct Found {
    pub objects: Vec<Object>,
    /// The lists that were refused, such as `could not list Pods: forbidden`.
    pub hidden: BTreeSet<HiddenRead>,
}

/// The objects of a namespace that can be unhealthy, without those that their owner stands for.
/// Empty means all, and the custom resources that have none.
pub async fn objects_in(cluster: &Cluster, namespace: &str) -> Result<Found, Error> {
    let mut seen = BTreeSet::new();
    let mut kinds = cluster.all_kinds().await?;
    kinds.retain(|kind| {
        let group_kind = kind.group_kind();
        let is_here = kind.namespaced || namespace.is_empty() && is_custom_group(&group_kind.group);
        is_here && group_kind.group != GROUP && can_be_unhealthy(&group_kind) && seen.insert(group_kind)
    });
    let lists = kinds.into_iter().map(|kind| (kind, namespace.to_owned())).collect();
    let mut found = list_all(cluster, lists, &Selector::default()).await?;
    keep_topmost(&mut found.objects);
    Ok(found)
}

/// Drops the objects that their owner stands for.
pub fn keep_topmost(objects: &mut Vec<Object>) {
    let listed: BTreeSet<String> = objects.iter().map(|object| object.uid().to_owned()).collect();
    objects.retain(|object| {
        let owner = object.controller().and_then(|owner| owner["uid"].as_str());
        !(matches!(object.kind(), "Pod" | "ReplicaSet" | "Job") && owner.is_some_and(|owner| listed.contains(owner)))
    });
}

/// The objects that carry the Application's labels, of the kinds that its status names.
pub async fn objects_of(cluster: &Cluster, application: &Application) -> Result<Found, Error> {
    let mut lists = Vec::new();
    for managed in application.status.iter().flat_map(|status| &status.managed_kinds) {
        let wanted = GroupKind::from_api_version(&managed.api_version, &managed.kind);
        let Some(kind) = cluster.preferred_kind(&wanted).await? else { continue };
        let namespaces = if kind.namespaced { managed.namespaces.clone() } else { vec![String::new()] };
        lists.extend(namespaces.into_iter().map(|namespace| (kind.clone(), namespace)));
    }
    let (name, namespace) = (&application.metadata.name, &application.metadata.namespace);
    let (name, namespace) = (name.as_deref().unwrap_or_default(), namespace.as_deref().unwrap_or_default());
    let labels = ksync_plan::Owner::new(namespace, name).in_cluster(cluster.id()).selector();
    list_all(cluster, lists, &Selector::labels(labels)).await
}

async fn list_all(cluster: &Cluster, lists: Vec<(Kind, String)>, selector: &Selector) -> Result<Found, Error> {
    let list = |(kind, namespace): (Kind, String)| async move {
        match cluster.list(&kind, &namespace, selector).await {
            Ok(objects) => Ok((objects, None)),
            // Some kinds can only be created.
            Err(error) if error.api().is_some_and(|api| api.code == 405) => Ok((Vec::new(), None)),
            Err(error) => Ok::<_, Error>((
                Vec::new(),
                Some(HiddenRead::list(&kind.kind, &why_hidden(&kind.group_kind(), error)?)),
            )),
        }
    };
    let mut found = Found::default();
    for (objects, hidden) in stream::iter(lists).map(list).buffered(PARALLEL_READS).try_collect::<Vec<_>>().await? {
        found.objects.extend(objects);
        found.hidden.extend(hidden);
    }
    Ok(found)
}
