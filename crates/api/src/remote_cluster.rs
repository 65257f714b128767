//! The RemoteCluster kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, is_default};

/// How to reach the cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "RemoteCluster", namespaced)]
#[kube(status = "RemoteClusterStatus", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "Another cluster that the Applications of this namespace may deploy to, as the user of a kubeconfig.")]
#[kube(printcolumn(name = "Server", type_ = "string", json_path = ".status.server"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct RemoteClusterSpec {
    /// A kubeconfig, in a Secret labelled sync.kuvryn.io/cluster-credentials: "true".
    pub secret_ref: KubeconfigRef,
    /// The service account whose cloud identity the kubeconfig's exec plugin uses.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub service_account_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KubeconfigRef {
    /// The Secret, in the same namespace.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub name: String,
    /// The Secret's entry. Default: kubeconfig.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

impl KubeconfigRef {
    pub const DEFAULT_KEY: &str = "kubeconfig";
}

/// What the last check has found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemoteClusterStatus {
    /// The address of the API server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: String,
    /// The version of Kubernetes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The UID of the cluster's namespace kube-system, which tells it from every other cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub identity: String,
    /// The value of the label sync.kuvryn.io/installation on the objects there. Absent if it is this very cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub installation: String,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready, which is True while the cluster answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}
