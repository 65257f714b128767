//! Tells a Repository's Applications of a fetch, those first whose own files have changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ksync_api::Repository;
use ksync_rollout::{Name, Topic};

use crate::context::Context;

/// About as long as a small rollout takes while it has the API server to itself.
const HEAD_START: Duration = Duration::from_millis(200);

/// Every Application is reconciled, since it may read more than it names, and its status names the commit.
pub(super) async fn wake_applications(context: &Context, name: &Name, repository: &Repository, head: Option<&str>) {
    let topic = Topic::Repository(name.clone());
    let Some(changed) = changed(context, name, repository, head).await else { return context.watches.notify(&topic) };
    let (first, others): (Vec<_>, Vec<_>) =
        context.watches.subscribers(&topic).into_iter().partition(|application| changed.contains(application));
    first.iter().for_each(|application| context.applications.wake(application));
    // Also if there are none here: another Repository of this remote may have some.
    let queue = context.applications.clone();
    tokio::spawn(async move {
        tokio::time::sleep(HEAD_START).await;
        others.iter().for_each(|application| queue.wake_with_low_priority(application));
    });
}

/// `None` if that cannot be told from the branch that the Repository follows.
async fn changed(context: &Context, name: &Name, repository: &Repository, head: Option<&str>) -> Option<HashSet<Name>> {
    let before = repository.status.as_ref()?.observed_revision.as_deref().filter(|before| Some(*before) != head)?;
    let (applications, paths) = context.claims.lock().paths_in(name);
    let paths: Arc<[String]> = paths.into();
    let versions = |commit| context.sources.versions(repository, commit, paths.clone());
    let (before, after) = (versions(before).await.ok()?, versions(head?).await.ok()?);
    let differs = before.iter().zip(&after).map(|(before, after)| before != after);
    Some(
        applications
            .into_iter()
            .zip(differs)
            .filter_map(|(application, differs)| differs.then_some(application))
            .collect(),
    )
}
