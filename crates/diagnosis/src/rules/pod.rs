//! Why a Pod is not ready.

use std::collections::BTreeSet;

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use super::container::{self, Container};
use super::{evidence, references, scheduling};
use crate::case::{Case, Presence};
use crate::edges::table::{NODE, PVC};
use crate::edges::{Link, Need, containers, reference};
use crate::fault::Fault;
use crate::json::{Json, condition, created, holds};
use crate::reason;
use crate::words::{between, listing, mentions};

/// Pods with the same symptoms are examined once. This limit bounds the reads, however many Pods there are.
const MAX_EXAMINED_PODS: usize = 6;
/// How long a kubelet may take to say anything about a Pod.
const SILENCE: i64 = 5;
/// How long mounts and the network may take, retries included.
const SETUP_GRACE: i64 = 20;
/// How long something that another controller must do to the Pod may take.
pub(super) const GATE_GRACE: i64 = 120;

/// Continues to one Pod for each set of symptoms: the one named before, or else the oldest.
pub(super) fn follow_unhealthy<'a>(case: &mut Case<'a>, pods: impl IntoIterator<Item = &'a Object>) {
    follow_unhealthy_by(case, pods, "");
}

pub(super) fn follow_unhealthy_by<'a>(case: &mut Case<'a>, pods: impl IntoIterator<Item = &'a Object>, field: &str) {
    let mut unhealthy: Vec<&Object> = pods.into_iter().filter(|pod| is_unhealthy(case, pod)).collect();
    unhealthy.sort_by_cached_key(|pod| {
        (case.earlier(pod).next().is_none(), pod["metadata"]["creationTimestamp"].text(), pod.name())
    });
    let mut seen = BTreeSet::new();
    for pod in unhealthy.into_iter().filter(|pod| seen.insert(symptoms(pod))).take(MAX_EXAMINED_PODS) {
        case.follow(pod, field);
    }
}

pub(super) fn is_unhealthy(case: &mut Case<'_>, pod: &Object) -> bool {
    if pod["status"]["phase"] == "Succeeded" {
        return false;
    }
    !holds(pod, "Ready") || pod.is_being_deleted() || Container::all(pod).any(|each| each.is_unsettled(case))
}

pub(super) fn has_failed(pod: &Object) -> bool {
    pod["status"]["phase"] == "Failed"
}

fn symptoms(pod: &Object) -> Vec<&str> {
    let status = &pod["status"];
    let mut symptoms =
        vec![status["phase"].text(), status["reason"].text(), condition(pod, "PodScheduled")["reason"].text()];
    symptoms.push(if pod.is_being_deleted() { "deleted" } else { "" });
    symptoms.push(if is_kubelet_silent(pod) { pod["spec"]["nodeName"].text() } else { "" });
    for each in status["initContainerStatuses"].list().iter().chain(status["containerStatuses"].list()) {
        let states = [&each["state"]["waiting"], &each["state"]["terminated"], &each["lastState"]["terminated"]];
        symptoms.extend(states.map(|state| state["reason"].text()));
        symptoms.push(if each["ready"] == true { "ready" } else { "" });
    }
    symptoms
}

pub(super) fn examine<'a>(case: &mut Case<'a>, pod: &'a Object) {
    if !is_unhealthy(case, pod) {
        return super::warnings::logs::examine(case, pod);
    }
    if lost_its_node(case, pod) {
        return;
    }
    if has_failed(pod) {
        return report_failures(case, pod, |fault| fault);
    }
    obstacles(case, pod);
    // Each would otherwise show only once the one before it is fixed, and cost a deploy.
    // A PVC that is not bound is examined later, so its fault is not known yet.
    let is_held_up = case.has_leads_to_faults() || case.leads().any(|lead| lead.resource.kind == PVC.1);
    if is_held_up || case.faults().iter().any(|fault| !fault.transient) {
        later_obstacles(case, pod);
    }
}

/// Those of [`failures`], each with what is behind it.
pub(super) fn report_failures<'a>(case: &mut Case<'a>, pod: &'a Object, reworded: impl Fn(Fault) -> Fault) {
    failures(pod).into_iter().for_each(|fault| case.find(reworded(fault)));
    Container::all(pod).for_each(|each| evidence::explain(case, &each));
}

