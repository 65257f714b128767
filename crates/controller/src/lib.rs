//! The reconcilers for Repositories and Applications.

mod application;
mod claims;
mod conditions;
mod context;
mod events;
mod queue;
mod repository;
mod sources;
mod triggers;
mod watches;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ksync_cluster::Cluster;
/// The namespace and name of an Application or a Repository.
use ksync_plan::Owner as Name;

use crate::context::Context;

const APPLICATION_WORKERS: usize = 16;
/// Many, because a remote that hangs holds one until its deadline.
const REPOSITORY_WORKERS: usize = 64;

#[derive(Clone, Debug)]
pub struct Options {
    /// The service account of Applications that name none, in each one's own namespace.
    pub default_service_account: Option<String>,
    /// How often every Application is compared with the cluster although no watch has asked for it.
    pub drift_resync_interval: Duration,
    pub cache_dir: PathBuf,
    /// The value of the shard label on the objects to handle. `None` handles those without the label.
    pub shard: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error(transparent)]
    Cluster(#[from] ksync_cluster::Error),
    #[error(
        "the controller cannot run with --as, or a kubeconfig that impersonates: it impersonates each Application's service account itself"
    )]
    Impersonating,
    #[error("cannot use {} as the cache: {cause}. Choose a writable folder with --cache-dir", folder.display())]
    Cache { folder: PathBuf, cause: std::io::Error },
}

/// Runs until the future is dropped. All that is needed to resume is in the cluster, so that can be at any time.
pub async fn run(cluster: Cluster, options: Options) -> Result<(), StartError> {
    let context = Arc::new(Context::new(cluster, options).await?);
    tracing::info!(server = context.cluster.server(), shard = context.options.shard, "the controller has started");
    tokio::join!(
        triggers::run(&context),
        context.repositories.work(REPOSITORY_WORKERS, |name| repository::reconcile(context.clone(), name)),
        context.applications.work(APPLICATION_WORKERS, |name| application::reconcile(context.clone(), name)),
    );
    Ok(())
}

/// The pause after this many failures in a row: 5 s, doubling up to 5 minutes.
fn backoff(failures: u32) -> Duration {
    Duration::from_secs(5 << failures.clamp(1, 7).saturating_sub(1)).min(Duration::from_secs(300))
}

/// A panic in one pass must not take the shared state along.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
