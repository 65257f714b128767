//! How far a Revision has come in the cluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ResourceRef, Time, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Which hooks run. Unchanged means that this state is already deployed, so no hook runs.
    pub operation: Operation,
    /// The number of stages. A stage is a wave or a group of hooks.
    pub stages: i32,
    /// The number of stages that have been applied.
    pub applied: i32,
    /// Whether every wave has been applied. Pruning and post-sync hooks may remain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub synced: bool,
    /// When the current wait began.
    pub since: Time,
    /// When all objects were Healthy, and the soak began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soaking_since: Option<Time>,
    /// Whether this attempt may take the fields in conflict that the plan lists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forced: bool,
    /// The hooks that this rollout has started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Vec<HookRun>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operation {
    Install,
    #[default]
    Upgrade,
    Rollback,
    RollbackWithHooks,
    Unchanged,
    Takeover,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HookRun {
    /// The hook.
    pub resource: ResourceRef,
    /// Its stage, counted from 0.
    pub stage: i32,
    /// The attempt that started it.
    pub attempt: i32,
    /// The hook's result so far.
    pub state: HookState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookState {
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EndedHook {
    /// The hook.
    pub resource: ResourceRef,
    /// Which run it was: the value of its annotation sync.kuvryn.io/rollout.
    pub run: String,
    /// How it has ended.
    pub state: HookState,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutdatedConfig {
    /// The ConfigMap or Secret.
    pub config: ResourceRef,
    /// The workload whose Pods read it only at start.
    pub workload: ResourceRef,
    /// How many of its Pods still have the old values.
    pub pods: i32,
    /// A keyed hash of those values.
    pub old_hash: String,
    /// When they changed. Absent until the change is applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_at: Option<Time>,
    /// Whether a Pod has become Ready with the new values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_run: bool,
    /// The selector of the Pods, if only deleting them restarts them, as under the update strategy OnDelete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_selector: Option<String>,
    /// For an immutable object that was replaced, the nodes that may still give Pods their copy of the old one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached_on: Option<Vec<String>>,
}

impl OutdatedConfig {
    /// `2 Pods of Deployment/web`
    pub fn describe_pods(&self) -> String {
        format!("{} {} of {}", self.pods, if self.pods == 1 { "Pod" } else { "Pods" }, self.workload)
    }

    pub fn restart_command(&self) -> String {
        let ResourceRef { kind, name, namespace, .. } = &self.workload;
        match &self.pod_selector {
            Some(selector) => format!("kubectl delete pods -l '{selector}' -n {namespace}"),
            None => format!("kubectl rollout restart {}/{name} -n {namespace}", kind.to_lowercase()),
        }
    }
}
