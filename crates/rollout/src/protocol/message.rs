//! A notification.

use ksync_api::{Cause, NotificationEvent, PlanSummary, Time};
use serde::Serialize;

/// The body that a webhook gets. Its texts are redacted already.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// The same in every attempt.
    pub id: String,
    pub time: Time,
    pub event: NotificationEvent,
    pub namespace: String,
    pub application: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approve_command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanOutline>,
}

/// A plan without its objects and their values.
#[derive(Clone, Debug, Serialize)]
pub struct PlanOutline {
    pub digest: String,
    pub summary: PlanSummary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub predictions: Vec<Cause>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
