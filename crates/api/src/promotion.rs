//! Deploying only what has worked in other Applications.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, Time, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ApplicationRef {
    /// The Application's name.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub name: String,
    /// Its namespace. The service account needs the right to get an Application of another one. Default: this one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
}

impl fmt::Display for ApplicationRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Application/{}", self.name)?;
        self.namespace.iter().try_for_each(|namespace| write!(formatter, " in {namespace}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Promotion {
    /// The Applications that must have been Synced and Healthy at a commit before this one deploys it.
    #[schemars(length(min = 1, max = 16))]
    pub after: Vec<ApplicationRef>,
    /// For how long. Default: 30s.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::time::duration_or_zero")]
    pub healthy_for: Option<Duration>,
}

/// Without a readiness probe, a container that crashes as it starts is Ready for a moment. That must prove nothing.
pub const DEFAULT_HEALTHY_FOR: std::time::Duration = std::time::Duration::from_secs(30);

/// What one earlier Application shows about a commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// That Application.
    pub application: ApplicationRef,
    /// Whether it is enough.
    pub sufficient: bool,
    /// What is known, as the end of a sentence that starts with the Application.
    pub message: String,
    /// When it will be enough, if only time is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sufficient_at: Option<Time>,
}

impl fmt::Display for Evidence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.application, self.message)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PromotionStatus {
    /// The newest commit of the source. status.desiredRevision is the newest one that is promoted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_revision: Option<String>,
    /// What the newest commit still lacks. Empty when nothing waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits_for: Vec<Evidence>,
}

impl PromotionStatus {
    /// When the wait ends, if only time is missing.
    pub fn ends_at(&self) -> Option<Time> {
        self.waits_for.iter().map(|one| one.sufficient_at).collect::<Option<Vec<_>>>()?.into_iter().max()
    }
}
