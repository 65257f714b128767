//! Connections to other clusters than the one that holds the Applications.

use ksync_manifest::ClusterId;

use crate::{Cluster, ConnectOptions, Error, Kind, RemoteConfig, Result, Route};

impl Cluster {
    /// It is behind the same fence, and its writes are counted here too. It has no ID yet.
    pub async fn connect_remote(&self, config: &RemoteConfig, route: Route) -> Result<Self> {
        let remote = Self::with_config(route.config, &ConnectOptions::default()).await?;
        Ok(Self { server: config.server().into(), fence: self.fence.clone(), writes: self.writes.clone(), ..remote })
    }

    #[must_use]
    pub fn known_as(self, id: ClusterId) -> Self {
        Self { id, ..self }
    }

    /// Makes all clones of this connection use the credentials and the route of `other` from their next request on.
    pub async fn reconnect_like(&self, other: &Self) {
        self.connection.replace_by(&other.connection).await;
    }

    /// Where ksync's own kinds are, for a cluster from [`Self::target_of`].
    pub fn home(&self) -> &Self {
        self.home.as_deref().unwrap_or(self)
    }

    /// The UID of `kube-system`, which a cluster keeps for life and shares with no other.
    pub async fn identity(&self) -> Result<String> {
        let [api_version, kind, plural] = ["v1", "Namespace", "namespaces"].map(str::to_owned);
        let fresh = Self { recall: None, ..self.clone() };
        let found = fresh.get(&Kind { api_version, kind, plural, namespaced: false }, "", "kube-system").await?;
        let identity = found.map(|namespace| namespace.uid().to_owned()).filter(|uid| !uid.is_empty());
        identity.ok_or_else(|| Error::Malformed("it is no Kubernetes cluster: it has no namespace kube-system".into()))
    }
}
