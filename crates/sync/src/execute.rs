//! Makes the writes of a batch, in order.

use futures::{StreamExt, stream};
use ksync_api::{ProtectedKind, reason};
use ksync_cluster::{ApplyOptions, Cluster, Error, Kind, Mode};
use ksync_manifest::Object;
use ksync_plan::{
    Handover, Reclaim, Rejection, Write, Written, has_same_managers, unprotected_in_replacement, why_not_deleted,
    without_previous_deployers,
};
use ksync_rollout::{Batch, Execution};
use serde_json::{Value, json};

use crate::CONCURRENT_REQUESTS;
use crate::dependents::release_pvcs;
use crate::rejection::{Trouble, kind_of, outage, split};

/// A workload's controller writes status straight after an apply, and wins some of the races.
const MOST_TRIES: usize = 8;

/// `cluster` acts as the Application's service account. Stops after the first group that is not complete.
pub async fn execute(cluster: &Cluster, batch: &Batch) -> Execution {
    let mut execution = Execution::default();
    for group in &batch.groups {
        let running: Vec<_> = group.iter().map(|write| make(cluster, write)).collect();
        let results: Vec<_> = stream::iter(running).buffered(CONCURRENT_REQUESTS).collect().await;
        let start = execution.written.len();
        for result in results {
            let written = split(cluster, result).map_err(|error| execution.outage = Some(outage(&error)));
            execution.written.push(written.ok().map(|written| written.unwrap_or_else(Written::Rejected)));
        }
        if !execution.written[start..].iter().all(|written| written.as_ref().is_some_and(Written::is_complete)) {
            break;
        }
    }
    execution
}

async fn make(cluster: &Cluster, write: &Write) -> Result<Written, Trouble> {
    let kind = async |object: &Object| kind_of(cluster, &object.reference()).await;
    match write {
        Write::Nothing => Ok(Written::Skipped),
        Write::Wait => Ok(Written::Waiting),
        Write::Apply { object, force_over: Some(planned), handover, reclaim: Some(reclaim) } => {
            let kind = kind(object).await?;
            let Some(live) = take_over(cluster, &kind, planned, reclaim).await? else {
                return Ok(changed_since_planned());
            };
            let handover =
                if let Handover::AlsoBefore(_) = handover { &Handover::AlsoBefore(live.clone()) } else { handover };
            apply(cluster, &kind, object, Some(live), handover).await
        }
        Write::Apply { object, force_over, handover, .. } => {
            apply(cluster, &kind(object).await?, object, force_over.clone(), handover).await
        }
        Write::Create(object) => create(cluster, &kind(object).await?, object).await,
        Write::Replace { old, new, adopt, keeps_pods } => {
            replace(cluster, &kind(new).await?, old, new, (*adopt, *keeps_pods)).await
        }
        Write::Delete(live, unprotected) => delete(cluster, &kind(live).await?, live, unprotected, false).await,
        Write::SetTtl { job, seconds } => {
            let patch = json!({"spec": {"ttlSecondsAfterFinished": seconds}});
            Ok(Written::Stored(cluster.merge_patch(&kind(job).await?, job.namespace(), job.name(), &patch).await?))
        }
    }
}

/// The one place that deletes a managed object.
async fn delete(
    cluster: &Cluster,
    kind: &Kind,
    live: &Object,
    unprotected: &[ProtectedKind],
    keeps_pods: bool,
) -> Result<Written, Trouble> {
    if let Some(why) = why_not_deleted(live, unprotected) {
        return Ok(Written::Rejected(Rejection::new(reason::APPLY_REFUSED, format!("not deleted, because {why}"))));
    }
    if let Some(unfinished) = release_pvcs(cluster, kind, live).await? {
        return Ok(unfinished);
    }
    match if keeps_pods {
        cluster.delete_alone(kind, live).await
    } else {
        cluster.delete(kind, live, Mode::Write).await
    } {
        // It has changed since it was planned. The next reconcile plans it again.
        Err(error) if error.is_conflict() => Ok(Written::Waiting),
        Err(error) => Err(error.into()),
        Ok(Some(remains)) if !live.items("/metadata/finalizers").is_empty() => Ok(Written::Finalizing(remains)),
        Ok(remains) => Ok(Written::Deleted(remains)),
    }
}

async fn create(cluster: &Cluster, kind: &Kind, object: &Object) -> Result<Written, Trouble> {
    // An apply ignores the version when it creates an object, and no existing object has this one.
    let mut object = object.clone();
    object.set(&["metadata", "resourceVersion"], "1");
    match cluster.apply(kind, &object, ApplyOptions { mode: Mode::Write, force: false }).await {
        Err(error) if error.is_conflict() => {
            Ok(Written::Rejected(Rejection::new(reason::CONFLICT, "someone has created it since it was planned")))
        }
        created => Ok(Written::Stored(created?.object)),
    }
}

