//! The NotificationSink kind, and how an Application subscribes to one.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LocalRef, is_default};

/// Where messages go.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "NotificationSink", namespaced, category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "A Slack channel or a webhook that Applications in the same namespace send messages to.")]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct NotificationSinkSpec {
    /// The format: webhook is signed JSON, slack is a message for an incoming webhook.
    #[serde(rename = "type")]
    pub kind: SinkType,
    /// A Secret in the same namespace. It needs the key url, and for a webhook also hmacKey. Unless it has the label
    /// sync.kuvryn.io/notification-credentials: "true", it is read as each Application's service account.
    pub secret_ref: LocalRef,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SinkType {
    #[default]
    Webhook,
    Slack,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subscription {
    /// The NotificationSink, in the same namespace.
    pub sink_ref: LocalRef,
    /// What to send. Default: everything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub events: Vec<NotificationEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Notified {
    /// The event that was sent.
    pub event: NotificationEvent,
    /// The Revision that it was about, and for a failure its reason.
    pub about: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NotificationEvent {
    AwaitingApproval,
    Healthy,
    Failed,
    RolledBack,
    Degraded,
    Drifted,
}
