//! The HealthCheck kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// The kind, and the rules that decide its health.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "HealthCheck", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "Overrides how the health of one kind is determined, for every Application in the cluster.")]
#[kube(printcolumn(name = "Group", type_ = "string", json_path = ".spec.group"))]
#[kube(printcolumn(name = "Kind", type_ = "string", json_path = ".spec.kind"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct HealthCheckSpec {
    /// The kind's API group. Default: the core group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    /// The kind.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// The first rule that is true decides.
    #[schemars(length(min = 1, max = 32))]
    pub rules: Vec<HealthRule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HealthRule {
    /// A CEL expression over `object` that returns true or false.
    #[schemars(length(min = 1, max = 2048))]
    pub expression: String,
    /// The object's health when the expression is true.
    pub state: RuleState,
    /// The message to show when the expression is true.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RuleState {
    Healthy,
    Progressing,
    Degraded,
}
