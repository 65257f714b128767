//! Where a fault was written, and what has changed since all was well.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Action, FieldChange, ResourceRef, Time, is_default};

/// A place in git.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitOrigin {
    /// The commit that introduced the value. Absent when it is not committed, or the history does not tell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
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

/// `PATH:LINE`, or the path alone.
impl fmt::Display for GitOrigin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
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
    /// The objects that differ, those of the chain first, at most 5. Absent if that Revision no longer renders.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<ChangedObject>,
    /// How many more objects differ.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_objects: i32,
    /// The last edit in the cluster, when no object of the chain differs and managedFields tell of one.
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
    /// The root, or else the nearest object of the chain that was edited.
    pub resource: ResourceRef,
    /// The field manager, such as kubectl-edit.
    pub manager: String,
    /// When.
    pub time: Time,
}
