//! Containers that should end, and do not.

use ksync_manifest::Object;
use serde_json::Value;

use super::container::Container;
use crate::case::Case;
use crate::edges::pod_template;
use crate::json::Json;
use crate::reason;
use crate::script::Script;
use crate::words::mentions;

/// Until then, an init container is just doing its work.
const INIT_GRACE: i64 = 30;
/// How long a sidecar may take to notice that the work is done.
const SIDECAR_GRACE: i64 = 20;
const SIDECARS: [&str; 10] =
    ["sidecar", "sql-proxy", "envoy", "linkerd", "istio", "fluent", "filebeat", "vault-agent", "promtail", "shipper"];
const NEVER_ENDS: &str = "runs a command that never ends, so the other containers cannot start";
const LET_IT_END: &str = "Let the command end. To keep it running beside the others, set `restartPolicy: Always` on it";
const MAKE_IT_NATIVE: &str =
    "Move it to initContainers with `restartPolicy: Always`. Kubernetes then stops it when the work is done";

pub(super) fn examine<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    if container.running_since().is_none() || !container.runs_to_completion() {
        return;
    }
    if container.is_init() { init(case, container) } else { sidecar(case, container) }
}

fn never_ends(container: &Value) -> bool {
    Script::of(container).never_ends()
}

fn is_sidecar(container: &Value) -> bool {
    never_ends(container) || mentions(&format!("{} {}", container["name"].text(), container["image"].text()), &SIDECARS)
}

/// A script may end in a way that is not seen here, so a plan only warns.
pub(super) fn predict(case: &mut Case<'_>, workload: &Object) {
    let spec = &pod_template(workload)["spec"];
    for init in
        spec["initContainers"].list().iter().filter(|init| init["restartPolicy"] != "Always" && never_ends(init))
    {
        case.warn(workload, format!("init container {} {NEVER_ENDS}. {LET_IT_END}", init["name"]));
    }
    let (sidecars, workers): (Vec<_>, Vec<_>) = spec["containers"].list().iter().partition(|one| is_sidecar(one));
    // A worker may stop a proxy that offers that.
    let stops_it = |worker: &&Value| Script::of(worker).mentions(&["quitquitquit", "/shutdown", "kill"]);
    if workload.group() == "batch" && !workers.is_empty() && !workers.iter().any(stops_it) {
        // A script of its own may well end.
        let has_script = |sidecar: &Value| Script::of(sidecar).mentions(&[" -c "]);
        for sidecar in sidecars.into_iter().filter(|sidecar| never_ends(sidecar) || !has_script(sidecar)) {
            let what = "looks like a sidecar, which would keep the Job from ending";
            case.warn(workload, format!("container {} {what}. {MAKE_IT_NATIVE}", sidecar["name"]));
        }
    }
}

fn init<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    if !case.elapsed(container.running_since(), INIT_GRACE) {
        return;
    }
    let fault = if never_ends(container.spec) {
        let fault = container.fault(reason::INIT_CONTAINER_STUCK, NEVER_ENDS);
        fault.field(container.field("command")).hint(format!("{LET_IT_END}."))
    } else {
        let fault =
            container.fault(reason::INIT_CONTAINER_STUCK, "has not ended, so the other containers cannot start");
        fault.hint(format!("Its log should show what it waits for: {}.", container.logs())).transient_if(true)
    };
    case.find(fault);
}

/// A Job's Pod is done only when all its containers are, and two containers may also share the work.
fn sidecar<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    let others: Vec<_> =
        Container::all(container.pod).filter(|other| !other.is_init() && other.name() != container.name()).collect();
    let has_succeeded = |other: &&Container<'_>| other.status["state"]["terminated"]["exitCode"] == 0;
    let Some(done) = others.iter().filter(has_succeeded).max_by_key(|other| other.last_end()["finishedAt"].time())
    else {
        return;
    };
    let is_alone = others.iter().all(|other| has_succeeded(&other) || is_sidecar(other.spec));
    if is_alone && case.elapsed(done.last_end()["finishedAt"].time(), SIDECAR_GRACE) {
        let what = format!("still runs although {:?} has finished, so the Pod does not complete", done.name());
        case.find(
            container
                .fault(reason::SIDECAR_KEEPS_RUNNING, what)
                .hint(format!("{MAKE_IT_NATIVE}."))
                .transient_if(!is_sidecar(container.spec) || is_sidecar(done.spec)),
        );
    }
}
