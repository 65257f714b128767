//! Small types that several kinds share.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Time, is_default};

/// Names an object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LocalRef {
    /// The object's name.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub name: String,
}

/// Points to a Secret in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretSource {
    /// The Secret, in the same namespace.
    pub secret_ref: LocalRef,
}

/// Names any Kubernetes object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRef {
    /// The object's API group and version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace; absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl fmt::Display for ResourceRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

/// Why something did not work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// A machine-readable reason in CamelCase.
    pub reason: String,
    /// What happened and what to do.
    pub message: String,
}

impl Failure {
    pub fn new(reason: &str, message: impl fmt::Display) -> Self {
        Self { reason: reason.to_owned(), message: message.to_string() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.reason, self.message)
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's type, such as Ready.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether the condition is true.
    pub status: ConditionStatus,
    /// A machine-readable reason in CamelCase.
    pub reason: String,
    /// A human-readable explanation.
    #[serde(default)]
    pub message: String,
    /// When the status or the reason last changed.
    pub last_transition_time: Time,
    /// The generation of the object that this describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub const READY: &str = "Ready";
    pub const DEPENDENCIES_READY: &str = "DependenciesReady";
    pub const FLAPPING: &str = "Flapping";
    pub const FROZEN: &str = "Frozen";
    pub const NOTIFICATIONS_READY: &str = "NotificationsReady";
    pub const PROMOTED: &str = "Promoted";
    pub const ROLLED_OUT: &str = "RolledOut";
    pub const RECONCILING: &str = "Reconciling";
    pub const SOURCE_READY: &str = "SourceReady";
    pub const STALLED: &str = "Stalled";
    pub const WATCHING: &str = "Watching";
    pub const IMAGES_UPDATED: &str = "ImagesUpdated";
    pub const WEBHOOK_READY: &str = "WebhookReady";

    pub fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// Prints unit variants as the API spells them.
macro_rules! display_as_debug {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&format!("{self:?}"))
            }
        }
    )*};
}

display_as_debug!(
    ConditionStatus,
    crate::SyncState,
    crate::HealthState,
    crate::Phase,
    crate::Action,
    crate::RepositoryState,
    crate::HookState,
    crate::NotificationEvent,
    crate::AuditAction,
    crate::ControllerState
);

/// Whether the host of an address is this machine.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
