//! The kstatus conventions, for kinds without a judge of their own.

use ksync_manifest::Object;
use serde_json::Value;

use super::Verdict;
use crate::json::{Json, condition, holds};
use crate::reason;

/// Kinds that use another condition type for Ready.
const READY_BY_GROUP: &[(&str, &[&str])] =
    &[("gateway.networking.k8s.io", &["Accepted", "Programmed"]), ("bitnami.com", &["Synced"])];

pub(super) fn judge(object: &Object) -> Verdict {
    if is_behind(object) {
        return Verdict::progressing(reason::ROLLOUT_PENDING, "its controller has not seen the latest change yet");
    }
    let Some(unmet) = unmet_condition(object) else { return Verdict::healthy() };
    let mut message = format!("{}={}", unmet["type"].text(), unmet["status"].text());
    if let Some(reason) = unmet["reason"].as_str() {
        message = format!("{message} ({reason})");
    }
    if let Some(text) = unmet["message"].as_str().filter(|text| !text.is_empty()) {
        message = format!("{message}: {text}");
    }
    if holds(object, "Stalled") {
        Verdict::degraded(reason::NOT_READY, message)
    } else {
        Verdict::progressing(reason::NOT_READY, message)
    }
}

/// Whether the status describes an older spec.
pub(crate) fn is_behind(object: &Object) -> bool {
    let seen = [&object["status"]["observedGeneration"], &condition(object, "Ready")["observedGeneration"]];
    // Zero is what a controller writes that does not keep the field.
    let seen = seen.into_iter().find_map(Value::as_i64).filter(|seen| *seen != 0);
    seen.is_some_and(|seen| seen < object["metadata"]["generation"].int())
}

/// The condition that best says why the object is not ready.
pub(crate) fn unmet_condition(object: &Object) -> Option<&Value> {
    let own = READY_BY_GROUP.iter().filter(|(group, _)| *group == object.group()).flat_map(|(_, types)| *types);
    let mut wanted = own.chain(&["Ready"]).map(|kind| condition(object, kind));
    let when_true = |kind| holds(object, kind).then(|| condition(object, kind));
    when_true("Stalled")
        .or_else(|| wanted.find(|condition| matches!(condition["status"].text(), "False" | "Unknown")))
        .or_else(|| when_true("Reconciling"))
}
