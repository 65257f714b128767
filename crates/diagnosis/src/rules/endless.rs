//! Containers that should end, and do not.

use super::container::Container;
use crate::case::Case;
use crate::json::Json;
use crate::reason;
use crate::words::mentions;

/// Until then, an init container is just doing its work.
const INIT_GRACE: i64 = 30;
/// How long a sidecar may take to notice that the work is done.
const SIDECAR_GRACE: i64 = 20;
const ENDLESS_COMMANDS: [&str; 4] = ["sleep infinity", "sleep inf", "tail -f", "while true"];
const WAYS_OUT: [&str; 7] = ["break", "exit", "timeout", "kill", "--pid", " & ", " &\n"];
const SIDECARS: [&str; 10] =
    ["sidecar", "sql-proxy", "envoy", "linkerd", "istio", "fluent", "filebeat", "vault-agent", "promtail", "shipper"];

pub(super) fn examine<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    if container.running_since().is_none() || !container.runs_to_completion() {
        return;
    }
    if container.is_init() { init(case, container) } else { sidecar(case, container) }
}

fn never_ends(container: &Container<'_>) -> bool {
    let words = container.spec["command"].list().iter().chain(container.spec["args"].list());
    let script = words.map(Json::text).collect::<Vec<_>>().join(" ");
    mentions(&script, &ENDLESS_COMMANDS) && !mentions(&script, &WAYS_OUT)
}

fn init<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    if !case.elapsed(container.running_since(), INIT_GRACE) {
        return;
    }
    let fault = if never_ends(container) {
        let fault = container.fault(
            reason::INIT_CONTAINER_STUCK,
            "runs a command that never ends, so the other containers cannot start",
        );
        fault
            .field(container.field("command"))
            .hint("Let the command end. To keep it running beside the others, set `restartPolicy: Always` on it.")
    } else {
        let fault =
            container.fault(reason::INIT_CONTAINER_STUCK, "has not ended, so the other containers cannot start");
        fault.hint(format!("Its log should show what it waits for: {}.", container.logs())).transient_if(true)
    };
    case.find(fault);
}

/// A Job's Pod is done only when all its containers are, and two containers may also share the work.
fn sidecar<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    let is_sidecar = |one: &Container<'_>| {
        never_ends(one) || mentions(&format!("{} {}", one.name(), one.spec["image"].text()), &SIDECARS)
    };
    let others: Vec<_> =
        Container::all(container.pod).filter(|other| !other.is_init() && other.name() != container.name()).collect();
    let has_succeeded = |other: &&Container<'_>| other.status["state"]["terminated"]["exitCode"] == 0;
    let Some(done) = others.iter().filter(has_succeeded).max_by_key(|other| other.last_end()["finishedAt"].time())
    else {
        return;
    };
    let is_alone = others.iter().all(|other| has_succeeded(&other) || is_sidecar(other));
    if is_alone && case.elapsed(done.last_end()["finishedAt"].time(), SIDECAR_GRACE) {
        let what = format!("still runs although {:?} has finished, so the Pod does not complete", done.name());
        let hint =
            "Move it to initContainers with `restartPolicy: Always`. Kubernetes then stops it when the work is done.";
        case.find(
            container
                .fault(reason::SIDECAR_KEEPS_RUNNING, what)
                .hint(hint)
                .transient_if(!is_sidecar(container) || is_sidecar(done)),
        );
    }
}