async fn replace(
    cluster: &Cluster,
    kind: &Kind,
    old: &Object,
    new: &Object,
    (adopt, keeps_pods): (bool, bool),
) -> Result<Written, Trouble> {
    let mut old = old.clone();
    if adopt {
        // The UID makes sure that it is the object that the plan has shown.
        let metadata = json!({"name": old.name(), "namespace": old.namespace(), "uid": old.uid(), "labels": new["metadata"]["labels"]});
        let marks = Object::new(json!({"apiVersion": old.api_version(), "kind": old.kind(), "metadata": metadata}));
        old = cluster.apply(kind, &marks, ApplyOptions { mode: Mode::Write, force: true }).await?.object;
    }
    match delete(cluster, kind, &old, unprotected_in_replacement(&old), keeps_pods).await? {
        Written::Deleted(None) => {}
        rejected @ Written::Rejected(_) => return Ok(rejected),
        _ if cluster.get(kind, old.namespace(), old.name()).await?.is_some() => return Ok(Written::Waiting),
        _ => {}
    }
    apply(cluster, kind, new, None, &Handover::Never).await
}

async fn apply(
    cluster: &Cluster,
    kind: &Kind,
    object: &Object,
    mut force_over: Option<Object>,
    handover: &Handover,
) -> Result<Written, Trouble> {
    if let Handover::AlsoBefore(live) = handover {
        let handed_over = remove_previous_deployers(cluster, kind, live.clone()).await?;
        let expected = without_previous_deployers(live);
        if let Some(((planned, after), entries)) = force_over.as_mut().zip(handed_over).zip(expected) {
            planned.set(&["metadata", "managedFields"], entries);
            if has_same_managers(planned, &after) {
                *planned = after;
            }
        }
    }
    let applied = match force_over {
        None => cluster.apply(kind, object, ApplyOptions { mode: Mode::Write, force: false }).await?.object,
        Some(planned) => match force(cluster, kind, object, &planned).await? {
            Some(applied) => applied,
            None => return Ok(changed_since_planned()),
        },
    };
    if matches!(handover, Handover::Never) {
        return Ok(Written::Stored(applied));
    }
    Ok(remove_previous_deployers(cluster, kind, applied).await?.map_or(Written::Deleted(None), Written::Stored))
}

fn changed_since_planned() -> Written {
    Written::Rejected(Rejection::new(reason::CONFLICT, "someone has changed it since it was planned"))
}

/// Gives the object as it is afterwards, unless its managers are no longer those of `planned`.
async fn take_over(
    cluster: &Cluster,
    kind: &Kind,
    planned: &Object,
    reclaim: &Reclaim,
) -> Result<Option<Object>, Error> {
    if let Some(values) = &reclaim.new_values {
        return retype(cluster, kind, planned, values).await;
    }
    let mut live = planned.clone();
    for _ in 0..MOST_TRIES {
        let metadata =
            json!({"resourceVersion": live.resource_version(), "managedFields": reclaim.managed_fields(&live)});
        match cluster.merge_patch(kind, live.namespace(), live.name(), &json!({"metadata": metadata})).await {
            Err(error) if error.is_conflict() => {}
            patched => return patched.map(Some),
        }
        let newer = cluster.get(kind, live.namespace(), live.name()).await?;
        let Some(newer) = newer.filter(|newer| has_same_managers(planned, newer)) else { break };
        live = newer;
    }
    Ok(None)
}

/// The server drops the `managedFields` of an object that does not fit its schema, so they are put back afterwards.
async fn retype(cluster: &Cluster, kind: &Kind, planned: &Object, values: &Value) -> Result<Option<Object>, Error> {
    let (namespace, name, mut values) = (planned.namespace(), planned.name(), values.clone());
    values["metadata"]["resourceVersion"] = planned.resource_version().into();
    match cluster.merge_patch(kind, namespace, name, &values).await {
        Err(error) if error.is_conflict() => return Ok(None),
        patched => patched?,
    };
    let metadata = json!({"uid": planned.uid(), "managedFields": planned["metadata"]["managedFields"]});
    cluster.merge_patch(kind, namespace, name, &json!({"metadata": metadata})).await.map(Some)
}

/// Force takes every conflict, so it is tied to a version that has only those of `planned`. `None` if there is none.
async fn force(cluster: &Cluster, kind: &Kind, object: &Object, planned: &Object) -> Result<Option<Object>, Error> {
    let (mut object, mut version) = (object.clone(), planned.resource_version().to_owned());
    for _ in 0..MOST_TRIES {
        object.set(&["metadata", "resourceVersion"], version);
        match cluster.apply(kind, &object, ApplyOptions { mode: Mode::Write, force: true }).await {
            Err(error) if error.is_conflict() => {}
            applied => return Ok(Some(applied?.object)),
        }
        let live = cluster.get(kind, object.namespace(), object.name()).await?;
        let Some(live) = live.filter(|live| has_same_managers(planned, live)) else { break };
        version = live.resource_version().to_owned();
    }
    Ok(None)
}

/// Gives the object as it is afterwards, unless it is gone.
async fn remove_previous_deployers(cluster: &Cluster, kind: &Kind, mut live: Object) -> Result<Option<Object>, Error> {
    let mut tries = 1;
    while let Some(entries) = without_previous_deployers(&live) {
        let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}});
        match cluster.merge_patch(kind, live.namespace(), live.name(), &patch).await {
            Err(error) if error.is_conflict() && tries < MOST_TRIES => tries += 1,
            patched => return patched.map(Some),
        }
        let Some(newer) = cluster.get(kind, live.namespace(), live.name()).await? else { return Ok(None) };
        live = newer;
    }
    Ok(Some(live))
}
