//! Stores and reads the snapshots of Revisions, with their chunks.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::{Failure, Revision, RevisionChunk, RevisionChunkSpec, Snapshot, keys, reason};
use ksync_cluster::{Cluster, Error};
use ksync_desired::{Keys, Sealed, scopes};
use ksync_plan::DesiredState;
use ksync_rollout::Name;
use ksync_sync::CONCURRENT_REQUESTS;
use kube::ResourceExt;

use crate::context::Caches;

/// The Revision in the cluster, the one deployed before it, and the one on its way.
const MOST_CACHED: usize = 3;

fn application_of(revision: &Revision) -> Name {
    Name::new(&revision.namespace().unwrap_or_default(), &revision.spec.application_ref.name)
}

/// Compressing megabytes would hold up the other tasks of this thread.
async fn off_runtime<T: Send + 'static>(is_large: bool, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    if !is_large {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Error::Malformed("ksync crashed on a snapshot. Please report it".to_owned()))
}

/// Creates the chunks, and gives what the Revision must hold.
pub(super) async fn store(
    cluster: &Cluster,
    keys: &Arc<Keys>,
    revision: &Revision,
    state: &DesiredState,
) -> Result<Snapshot, Error> {
    let (keys, application, state) = (keys.clone(), application_of(revision), state.clone());
    let sealed = off_runtime(true, move || ksync_desired::seal(&keys, &application, &state)).await?;
    let Sealed { snapshot, chunks } =
        sealed.map_err(|why| Error::Malformed(format!("cannot seal a snapshot: {why}")))?;
    let (name, api) = (revision.name_any(), cluster.typed(&revision.namespace().unwrap_or_default()));
    let chunk = |(own, data): (String, String)| {
        let mut chunk = RevisionChunk::new(&own, RevisionChunkSpec { data });
        (chunk.metadata.namespace, chunk.metadata.labels) = (revision.namespace(), revision.metadata.labels.clone());
        chunk.annotations_mut().insert(keys::REVISION.to_owned(), name.clone());
        chunk
    };
    let chunks: Vec<_> = snapshot.chunk_names(&name).zip(chunks).map(chunk).collect();
    let writes: Vec<_> = chunks.iter().map(|chunk| api.create(chunk)).collect();
    stream::iter(writes).buffered(CONCURRENT_REQUESTS).try_for_each(async |_| Ok(())).await?;
    Ok(snapshot)
}

/// What stays behind after a failure is removed once its Revision is gone.
pub(super) async fn delete_chunks(cluster: &Cluster, revision: &Revision, snapshot: Option<&Snapshot>) {
    let (name, api) = (revision.name_any(), cluster.typed::<RevisionChunk>(&revision.namespace().unwrap_or_default()));
    for chunk in snapshot.into_iter().flat_map(|snapshot| snapshot.chunk_names(&name)) {
        if let Err(error) = api.delete_by_name(&chunk).await {
            return tracing::warn!("cannot delete RevisionChunk/{chunk}: {error}");
        }
    }
}

pub(super) async fn open(
    cluster: &Cluster,
    target: &Cluster,
    keys: &Arc<Keys>,
    caches: &Caches,
    revision: Revision,
) -> Result<Result<DesiredState, Failure>, Error> {
    let Some(snapshot) = revision.spec.snapshot.clone() else {
        return Ok(Err(Failure::new(reason::SNAPSHOT_UNAVAILABLE, "it has no snapshot")));
    };
    let (keys, chunks) = (keys.clone(), chunks(cluster, caches, &revision, &snapshot).await?);
    let is_large = !chunks.is_empty();
    caches.is_large.fetch_or(is_large, Ordering::Relaxed);
    let open = move || {
        ksync_desired::open(&keys, &application_of(&revision), &revision.spec.desired_state_hash, &snapshot, &chunks)
    };
    Ok(match off_runtime(is_large, open).await? {
        Ok(state) => {
            let scopes = scopes(target, state.ids.iter().map(|id| id.kind.clone()).collect()).await?;
            Ok(state.with_scopes(&scopes))
        }
        failed => failed,
    })
}

/// Stops at the first that is missing.
async fn chunks(
    cluster: &Cluster,
    caches: &Caches,
    revision: &Revision,
    snapshot: &Snapshot,
) -> Result<Arc<[String]>, Error> {
    if let Some((_, known)) = caches.chunks.lock().iter().find(|(nonce, _)| *nonce == snapshot.nonce) {
        return Ok(known.clone());
    }
    let (name, api) = (revision.name_any(), cluster.typed::<RevisionChunk>(&revision.namespace().unwrap_or_default()));
    let mut found = Vec::new();
    for chunk in snapshot.chunk_names(&name) {
        let Some(chunk) = api.get_if_readable(&chunk).await? else { return Ok(found.into()) };
        found.push(chunk.spec.data);
    }
    let (found, mut cached): (Arc<[String]>, _) = (found.into(), caches.chunks.lock());
    cached.extend((!found.is_empty()).then(|| (snapshot.nonce.clone(), found.clone())));
    let excess = cached.len().saturating_sub(MOST_CACHED);
    cached.drain(..excess);
    Ok(found)
}
