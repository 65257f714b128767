//! Probes that fail.

use ksync_manifest::Object;
use serde_json::Value;

use super::container::Container;
use crate::case::{Case, last_seen};
use crate::fault::Fault;
use crate::json::{Json, condition};
use crate::logs::Log;
use crate::words::{between, clip, listing, mentions};
use crate::{Depth, reason};

/// How long a program may take to become ready, unless its probe allows more.
const READINESS_GRACE: i64 = 30;
/// A higher threshold only hides a probe that keeps failing.
const LONGEST_GRACE: i64 = 90;
/// Until then it may still be a slow start, and the workload is only Progressing.
const SLOW_START: i64 = 180;

/// The probe that ended the container's last instance, if one did.
pub(super) fn kill<'a>(case: &mut Case<'a>, container: &Container<'a>) -> Option<Fault> {
    if container.spec["livenessProbe"].is_null() && container.spec["startupProbe"].is_null() {
        return None;
    }
    let events = case.events(container.pod)?;
    let is_kill = |event: &&&Object| {
        event["reason"] == "Killing" && event["message"].text().contains(" probe") && is_about(event, container)
    };
    let event = events.iter().rfind(is_kill)?;
    // The kubelet drops Events when there are many, so an old one counts if the end looks like a kill too.
    let end = container.last_end();
    if last_seen(event) < end["startedAt"].time() && !matches!(end["exitCode"].int(), 0 | 137 | 143) {
        return None;
    }
    let (reason, kind, advice) = if event["message"].text().contains("startup") {
        (reason::STARTUP_PROBE_FAILED, "startup", "If the program only needs longer to start, raise failureThreshold.")
    } else {
        (reason::LIVENESS_PROBE_FAILED, "liveness", "If the program only needs longer to start, add a startupProbe.")
    };
    Some(describe(container, &events, reason, kind, "is killed and restarted", advice))
}

pub(super) fn readiness<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    let (probe, since) = (&container.spec["readinessProbe"], container.running_since());
    if probe.is_null() || since.is_none() || container.status["ready"] == true || container.status["started"] == false {
        return;
    }
    let unready_since = condition(container.pod, "ContainersReady")["lastTransitionTime"].time();
    let was_ready =
        unready_since.zip(since).is_some_and(|(unready, started)| unready.as_second() > started.as_second() + 1);
    let allowed = probe["initialDelaySeconds"].int()
        + (probe["periodSeconds"].int() * probe["failureThreshold"].int()).clamp(READINESS_GRACE, LONGEST_GRACE);
    // A startup probe has had its own time, and nothing tells when it ended.
    let startup = &container.spec["startupProbe"];
    let allowed = allowed + startup["initialDelaySeconds"].int() + startup["periodSeconds"].int();
    if !was_ready && !case.elapsed(since, allowed) {
        return;
    }
    let events = case.events(container.pod).unwrap_or_default();
    let advice = "If the program only needs longer to start, raise initialDelaySeconds.";
    let fault =
        describe(container, &events, reason::READINESS_PROBE_FAILED, "readiness", "runs but is not ready", advice);
    let fault = corrected_by_log(case, container, probe, fault);
    let transient = !was_ready && !case.elapsed(since, allowed.max(SLOW_START));
    case.find(fault.transient_if(transient));
}

/// A startup probe with a high threshold can fail for hours before it restarts anything.
pub(super) fn startup<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    let probe = &container.spec["startupProbe"];
    if probe.is_object()
        && container.status["started"] == false
        && case.elapsed(container.running_since(), probe["initialDelaySeconds"].int() + LONGEST_GRACE)
    {
        let events = case.events(container.pod).unwrap_or_default();
        let fault =
            describe(container, &events, reason::STARTUP_PROBE_FAILED, "startup", "does not count as started", "");
        case.find(fault.transient_if(true));
    }
}

pub(super) fn is_about(event: &Object, container: &Container<'_>) -> bool {
    between(event["involvedObject"]["fieldPath"].text(), "{", "}") == Some(container.name())
}

