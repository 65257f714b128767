//! A notification.

use ksync_api::{Cause, NotificationEvent, PlanSummary, ResourceRef, Time};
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
    /// The service account that is missing or lacks a right, if that is the fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
}

impl Message {
    /// The reason, and the object that other Applications can have as their root cause too.
    pub fn root(&self) -> (&str, Option<ResourceRef>) {
        let own = |kind: &str, name: &String| ResourceRef {
            kind: kind.to_owned(),
            namespace: self.namespace.clone(),
            name: name.clone(),
            ..ResourceRef::default()
        };
        // A source that does not render has no Revision, and its causes are those of what was deployed before.
        let is_its = |cause: &&Cause| {
            self.event != NotificationEvent::Failed || self.revision.is_some() || cause.reason == self.reason
        };
        match (&self.repository, &self.service_account, self.causes.first().filter(is_its)) {
            (Some(repository), ..) => (&self.reason, Some(own("Repository", repository))),
            (_, Some(account), _) => (&self.reason, Some(own("ServiceAccount", account))),
            (.., Some(cause)) => (&cause.reason, Some(cause.shared_root().clone())),
            _ => (&self.reason, None),
        }
    }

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