/// What the containers that have never started will lack. `of` is a Pod, or a workload that cannot create its Pods.
pub(super) fn later_obstacles<'a>(case: &mut Case<'a>, of: &'a Object) {
    let started: Vec<_> = Container::all(of)
        .filter(|each| each.restarts() > 0 || each.waiting_for().is_empty())
        .map(|each| each.name())
        .collect();
    let spec = &crate::edges::pod_template(of)["spec"];
    references::any_broken(case, of, |link| match link.need {
        Need::Environment => !started.contains(&link.container),
        Need::Mount => started.is_empty() && !link.is_given_to_all() && is_mounted(spec, link),
        _ => false,
    });
}

fn obstacles<'a>(case: &mut Case<'a>, pod: &'a Object) {
    if pod["spec"]["nodeName"].is_null() {
        return scheduling::examine(case, pod);
    }
    let is_untouched = |each: Container<'_>| {
        matches!(each.waiting_for(), "ContainerCreating" | "PodInitializing") && each.restarts() == 0
    };
    if Container::all(pod).all(is_untouched) {
        return setup(case, pod);
    }
    Container::all(pod).for_each(|each| container::examine(case, &each));
    readiness_gates(case, pod);
}

/// Why a Pod that will not restart has failed.
pub(super) fn failures(pod: &Object) -> Vec<Fault> {
    let (own_reason, said) = (pod["status"]["reason"].text(), pod["status"]["message"].text());
    let hint = match own_reason {
        "" => {
            let faults: Vec<Fault> = Container::all(pod).filter_map(|each| container::failure(&each)).collect();
            let said = if said.is_empty() { condition(pod, "DisruptionTarget")["message"].text() } else { said };
            let unexplained = Fault::new(reason::POD_FAILED, format!("{pod} failed"))
                .quote(said)
                .hint("No container says why. Check the Pod's Events and its node, then replace the Pod.");
            return if faults.is_empty() { vec![unexplained] } else { faults };
        }
        reason::EVICTED => {
            "Raise the limit that it exceeded, or request what it uses so that its node keeps room for it."
        }
        "DeadlineExceeded" => "Find out why it is slow, or raise activeDeadlineSeconds.",
        _ => "The node refused or ended the Pod. Check the Pod's requests and selectors against that node.",
    };
    vec![Fault::new(own_reason, format!("{pod} was stopped by its node")).quote(said).hint(hint)]
}

/// Whether the kubelet has stopped reporting on the Pod: there is no status, or the control plane has overwritten it.
fn is_kubelet_silent(pod: &Object) -> bool {
    let overruled = !holds(pod, "Ready") && holds(pod, "ContainersReady") && pod["spec"]["readinessGates"].is_null();
    let silent = pod["status"]["containerStatuses"].is_null() && !has_failed(pod);
    pod["spec"]["nodeName"].is_string() && (overruled || silent || pod["status"]["phase"] == "Unknown")
}

pub(super) fn lost_its_node<'a>(case: &mut Case<'a>, pod: &'a Object) -> bool {
    let suspect = is_kubelet_silent(pod) && case.elapsed(created(pod), SILENCE)
        || case.elapsed(pod["metadata"]["deletionTimestamp"].time(), SILENCE);
    suspect && blame_node(case, pod["spec"]["nodeName"].text())
}

/// Tells whether the node is to blame.
pub(super) fn blame_node(case: &mut Case<'_>, name: &str) -> bool {
    let resource = reference(NODE, "", name);
    let fault = match (!name.is_empty()).then(|| case.get(&ObjectId::from(&resource))) {
        Some(Presence::Absent) => Fault::new(
            &reason::missing("Node"),
            format!(
                "node {name:?}, \
            which the Pod is bound to, does not exist"
            ),
        )
        .hint(
            "If the manifest sets nodeName, correct or remove it. Otherwise Kubernetes \
                replaces the Pod within a minute or so.",
        ),
        Some(Presence::Present(node)) if !holds(node, "Ready") => {
            Fault::new(reason::NODE_NOT_READY, format!("node {name:?} is not ready"))
                .quote(condition(node, "Ready")["message"].text())
                .hint(format!(
                    "Check the machine and its kubelet: `kubectl describe node {name}`. \
                    If the machine was removed, delete the Node."
                ))
        }
        _ => return false,
    };
    case.blame(resource, "", fault);
    true
}

/// The kubelet skips a volume that no container mounts.
pub(super) fn is_mounted(spec: &Value, link: &Link<'_>) -> bool {
    let mut mounts = containers(spec).flat_map(|(_, container)| container["volumeMounts"].list());
    mounts.any(|mount| mount["name"] == link.volume())
}

