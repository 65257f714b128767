//! How the controller is set up, and why it may fail to run.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use ksync_sandbox::AllowedPrograms;
use ksync_source::AllowedHosts;

#[derive(Clone, Debug)]
pub struct Options {
    /// The service account of Applications that name none, in each one's own namespace.
    pub default_service_account: Option<String>,
    /// How often every Application is compared with the cluster although no watch has asked for it.
    pub drift_resync_interval: Duration,
    /// How long the Revisions of a deleted Application are kept.
    pub history_retention: Duration,
    pub cache_dir: PathBuf,
    /// The value of the shard label on the objects to handle. `None` handles those without the label.
    pub shard: Option<String>,
    /// How often each watch is started again, and checked against a list if it was silent.
    pub watch_check_interval: Duration,
    /// Where to serve `/healthz` and `/readyz`.
    pub health_probe_address: Option<SocketAddr>,
    /// Where to serve `/metrics`.
    pub metrics_address: Option<SocketAddr>,
    /// Whether `/metrics` has series for single Applications.
    pub has_application_metrics: bool,
    /// Where to take push webhooks.
    pub webhook_address: Option<SocketAddr>,
    /// The shared console, with a slash at the end, for links in notifications and commit statuses.
    pub console_url: Option<String>,
    /// The hosts that git remotes, chart repositories and sinks may name.
    pub allowed_hosts: AllowedHosts,
    /// The plugins, credential helpers and sops that tenants may use.
    pub programs: AllowedPrograms,
    /// Where the Secret with the keys and the Lease are.
    pub namespace: String,
    /// Whether to work only while holding the Lease.
    pub elects_leader: bool,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    #[error(transparent)]
    Cluster(#[from] ksync_cluster::Error),
    #[error("{0}")]
    Keys(ksync_desired::KeysError),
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
