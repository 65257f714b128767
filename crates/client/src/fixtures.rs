//! Applications and Revisions for the unit tests.

use ksync_api::{Application, History, Revision};
use serde_json::{Value, json};

use crate::State;

const TIME: &str = "2026-01-01T00:00:00Z";

pub(crate) fn application(status: Value) -> Application {
    let metadata = json!({"name": "web", "uid": "1"});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"source": {}}, "status": status})).unwrap()
}

/// Named `web-SEQUENCE`.
pub(crate) fn revision(sequence: i64, hash: &str, status: Value) -> Revision {
    let owner = json!({"apiVersion": "v1", "kind": "Application", "name": "web", "uid": "1"});
    let metadata = json!({"name": format!("web-{sequence}"), "ownerReferences": [owner]});
    let spec = json!({"applicationRef": {"name": "web"}, "sequence": sequence, "source": {}, "desiredStateHash": hash});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

pub(crate) fn history(revisions: &[Revision]) -> History {
    History::of(&application(json!({})), revisions.to_vec())
}

pub(crate) fn state(status: Value, latest: &Revision) -> State {
    State::new(application(status), Some(latest.clone()))
}

pub(crate) fn suspended(mut state: State) -> State {
    state.application.spec.suspend = true;
    state
}

/// A plan that creates one object and updates `updates` others.
pub(crate) fn plan(digest: &str, updates: i32) -> Value {
    json!({"digest": digest, "summary": {"create": 1, "update": updates, "delete": 0, "unchanged": 0}})
}

/// The status of a Revision whose rollout has begun.
pub(crate) fn applied(phase: &str) -> Value {
    let synced = phase == "Healthy";
    let progress = json!({"operation": "Upgrade", "stages": 1, "applied": 1, "synced": synced, "since": TIME});
    json!({"phase": phase, "attempts": 1, "plan": plan("applied", 0), "progress": progress})
}

pub(crate) fn awaiting(digest: &str) -> Value {
    json!({"phase": "AwaitingApproval", "plan": plan(digest, 0)})
}

pub(crate) fn drifted(digest: &str, repairs: i32) -> Value {
    let mut status = applied("Healthy");
    (status["drift"], status["repairs"]) = (plan(digest, 1), json!(repairs));
    status
}

/// The status of an Application with one condition.
pub(crate) fn with_condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": status, "reason": reason, "lastTransitionTime": TIME}]})
}

pub(crate) fn stalled(reason: &str) -> Value {
    with_condition("Stalled", "True", reason)
}
