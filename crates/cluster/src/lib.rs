//! The Kubernetes API server, as one identity.

mod connect;
mod connection;
mod contexts;
mod discovery;
mod error;
mod fence;
mod kubeconfig;
mod memo;
mod metadata;
mod read;
mod remote;
mod request;
mod rows;
mod typed;
mod watch;
mod write;

use std::sync::Arc;

use ksync_manifest::ClusterId;
use parking_lot::Mutex;

pub use connect::ConnectOptions;
pub use discovery::Kind;
pub use error::{ApiError, Error, FieldError, Result};
pub use fence::Fence;
pub use ksync_manifest::Selector;
pub use kubeconfig::{ExecPlugin, RemoteConfig, Route};
pub use memo::{Changes, Memo};
pub use rows::Row;
pub use typed::Typed;
pub use watch::{Detail, Watch, WatchEvent};
pub use write::{Applied, ApplyOptions, Mode};

/// A connection to a cluster. Clones, also those that act as someone else, share one pool and one discovery cache.
#[derive(Clone)]
pub struct Cluster {
    id: ClusterId,
    connection: Arc<connection::Connection>,
    server: Arc<str>,
    discovery: Arc<discovery::Cache>,
    acting_as: Option<Arc<str>>,
    acting_in_groups: Arc<[String]>,
    kubeconfig_impersonates: bool,
    fence: Option<Fence>,
    recall: Option<memo::Recall>,
    writes: Arc<Mutex<WriteCounts>>,
    /// For a remote cluster, the one that holds the Applications.
    home: Option<Arc<Cluster>>,
    contexts: Arc<contexts::Contexts>,
}

/// The writes that the server accepted through a connection and its clones, dry runs and Leases aside.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteCounts {
    pub as_itself: u64,
    pub as_tenants: u64,
}

impl Cluster {
    pub fn id(&self) -> &ClusterId {
        &self.id
    }

    /// The same cluster with the rights of a service account.
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Self {
        Self { acting_as: Some(format!("system:serviceaccount:{namespace}:{name}").into()), ..self.clone() }
    }

    /// The same cluster with the rights of a person. The kubeconfig's other contexts are not theirs.
    pub fn as_user(&self, name: &str, groups: &[String]) -> Self {
        Self {
            acting_as: Some(name.into()),
            acting_in_groups: groups.into(),
            contexts: Arc::new(contexts::Contexts::none()),
            ..self.clone()
        }
    }

    /// The same cluster for whoever holds the token, and with nothing else of this connection's credentials.
    pub async fn with_token(&self, token: &str) -> Result<Self> {
        let (connection, contexts) =
            (self.connection.with_token(token).await?.into(), Arc::new(contexts::Contexts::none()));
        Ok(Self {
            connection,
            contexts,
            acting_as: None,
            acting_in_groups: Arc::default(),
            kubeconfig_impersonates: false,
            ..self.clone()
        })
    }

    pub fn acts_as_service_account(&self) -> bool {
        self.acting_as.is_some()
    }

    /// The same cluster, but one that sends only reads while `fence` is closed.
    pub fn behind(&self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    /// Whether the connection itself impersonates someone, which would override [`Self::as_service_account`].
    pub fn impersonates(&self) -> bool {
        self.kubeconfig_impersonates
    }

    /// The namespace of the kubeconfig's context, or of the Pod.
    pub fn default_namespace(&self) -> &str {
        &self.connection.default_namespace
    }

    pub fn writes(&self) -> WriteCounts {
        *self.writes.lock()
    }

    pub fn server(&self) -> &str {
        &self.server
    }
}
