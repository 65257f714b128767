//! The service account that ksync uses in a remote cluster.

use std::fmt;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_cluster::{Cluster, Mode, Selector};
use ksync_desired::secrets::core_kind;
use serde_json::{Value, json};

use super::put;
use crate::application::poll::{Check, Poll};

/// Nobody deploys there by accident, and few may start a Pod there that could use the account.
const NAMESPACE: &str = "kube-system";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const LABEL: &str = "sync.kuvryn.io/cluster-account";

pub(super) struct Account(String);

impl fmt::Display for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ServiceAccount/{} of {NAMESPACE}", self.0)
    }
}

impl Account {
    /// Each RemoteCluster has its own, so that the rights of two tenants or of two ksyncs never add up.
    pub(super) fn new(home: &str, namespace: &str, name: &str) -> Self {
        let hash = ksync_plan::public_hash(&json!([home, namespace, name]));
        Self(format!("ksync-{:.40}-{}", name.replace('.', "-"), &hash[..10]))
    }

    /// Gives its token. Without `namespaces`, it may do everything.
    pub(super) async fn create(&self, cluster: &Cluster, namespaces: &[String], poll: &mut Poll) -> Result<String> {
        let (name, labels) = (&self.0, json!({LABEL: self.0}));
        let object = |api_version: &str, kind: &str, namespace: Option<&str>, mut rest: Value| {
            (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
            (rest["metadata"]["name"], rest["metadata"]["labels"]) = (name.as_str().into(), labels.clone());
            namespace.into_iter().for_each(|namespace| rest["metadata"]["namespace"] = namespace.into());
            rest
        };
        let binding = |namespace: Option<&str>, (kind, role): (&str, &str)| {
            let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}]);
            let rest = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role}, "subjects": subjects});
            object(RBAC, if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" }, namespace, rest)
        };
        let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {"kubernetes.io/service-account.name": name}}});
        let mut all = vec![
            object("v1", "ServiceAccount", Some(NAMESPACE), json!({})),
            object("v1", "Secret", Some(NAMESPACE), token),
        ];
        if namespaces.is_empty() {
            all.push(binding(None, ("ClusterRole", "cluster-admin")));
        } else {
            let identity = json!({"rules": [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}]});
            all.extend([object(RBAC, "Role", Some(NAMESPACE), identity), binding(Some(NAMESPACE), ("Role", name))]);
            for namespace in namespaces {
                let mut admin = binding(Some(namespace), ("ClusterRole", "admin"));
                admin["metadata"]["name"] = format!("{name}-admin").into();
                all.push(admin);
            }
        }
        for object in &all {
            put(cluster, object.clone(), Mode::DryRun).await?;
        }
        let mut made = Vec::new();
        for object in all {
            made.push(put(cluster, object, Mode::Write).await?.id());
        }
        // An earlier run may have granted more.
        for kind in ["ClusterRoleBinding", "RoleBinding"] {
            let Some(kind) = cluster.kind(RBAC, kind).await? else { continue };
            for old in cluster.list(&kind, "", &Selector::labels(format!("{LABEL}={name}"))).await? {
                if !made.contains(&old.id()) {
                    cluster.delete(&kind, &old, Mode::Write).await?;
                }
            }
        }
        let check = async || {
            let secret = cluster.get(&core_kind("Secret"), NAMESPACE, name).await?.unwrap_or_default();
            let token = secret["data"]["token"]
                .as_str()
                .and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
            Ok(token
                .map_or_else(|| Check::Waiting("waiting for the cluster to make its token".to_owned()), Check::Done))
        };
        poll.expect("a token", check).await
    }
}
