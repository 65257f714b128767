//! The health of one object, judged by itself.

mod checks;
mod children;
mod conditions;
mod conventions;
mod cost;
pub(crate) mod operators;
mod predicate;
mod signs;
mod vocabulary;
mod workloads;

use ksync_api::HealthState;
use ksync_manifest::Object;

pub(crate) use checks::Checks;
pub use children::is_awaited;
pub(crate) use conditions::{is_behind, unmet_condition};

use crate::json::{Json, condition, holds};
use crate::reason;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub state: HealthState,
    pub reason: String,
    pub message: String,
    /// It cannot recover by itself: a failed Job, Pod or other kind that runs to an end.
    pub terminal: bool,
    /// A Job, Pod or other kind that runs to an end, and ran to success.
    pub finished: bool,
    /// A custom resource that is Healthy only because nothing in its status was recognised.
    pub is_assumed: bool,
}

impl Verdict {
    fn new(state: HealthState, reason: &str, message: impl Into<String>) -> Self {
        Self { state, reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    pub(crate) fn healthy() -> Self {
        Self::new(HealthState::Healthy, ksync_api::reason::HEALTHY, "")
    }

    pub(crate) fn progressing(reason: &str, message: impl Into<String>) -> Self {
        Self::new(HealthState::Progressing, reason, message)
    }

    fn degraded(reason: &str, message: impl Into<String>) -> Self {
        Self::new(HealthState::Degraded, reason, message)
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.state == HealthState::Healthy
    }
}

type Judge = fn(&Object) -> Verdict;

/// Any other kind is judged by its operator's rules, or else by convention.
const JUDGES: &[(&str, &str, Judge)] = &[
    ("apps", "Deployment", workloads::deployment),
    ("apps", "ReplicaSet", workloads::replica_set),
    ("", "ReplicationController", workloads::replica_set),
    ("apps", "StatefulSet", workloads::stateful_set),
    ("apps", "DaemonSet", workloads::daemon_set),
    ("batch", "Job", workloads::job),
    ("", "Pod", workloads::pod),
    ("", "PersistentVolumeClaim", pvc),
    ("apiextensions.k8s.io", "CustomResourceDefinition", definition),
    ("apiregistration.k8s.io", "APIService", api_service),
    // These keep an observedGeneration that lags even when they are healthy.
    ("autoscaling", "HorizontalPodAutoscaler", |_| Verdict::healthy()),
    ("policy", "PodDisruptionBudget", |_| Verdict::healthy()),
];

/// Whether it runs to an end, as a Job or a Pod does, and has failed.
pub fn has_failed_for_good(object: &Object) -> bool {
    judge(object).terminal
}

pub(crate) fn judge(object: &Object) -> Verdict {
    if object.is_being_deleted() {
        return Verdict::progressing(reason::TERMINATING, format!("{object} is being deleted"));
    }
    if children::is_child(object) {
        return children::judge(object);
    }
    let own = JUDGES.iter().find(|(group, kind, _)| object.is(group, kind));
    own.map_or(operators::judge as Judge, |(_, _, judge)| *judge)(object)
}

/// Whether a pending PVC only waits for its first consumer is for its rule to say, which can read the class.
fn pvc(pvc: &Object) -> Verdict {
    match pvc["status"]["phase"].text() {
        "Lost" => Verdict::degraded(reason::CLAIM_LOST, format!("{pvc} has lost its volume")),
        _ => Verdict::healthy(),
    }
}

fn definition(definition: &Object) -> Verdict {
    let names = condition(definition, "NamesAccepted");
    if names["status"] == "False" {
        Verdict::degraded(reason::NOT_READY, format!("its names were not accepted: {}", names["message"].text()))
    } else if holds(definition, "Established") {
        Verdict::healthy()
    } else {
        Verdict::progressing(reason::NOT_READY, "the API server does not serve the kind yet")
    }
}

fn api_service(service: &Object) -> Verdict {
    if holds(service, "Available") {
        return Verdict::healthy();
    }
    let why = condition(service, "Available")["message"].as_str().unwrap_or("not checked yet");
    Verdict::progressing(reason::API_SERVICE_UNAVAILABLE, format!("{service} is not available: {why}"))
}
