//! Where a fault was written, and what has changed since the last Healthy Revision.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Action, FieldChange, ResourceRef, Time, is_default};

/// A place in git.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitOrigin {
    /// The commit that introduced the value. Absent when it is not committed, or the git history does not show it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
    /// The name of the Repository or the chart, if the file is in one of the additionalSources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: String,
    /// The file, from the repository's root.
    pub path: String,
    /// The line, counted from 1. Absent when it is not certain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub line: Option<i32>,
    /// The first line of the commit's message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subject: String,
    /// The name of the commit's author.
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: String,
}

/// `SOURCE:PATH:LINE`, with the parts that it has.
impl fmt::Display for GitOrigin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.source.is_empty() {
            write!(formatter, "{}:", self.source)?;
        }
        match self.line {
            Some(line) => write!(formatter, "{}:{line}", self.path),
            None => formatter.write_str(&self.path),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SinceHealthy {
    /// The last Healthy Revision.
    pub revision: String,
    /// Whether the desired state differs from that Revision's.
    pub changed: bool,
    /// Up to 5 objects that differ, starting with those in the chain. Absent if that Revision no longer renders.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<ChangedObject>,
    /// How many more objects differ.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_objects: i32,
    /// The last edit made in the cluster, according to managedFields. Set only if no object in the chain differs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_edit: Option<LiveEdit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangedObject {
    /// The object.
    pub resource: ResourceRef,
    /// Whether it was added (Create), changed (Update) or removed (Delete).
    pub action: Action,
    /// The fields that differ. Here, before is the value of the Healthy Revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<FieldChange>,
    /// How many more fields differ.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_changes: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LiveEdit {
    /// The edited object of the chain that is nearest to the root cause.
    pub resource: ResourceRef,
    /// The field manager, such as kubectl-edit.
    pub manager: String,
    /// When it was edited.
    pub time: Time,
}
