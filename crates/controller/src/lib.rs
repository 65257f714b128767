//! The reconcilers for Repositories and Applications.

mod application;
mod claims;
mod conditions;
mod context;
mod endpoints;
mod events;
mod lease;
mod metrics;
mod notify;
mod push;
mod queue;
mod repository;
mod signing;
mod sources;
mod supervisor;
mod triggers;
mod watches;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ksync_cluster::Cluster;
/// The namespace and name of an Application or a Repository.
use ksync_plan::Owner as Name;
use ksync_source::AllowedHosts;

pub use crate::application::preview;
use crate::context::Context;
use crate::lease::Lease;
pub use crate::lease::{LEADER_BLIND_SPOTS, LEADER_VERSION, lease_name};
use crate::supervisor::Supervisor;

const APPLICATION_WORKERS: usize = 16;
/// Many, because a remote that hangs holds one until its deadline.
const REPOSITORY_WORKERS: usize = 64;
const START_AGAIN: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Options {
    /// The service account of Applications that name none, in each one's own namespace.
    pub default_service_account: Option<String>,
    /// How often every Application is compared with the cluster although no watch has asked for it.
    pub drift_resync_interval: Duration,
    pub cache_dir: PathBuf,
    /// The value of the shard label on the objects to handle. `None` handles those without the label.
    pub shard: Option<String>,
    /// How often each watch is started again, and checked against a list if it was silent.
    pub watch_check_interval: Duration,
    /// Where to serve `/healthz` and `/readyz`.
    pub health_probe_address: Option<SocketAddr>,
    /// Where to serve `/metrics`.
    pub metrics_address: Option<SocketAddr>,
    /// Where to take push webhooks.
    pub webhook_address: Option<SocketAddr>,
    /// The hosts that git remotes, chart repositories and sinks may name.
    pub allowed_hosts: AllowedHosts,
    /// The namespace of the Lease to hold while working. `None` works without one.
    pub leader_election_namespace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    #[error(transparent)]
    Cluster(#[from] ksync_cluster::Error),
    #[error(
        "the controller cannot run with --as, or a kubeconfig that impersonates: it impersonates each Application's service account itself"
    )]
    Impersonating,
    #[error("cannot use {} as the cache: {cause}. Choose a writable folder with --cache-dir", folder.display())]
    Cache { folder: PathBuf, cause: std::io::Error },
    #[error("cannot listen on {address}: {cause}. Choose another address with {flag}")]
    Listen { address: SocketAddr, flag: &'static str, cause: std::io::Error },
    #[error(
        "cannot take the lease: {0}. It is named after --shard, in the namespace of -n, where the controller needs get, create and patch on Leases"
    )]
    Lease(ksync_cluster::Error),
    #[error("the lease was lost, so this controller has stopped. Start it again to have it stand by")]
    LeaseLost,
}

/// Runs until `stop` resolves. All that is needed to resume is in the cluster, so that can be at any time.
/// Passes may be left running, so the process should end afterwards.
pub async fn run(cluster: Cluster, options: Options, stop: impl Future<Output = ()>) -> Result<(), RunError> {
    let supervisor = Supervisor::new(options.watch_check_interval);
    let context = Arc::new(OnceLock::new());
    endpoints::start(&options, &supervisor, context.clone()).await?;
    push::start(&cluster, &options, &supervisor, context.clone())?;
    let namespace = options.leader_election_namespace.as_deref();
    let lease =
        namespace.map(|namespace| Lease::new(cluster.clone(), namespace, options.shard.as_deref(), supervisor.clone()));
    let lead = async {
        let Some(lease) = &lease else { return work(cluster, options, supervisor, &context).await };
        lease.acquire().await.map_err(RunError::Lease)?;
        tokio::select! {
            ended = work(cluster.behind(lease.fence.clone()), options, supervisor, &context) => ended,
            () = lease.hold() => Err(RunError::LeaseLost),
        }
    };
    let ended = tokio::select! {
        ended = lead => ended,
        () = stop => Ok(()),
    };
    if let Some(lease) = lease.filter(|lease| lease.fence.is_open()) {
        lease.release().await;
    }
    if let Some(context) = context.get() {
        context.notifier.drain().await;
    }
    ended
}

async fn work(
    cluster: Cluster,
    options: Options,
    supervisor: Supervisor,
    shared: &OnceLock<Arc<Context>>,
) -> Result<(), RunError> {
    supervisor.expect_watches();
    let context = loop {
        match Context::new(cluster.clone(), options.clone(), supervisor.clone()).await {
            // A server that was never reached is more likely the wrong one than down.
            Err(RunError::Cluster(error))
                if error.is_outage()
                    && (error.api().is_some_and(|api| api.code != 401)
                        || options.leader_election_namespace.is_some()) =>
            {
                tracing::warn!("cannot start yet: {error}");
                tokio::time::sleep(START_AGAIN).await;
            }
            started => break Arc::new(started?),
        }
    };
    shared.get_or_init(|| context.clone());
    tracing::info!(server = context.cluster.server(), shard = context.options.shard, "the controller has started");
    tokio::join!(
        triggers::run(&context),
        context.repositories.work(REPOSITORY_WORKERS, |name, trigger| repository::reconcile(
            context.clone(),
            name,
            trigger
        )),
        context.applications.work(APPLICATION_WORKERS, |name, trigger| application::reconcile(
            context.clone(),
            name,
            trigger
        )),
    );
    Ok(())
}

/// The pause after this many failures in a row: 5 s, doubling up to 5 minutes.
fn backoff(failures: u32) -> Duration {
    Duration::from_secs(5 << failures.clamp(1, 7).saturating_sub(1)).min(Duration::from_secs(300))
}
