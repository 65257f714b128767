//! The conventions that most operators follow, for custom kinds that no rule decides.

use ksync_manifest::Object;
use serde_json::Value;

use super::Verdict;
use super::conditions::{describe, is_behind, is_stale, observed_generation, unseen, with_message};
use super::signs::{changed, is_aside, of_detail, of_main_condition, of_positive, truth};
use super::vocabulary::{Meaning, is_among, meaning, tells_of_error, words};
use crate::json::{Json, at};
use crate::reason;

/// Conditions that sum up the object. The first that it has speaks for it.
const SUMMARIES: &[&str] = &["Ready", "Available", "Healthy", "Succeeded"];
const PAUSE_FLAGS: &[&str] = &["hibernate", "hibernated", "pause", "paused", "stopped", "suspend", "suspended"];
const PHASES: &[&str] = &["phase", "state", "status", "health", "health.status", "status.state", "state.phase"];
const MESSAGES: &[&str] = &["message", "errorMessage", "failureMessage", "statusMessage", "health.message"];
const ERRORS: &[&str] = &["error", "error.message", "errMsg", "errorDescription", "errorMessage", "failureMessage"];
/// The path of the wanted number, and the field of the status that has the number of ready ones.
const REPLICAS: &[(&str, &str)] = &[
    ("spec.replicas", "readyReplicas"),
    ("spec.replicas", "availableReplicas"),
    ("status.desiredNumberScheduled", "numberReady"),
];
/// Anything longer is prose or data.
const MAX_PHASE: usize = 64;

/// One thing that the status says.
struct Sign<'a> {
    meaning: Meaning,
    source: Source<'a>,
}

enum Source<'a> {
    Condition(&'a Value),
    Field(&'a str),
    Text(String),
}

pub(super) fn judge(object: &Object) -> Verdict {
    // A paused controller may never update the status.
    if is_paused(object) {
        return Verdict::healthy();
    }
    let (status, conditions) = (&object["status"], conditions(object));
    if is_behind(object) || are_all_stale(object, &conditions) {
        return unseen();
    }
    let summary = SUMMARIES.iter().find_map(|kind| conditions.iter().find(|one| is_among(one["type"].text(), kind)));
    let summary = summary.copied();
    let others = || conditions.iter().copied().filter(|one| Some(*one) != summary && !is_stale(one, object));
    let sign = |meaning, condition| Sign { meaning, source: Source::Condition(condition) };

    let mut signs: Vec<Sign<'_>> = summary.iter().map(|one| sign(of_positive(one), one)).collect();
    let ready = summary.filter(|one| truth(one) == Some(true));
    signs.extend(PHASES.iter().filter_map(|path| of_field(object, path, ready.is_some())));
    signs.extend(others().filter_map(|one| Some(sign(of_main_condition(one, ready)?, one))));
    for flag in ["ready", "healthy"].into_iter().filter(|flag| summary.is_none() && status[*flag].is_boolean()) {
        let meaning = if status[flag] == true { Meaning::Good } else { Meaning::Waiting };
        signs.push(Sign { meaning, source: Source::Field(flag) });
    }
    // The details may explain what is wrong, but they do not overrule a summary that says all is well.
    let is_well = |signs: &[Sign<'_>]| signs.iter().map(|sign| sign.meaning).max() == Some(Meaning::Good);
    if ready.is_none() || !is_well(&signs) {
        let has_good_phase = is_well(&signs) && signs.iter().any(|sign| matches!(sign.source, Source::Field(_)));
        signs.extend(others().filter_map(|one| Some(sign(of_detail(one, has_good_phase)?, one))));
        signs.extend(of_parts(object));
    }
    if signs.is_empty() {
        let phases = status.entries().map(|(key, _)| key).filter(|key| is_phase(key));
        signs.extend(phases.filter_map(|key| of_field(object, key, false)));
        signs.extend(of_replicas(object));
    }
    if signs.is_empty() {
        signs.extend(of_inner_phase(status));
    }
    if !is_well(&signs) {
        signs.extend(of_error_field(status, signs.is_empty()));
    }
    conclude(status, &signs)
}

pub(super) fn is_paused(object: &Object) -> bool {
    PAUSE_FLAGS.iter().any(|flag| object["spec"][*flag] == true)
}

/// An error outweighs a pause, which explains why the object is not ready.
fn conclude(status: &Value, signs: &[Sign<'_>]) -> Verdict {
    let order = [Meaning::Error, Meaning::Paused, Meaning::Waiting, Meaning::Good];
    let Some(sign) = order.iter().find_map(|meaning| signs.iter().find(|sign| sign.meaning == *meaning)) else {
        return Verdict { is_assumed: true, ..Verdict::healthy() };
    };
    let message = || match &sign.source {
        Source::Condition(condition) => describe(condition),
        Source::Field(path) => {
            let value = at(status, path);
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let said = MESSAGES.iter().map(|path| at(status, path).text()).find(|said| !said.is_empty());
            with_message(format!("status.{path} is {value}"), said.unwrap_or_default())
        }
        Source::Text(text) => text.clone(),
    };
    match sign.meaning {
        Meaning::Error => Verdict::degraded(reason::NOT_READY, message()),
        Meaning::Waiting => Verdict::progressing(reason::NOT_READY, message()),
        Meaning::Good | Meaning::Paused => Verdict::healthy(),
    }
}

/// The latest of each type, because some controllers append to a history. A policy reports once for each ancestor.
fn conditions(object: &Object) -> Vec<&Value> {
    let mut latest: Vec<&Value> = Vec::new();
    for one in object["status"]["conditions"].list().iter().filter(|one| one["type"].is_string()).take(200) {
        match latest.iter_mut().find(|other| other["type"] == one["type"]) {
            Some(other) if changed(other) <= changed(one) => *other = one,
            Some(_) => {}
            None => latest.push(one),
        }
    }
    latest.extend(object["status"]["ancestors"].list().iter().flat_map(|report| report["conditions"].list()));
    latest
}

/// One stale condition among current ones is only left over.
fn are_all_stale(object: &Object, conditions: &[&Value]) -> bool {
    observed_generation(&object["status"]).is_none()
        && !conditions.is_empty()
        && conditions.iter().all(|one| is_stale(one, object))
}

fn of_field<'a>(object: &Object, path: &'a str, is_ready: bool) -> Option<Sign<'a>> {
    let value = at(&object["status"], path).as_str().filter(|value| value.len() <= MAX_PHASE)?;
    let is_run = ["Run", "Backup", "Restore"].iter().any(|end| object.kind().ends_with(end))
        && !object.kind().contains("Schedule");
    let meaning = match meaning(value)? {
        _ if is_ready && is_among(value, "unknown") => return None,
        _ if is_run && !is_ready && is_among(value, "running") => Meaning::Waiting,
        meaning => meaning,
    };
    Some(Sign { meaning, source: Source::Field(path) })
}

/// Such as `provisioningState` or `clusterStatus`.
fn is_phase(key: &str) -> bool {
    let words = words(key);
    words.last().is_some_and(|last| is_among(last, "health phase state status")) && !is_aside(key)
}

/// Errors that the status reports for a part, a member or a cluster of the object.
fn of_parts(object: &Object) -> Option<Sign<'_>> {
    let groups = object["status"].entries().filter(|(key, _)| *key != "conditions" && !is_aside(key));
    let mut parts = groups.flat_map(|(key, value)| value.list().iter().chain([value]).map(move |part| (key, part)));
    let source = parts.find_map(|(key, part)| {
        let health = part["health"].text();
        if health.len() <= MAX_PHASE && meaning(health) == Some(Meaning::Error) {
            return Some(Source::Text(format!("the health in status.{key} is {health}")));
        }
        let is_error = |one: &&Value| {
            is_among(one["type"].text(), "Accepted Available Healthy Ready")
                && !is_stale(one, object)
                && of_positive(one) == Meaning::Error
        };
        part["conditions"].list().iter().find(is_error).map(Source::Condition)
    })?;
    Some(Sign { meaning: Meaning::Error, source })
}

