//! A cluster and a git server with a workload, ready for ksync or for Flux.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};
use ksync_testkit::{Audit, AuditEvent, Cluster, DelayProxy, GitRepo, Namespace};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::workload::{Content, Workload};
use crate::setup::{self, USER};

pub(super) struct Site<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) workload: &'a Workload,
    pub(super) git: GitRepo,
    /// They go with the cluster. Deleting each would take minutes.
    pub(super) namespaces: Vec<String>,
    audit: Mutex<Audit<'a>>,
    proxy: Option<DelayProxy>,
}

/// Does the work for each item, that many at a time.
pub(super) fn in_parallel<T: Sync>(items: &[T], threads: usize, work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let worker = || std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).try_for_each(&work);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| anyhow!("a thread has panicked"))?)
    })
}

impl<'a> Site<'a> {
    pub(super) fn new(cluster: &'a Cluster, workload: &'a Workload) -> Result<Self> {
        let git = GitRepo::new();
        workload.write(&git)?;
        git.commit("Start");
        // As a git host keeps it.
        git.git(["repack", "-adq"]);
        let namespaces = Mutex::new(Vec::new());
        in_parallel(&vec![(); workload.namespaces], 8, |()| {
            namespaces.lock().push(Namespace::keep(cluster.namespace("bench")));
            Ok(())
        })?;
        let proxy = (!workload.delay.is_zero()).then(|| cluster.delay_proxy(USER, workload.delay));
        let (namespaces, audit) = (namespaces.into_inner(), Mutex::new(cluster.audit()));
        let site = Self { cluster, workload, git, namespaces, audit, proxy };
        let accounts = if workload.has_own_accounts { workload.apps } else { workload.namespaces };
        in_parallel(&Vec::from_iter(0..accounts), 8, |&app| site.empower(app))?;
        Ok(site)
    }

    fn empower(&self, app: usize) -> Result<()> {
        let (namespace, account) = (self.namespace_of(app), self.workload.account(app));
        if self.workload.has_own_accounts {
            let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
            setup::create(self.cluster, &accounts, &json!({"metadata": {"name": account}}))?;
        }
        let (place, role) = match self.workload.content {
            Content::Definitions => ("cluster".to_owned(), "cluster-admin"),
            _ => (format!("namespaces/{namespace}/"), "admin"),
        };
        let binding = json!({
            "metadata": {"name": format!("{namespace}-{account}")},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
        });
        setup::create(self.cluster, &format!("/apis/rbac.authorization.k8s.io/v1/{place}rolebindings"), &binding)
            .map(drop)
    }

    pub(super) fn namespace_of(&self, app: usize) -> &str {
        &self.namespaces[app % self.namespaces.len()]
    }

    /// Creates a custom resource.
    pub(super) fn create(
        &self,
        namespace: &str,
        (api_version, kind): (&str, &str),
        name: &str,
        spec: &Value,
    ) -> Result<()> {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let address = super::objects::address(namespace, &object);
        setup::create(self.cluster, address.trim_end_matches(name).trim_end_matches('/'), &object).map(drop)
    }

    /// For the controllers.
    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.proxy.as_ref().map_or_else(|| self.cluster.kubeconfig_for(USER), DelayProxy::kubeconfig)
    }

    /// The requests of all users since the last call.
    pub(super) fn all_requests(&self) -> Vec<AuditEvent> {
        self.audit.lock().read()
    }

    /// The controllers' requests since the last call.
    pub(super) fn requests(&self) -> Vec<AuditEvent> {
        of_controller(self.all_requests())
    }
}

pub(super) fn of_controller(requests: Vec<AuditEvent>) -> Vec<AuditEvent> {
    requests.into_iter().filter(|request| request.user == USER).collect()
}

pub(super) fn is_managed_write(request: &AuditEvent) -> bool {
    request.user == USER && request.is_write() && request.impersonated_user.is_some()
}
