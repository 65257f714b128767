//! Removes the history of deleted Applications after a while, chunks whose Revision is gone, and spent freezes.

use std::time::Duration;

use ksync_api::{Application, Revision, RevisionChunk, SyncWindow, Time, keys};
use ksync_cluster::{Error, Kind, Mode, Selector};
use ksync_manifest::Object;
use ksync_rollout::{Chore, Name, due_chore, is_spent};
use serde_json::json;

use crate::context::Context;

const INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) async fn run(context: &Context) {
    loop {
        tokio::time::sleep(INTERVAL.min(context.options.history_retention)).await;
        if let Err(error) = sweep(context).await {
            tracing::warn!("cannot remove old history: {error}");
        }
    }
}

async fn sweep(context: &Context) -> Result<(), Error> {
    let cluster = &context.cluster;
    let shard = context
        .options
        .shard
        .as_ref()
        .map_or_else(|| format!("!{}", keys::SHARD), |shard| format!("{}={shard}", keys::SHARD));
    for window in cluster.typed::<SyncWindow>("").list(&Selector::default()).await? {
        if is_spent(&window.spec, Time::now()) {
            cluster.typed(window.metadata.namespace.as_deref().unwrap_or_default()).delete(&window).await?;
        }
    }
    for owner in context.revision_index.owners() {
        if context.application_index.has(&owner, &owner.name) {
            continue;
        }
        let selector = Selector::labels(format!("{}={},{shard}", keys::APPLICATION, owner.name));
        let kind = cluster.typed::<Revision>(&owner.namespace).kind().clone();
        let revisions = cluster.list_metadata(&kind, &owner.namespace, &selector).await?;
        // The watch is only a hint.
        if revisions.is_empty() || cluster.typed::<Application>(&owner.namespace).get(&owner.name).await?.is_some() {
            continue;
        }
        for revision in &revisions {
            tidy(context, &kind, revision, false).await?;
        }
    }
    for chunk in cluster.list_metadata(cluster.typed::<RevisionChunk>("").kind(), "", &Selector::labels(shard)).await? {
        let (namespace, revision) = (chunk.namespace(), chunk.annotation(keys::REVISION).unwrap_or_default());
        let owner = Name::new(namespace, chunk.label(keys::APPLICATION).unwrap_or_default());
        let has_owner = context.revision_index.has(&owner, revision)
            || revision.is_empty()
            || cluster.typed::<Revision>(namespace).get(revision).await?.is_some();
        tidy(context, cluster.typed::<RevisionChunk>(namespace).kind(), &chunk, has_owner).await?;
    }
    Ok(())
}

async fn tidy(context: &Context, kind: &Kind, object: &Object, has_owner: bool) -> Result<(), Error> {
    let mut object = object.clone();
    object.set(&["kind"], &*kind.kind);
    match due_chore(&object, has_owner, context.options.history_retention, Time::now()) {
        None => Ok(()),
        Some(Chore::Delete) => context.cluster.delete(kind, &object, Mode::Write).await.map(drop),
        Some(Chore::Mark(time)) => {
            let patch = json!({"metadata": {"annotations": {keys::ORPHANED_AT: time}}});
            context.cluster.merge_patch(kind, object.namespace(), object.name(), &patch).await.map(drop)
        }
    }
}
