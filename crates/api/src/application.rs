//! The Application kind's spec.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, ValidationRule};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ApplicationRef, ApplicationStatus, Decryption, Destination, Duration, Promotion, Source, SourceSet, Subscription,
    is_default,
};

/// What to deploy, where, and under which rules.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "Application", namespaced)]
#[kube(status = "ApplicationStatus", shortname = "app", shortname = "apps", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "A folder of a repository that ksync keeps deployed, and explains when it is unhealthy.")]
#[kube(printcolumn(name = "Sync", type_ = "string", json_path = ".status.sync.state"))]
#[kube(printcolumn(name = "Health", type_ = "string", json_path = ".status.health.state"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".status.deployedRevision"))]
#[kube(printcolumn(name = "Cause", type_ = "string", json_path = ".status.topCause"))]
#[kube(printcolumn(name = "Frozen", type_ = "string", json_path = ".status.frozenBy[0].name", priority = 1))]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.destination.cluster", priority = 1))]
#[kube(printcolumn(
    name = "Promotion",
    type_ = "string",
    json_path = ".status.promotion.waitsFor[0].application.name",
    priority = 1
))]
#[kube(printcolumn(name = "Heartbeat", type_ = "string", json_path = ".status.heartbeat", priority = 1))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSpec {
    /// The service account that ksync uses to read, apply and delete the objects. It must be in this namespace.
    /// Required unless the controller has --default-service-account, or the destination is another cluster. There it
    /// only reads values and other Applications.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub service_account_name: Option<String>,
    /// Where the manifests come from.
    pub source: Source,
    /// More sources, whose objects are planned and deployed together with those of source.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub additional_sources: Vec<Source>,
    /// Where the objects are deployed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Destination,
    /// What ksync may do without approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync: SyncPolicy,
    /// How a rollout runs, and what happens when it fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Strategy,
    /// How long to wait for health.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health: HealthPolicy,
    /// How many Revisions to keep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: HistoryPolicy,
    /// Applications that must be Ready before a rollout of this one starts.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub depends_on: Vec<ApplicationRef>,
    /// Deploys a commit only after other Applications have been Healthy at it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub promotion: Option<Promotion>,
    /// How to decrypt encrypted files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decryption: Option<Decryption>,
    /// Where to send notifications when a plan waits for approval, a rollout ends or something breaks.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub notifications: Vec<Subscription>,
    /// What happens to the managed objects when the Application is deleted. Default: Orphan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// Stops all syncing, self-healing and pruning until it is set to false again. Plans, drift and diagnosis go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

impl ApplicationSpec {
    pub fn sources(&self) -> SourceSet {
        SourceSet { main: self.source.clone(), additional: self.additional_sources.clone(), remotes: Vec::new() }
    }

    pub fn each_source(&self) -> impl Iterator<Item = &Source> + Clone {
        [&self.source].into_iter().chain(&self.additional_sources)
    }

    /// By its name, or as the address of a chart.
    pub fn uses(&self, repository: &crate::Repository) -> bool {
        let has_address =
            |source: &Source| source.chart().is_some_and(|chart| chart.repository == repository.spec.url());
        repository.metadata.name.as_deref().is_some_and(|name| self.repositories().contains(name))
            || self.each_source().any(has_address)
    }

    /// The names of those that its sources use.
    pub fn repositories(&self) -> BTreeSet<&str> {
        self.each_source().filter_map(Source::repository).collect()
    }
}

impl Application {
    /// The namespace for objects that do not set one.
    pub fn destination_namespace(&self) -> &str {
        self.spec.destination.namespace.as_deref().or(self.metadata.namespace.as_deref()).unwrap_or_default()
    }

    /// With that namespace filled in.
    pub fn destination(&self) -> Destination {
        Destination {
            namespace: Some(self.destination_namespace().to_owned()),
            cluster: self.spec.destination.cluster.clone(),
        }
    }

