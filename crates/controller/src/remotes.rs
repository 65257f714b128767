//! The connections to the RemoteClusters, as their last checks have left them.

use std::collections::HashMap;
use std::sync::Arc;

use ksync_api::{Failure, Time};
use ksync_cluster::{Cluster, Error, RemoteConfig};
use ksync_manifest::ClusterId;
use ksync_rollout::Name;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// The reconciles of a remote cluster's Applications take none of the shared workers, so a slow one holds up no other.
const WORKERS: usize = 8;

/// A connection, and what it was made from.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) cluster: Cluster,
    pub(crate) config: RemoteConfig,
    pub(crate) identity: String,
    pub(crate) version: String,
    /// When the exec plugin must run again.
    pub(crate) renew_at: Option<Time>,
}

#[derive(Clone)]
pub(crate) struct Remote {
    /// The last connection that has worked.
    pub(crate) link: Option<Link>,
    /// Since when it has been in reach, or why it is not.
    pub(crate) reachable: Result<Time, Failure>,
    pub(crate) workers: Arc<Semaphore>,
}

impl Remote {
    pub(crate) fn new(link: Option<Link>, reachable: Result<Time, Failure>, earlier: Option<&Self>) -> Self {
        let workers = earlier.map_or_else(|| Arc::new(Semaphore::new(WORKERS)), |earlier| earlier.workers.clone());
        Self { link, reachable, workers }
    }

    pub(crate) fn id(&self) -> Option<&ClusterId> {
        self.link.as_ref().map(|link| link.cluster.id())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Remotes(Arc<Mutex<HashMap<Name, Remote>>>);

impl Remotes {
    pub(crate) fn get(&self, name: &Name) -> Option<Remote> {
        self.0.lock().get(name).cloned()
    }

    pub(crate) fn set(&self, name: &Name, remote: Option<Remote>) {
        let mut all = self.0.lock();
        match remote {
            Some(remote) => all.insert(name.clone(), remote),
            None => all.remove(name),
        };
    }

    pub(crate) fn names_in(&self, namespace: &str) -> Vec<Name> {
        self.0.lock().keys().filter(|name| name.namespace == namespace).cloned().collect()
    }

    pub(crate) fn find(&self, id: &ClusterId) -> Option<(Name, Remote)> {
        let all = self.0.lock();
        all.iter().find(|(_, remote)| remote.id() == Some(id)).map(|(name, remote)| (name.clone(), remote.clone()))
    }

    /// Fails at once if the cluster is out of reach, its credentials are withdrawn, or its name now leads elsewhere.
    pub(crate) fn cluster(&self, id: &ClusterId) -> Result<Cluster, Error> {
        let link = self.find(id).and_then(|(_, remote)| remote.link.filter(|_| remote.reachable.is_ok()));
        link.map(|link| link.cluster).ok_or_else(|| Error::Malformed("the RemoteCluster has changed".to_owned()))
    }
}
