//! What all passes share.

use std::collections::HashMap;
use std::sync::Arc;

use ksync_api::{GROUP, HealthCheck, keys};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_plan::Key;
use ksync_sync::Directory;
use kube::api::ObjectMeta;
use parking_lot::Mutex;

use crate::application::Memory;
use crate::claims::Claims;
use crate::metrics::Summary;
use crate::notify::Notifier;
use crate::queue::{self, Queue};
use crate::repository::Fetches;
use crate::sources::Sources;
use crate::supervisor::Supervisor;
use crate::watches::Watches;
use crate::{Name, Options, RunError};

pub(crate) struct Context {
    /// The controller's own identity: for ksync's kinds and Events, never for an Application's objects.
    pub(crate) cluster: Cluster,
    pub(crate) options: Options,
    key: Mutex<Key>,
    pub(crate) sources: Sources,
    pub(crate) fetches: Fetches,
    pub(crate) claims: Claims,
    pub(crate) directory: Arc<Directory>,
    pub(crate) watches: Watches,
    pub(crate) notifier: Notifier,
    pub(crate) applications: Queue,
    pub(crate) repositories: Queue,
    pub(crate) health_checks: Mutex<Arc<Vec<HealthCheck>>>,
    pub(crate) memories: Mutex<HashMap<Name, Memory>>,
    pub(crate) summaries: Mutex<HashMap<Name, Summary>>,
    pub(crate) supervisor: Supervisor,
}

impl Context {
    pub(crate) async fn new(cluster: Cluster, options: Options, supervisor: Supervisor) -> Result<Self, RunError> {
        if cluster.impersonates() {
            return Err(RunError::Impersonating);
        }
        let key = Mutex::new(hash_key(&cluster).await?);
        let health_checks = cluster.typed("").list(&Selector::default()).await?;
        let sources = Sources::new(&options.cache_dir, cluster.clone(), options.allowed_hosts.clone())
            .map_err(|cause| RunError::Cache { folder: options.cache_dir.clone(), cause })?;
        let applications = Queue::default();
        Ok(Self {
            watches: Watches::new(cluster.clone(), applications.clone(), supervisor.clone()),
            notifier: Notifier::new(cluster.clone(), options.allowed_hosts.clone()),
            directory: Directory::new(queue::soonest(options.drift_resync_interval)),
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
            summaries: Mutex::default(),
            supervisor,
        })
    }

    pub(crate) fn key(&self) -> Key {
        self.key.lock().clone()
    }

    /// For when the CRD may have been deleted and created again.
    pub(crate) async fn reload_key(&self) -> Result<(), Error> {
        let key = hash_key(&self.cluster).await?;
        *self.key.lock() = key;
        Ok(())
    }

    /// Notes an Application of this controller, before its first pass.
    pub(crate) fn expect(&self, application: &Name) {
        if self.claims.expect(application) {
            self.memories.lock().entry(application.clone()).or_insert_with(|| Memory::new(self));
        }
    }

    pub(crate) fn wake_all(&self) {
        self.claims.applications().iter().for_each(|name| self.applications.wake(name));
    }

    pub(crate) fn handles(&self, object: &ObjectMeta) -> bool {
        object.labels.as_ref().and_then(|labels| labels.get(keys::SHARD)) == self.options.shard.as_ref()
    }
}

/// The UID of the Revision CRD is random, hidden from tenants, and lives exactly as long as the stored hashes do.
pub(crate) async fn hash_key(cluster: &Cluster) -> Result<Key, Error> {
    let not_installed = || Error::NotInstalled("Revision".to_owned());
    let kind = cluster.kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").await?.ok_or_else(not_installed)?;
    let definition = cluster.get(&kind, "", &format!("revisions.{GROUP}")).await?.ok_or_else(not_installed)?;
    Ok(Key::new(definition.uid()))
}