    pub(crate) fn definition() -> CustomResourceDefinition {
        let mut definition = Self::crd();
        let schemas = definition.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
        for schema in schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()) {
            schema.x_kubernetes_validations = Some(vec![ValidationRule {
                rule: "self.metadata.name.size() <= 63".to_owned(),
                message: Some("the name must be at most 63 characters, because it is used as a label".to_owned()),
                ..ValidationRule::default()
            }]);
        }
        definition
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncPolicy {
    /// Applies each new plan without waiting for approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub automatic: bool,
    /// Deletes managed objects that are no longer in git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// The protected kinds that are pruned like any other. By default, ksync never deletes an object of these kinds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune_protected: Vec<ProtectedKind>,
    /// Restarts the Pods of a Deployment, StatefulSet or DaemonSet when a ConfigMap or Secret changes that they read only
    /// at start. This includes those that ksync does not manage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart_on_config_change: bool,
    /// Restores what was deployed when someone edits or deletes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub self_heal: bool,
    /// What to do when another field manager has set a field to a different value. With fail, the sync is blocked. With
    /// adopt, ksync takes over the field. With yield, ksync leaves the field to that manager. Default: fail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conflict_policy: ConflictPolicy,
    /// Fields that are set when an object is created, and never compared or changed afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_fields: Vec<IgnoreFields>,
    /// Creates the destination namespace if it does not exist. It is never deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create_namespace: bool,
    /// With createNamespace, the labels and annotations of that namespace. Removing one here leaves it on the namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_metadata: NamespaceMetadata,
    /// What to do when ksync predicts that a plan will break something. With warn, it records the predictions. With
    /// block, it also holds an automatic sync until they are gone or a person approves. With skip, it predicts nothing.
    /// Default: warn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preflight: Preflight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProtectedKind {
    Secret,
    PersistentVolumeClaim,
    PersistentVolume,
    Namespace,
    CustomResourceDefinition,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceMetadata {
    /// The labels to set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The annotations to set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preflight {
    #[default]
    Warn,
    Block,
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ConflictPolicy {
    #[default]
    Fail,
    Adopt,
    Yield,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreFields {
    /// The objects' API group; "" is the core group. Default: any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The objects' kind. Default: any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// The object's name. Default: any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The objects' namespace. Default: any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Field managers. Every field that one of them owns is ignored. A rule needs managers, paths or both.
    #[serde(default, skip_serializing_if = "is_default")]
    pub managers: Vec<String>,
    /// Paths as plans print them, such as spec.template.spec.containers[name=api].image,
    /// or JSON pointers, such as /spec/replicas. A * matches any key or list item.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: Vec<String>,
    /// Ignores the fields only between rollouts. Each new Revision applies them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_on_sync: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// How objects are updated. The only value is rolling, which updates them in place, one wave after another.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub kind: Option<StrategyType>,
    /// What happens when a rollout fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure_policy: FailurePolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StrategyType {
    Rolling,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailurePolicy {
    /// What to do after the last attempt has failed. With pause, the objects stay as they are. With rollback, ksync
    /// restores the last Healthy Revision. Default: pause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub action: FailureAction,
    /// The time limit for one attempt, including all waves and hooks. Default: only health.timeout applies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    /// How many times to try a Revision. A plan that the API server rejects counts as an attempt. By default, ksync
    /// tries the rollout once, but checks a rejected plan again until it passes, because that check writes nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100))]
    pub max_attempts: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FailureAction {
    #[default]
    Pause,
    Rollback,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HealthPolicy {
    /// How long each wave or hook may take to become Healthy before the attempt fails. Default: 5m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    /// How long a rollout must stay Healthy before it counts as good. A failure in that time fails the attempt. Default: 1m
    /// if the failure policy would roll a workload back, and otherwise 0s.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::time::duration_or_zero")]
    pub soak: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HistoryPolicy {
    /// The number of Revisions to keep. The newest, the deployed and the last Healthy one are always kept. Default: 20.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100))]
    pub limit: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Orphan,
    DeleteManagedResources,
}
