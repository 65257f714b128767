//! A notification.

use ksync_api::{Cause, NotificationEvent, PlanSummary, Time};
use serde::{Deserialize, Serialize};

/// The body that a webhook gets. Its texts are redacted already.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// The same in every attempt.
    pub id: String,
    pub time: Time,
    pub event: NotificationEvent,
    pub namespace: String,
    pub application: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    pub reason: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approve_command: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanOutline>,
    /// The Repository that cannot be fetched, if that is the fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
}

impl Message {
    /// How long after it was made a message is still sent.
    pub const LIFETIME: std::time::Duration = std::time::Duration::from_secs(10 * 60);
}

/// A plan without its objects and their values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanOutline {
    pub digest: String,
    pub summary: PlanSummary,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predictions: Vec<Cause>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
