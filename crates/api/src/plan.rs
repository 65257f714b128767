//! A plan as it is stored on a Revision.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cause, ConflictPolicy, Failure, GitOrigin, ResourceRef, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// A hash of everything that the plan would do, including truncated parts. An approval refers to it.
    pub digest: String,
    /// The objects, counted by action.
    pub summary: PlanSummary,
    /// The objects, in the order in which they are handled.
    #[serde(default)]
    pub resources: Vec<PlannedResource>,
    /// The faults that are predicted after this plan is applied, most important first, at most 10.
    #[serde(default, skip_serializing_if = "is_default")]
    pub predictions: Vec<Cause>,
    /// The charts, additional sources and remote inputs that are new or have moved since the deployed Revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_inputs: Vec<crate::MovedInput>,
    /// What the Applications in spec.promotion show about this commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<crate::Evidence>,
    /// Warnings about the plan as a whole.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlanSummary {
    /// Objects to create.
    pub create: i32,
    /// Objects to update or replace.
    pub update: i32,
    /// Objects to delete.
    pub delete: i32,
    /// Objects that stay as they are.
    pub unchanged: i32,
    /// New or changed hooks that do not run in this rollout, but may in a later one. The other counts leave them out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dormant: i32,
    /// Objects that git no longer has, and that stay because spec.sync.prune is off. They also count as unchanged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leftover: i32,
    /// Generated ConfigMaps and Secrets that get a new name. Each also counts once in create and once in delete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub renamed: i32,
    /// Whether objects or changes were left out to keep the plan small enough to store. The counts are complete.
    #[serde(default)]
    pub truncated: bool,
}

impl Plan {
    /// Those about the whole plan, and then those about single objects.
    pub fn all_warnings(&self) -> impl Iterator<Item = String> {
        let of_objects = self
            .resources
            .iter()
            .flat_map(|planned| planned.warnings.iter().map(|warning| format!("{}: {warning}", planned.resource)));
        self.warnings.iter().cloned().chain(of_objects)
    }

    /// The first few of [`Self::all_warnings`], and how many more there are.
    pub fn first_warnings(&self) -> Vec<String> {
        const SHOWN: usize = 5;
        let mut all = self.all_warnings();
        let mut first: Vec<_> = all.by_ref().take(SHOWN).collect();
        first.extend(
            Some(all.count()).filter(|more| *more > 0).map(|more| format!("{more} more warnings are in the plan")),
        );
        first
    }
}

impl PlanSummary {
    pub fn has_changes(&self) -> bool {
        self.create + self.update + self.delete + self.dormant > 0
    }
}

impl std::fmt::Display for PlanSummary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { unchanged, dormant, leftover, renamed, .. } = self;
        let (create, update, delete) = (self.create - renamed, self.update + renamed, self.delete - renamed);
        write!(formatter, "{create} to create, {update} to update, {delete} to delete, {unchanged} unchanged")?;
        if *leftover > 0 {
            write!(formatter, ", of which {leftover} left over")?;
        }
        match dormant {
            0 => Ok(()),
            1 => write!(formatter, ", 1 hook for later"),
            _ => write!(formatter, ", {dormant} hooks for later"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedResource {
    /// The object.
    pub resource: ResourceRef,
    /// What happens to it.
    pub action: Action,
    /// Whether the object is deleted. On an Update, it is deleted and created again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destructive: bool,
    /// Whether git no longer has the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_git: bool,
    /// The objects of protected kinds that Kubernetes deletes together with this one, because it owns them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub also_deletes: Vec<ResourceRef>,
    /// The workloads and Pods that use an object which git no longer has. It is deleted only when none does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub used_by: Vec<ResourceRef>,
    /// For a generated ConfigMap or Secret that is created: the name that it had. The changes then compare the two.
    #[serde(default, skip_serializing_if = "is_default")]
    pub renamed_from: Option<String>,
    /// For one that is deleted: the name that it gets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub renamed_to: Option<String>,
    /// Whether the API server can check the object only after other steps of this plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked_at_apply: bool,
    /// The hook or wave that the object belongs to, when it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: String,
    /// Whether it is a hook that does not run in this rollout. The action then says how it differs from the deployed one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dormant: bool,
    /// The fields that change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<FieldChange>,
    /// The fields that another manager has set to another value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conflicts: Vec<FieldConflict>,
    /// How and when the step is carried out, where that is not as usual.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// Warnings about the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// Why the object cannot be applied. One such object blocks the whole plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked: Option<Failure>,
    /// Whether only fields in conflict block it, so that an approval with force lets it through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forcible: bool,
    /// The fields that cannot be changed in place, when the object is blocked with the reason ImmutableField.
    #[serde(default, skip_serializing_if = "is_default")]
    pub immutable_fields: Vec<String>,
    /// Where the field that the API server rejects is set in git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<GitOrigin>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Create,
    Update,
    Delete,
    #[default]
    Unchanged,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FieldChange {
    /// The field, such as spec.template.spec.containers[name=api].image.
    pub path: String,
    /// The live value: a string as it is, anything else as JSON. Absent when the field is added.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<String>,
    /// The new value. Absent when the field is removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<String>,
    /// Whether the values are secret, and were replaced by a placeholder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub redacted: bool,
    /// Whether the live value is not from git. It is then not stored, and before holds a placeholder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FieldConflict {
    /// The field.
    pub path: String,
    /// The field manager that owns it.
    pub manager: String,
    /// What is done about it.
    pub policy: ConflictPolicy,
}

impl Plan {
    /// The evidence for a promotion that is not sufficient.
    pub fn missing_evidence(&self) -> impl Iterator<Item = &crate::Evidence> {
        self.evidence.iter().filter(|evidence| !evidence.sufficient)
    }
}
