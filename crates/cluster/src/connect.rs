//! Finds the cluster the way kubectl does.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::connection::Connection;
use crate::contexts::Contexts;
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
        Self::with_config(load(options).await?, options).await
    }

    pub(crate) async fn with_config(mut config: Config, options: &ConnectOptions) -> Result<Self> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kube's own retries hold one call for minutes.
        config.default_retry = false;
        if ksync_api::is_loopback(config.cluster_url.host().unwrap_or_default()) {
            // As in Go, the environment's proxy is never used for it. One that the kubeconfig names is.
            let is_of_environment = |proxy: &mut http::Uri| {
                ["HTTPS_PROXY", "https_proxy"]
                    .iter()
                    .any(|name| std::env::var(name).is_ok_and(|own| own.parse().ok().as_ref() == Some(&*proxy)))
            };
            config.proxy_url.take_if(is_of_environment);
        }
        if options.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&options.impersonate);
            config.auth_info.impersonate_groups = Some(options.impersonate_groups.clone());
        }
        Ok(Self {
            server: config.cluster_url.to_string().trim_end_matches('/').into(),
            kubeconfig_impersonates: config.auth_info.impersonate.is_some(),
            connection: Connection::new(config).await?.into(),
            id: ksync_manifest::ClusterId::HOME,
            discovery: Default::default(),
            acting_as: None,
            acting_in_groups: Arc::default(),
            fence: None,
            recall: None,
            writes: Default::default(),
            home: None,
            contexts: Arc::new(Contexts::new(options.clone())),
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

pub(crate) fn unusable(error: impl std::error::Error) -> Error {
    // The other lines of a parser's message quote the file, including its tokens.
    Error::NoCluster(with_sources(&error).lines().next().unwrap_or_default().to_owned())
}
