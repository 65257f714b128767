//! What all reconciles share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ksync_api::{Application, HealthCheck, RevisionChunk, keys};
use ksync_cluster::{Cluster, Memo, Selector};
use ksync_desired::{Keys, KeysError, Origins, Sources};
use ksync_manifest::ClusterId;
use ksync_plan::public_hash;
use ksync_rollout::{Basis, Claims, Memory, Name};
use ksync_sync::PodTrials;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde_json::json;

use crate::accounts::Accounts;
use crate::commit_statuses::CommitStatuses;
use crate::delivery::Summary;
use crate::fetches::Fetches;
use crate::notifications::Notifier;
use crate::options::{Options, RunError};
use crate::remotes::Remotes;
use crate::restores::Restores;
use crate::runtime::index::Index;
use crate::runtime::lease::lease_name;
use crate::runtime::queue::Queue;
use crate::runtime::supervisor::Supervisor;
use crate::runtime::turns::Turns;
use crate::runtime::watches::Watches;
use crate::sets::Sets;
use crate::windows::Windows;

pub(crate) struct Context {
    /// The controller's own identity: for ksync's kinds and Events, never for an Application's objects.
    pub(crate) cluster: Cluster,
    pub(crate) options: Options,
    keys: Mutex<Arc<Keys>>,
    pub(crate) accounts: Accounts,
    pub(crate) windows: Windows,
    /// False if the controller may not renew its heartbeat.
    pub(crate) has_heartbeat: AtomicBool,
    pub(crate) sources: Sources,
    pub(crate) fetches: Fetches,
    pub(crate) claims: Mutex<Claims>,
    pub(crate) watches: Watches,
    pub(crate) application_index: Arc<Index>,
    pub(crate) revision_index: Arc<Index>,
    /// The Applications that discovery has written since their last reconcile began.
    pub(crate) edited: Mutex<HashSet<Name>>,
    pub(crate) restores: Mutex<Restores>,
    pub(crate) notifier: Notifier,
    pub(crate) commit_statuses: CommitStatuses,
    pub(crate) applications: Queue,
    pub(crate) repositories: Queue,
    pub(crate) image_policies: Queue,
    pub(crate) remote_clusters: Queue,
    pub(crate) application_sets: Queue,
    pub(crate) sets: Sets,
    pub(crate) remotes: Remotes,
    pub(crate) turns: Turns,
    pub(crate) health_checks: Mutex<HealthChecks>,
    /// Of the Applications that are not in a reconcile.
    pub(crate) memories: Mutex<HashMap<Name, (Memory, Caches)>>,
    pub(crate) summaries: Mutex<HashMap<Name, Summary>>,
    pub(crate) supervisor: Supervisor,
}

pub(crate) struct HealthChecks {
    pub(crate) all: Vec<HealthCheck>,
    pub(crate) digest: String,
}

impl HealthChecks {
    pub(crate) fn new(all: Vec<HealthCheck>) -> Self {
        Self { digest: public_hash(&all.iter().map(|check| json!(check.spec)).collect()), all }
    }
}

/// Earlier answers to an Application's costly queries.
#[derive(Default)]
pub(crate) struct Caches {
    /// What they are valid for.
    pub(crate) basis: Option<Basis>,
    /// By Revision, the one that was last asked about at the end.
    pub(crate) origins: Mutex<Vec<(String, Origins)>>,
    /// The data of the chunks that were last read, by the nonce of their snapshot.
    pub(crate) chunks: Mutex<Vec<(String, Arc<[String]>)>>,
    pub(crate) pod_trials: PodTrials,
    pub(crate) reads: Arc<Memo>,
    /// Whether its reconciles must take turns.
    pub(crate) is_large: AtomicBool,
}

