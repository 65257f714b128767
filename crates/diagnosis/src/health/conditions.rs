//! The kstatus conventions, for built-in kinds without a judge of their own.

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
        return unseen();
    }
    let Some(unmet) = unmet_condition(object) else { return Verdict::healthy() };
    if holds(object, "Stalled") {
        Verdict::degraded(reason::NOT_READY, describe(unmet))
    } else {
        Verdict::progressing(reason::NOT_READY, describe(unmet))
    }
}

pub(super) fn unseen() -> Verdict {
    Verdict::progressing(reason::ROLLOUT_PENDING, "its controller has not seen the latest change yet")
}

/// `Ready=False (Reason): message`.
pub(super) fn describe(condition: &Value) -> String {
    let status =
        condition["status"].as_bool().map_or(condition["status"].text(), |is| if is { "True" } else { "False" });
    let mut summary = format!("{}={status}", condition["type"].text());
    if let Some(reason) = condition["reason"].as_str() {
        summary = format!("{summary} ({reason})");
    }
    with_message(summary, condition["message"].text())
}

pub(super) fn with_message(summary: String, message: &str) -> String {
    if message.is_empty() { summary } else { format!("{summary}: {message}") }
}

/// Whether the status describes an older spec.
pub(crate) fn is_behind(object: &Object) -> bool {
    let seen = [&object["status"], condition(object, "Ready")].into_iter().find_map(observed_generation);
    is_older(seen, object)
}

/// Whether the condition describes an older spec.
pub(super) fn is_stale(condition: &Value, object: &Object) -> bool {
    is_older(observed_generation(condition), object)
}

fn is_older(seen: Option<i64>, object: &Object) -> bool {
    // Zero is what a controller writes that does not keep the field.
    seen.is_some_and(|seen| seen != 0 && seen < object["metadata"]["generation"].int())
}

/// Argo Rollouts writes it as a string.
pub(super) fn observed_generation(holder: &Value) -> Option<i64> {
    let seen = &holder["observedGeneration"];
    seen.as_i64().or_else(|| seen.as_str()?.parse().ok())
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