/// No container has been started: the kubelet is setting up the volumes or the network.
fn setup<'a>(case: &mut Case<'a>, pod: &'a Object) {
    let is_ours =
        |link: &Link<'_>| link.need == Need::Mount && !link.is_given_to_all() && is_mounted(&pod["spec"], link);
    if references::any_broken(case, pod, is_ours) || holds(pod, "PodReadyToStartContainers") {
        return;
    }
    let has_hidden_reads = case.has_hidden_reads();
    let is_overdue = case.elapsed(condition(pod, "PodScheduled")["lastTransitionTime"].time(), SETUP_GRACE);
    if !is_overdue && !has_hidden_reads {
        return;
    }
    let mut events = case.events(pod).unwrap_or_default();
    events.retain(|event| match event["message"].text() {
        // What the kubelet says about a reference is all there is when we cannot see it, and out of date when we can.
        said if mentions(said, &["\" not found", "references non-existent"]) => {
            has_hidden_reads || event["reason"] != reason::FAILED_MOUNT
        }
        // A kubelet that has seen the Pod before its PVC's binding tries again only minutes later.
        said if said.contains("PVC is not bound") => is_overdue && !are_pvcs_bound(case, pod),
        _ => is_overdue,
    });
    let latest = |reasons: &[&str]| events.iter().rfind(|event| reasons.contains(&event["reason"].text()));
    let (fault, event) = if let Some(event) = latest(&[reason::FAILED_CREATE_POD_SANDBOX]) {
        let fault = Fault::new(reason::FAILED_CREATE_POD_SANDBOX, "the node cannot set up the Pod's sandbox");
        (
            fault.hint("Check the node's network plugin, its free addresses, and the Pod's runtime class and sysctls."),
            event,
        )
    } else if let Some(event) = latest(&["FailedAttachVolume"]).or(latest(&[reason::FAILED_MOUNT])) {
        let volume = between(event["message"].text(), "for volume \"", "\"").unwrap_or_default();
        let is_listed = !volume.starts_with("kube-api-access-")
            && pod["spec"]["volumes"].list().iter().any(|own| own["name"] == volume);
        let fault = Fault::new(reason::FAILED_MOUNT, "a volume cannot be mounted")
            .field(if is_listed { format!("spec.volumes[name={volume}]") } else { "spec.volumes".to_owned() })
            .hint(
                "Check that the volume's source exists, that its driver runs on the node, and \
                that no other node holds it.",
            );
        // A disk takes minutes to move between nodes.
        (fault.transient_if(event["reason"] != reason::FAILED_MOUNT), event)
    } else {
        return;
    };
    case.find(with_memory_typo(pod, fault).quote(event["message"].text()));
}

fn are_pvcs_bound(case: &mut Case<'_>, pod: &Object) -> bool {
    let mut pvcs = crate::edges::links(pod).into_iter().filter(|link| link.target.kind == "PersistentVolumeClaim");
    pvcs.all(|link| case.peek(&link.id()).object().is_some_and(|pvc| pvc["status"]["phase"] == "Bound"))
}

/// A limit of `128m` leaves no room for the token's volume or for the sandbox, and no Event says why.
fn with_memory_typo(pod: &Object, fault: Fault) -> Fault {
    let typo = containers(&pod["spec"]).find_map(|(place, container)| {
        let amount: u32 = container["resources"]["limits"]["memory"].text().strip_suffix('m')?.parse().ok()?;
        (amount < 1_000_000).then_some((place, amount))
    });
    let Some((place, amount)) = typo else { return fault };
    fault
        .field(format!("spec.{place}.resources.limits.memory"))
        .hint(format!("The memory limit {amount}m means thousandths of a byte. Write {amount}Mi."))
}

fn readiness_gates(case: &mut Case<'_>, pod: &Object) {
    let gates = pod["spec"]["readinessGates"].list().iter().map(|gate| gate["conditionType"].text());
    let closed: Vec<&str> = gates.filter(|gate| !holds(pod, gate)).collect();
    let since = condition(pod, "ContainersReady")["lastTransitionTime"].time();
    if !closed.is_empty() && holds(pod, "ContainersReady") && case.elapsed(since, GATE_GRACE) {
        let message = format!("the containers are ready, but the readiness gate {} is not", listing(&closed));
        let fault =
            Fault::new(reason::READINESS_GATE_PENDING, message).quote(condition(pod, closed[0])["message"].text());
        let hint = "Check the controller that sets this condition, often a load balancer's.";
        case.find(fault.hint(hint).field("spec.readinessGates").transient_if(true));
    }
}
