//! The Repositories that a set makes for its converted Applications.

use ksync_api::{Application, Repository, keys};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_rollout::Name;
use kube::ResourceExt;

/// One that a member still uses stays. Each is named after its address, so only its credentials can change.
pub(crate) async fn converge(
    cluster: &Cluster,
    set: &Name,
    wanted: &[Repository],
    members: &[Application],
) -> Result<(), Error> {
    let api = cluster.typed::<Repository>(&set.namespace);
    let stored = api.list(&Selector::labels(format!("{}={}", keys::APPLICATION_SET, set.name))).await?;
    for old in &stored {
        let is_outdated = match wanted.iter().find(|new| new.name_any() == old.name_any()) {
            Some(new) => new.spec.credentials() != old.spec.credentials(),
            None => !members.iter().any(|member| member.spec.uses(old)),
        };
        if is_outdated {
            api.delete(old).await?;
        }
    }
    for new in wanted.iter().filter(|new| {
        !stored.iter().any(|old| old.name_any() == new.name_any() && old.spec.credentials() == new.spec.credentials())
    }) {
        api.create(new).await?;
    }
    Ok(())
}