/// Such as `status.result.state`. It may be about something else, so only an error counts.
fn of_inner_phase(status: &Value) -> Option<Sign<'_>> {
    let parts = status.entries().filter(|(key, _)| !is_aside(key));
    let mut phases =
        parts.flat_map(|(key, part)| ["phase", "state", "status"].map(|name| (key, name, part[name].text())));
    let (key, name, value) =
        phases.find(|(.., value)| value.len() <= MAX_PHASE && meaning(value) == Some(Meaning::Error))?;
    Some(Sign { meaning: Meaning::Error, source: Source::Text(format!("status.{key}.{name} is {value}")) })
}

fn of_replicas(object: &Object) -> Option<Sign<'_>> {
    let (wanted, ready) = REPLICAS
        .iter()
        .find_map(|(wanted, ready)| Some((at(object.value(), wanted).as_i64()?, object["status"][*ready].as_i64()?)))?;
    let meaning = if ready < wanted { Meaning::Waiting } else { Meaning::Good };
    Some(Sign { meaning, source: Source::Text(format!("{ready} of {wanted} replicas are ready")) })
}

/// A plain message counts only if the status says nothing else.
fn of_error_field(status: &Value, is_alone: bool) -> Option<Sign<'_>> {
    let said = |path: &'static str| (path, at(status, path).text());
    let error = ERRORS.iter().copied().map(said).find(|(_, said)| !said.is_empty());
    let (path, said) = error.or_else(|| Some(said("message")).filter(|(_, said)| is_alone && tells_of_error(said)))?;
    Some(Sign { meaning: Meaning::Error, source: Source::Text(format!("status.{path}: {said}")) })
}
