//! Makes a local cluster ready for a controller that runs beside it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use ksync_testkit::{Cluster, Namespace};
use serde_json::{Value, json};

pub(crate) const USER: &str = "controller";

/// Installs ksync's kinds, and gives the controller its rights.
pub(crate) fn prepare(cluster: &Cluster, binary: &Path) -> Result<()> {
    let mut install = Command::new(binary);
    install.args(["install", "--crds-only"]).env("KUBECONFIG", cluster.kubeconfig());
    let output = install.output().with_context(|| format!("cannot run {}", binary.display()))?;
    ensure!(output.status.success(), "`ksync install` failed: {}", String::from_utf8_lossy(&output.stderr));
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]},
        {"apiGroups": ["sync.kuvryn.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["kuvryn-sync-keys"], "verbs": ["create", "patch"]},
        {"apiGroups": ["", "events.k8s.io"], "resources": ["events"], "verbs": ["create", "patch"]},
    ]);
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    create(cluster, &format!("{rbac}/clusterroles"), &json!({"metadata": {"name": "controller"}, "rules": rules}))?;
    create(cluster, &format!("{rbac}/clusterrolebindings"), &binding("controller", USER))?;
    Ok(())
}

fn binding(role: &str, user: &str) -> Value {
    json!({
        "metadata": {"name": role},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    })
}

pub(crate) fn create(cluster: &Cluster, collection: &str, object: &Value) -> Result<Value> {
    cluster.request("POST", collection, Some(object)).success().map_err(|error| anyhow!("POST {collection}: {error}"))
}

/// Lets the namespace's default service account deploy there.
pub(crate) fn empower_default_account(cluster: &Cluster, namespace: &Namespace) -> Result<()> {
    let bindings = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
    create(cluster, &bindings, &binding("admin", &format!("system:serviceaccount:{namespace}:default"))).map(drop)
}

/// Creates a Repository or an Application in the shard that is named after its namespace.
pub(crate) fn create_own(cluster: &Cluster, namespace: &Namespace, kind: &str, name: &str, spec: &Value) -> Result<()> {
    let metadata = json!({"name": name, "labels": {"sync.kuvryn.io/shard": namespace.name()}});
    let (version, plural) =
        ("sync.kuvryn.io/v1alpha1", if kind == "Repository" { "repositories" } else { "applications" });
    let object = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
    create(cluster, &format!("/apis/{version}/namespaces/{namespace}/{plural}"), &object).map(drop)
}

/// A RemoteCluster and its Secret, with the labels `labels`.
pub(crate) fn add_cluster(
    home: &Cluster,
    namespace: &str,
    name: &str,
    kubeconfig: &Path,
    labels: &Value,
) -> Result<()> {
    let metadata = json!({"name": name, "labels": {ksync_api::keys::CLUSTER_CREDENTIALS: "true"}});
    let entries = json!({"kubeconfig": ksync_testkit::flattened(kubeconfig).to_string()});
    create(
        home,
        &format!("/api/v1/namespaces/{namespace}/secrets"),
        &json!({"metadata": metadata, "stringData": entries}),
    )?;
    let (version, metadata) = (ksync_api::API_VERSION, json!({"name": name, "labels": labels}));
    let cluster = json!({"apiVersion": version, "kind": "RemoteCluster", "metadata": metadata, "spec": {"secretRef": {"name": name}}});
    create(home, &format!("/apis/{version}/namespaces/{namespace}/remoteclusters"), &cluster).map(drop)
}

/// The user of every RemoteCluster's kubeconfig.
pub(crate) const REMOTE_USER: &str = "alice";

pub(crate) fn empower_remote_user(cluster: &Cluster) -> Result<()> {
    let (role, user) =
        (json!({"kind": "ClusterRole", "name": "cluster-admin"}), json!({"kind": "User", "name": REMOTE_USER}));
    let binding = json!({"metadata": {"generateName": "remote-"}, "roleRef": role, "subjects": [user]});
    create(cluster, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).map(drop)
}
