//! The Application kind's status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, GitOrigin, Notified, ResourceRef, SinceHealthy, is_default};

/// What is deployed, how it is doing, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// It has one writer, and tracking an owner for each field would cost the API server a fifth of each write.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ApplicationStatus {
    /// The same as health.state.
    #[serde(default)]
    pub state: HealthState,
    /// Whether the cluster holds what git says.
    #[serde(default)]
    pub sync: SyncStatus,
    /// Whether what the cluster holds works.
    #[serde(default)]
    pub health: HealthStatus,
    /// The commit that the source names now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub desired_revision: Option<String>,
    /// The commit whose objects were last applied in full.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployed_revision: Option<String>,
    /// The name of the newest Revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_revision_name: Option<String>,
    /// The service account in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// The managed objects, counted by health.
    #[serde(default)]
    pub resources: ResourceCounts,
    /// Where to look for this Application's objects. A kind is written here before its first apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub managed_kinds: Vec<ManagedKind>,
    /// The root causes of what is wrong, most important first, at most 10. Empty when all is well.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diagnosis: Vec<Cause>,
    /// The first cause, or else the failure that stops the sync, in a few words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub top_cause: Option<String>,
    /// The last value of the annotation sync.kuvryn.io/requested-at that a full comparison has answered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_request: Option<String>,
    /// The states that notifications have told of and that still stand, so that none is told twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notified: Vec<Notified>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready, and while they apply DependenciesReady, Reconciling, Stalled and Watching.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

impl ApplicationStatus {
    /// Whether `diagnosis` reports a fault. If not, it only lists what is not ready yet.
    pub fn has_diagnosed_fault(&self) -> bool {
        self.diagnosis.first().is_some_and(|first| self.top_cause == Some(first.headline()))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SyncStatus {
    /// The state in one word.
    #[serde(default)]
    pub state: SyncState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SyncState {
    #[default]
    Unknown,
    Synced,
    OutOfSync,
    Drifted,
    Planning,
    AwaitingApproval,
    Applying,
    Pruning,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HealthStatus {
    /// The state in one word.
    #[serde(default)]
    pub state: HealthState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HealthState {
    #[default]
    Unknown,
    Progressing,
    Healthy,
    Degraded,
    Suspended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceCounts {
    /// All managed objects.
    pub total: i32,
    /// Those that work.
    pub healthy: i32,
    /// Those on their way.
    pub progressing: i32,
    /// Those that need help.
    pub degraded: i32,
    /// Those that could not be read.
    pub unknown: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedKind {
    /// The kind's API group and version.
    pub api_version: String,
    /// The kind.
    pub kind: String,
    /// The namespaces that hold objects of the kind; absent for a cluster-scoped kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
}

/// One root cause, and how it reaches a managed object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// A CamelCase word for programs, such as MissingSecret.
    pub reason: String,
    /// The object at the root.
    pub resource: ResourceRef,
    /// The evidence.
    pub message: String,
    /// From the unhealthy managed object down to the root, both included.
    pub chain: Vec<ResourceRef>,
    /// The chain in one line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub summary: String,
    /// What to do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hint: String,
    /// The manifest field that leads to the root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field: String,
    /// The container that has the fault, when the root is a Pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Option<String>,
    /// The container's exit code, when the fault is that it exited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// Where git says so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<GitOrigin>,
    /// What has changed since the last Healthy Revision. Absent when there is none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub since_healthy: Option<SinceHealthy>,
}

impl Cause {
    /// The most causes that a status holds.
    pub const LIMIT: usize = 10;

    /// The cause as `topCause` gives it.
    pub fn headline(&self) -> String {
        format!("{}: {}", self.reason, self.resource)
    }

    /// The `summary` of a chain.
    pub fn summarize(chain: &[ResourceRef]) -> String {
        chain.iter().map(ResourceRef::to_string).collect::<Vec<_>>().join(" → ")
    }
}