impl Context {
    pub(crate) async fn new(cluster: Cluster, options: Options, supervisor: Supervisor) -> Result<Self, RunError> {
        if cluster.impersonates() {
            return Err(RunError::Impersonating);
        }
        let health_checks = cluster.typed("").list(&Selector::default()).await?;
        // An upgrade that has left the definitions out fails here, and not at the first large Application.
        cluster.typed::<RevisionChunk>(&options.namespace).get("probe").await?;
        let windows = Windows::default();
        windows.of(&cluster, [""; 2]).await?;
        let keys = match Keys::load(&cluster, &options.namespace).await {
            Err(KeysError::Cluster(error)) => return Err(error.into()),
            loaded => Mutex::new(Arc::new(loaded.map_err(RunError::Keys)?)),
        };
        let sources =
            Sources::new(&options.cache_dir, cluster.clone(), options.allowed_hosts.clone(), options.programs.clone())
                .map_err(|cause| RunError::Cache { folder: options.cache_dir.clone(), cause })?;
        let (applications, remotes) = (Queue::default(), Remotes::default());
        Ok(Self {
            watches: Watches::new(cluster.clone(), remotes.clone(), applications.clone(), supervisor.clone()),
            notifier: Notifier::new(cluster.clone(), options.clone(), applications.clone()),
            commit_statuses: CommitStatuses::new(cluster.clone(), options.clone()),
            cluster,
            options,
            keys,
            accounts: Accounts::default(),
            windows,
            has_heartbeat: AtomicBool::new(true),
            sources,
            fetches: Fetches::default(),
            claims: Mutex::default(),
            application_index: Arc::default(),
            revision_index: Arc::default(),
            edited: Mutex::default(),
            restores: Mutex::default(),
            turns: Turns::new(applications.clone()),
            applications,
            repositories: Queue::default(),
            image_policies: Queue::default(),
            remote_clusters: Queue::default(),
            application_sets: Queue::default(),
            sets: Sets::default(),
            remotes,
            health_checks: Mutex::new(HealthChecks::new(health_checks)),
            memories: Mutex::default(),
            summaries: Mutex::default(),
            supervisor,
        })
    }

    /// The namespace and the name of its Lease.
    pub(crate) fn heartbeat(&self) -> (&str, String) {
        (&self.options.namespace, format!("{}.heartbeat", lease_name(self.options.shard.as_deref())))
    }

    /// That Lease as a status names it, unless the controller may not renew it.
    pub(crate) fn heartbeat_in_status(&self) -> Option<String> {
        let (namespace, lease) = self.heartbeat();
        self.has_heartbeat.load(Ordering::Relaxed).then(|| format!("{namespace}/{lease}"))
    }

    /// Whether each Application has had a whole reconcile.
    pub(crate) fn has_seen_all(&self) -> bool {
        let (has_listed, claims) = (self.application_index.works().is_some(), self.claims.lock().clone());
        let summaries = self.summaries.lock();
        has_listed && claims.applications().all(|name| summaries.get(name).is_some_and(|summary| summary.is_reported))
    }

    pub(crate) fn keys(&self) -> Arc<Keys> {
        self.keys.lock().clone()
    }

    /// For when the Secret may have been restored, changed or deleted.
    pub(crate) async fn reload_keys(&self) -> Result<(), KeysError> {
        let keys = Arc::new(Keys::load(&self.cluster, &self.options.namespace).await?);
        let old = std::mem::replace(&mut *self.keys.lock(), keys.clone());
        // Until its Revisions are sealed again, an Application could not be restored with the new keys.
        if old.seal_id != keys.seal_id || !old.hash.has_made(&keys.hash.hash(&serde_json::Value::Null)) {
            self.wake_all();
        }
        Ok(())
    }

    /// Notes an Application of this controller before its first reconcile, with the object if the watch has it.
    pub(crate) fn expect(&self, name: &Name, application: impl FnOnce() -> Option<Application>) {
        if self.claims.lock().expect(name)
            && let Some(application) = application()
        {
            let memory = Memory::new(name.clone(), ClusterId::HOME).knowing(application);
            self.memories.lock().entry(name.clone()).or_insert((memory, Caches::default()));
        }
    }

    /// For an Application that was just written. Until the watch reports that, no sibling may prune what has moved
    /// into it, and it must not render a new commit with its old spec.
    pub(crate) fn note_edit(&self, name: &Name) {
        self.claims.lock().expect(name);
        self.edited.lock().insert(name.clone());
    }

    pub(crate) fn wake_if_known(&self, name: &Name) {
        if self.claims.lock().knows(name) {
            self.applications.wake(name);
        }
    }

    pub(crate) fn wake_all(&self) {
        let claims = self.claims.lock().clone();
        claims.applications().for_each(|name| self.applications.wake(name));
    }

    pub(crate) fn handles(&self, object: &ObjectMeta) -> bool {
        object.labels.as_ref().and_then(|labels| labels.get(keys::SHARD)) == self.options.shard.as_ref()
    }
}