pub(super) fn describe(
    container: &Container<'_>,
    events: &[&Object],
    reason: &str,
    kind: &str,
    effect: &str,
    advice: &str,
) -> Fault {
    let name = format!("{kind}Probe");
    let probe = &container.spec[&name];
    let handler = ["httpGet", "tcpSocket", "grpc"].into_iter().find(|handler| probe[handler].is_object());
    let port = handler.map(|handler| probe[handler]["port"].scalar()).unwrap_or_default();
    let action = match handler {
        Some("httpGet") => format!("GET {} on port {port}", probe["httpGet"]["path"].text()),
        Some("grpc") => format!("gRPC on port {port}"),
        Some(_) => format!("TCP port {port}"),
        None => format!(
            "`{}`",
            clip(&probe["exec"]["command"].list().iter().map(Json::text).collect::<Vec<_>>().join(" "), 120)
        ),
    };
    let failures = events.iter().filter(|event| event["reason"] == "Unhealthy" && is_about(event, container));
    let said: Vec<&str> =
        failures.map(|event| event["message"].text()).filter(|text| text.to_lowercase().starts_with(kind)).collect();
    let status = handler.and_then(|_| http_status(&said));
    let outcome =
        status.map_or_else(|| outcome(&said, probe, handler.is_some()), |code| format!("it answers HTTP {code}"));
    let what = format!("{effect} because its {kind} probe ({action}) fails");

    let ports = container.spec["ports"].list();
    let is_declared = ports.iter().any(|own| own["containerPort"].scalar() == port || own["name"] == *port);
    let was_answered = status.is_some();
    match handler {
        // A number needs no declaration, but a name means nothing without one.
        Some(handler) if ports.is_empty() && probe[handler]["port"].is_string() => container
            .fault(reason, format!("{what}; port {port} is not declared by the container"))
            .field(container.field(&format!("{name}.{handler}.port")))
            .hint("Give the port's number, or declare a port of that name under the container's ports."),
        Some(handler) if !is_declared && !ports.is_empty() && !was_answered => {
            let declared = listing(ports.iter().map(port_name));
            container
                .fault(reason, format!("{what}; port {port} is not declared by the container, which has {declared}"))
                .quote(outcome)
                .field(container.field(&format!("{name}.{handler}.port")))
                .hint(format!(
                    "Point the probe at the port that the program listens on, probably {}.",
                    ports[0]["containerPort"]
                ))
        }
        _ => {
            let check = match handler {
                _ if was_answered => {
                    "Check the probe's path, and the program's log for the reason of this answer.".to_owned()
                }
                Some(_) => format!(
                    "Check that the program listens on port {port}, on all addresses and not only on localhost."
                ),
                None => "Run the probe's command with `kubectl exec` to see why it fails.".to_owned(),
            };
            container.fault(reason, what).quote(outcome).field(container.field(&name)).hint(format!("{check} {advice}"))
        }
    }
}

pub(super) fn port_name(port: &Value) -> String {
    let number = port["containerPort"].as_i64().unwrap_or_else(|| port["port"].int());
    port["name"].as_str().map_or_else(|| number.to_string(), |name| format!("{number} ({name})"))
}

fn http_status(said: &[&str]) -> Option<u16> {
    said.iter().rev().find_map(|text| between(text, "statuscode: ", "\n")?.trim().parse().ok())
}

/// The most useful failure, in our own words: a probe's own output is the program's, and may hold a secret.
fn outcome(said: &[&str], probe: &Value, is_network: bool) -> String {
    let any = |phrases| said.iter().any(|text| mentions(text, phrases));
    if any(&["timeout", "timed out", "deadline exceeded"]) {
        format!("no answer within {}s", probe["timeoutSeconds"].int())
    } else if is_network && any(&["connection refused"]) {
        "connection refused".to_owned()
    } else if any(&["executable file not found"]) {
        "the image does not have that command".to_owned()
    } else {
        String::new()
    }
}

/// The usual hints are wrong if the program says that it listens on another port. That is only shown, and never stored.
fn corrected_by_log<'a>(case: &mut Case<'a>, container: &Container<'a>, probe: &Value, fault: Fault) -> Fault {
    let port = ["httpGet", "tcpSocket", "grpc"].iter().find_map(|handler| probe[handler]["port"].as_i64());
    let log =
        port.filter(|_| case.depth == Depth::Searching).and_then(|_| case.log(container.pod, container.name(), false));
    match log.map(Log::listening_ports).as_deref() {
        Some(ports @ [first, ..]) if !ports.iter().any(|own| Some(*own) == port) => {
            fault.hint(format!("Its log says that it listens on port {first}. Point the probe there."))
        }
        _ => fault,
    }
}
