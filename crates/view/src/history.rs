//! An Application's Revisions.

use ksync_api::{Application, Revision, keys};
use ksync_cluster::{Cluster, Result, Selector};

/// Selects the Revisions of the Application of this name.
pub fn history_selector(application: &str) -> Selector {
    Selector::labels(format!("{}={application}", keys::APPLICATION))
}

/// The Revisions, oldest first. Those of a deleted Application of the same name may linger, and are left out.
pub async fn history(cluster: &Cluster, application: &Application) -> Result<Vec<Revision>> {
    let metadata = &application.metadata;
    let selector = history_selector(metadata.name.as_deref().unwrap_or_default());
    let mut revisions =
        cluster.typed::<Revision>(metadata.namespace.as_deref().unwrap_or_default()).list(&selector).await?;
    revisions.retain(|revision| {
        revision.metadata.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == metadata.uid.as_ref())
    });
    revisions.sort_by_key(|revision| revision.spec.sequence);
    Ok(revisions)
}
