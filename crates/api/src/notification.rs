//! The NotificationSink kind, and how an Application subscribes to one.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, LocalRef, Time, is_default};

/// Where messages go.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "NotificationSink", namespaced, category = "ksync")]
#[kube(status = "NotificationSinkStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A chat channel, a pager or a webhook that Applications in the same namespace send messages to.")]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct NotificationSinkSpec {
    /// The format. A webhook gets signed JSON; slack, teams and discord get a message; pagerduty and alertmanager get alerts.
    #[serde(rename = "type")]
    pub kind: SinkType,
    /// A Secret in the same namespace. It needs the key url, for a webhook also hmacKey, and for pagerduty routingKey. Unless it has the label
    /// sync.kuvryn.io/notification-credentials: "true", it is read as each Application's service account.
    pub secret_ref: LocalRef,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SinkType {
    #[default]
    Webhook,
    Slack,
    Teams,
    Discord,
    PagerDuty,
    Alertmanager,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct NotificationSinkStatus {
    /// What the controller of each shard has sent, so that it goes on after a restart. The key for no shard is a dash.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ledgers: BTreeMap<String, Ledger>,
    /// Ready says whether messages reach the sink.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// When each recent message that needs no more attempts was made, by a hash of its ID.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handled: BTreeMap<String, Time>,
    /// The faults that have not been resolved at the sink.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incidents: Vec<Incident>,
    /// Why the last message did not arrive.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// The account with which the last incident was sent. It also sends the end of one whose Applications are gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
}

/// One root cause, with the Applications that it has broken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    /// What its Applications have in common.
    pub key: String,
    /// The first message about it.
    #[schemars(schema_with = "crate::application_set::free_form")]
    pub message: Value,
    /// Its Applications.
    pub members: Vec<IncidentMember>,
    /// Whether the sink has heard of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_told: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IncidentMember {
    /// The Application's name.
    pub application: String,
    /// What it has reported.
    pub event: NotificationEvent,
    /// Whether that is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_over: bool,
    /// Whether its Healthy message was left out, because one for all will follow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_recovered: bool,
}

/// A recent message. It is stored with the status that has caused it, so that no restart loses it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outgoing {
    /// The NotificationSinks that it is for.
    pub sinks: Vec<String>,
    /// The message, as a webhook gets it.
    #[schemars(schema_with = "crate::application_set::free_form")]
    pub message: Value,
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
    /// For a fault, the NotificationSinks that were told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sinks: Option<Vec<String>>,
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

impl NotificationEvent {
    /// Whether it lasts until it is resolved.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Failed | Self::Degraded | Self::Drifted)
    }
}
