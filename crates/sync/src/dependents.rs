//! The objects of protected kinds that the garbage collector would delete with their owners.

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::reason;
use ksync_cluster::{Cluster, Error, Kind, Selector};
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_plan::{Dependent, Dependents, PROTECTED, Rejection, Written, deletes_its_pvcs};
use serde_json::{Value, json};

use crate::rejection::Trouble;

const MADE_BY_KUBERNETES: [&str; 3] = ["Event", "Endpoints", "PodMetrics"];
const OWNERS: &str = "/metadata/ownerReferences";

/// In one namespace, or in the whole cluster if that is empty.
pub(crate) async fn dependents(cluster: &Cluster, namespace: &str) -> Result<Dependents, Error> {
    let (mut dependents, mut known) = (Dependents::default(), BTreeMap::new());
    for (group, name) in PROTECTED {
        let kind = cluster.preferred_kind(&GroupKind::new(group, name)).await?;
        let Some(kind) = kind.filter(|kind| kind.namespaced || namespace.is_empty()) else { continue };
        match cluster.list_metadata(&kind, namespace, &Selector::default()).await {
            Err(error) if error.is_outage() => return Err(error),
            Err(_) => dependents.unlisted.push(kind.kind),
            Ok(objects) => {
                for object in objects.iter().filter(|object| !object.items(OWNERS).is_empty()) {
                    let owners = owners_of(cluster, object, &mut known).await?;
                    dependents.found.push(Dependent { resource: object.reference(), owners });
                }
            }
        }
    }
    Ok(dependents)
}

/// What goes with a Namespace or a CRD.
pub(crate) async fn contents(cluster: &Cluster, holder: &Object) -> Result<Dependents, Error> {
    let (is_namespace, spec, mut seen) = (holder.kind() == "Namespace", &holder["spec"], BTreeSet::new());
    let mut kinds = cluster.all_kinds().await?;
    kinds.retain(|kind| {
        let own = kind.group_kind();
        let is_held = if is_namespace {
            kind.namespaced
        } else {
            spec["group"] == own.group && spec["names"]["kind"] == own.kind
        };
        is_held && !MADE_BY_KUBERNETES.contains(&&*kind.kind) && seen.insert(own)
    });
    let is_given = |one: &Object| {
        [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")].contains(&(one.kind(), one.name()))
    };
    let mut contents = Dependents::default();
    for kind in kinds {
        match cluster.list_metadata(&kind, if is_namespace { holder.name() } else { "" }, &Selector::default()).await {
            Err(error) if error.is_outage() && error.api().is_none() => return Err(error),
            // Some kinds can only be created.
            Err(error) if error.is_not_found() || error.api().is_some_and(|api| api.code == 405) => {}
            Err(_) => contents.unlisted.push(kind.kind),
            Ok(objects) => {
                let own =
                    objects.iter().filter(|one| !is_namespace || (one.items(OWNERS).is_empty() && !is_given(one)));
                contents.found.extend(own.map(|one| Dependent { resource: one.reference(), owners: BTreeSet::new() }));
            }
        }
    }
    Ok(contents)
}

/// `known` has the owner references of each owner that has been read, by its UID.
async fn owners_of(
    cluster: &Cluster,
    object: &Object,
    known: &mut BTreeMap<String, Vec<Value>>,
) -> Result<BTreeSet<String>, Error> {
    let (mut found, mut pending) = (BTreeSet::new(), object.items(OWNERS).to_vec());
    while let Some(owner) = pending.pop() {
        let [api_version, kind, name, uid] =
            ["apiVersion", "kind", "name", "uid"].map(|key| owner[key].as_str().unwrap_or_default());
        // A Pod's own volume is scratch space, which goes whenever the Pod does.
        if (kind == "Pod" && object.kind() == "PersistentVolumeClaim") || !found.insert(uid.to_owned()) {
            continue;
        }
        if !known.contains_key(uid) {
            let id = ObjectId::new(GroupKind::from_api_version(api_version, kind), object.namespace(), name);
            let live = crate::find_object(cluster, &id).await?.filter(|live| live.uid() == uid);
            known.insert(uid.to_owned(), live.map(|live| live.items(OWNERS).to_vec()).unwrap_or_default());
        }
        pending.extend(known.get(uid).into_iter().flatten().cloned());
    }
    Ok(found)
}

/// Makes a StatefulSet let go of its PVCs. Gives what the write has come to, unless the deletion may follow.
pub(crate) async fn release_pvcs(cluster: &Cluster, kind: &Kind, set: &Object) -> Result<Option<Written>, Trouble> {
    let has_pvcs = set.is("apps", "StatefulSet") && !set.items("/spec/volumeClaimTemplates").is_empty();
    let Some(pvcs) = cluster.kind("v1", "PersistentVolumeClaim").await?.filter(|_| has_pvcs) else { return Ok(None) };
    let is_the_set = |owner: &Value| owner["uid"] == set.uid();
    let mut owned = match cluster.list_metadata(&pvcs, set.namespace(), &Selector::default()).await {
        Err(error) if error.is_forbidden() && deletes_its_pvcs(set) => {
            let problem =
                "it would take its PVCs along. To keep them, grant the service account list and patch on PVCs";
            return Ok(Some(Written::Rejected(Rejection::new(reason::FORBIDDEN, problem))));
        }
        Err(error) if error.is_forbidden() => Vec::new(),
        listed => listed?,
    };
    owned.retain(|pvc| pvc.items(OWNERS).iter().any(is_the_set));
    let patch = async |kind: &Kind, object: &Object, mut patch: Value| {
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        match cluster.merge_patch(kind, object.namespace(), object.name(), &patch).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    };
    if deletes_its_pvcs(set) {
        patch(kind, set, json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}})).await?;
        return Ok(Some(Written::Waiting));
    }
    // Until its controller has seen the new policy, that would put the references back.
    if set["status"]["observedGeneration"].as_i64() < set["metadata"]["generation"].as_i64() {
        return Ok(Some(Written::Waiting));
    }
    for pvc in &owned {
        let others: Vec<_> = pvc.items(OWNERS).iter().filter(|owner| !is_the_set(owner)).collect();
        patch(&pvcs, pvc, json!({"metadata": {"ownerReferences": others}})).await?;
    }
    Ok((!owned.is_empty()).then_some(Written::Waiting))
}
