//! What a parent has converted from the resources of Argo CD or Flux.

use ksync_api::{GROUP, keys, reason as own};
use ksync_manifest::Object;

use super::Verdict;
use crate::json::{Json, condition, holds};
use crate::reason;

pub(super) fn is_child(object: &Object) -> bool {
    object.group() == GROUP && object.annotation(keys::CONVERTED_FROM).is_some()
}

/// Whether a rollout waits for the object's health. One child must not hold up its siblings.
pub fn is_awaited(object: &Object) -> bool {
    !is_child(object) || object["spec"]["source"]["render"]["convertedFrom"]["isAwaited"] == true
}

/// The Applications that use a Repository or a cluster report what is wrong with that.
pub(super) fn judge(child: &Object) -> Verdict {
    let (status, ready) = (&child["status"], condition(child, "Ready"));
    let (is_current, message) =
        (status["observedGeneration"] == child["metadata"]["generation"], ready["message"].text());
    let waits_for_a_person = [own::AWAITING_APPROVAL, own::SUSPENDED, own::FROZEN].contains(&ready["reason"].text());
    let has_failed = match child.kind() {
        "Application" => status["state"] == "Degraded" || holds(child, "Stalled"),
        "ApplicationSet" => ready["status"] == "False" && !waits_for_a_person,
        _ => false,
    };
    if is_current && has_failed {
        Verdict::degraded(ready["reason"].as_str().unwrap_or(reason::NOT_READY), message)
    } else if is_awaited(child) && !(is_current && (holds(child, "Ready") || waits_for_a_person)) {
        Verdict::progressing(reason::NOT_READY, format!("{child} is not Ready yet"))
    } else {
        Verdict::healthy()
    }
}
