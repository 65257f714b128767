//! The Application kind's status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Condition, Freeze, GitOrigin, Notified, PromotionStatus, ResourceRef, SinceHealthy, Time, is_default, reason,
};

/// What is deployed, its health, and the causes of any problem.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// It has one writer, and tracking an owner for each field would cost the API server a fifth of each write.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ApplicationStatus {
    /// The same as health.state.
    #[serde(default)]
    pub state: HealthState,
    /// Whether the cluster matches git.
    #[serde(default)]
    pub sync: SyncStatus,
    /// Whether the deployed objects work.
    #[serde(default)]
    pub health: HealthStatus,
    /// The commit that the source points to now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub desired_revision: Option<String>,
    /// The commit whose objects were last applied in full.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployed_revision: Option<String>,
    /// The name of the newest Revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_revision_name: Option<String>,
    /// The identity of the cluster that the objects are in. Absent for the cluster that holds the Application.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    /// With spec.promotion, the newest commit and what it waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub promotion: Option<PromotionStatus>,
    /// In a set's rollout, since when the deployed Revision has been Healthy with the configuration that it has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proven_since: Option<Time>,
    /// The service account in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// The managed objects, counted by health.
    #[serde(default)]
    pub resources: ResourceCounts,
    /// The kinds and namespaces of this Application's objects. ksync adds a kind here before it first applies it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub managed_kinds: Vec<ManagedKind>,
    /// The objects that git no longer has and that are still in the cluster, at most 50. Those that are not kept on
    /// purpose come first, and make the Application OutOfSync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leftovers: Vec<Leftover>,
    /// The root causes of what is wrong, most important first, at most 10. Empty when nothing is wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diagnosis: Vec<Cause>,
    /// A short form of the first cause. If there is none, the reason of the failure that stops the sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub top_cause: Option<String>,
    /// The last value of the annotation sync.kuvryn.io/requested-at for which a full comparison was done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_request: Option<String>,
    /// The current states for which a notification was already sent, so that none is sent twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notified: Vec<Notified>,
    /// The last few messages for sinks. They stay until the status is next written after they are ten minutes old.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outbox: Vec<crate::Outgoing>,
    /// The first fault that is predicted for the plan that waits for approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub predicted: Option<String>,
    /// The SyncWindows that stop syncing, self-healing and pruning now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub frozen_by: Vec<Freeze>,
    /// The Lease that the controller renews while it runs, as NAMESPACE/NAME. If that is old, so is this status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub heartbeat: Option<String>,
    /// For the controller's own use. It shows that the objects were as wanted, so that a restart need not compare them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub convergence: Option<Convergence>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready is always present. DependenciesReady, Flapping, Frozen, Promoted, Reconciling, SourceReady, Stalled and
    /// Watching are present when they apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Convergence {
    /// A keyed hash of the desired state and of the settings.
    pub basis: String,
    /// One entry for each managed kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kinds: Vec<KindDigests>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KindDigests {
    /// The kind, with its API group.
    pub kind: String,
    /// A keyed hash of the fields that ksync owns in the objects of the kind.
    pub content: String,
    /// A keyed hash of their resource versions. Absent when their health depends on other objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versions: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Leftover {
    /// The object.
    pub resource: ResourceRef,
    /// Why ksync never deletes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: Option<String>,
    /// What must happen before ksync deletes it. Without this and kept, it stays only because spec.sync.prune is off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits_for: Option<String>,
}

impl Leftover {
    /// The most that a status holds.
    pub const LIMIT: usize = 50;

    /// Whether it stays only because pruning is off.
    pub fn is_unpruned(&self) -> bool {
        self.kept.is_none() && self.waits_for.is_none()
    }

    /// What follows "it stays because".
    pub fn why(&self) -> String {
        let waiting = self.waits_for.as_ref().map(|what| format!("its deletion waits for {what}"));
        self.kept.clone().or(waiting).unwrap_or_else(|| "spec.sync.prune is off".to_owned())
    }
}

impl ApplicationStatus {
    /// The leftovers that pruning would delete.
    pub fn prunable(&self) -> impl Iterator<Item = &Leftover> {
        self.leftovers.iter().filter(|leftover| leftover.is_unpruned())
    }

    /// The newest commit that the Application has seen, promoted or not.
    pub fn latest_commit(&self) -> Option<&String> {
        self.promotion
            .as_ref()
            .and_then(|promotion| promotion.latest_revision.as_ref())
            .or(self.desired_revision.as_ref())
    }

    pub fn is_ready(&self) -> bool {
        Condition::find(&self.conditions, Condition::READY).is_some_and(Condition::is_true)
    }

    /// Whether a suspension or a freeze holds a rollout.
    pub fn is_paused(&self) -> bool {
        let activity = Condition::find(&self.conditions, Condition::RECONCILING);
        self.health.state == HealthState::Suspended
            || activity.is_some_and(|activity| activity.reason == reason::FROZEN)
    }

    /// The first cause, if `top_cause` names it. It does not while objects are only not ready yet.
    pub fn reported_cause(&self) -> Option<&Cause> {
        self.diagnosis.first().filter(|cause| self.top_cause == Some(cause.headline()))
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
    /// The objects that are Healthy.
    pub healthy: i32,
    /// The objects that are Progressing.
    pub progressing: i32,
    /// The objects that are Degraded.
    pub degraded: i32,
    /// The objects that could not be read.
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

/// One root cause, and how it affects a managed object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// A machine-readable reason in CamelCase, such as MissingSecret.
    pub reason: String,
    /// The object that has the root cause.
    pub resource: ResourceRef,
    /// The evidence.
    pub message: String,
    /// The objects that lead from the unhealthy managed object to the root cause, including both.
    pub chain: Vec<ResourceRef>,
    /// The chain in one line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub summary: String,
    /// What to do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hint: String,
    /// The field that is wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field: String,
    /// The object that has that field, unless it is the first of the chain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field_in: Option<ResourceRef>,
    /// The container that fails, when the chain passes through a Pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Option<String>,
    /// The container's exit code, when the fault is that it exited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// Where that field is set in git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<GitOrigin>,
    /// What has changed since the last Healthy Revision. Absent when there is none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub since_healthy: Option<SinceHealthy>,
}

impl Cause {
    /// The root, as far as other Applications can have the same. The name of a Pod differs in each cluster.
    pub fn shared_root(&self) -> &ResourceRef {
        self.chain.first().filter(|_| ["Pod", "ReplicaSet"].contains(&&*self.resource.kind)).unwrap_or(&self.resource)
    }

    /// The most causes that a status holds.
    pub const LIMIT: usize = 10;

    /// The field, with its object if that is not the first of the chain.
    pub fn describe_field(&self) -> String {
        self.field_in.as_ref().map_or_else(|| self.field.clone(), |holder| format!("{} of {holder}", self.field))
    }

    /// Whether the chain leads from a Pod on through a Service that it calls, to a fault behind that.
    pub fn is_behind_a_call(&self) -> bool {
        let after_pod = self.chain.iter().skip_while(|link| link.kind != "Pod");
        after_pod.skip_while(|link| link.kind != "Service").count() > 1
    }

    /// The cause as `top_cause` names it.
    pub fn headline(&self) -> String {
        format!("{}: {}", self.reason, self.resource)
    }

    /// The `summary` of a chain.
    pub fn summarize(chain: &[ResourceRef]) -> String {
        chain.iter().map(ResourceRef::to_string).collect::<Vec<_>>().join(" → ")
    }
}
