//! What one condition says about a custom resource, by convention.

use serde_json::Value;

use super::vocabulary::{Meaning, is_among, meaning, tells_of_error, words};
use crate::json::Json;

/// Conditions that say whether the spec has taken effect, which matters even if the last one still works.
const APPLIED: &str = "Accepted Programmed Reconciled ReconcileSuccess ReconcileSucceeded Synced Synchronized Valid";
/// Last words of conditions that should be true, and that keep an object waiting until they are.
const NEEDED: &str = "Accepted Admitted Applied Available Configured Deployed Established Healthy Initialized \
    Installed Programmed Provisioned Ready Reconciled Synced Synchronized Valid Validated";
/// Last words of conditions that show success when they are true, but are often false for a harmless reason.
const HOPED_FOR: &str = "Active Bound Complete Completed Created Running Succeeded Success Successful";
/// Those of them that count even if the phase is good.
const VITAL: &str = "Available Healthy Ready";
const UNUSED: &str = "NotApplicable NotConfigured NotEnabled NotNeeded NotRequested NotRequired Skipped";
/// Words that name a side task or the past, and not the object's present state.
const ASIDES: &str = "backup backups desired history last metrics monitoring previous target";

pub(super) fn changed(condition: &Value) -> Option<jiff::Timestamp> {
    condition["lastTransitionTime"].time()
}

pub(super) fn truth(condition: &Value) -> Option<bool> {
    let status = &condition["status"];
    status.as_bool().or_else(|| status.text().to_ascii_lowercase().parse().ok())
}

/// Why a condition is not as it should be.
fn excuse(condition: &Value) -> Meaning {
    match meaning(condition["reason"].text()) {
        Some(Meaning::Paused) => Meaning::Paused,
        _ if is_among(condition["severity"].text(), "Info Warning") => Meaning::Waiting,
        Some(Meaning::Error) => Meaning::Error,
        Some(Meaning::Waiting) => Meaning::Waiting,
        _ if tells_of_error(condition["message"].text()) => Meaning::Error,
        _ => Meaning::Waiting,
    }
}

pub(super) fn of_positive(condition: &Value) -> Meaning {
    match truth(condition) {
        Some(true) => Meaning::Good,
        Some(false) => excuse(condition),
        None => Meaning::Waiting,
    }
}

/// Some controllers call an object degraded while it starts.
fn of_negative(condition: &Value) -> Meaning {
    let is_starting = words(condition["reason"].text())
        .iter()
        .any(|word| word.ends_with("ing") && !is_among(word, "missing") || is_among(word, "progress"))
        && meaning(condition["reason"].text()) == Some(Meaning::Waiting);
    if is_starting { Meaning::Waiting } else { Meaning::Error }
}

/// The conditions that count even beside a summary that is true.
pub(super) fn of_main_condition(condition: &Value, ready: Option<&Value>) -> Option<Meaning> {
    let kind = condition["type"].text();
    if is_among(kind, APPLIED) {
        return (truth(condition).is_some() || ready.is_none()).then(|| of_positive(condition));
    }
    if truth(condition) != Some(true) {
        let is_late = kind == "Progressing" && condition["reason"] == "ProgressDeadlineExceeded";
        let is_unwell = is_among(kind, "Available Healthy") && truth(condition) == Some(false);
        return (is_late || is_unwell && excuse(condition) == Meaning::Error).then_some(Meaning::Error);
    }
    if is_among(kind, "Stalled") {
        Some(Meaning::Error)
    } else if is_among(kind, "Degraded") {
        Some(of_negative(condition))
    } else if is_among(kind, "Error Errored Failed Failure Invalid InvalidSpec ReconcileError ReconcileFailed") {
        // Not every controller takes back a failure once the object has become ready.
        let is_past = ready.is_some_and(|ready| changed(condition).is_some() && changed(condition) < changed(ready));
        (!is_past).then_some(Meaning::Error)
    } else if is_among(kind, "Hibernated Paused ReconciliationPaused Stopped Suspended") {
        Some(Meaning::Paused)
    } else {
        is_among(kind, "Reconciling").then_some(Meaning::Waiting)
    }
}

/// Any other condition, by the words in its type. If the phase is good, only what is plainly wrong counts.
pub(super) fn of_detail(condition: &Value, has_good_phase: bool) -> Option<Meaning> {
    let (kind, why) = (condition["type"].text(), condition["reason"].text());
    let words = words(kind);
    let (last, is_true) = (words.last()?, truth(condition) == Some(true));
    let has = |list| words.iter().any(|word| is_among(word, list));
    if is_aside(kind) || is_among(condition["severity"].text(), "Info") {
        return None;
    }
    match meaning(kind) {
        Some(Meaning::Error) => (is_true && meaning(why) != Some(Meaning::Good)).then(|| of_negative(condition)),
        _ if is_among(kind, "NotReady Unavailable Unready") => is_true.then(|| excuse(condition)),
        // A Deployment's convention leaves Progressing true when it is done.
        Some(Meaning::Waiting) if is_true && words.len() == 1 => {
            (!has_good_phase && meaning(why) != Some(Meaning::Good)).then_some(Meaning::Waiting)
        }
        _ if has("no not") => None,
        _ if is_true => (is_among(last, NEEDED) || is_among(last, HOPED_FOR)).then_some(Meaning::Good),
        _ => match of_positive(condition) {
            Meaning::Error if is_among(last, NEEDED) || meaning(why) == Some(Meaning::Error) => Some(Meaning::Error),
            // Neither a part that is switched off nor the lack of a newer version says anything about the whole.
            Meaning::Paused => None,
            _ if has("update upgrade") || is_among(why, UNUSED) => None,
            _ => is_among(last, if has_good_phase { VITAL } else { NEEDED }).then_some(Meaning::Waiting),
        },
    }
}

pub(super) fn is_aside(name: &str) -> bool {
    words(name).iter().any(|word| is_among(word, ASIDES))
}
