//! Finds the cluster the way kubectl does.

use std::error::Error as _;
use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::task::spawn_blocking;

use crate::error::with_sources;
use crate::{Cluster, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct ConnectOptions {
    /// Default: `KUBECONFIG`, then `~/.kube/config`, then the Pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub impersonate: Option<String>,
    pub impersonate_groups: Vec<String>,
}

impl Cluster {
    /// Reads the configuration. No request is made yet.
    pub async fn connect(options: &ConnectOptions) -> Result<Self> {
        let mut config = load(options).await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kube's own retries hold one call for minutes.
        config.default_retry = false;
        if options.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&options.impersonate);
            config.auth_info.impersonate_groups = Some(options.impersonate_groups.clone());
        }
        Ok(Self {
            server: config.cluster_url.to_string().trim_end_matches('/').into(),
            kubeconfig_impersonates: config.auth_info.impersonate.is_some(),
            // A credential plugin runs here, and one that hangs must not keep a timeout from firing.
            client: spawn_blocking(|| Client::try_from(config).map_err(unusable)).await.map_err(unusable)??,
            id: ksync_manifest::ClusterId::HOME,
            discovery: Default::default(),
            acting_as: None,
            fence: None,
            recall: None,
            writes: Default::default(),
        })
    }
}

async fn load(options: &ConnectOptions) -> Result<Config> {
    let kubeconfig = match (&options.kubeconfig, &options.context) {
        // The source is the kubeconfig's error. A person at a terminal does not need the one about the Pod.
        (None, None) => return Config::infer().await.map_err(|error| unusable(error.source().unwrap_or(&error))),
        (Some(path), _) => Kubeconfig::read_from(path),
        (None, Some(_)) => Kubeconfig::read(),
    };
    let context = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
    Config::from_custom_kubeconfig(kubeconfig.map_err(unusable)?, &context).await.map_err(unusable)
}

fn unusable(error: impl std::error::Error) -> Error {
    // The other lines of a parser's message quote the file, including its tokens.
    Error::NoCluster(with_sources(&error).lines().next().unwrap_or_default().to_owned())
}
