//! The ApplicationSet kind.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, Duration, LabelSelector, is_default};

/// The generators, and the template that each of their elements fills in.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "ApplicationSet", namespaced)]
#[kube(status = "ApplicationSetStatus", shortname = "appset", shortname = "appsets", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "Makes one Application for each element of its generators, and keeps them up to date.")]
#[kube(printcolumn(name = "Applications", type_ = "integer", json_path = ".status.applications"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#))]
#[kube(printcolumn(
    name = "Rollout",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="RolledOut")].reason"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetSpec {
    /// Each is one of list, clusters, git, matrix, merge, pullRequest and plugin, with an optional selector. They have
    /// the fields that they have in Argo CD, but git takes repositoryRef in place of repoURL.
    #[schemars(schema_with = "generators")]
    pub generators: Vec<Value>,
    /// Reads the template as Go templates, with Sprig. Otherwise {{name}} is replaced by that parameter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template: bool,
    /// Accepted as Argo CD takes it. Whatever it says, printing a parameter that does not exist is an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template_options: Vec<String>,
    /// The Application. Each string in it is a template.
    pub template: Template,
    /// A template of YAML that is merged over each Application. It needs goTemplate.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 65536))]
    pub template_patch: Option<String>,
    /// Says that the template and templatePatch are of an Argo CD Application. Each result is converted, and the set makes
    /// the Repositories that it needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub convert: Option<crate::SetConversion>,
    /// Lets the Applications take a change step by step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Option<SetRollout>,
    /// What happens to the Applications when the set is deleted. Default: DeleteApplications.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: SetDeletionPolicy,
    /// Approves status.pendingRemoval. Written by `ksync sync applicationset/NAME`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<RemovalApproval>,
}

pub(crate) fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn generators(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": 64, "items": free_form(generator)})
}

fn count_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "pattern": "^([1-9][0-9]?|100)%$"})
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// The Application's name, labels and annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: TemplateMetadata,
    /// The Application's spec.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "free_form")]
    pub spec: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// The name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The namespace. It must be that of the set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetRollout {
    /// An Application belongs to the first step that selects it. Those that none selects come last, all at once.
    #[schemars(length(min = 1, max = 32))]
    pub steps: Vec<RolloutStep>,
    /// How long an Application must have been Healthy before the next ones start. Default: 30s.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::time::duration_or_zero")]
    pub healthy_for: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStep {
    /// Selects Applications by their labels. Default: all that are left.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: LabelSelector,
    /// How many of them may roll out at the same time: a number, or a share of the step such as 10%. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "count_or_percentage")]
    pub max_at_once: Value,
}

impl RolloutStep {
    /// A share is rounded down, but never to zero.
    pub fn limit(&self, members: usize) -> usize {
        let share = self.max_at_once.as_str().and_then(|text| text.strip_suffix('%')?.parse::<usize>().ok());
        let count = self.max_at_once.as_u64().and_then(|count| count.try_into().ok());
        count.or(share.map(|share| members * share / 100)).unwrap_or(members).max(1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SetDeletionPolicy {
    #[default]
    DeleteApplications,
    Orphan,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemovalApproval {
    /// The digest of the removal that was reviewed. No other is carried out.
    #[schemars(length(min = 1, max = 128))]
    pub digest: String,
    /// The approver's own user name; the API server refuses any other.
    pub approved_by: String,
}

/// What the generators have given, and how far a rollout has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetStatus {
    /// How many Applications the set has.
    #[serde(default)]
    pub applications: i32,
    /// The Applications that are no longer generated, and that only an approval removes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_removal: Option<Removal>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready is always present, and RolledOut with spec.rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    /// The names of the Applications.
    pub applications: Vec<String>,
    /// Why it needs an approval.
    pub why: String,
    /// It stands for exactly these Applications. An approval refers to it.
    pub digest: String,
}
