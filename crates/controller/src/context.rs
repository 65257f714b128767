//! What all passes share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ksync_api::{GROUP, HealthCheck, Time, keys};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_plan::Key;
use kube::api::ObjectMeta;

use crate::application::Memory;
use crate::claims::Claims;
use crate::queue::Queue;
use crate::repository::Fetches;
use crate::sources::Sources;
use crate::watches::Watches;
use crate::{Name, Options, StartError};

pub(crate) struct Context {
    /// The controller's own identity: for ksync's kinds and Events, never for an Application's objects.
    pub(crate) cluster: Cluster,
    pub(crate) options: Options,
    pub(crate) key: Key,
    pub(crate) sources: Sources,
    pub(crate) fetches: Fetches,
    pub(crate) claims: Claims,
    pub(crate) watches: Watches,
    pub(crate) applications: Queue,
    pub(crate) repositories: Queue,
    pub(crate) health_checks: Mutex<Arc<Vec<HealthCheck>>>,
    pub(crate) memories: Mutex<HashMap<Name, Memory>>,
    /// Since when the API server has been in reach. Time before that counts against no rollout.
    pub(crate) connected_since: Mutex<Time>,
}

impl Context {
    pub(crate) async fn new(cluster: Cluster, options: Options) -> Result<Self, StartError> {
        if cluster.impersonates() {
            return Err(StartError::Impersonating);
        }
        let key = hash_key(&cluster).await?;
        let health_checks = cluster.typed("").list(&Selector::default()).await?;
        let sources = Sources::new(&options.cache_dir, cluster.clone())
            .map_err(|cause| StartError::Cache { folder: options.cache_dir.clone(), cause })?;
        let applications = Queue::default();
        Ok(Self {
            watches: Watches::new(cluster.clone(), applications.clone()),
            cluster,
            options,
            key,
            sources,
            fetches: Fetches::default(),
            claims: Claims::default(),
            applications,
            repositories: Queue::default(),
            health_checks: Mutex::new(Arc::new(health_checks)),
            memories: Mutex::default(),
            connected_since: Mutex::new(Time::now()),
        })
    }

    pub(crate) fn handles(&self, object: &ObjectMeta) -> bool {
        object.labels.as_ref().and_then(|labels| labels.get(keys::SHARD)) == self.options.shard.as_ref()
    }
}

/// The UID of the Revision CRD is random, hidden from tenants, and lives exactly as long as the stored hashes do.
async fn hash_key(cluster: &Cluster) -> Result<Key, Error> {
    let not_installed = || Error::NotInstalled("Revision".to_owned());
    let kind = cluster.kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").await?.ok_or_else(not_installed)?;
    let definition = cluster.get(&kind, "", &format!("revisions.{GROUP}")).await?.ok_or_else(not_installed)?;
    Ok(Key::new(definition.uid()))
}
