//! Services without working endpoints.

use ksync_manifest::Object;
use serde_json::Value;

use super::predict::providers;
use super::probe::port_name;
use super::references::{self, Checked};
use super::{controller, pod};
use crate::case::Case;
use crate::edges::table::{POD, REPLICA_SET, REPLICATION_CONTROLLER, WORKLOADS};
use crate::edges::{Link, containers, is_custom, links, pod_template};
use crate::fault::Fault;
use crate::json::{Json, created};
use crate::words::{listing, nearest};
use crate::{Filter, Labels, Proposal, Query, Verdict, reason};

/// How long an operator may take to make the Pods that a Service selects.
const OPERATOR_GRACE: i64 = 120;

pub(super) fn examine<'a>(case: &mut Case<'a>, service: &'a Object) {
    if service["spec"]["type"] == "LoadBalancer" {
        controller::examine(case, service);
    }
    // A workload of the same subject reports on its own Pods.
    let own: Vec<&Object> = case.workloads.iter().copied().filter(|other| selects(service, other)).collect();
    if own.is_empty() {
        endpoints(case, service, false);
    } else {
        target_ports(case, service, &own, false);
    }
}

/// Looks only at a Service whose selector or ports change, or whose workload does.
pub(super) fn predict<'a>(case: &mut Case<'a>, proposal: &'a Proposal, service: &'a Object) {
    let id = service.id();
    let differs =
        |before: &Object| ["selector", "ports"].iter().any(|field| before["spec"][field] != service["spec"][field]);
    let is_new = proposal.changes(&id) && proposal.before(&id).is_none_or(differs);
    let workloads = proposal.changed().chain(proposal.transitions().map(|(before, _)| before));
    if service["spec"]["type"] == "ExternalName"
        || !is_new && !workloads.into_iter().any(|other| selects(service, other))
    {
        return;
    }
    examine(case, service);
}

/// The workloads and bare Pods that the Service selects, or else Pods of any other making.
pub(super) fn backends<'a>(case: &mut Case<'a>, service: &Object) -> Vec<&'a Object> {
    let mut found: Vec<_> =
        workloads_in(case, service.namespace()).into_iter().filter(|other| selects(service, other)).collect();
    let selector = Labels::from_map(&service["spec"]["selector"]);
    if found.is_empty() && !selector.is_empty() {
        found.extend(
            case.read_optional(&Query::new(POD, service.namespace(), Filter::Labels(selector)))
                .unwrap_or_default()
                .first(),
        );
    }
    found
}

/// Those that can be read, and those of the subject.
pub(super) fn workloads_in<'a>(case: &mut Case<'a>, namespace: &str) -> Vec<&'a Object> {
    let mut all: Vec<_> = case.workloads.iter().copied().filter(|own| own.namespace() == namespace).collect();
    for kind in WORKLOADS {
        let listed = case.read_optional(&Query::all(*kind, namespace)).unwrap_or_default();
        all.extend(listed.into_iter().filter(|other| !case.is_managed(&other.id())));
    }
    all
}

/// For a Service that a Pod fails to reach.
pub(super) fn called<'a>(case: &mut Case<'a>, service: &'a Object) {
    endpoints(case, service, true);
    if case.faults().is_empty() {
        let backends = backends(case, service);
        super::warnings::services::undeclared_port(service, &backends).into_iter().for_each(|fault| case.find(fault));
    }
}

/// Checks a reference to a Service and to one of its ports, and gives the Service if both hold.
pub(super) fn backend<'a>(case: &mut Case<'a>, from: &'a Object, link: &Link<'_>) -> Option<&'a Object> {
    let Checked::Valid(service) = references::check(case, from, link) else { return None };
    if !case.is_managed(&link.id()) {
        case.watch(Query::named(&link.id()));
    }
    let wanted = wanted_port(link);
    let ports = service["spec"]["ports"].list();
    let lacks = |wanted: &String| !ports.iter().any(|own| is_port(own, wanted));
    let Some(wanted) = wanted.filter(lacks).filter(|_| service["spec"]["type"] != "ExternalName") else {
        return Some(service);
    };
    let message = format!(
        "{from} sends traffic to port {wanted}, but {service} has only {}",
        listing(ports.iter().map(port_name))
    );
    let hint = match ports.iter().find(|own| own["targetPort"].scalar() == wanted) {
        Some(own) => format!("{wanted} is the Pods' port. Use the Service's own: {}.", own["port"]),
        None => "Use one of the Service's ports, or add this one to it.".to_owned(),
    };
    case.blame_use(
        service.reference(),
        &link.beside("port"),
        Fault::new(reason::PORT_NOT_FOUND, message).hint(hint).part(&wanted),
    );
    None
}

/// Looks for what stands behind the Service. When it `is_called`, a request has just failed, so that having
/// nothing behind it is a fault however that came about.
pub(super) fn endpoints<'a>(case: &mut Case<'a>, service: &'a Object, is_called: bool) {
    let selector = Labels::from_map(&service["spec"]["selector"]);
    if selector.is_empty() || service["spec"]["type"] == "ExternalName" {
        return;
    }
    let query = Query::new(POD, service.namespace(), Filter::Labels(selector.clone()));
    let Some(mut pods) = case.read_and_watch(query) else { return };
    pods.retain(|pod| !pod.is_being_deleted() && !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed"));
    let no_endpoints = |case: &mut Case<'a>, why: &str, hint: &str| {
        let message = format!("{service} has no ready endpoints: {why}");
        if is_called {
            case.find(Fault::new(reason::NO_READY_ENDPOINTS, &message).hint(hint).symptom());
        }
        Verdict::progressing(reason::NO_READY_ENDPOINTS, message)
    };
    if !pods.is_empty() {
        target_ports(case, service, &pods, is_called);
        if service["spec"]["publishNotReadyAddresses"] != true && pods.iter().all(|pod| pod::is_unhealthy(case, pod)) {
            let verdict =
                no_endpoints(case, "none of its Pods is ready", "Wait for its Pods, or find out why they are slow.");
            case.wait(verdict);
            pod::follow_unhealthy_by(case, pods, "spec.selector");
        }
        return;
    }
    // Unless all of these can be read, a workload that is scaled to zero cannot be told from a wrong selector.
    let lists: Vec<_> = WORKLOADS.iter().map(|kind| case.read(&Query::all(*kind, service.namespace()))).collect();
    let Some(workloads) = lists.into_iter().collect::<Option<Vec<_>>>().map(|lists| lists.concat()) else { return };
    let mut selected = workloads.iter().copied().find(|workload| selects(service, workload));
    if selected.is_none() {
        let Some(others) = other_workloads(case, service.namespace()) else { return };
        selected = others.into_iter().find(|workload| selects(service, workload));
    }
    match selected {
        Some(workload) if crate::health::judge(workload).is_healthy() => {
            case.watch(Query::all((workload.group(), workload.kind()), service.namespace()));
            no_endpoints(case, &format!("{workload} runs no Pods"), "Scale it up.");
        }
        Some(workload) => {
            case.watch(Query::all((workload.group(), workload.kind()), service.namespace()));
            let verdict =
                no_endpoints(case, &format!("{workload} has not created a Pod yet"), "Find out what blocks it.");
            case.wait(verdict);
            case.follow(workload, "spec.selector");
        }
        None => selects_nothing(case, service, &selector, workloads),
    }
}

/// What runs Pods by itself or for a custom resource, as the ReplicaSets of an Argo Rollout do.
fn other_workloads<'a>(case: &mut Case<'a>, namespace: &str) -> Option<Vec<&'a Object>> {
    let lists = [REPLICA_SET, REPLICATION_CONTROLLER].map(|kind| case.read_or_empty(&Query::all(kind, namespace)));
    let mut sets = lists.into_iter().collect::<Option<Vec<_>>>()?.concat();
    sets.retain(|set| set.controller().is_none_or(|owner| owner["kind"] != "Deployment"));
    // The current one before those that a rollout has left empty.
    sets.sort_by_key(|set| set["spec"]["replicas"] == 0);
    Some(sets)
}

fn selects_nothing<'a>(case: &mut Case<'a>, service: &'a Object, selector: &Labels, mut candidates: Vec<&'a Object>) {
    let Some(pods) = case.read_or_empty(&Query::new(POD, service.namespace(), Filter::Names)) else { return };
    candidates.extend(pods.into_iter().filter(|pod| pod.controller().is_none()));
    let miss = nearest_miss(service, &candidates);
    // A headless Service often only lists Pods for a monitoring system, of which a cluster may have none.
    if miss.is_none() && service["spec"]["clusterIP"] == "None" {
        return;
    }
    let has = if case.prediction.is_some() { "will have" } else { "has" };
    let mut message = format!("{service} {has} no ready endpoints: its selector {selector} matches no Pod");
    let mut fault = Fault::new(reason::NO_READY_ENDPOINTS, "").field("spec.selector");
    fault = match miss {
        Some((owner, key, wanted)) => {
            let (has, fix) = match pod_template(owner)["metadata"]["labels"][key].as_str() {
                Some(value) => {
                    (format!("has {key}={value}, not {key}={wanted}"), format!("Set the selector's {key} to {value:?}"))
                }
                None => (format!("lacks the label {key}"), format!("Remove {key} from the selector")),
            };
            message = format!("{message}; {owner} comes closest, but {has}");
            fault.field(format!("spec.selector.{key}")).hint(format!("{fix}, or change the Pods' labels."))
        }
        None => fault.hint("Correct the selector, or deploy the workload that it is meant for."),
    };
    case.wait(Verdict::progressing(reason::NO_READY_ENDPOINTS, &message));
    case.watch(Query::all(WORKLOADS[0], service.namespace()));
    // The members of a database often label themselves with their role once they have started.
    if let Some((set, key, _)) = miss
        && set.kind() == "StatefulSet"
        && pod_template(set)["metadata"]["labels"][key].is_null()
        && !case.verdict(set).is_healthy()
    {
        case.watch(Query::named(&set.id()));
        return case.follow(set, "spec.selector");
    }
    let is_due = match case.proposal() {
        Some(proposal) => providers::operated(proposal).next().is_none(),
        None => !case.subject.objects.iter().any(is_custom) || case.elapsed(created(service), OPERATOR_GRACE),
    };
    if is_due {
        case.find(Fault { message, ..fault });
    }
}

/// The workload that one label keeps out of the selection, with that label and the value that it should have.
pub(super) fn nearest_miss<'a>(
    service: &'a Object,
    candidates: &[&'a Object],
) -> Option<(&'a Object, &'a str, &'a str)> {
    let selector = &service["spec"]["selector"];
    let misses = candidates.iter().filter_map(|candidate| {
        let labels = &pod_template(candidate)["metadata"]["labels"];
        let mut differing = selector.entries().filter(|(key, value)| labels[key] != **value);
        let (key, wanted) = differing.next().filter(|_| differing.next().is_none())?;
        let own = labels[key].text();
        let is_alike = nearest(wanted.text(), [own]).is_some() || candidate.name() == service.name();
        let is_related = is_alike || selector.entries().count() > 1 || candidates.len() == 1 && !own.is_empty();
        is_related.then(|| ((!is_alike, strsim::osa_distance(wanted.text(), own)), (*candidate, key, wanted.text())))
    });
    misses.min_by_key(|(distance, _)| *distance).map(|(_, miss)| miss)
}

pub(super) fn selects(service: &Object, other: &Object) -> bool {
    let (selector, labels) = (&service["spec"]["selector"], &pod_template(other)["metadata"]["labels"]);
    // A StatefulSet gives each Pod these, by which a Service may pick one.
    let is_given = |key: &str, value: &Value| match key {
        "statefulset.kubernetes.io/pod-name" => {
            value.text().rsplit_once('-').is_some_and(|(set, _)| set == other.name())
        }
        _ => key == "apps.kubernetes.io/pod-index",
    };
    let has =
        |(key, value): (&str, &Value)| labels[key] == *value || other.kind() == "StatefulSet" && is_given(key, value);
    let has_all = || selector.entries().all(has);
    has_all() && other.namespace() == service.namespace() && labels.is_object() && selector.entries().count() > 0
}

/// A port given by number needs no declaration. One given by name gets no endpoint without it.
fn target_ports<'a>(case: &mut Case<'a>, service: &'a Object, backends: &[&'a Object], is_called: bool) {
    fn ports<'a>(backends: &[&'a Object]) -> Vec<&'a Value> {
        let all = backends.iter().flat_map(|backend| containers(&pod_template(backend)["spec"]));
        all.flat_map(|(_, container)| container["ports"].list()).collect()
    }
    let proposal = case.proposal();
    let successor = |pod: &&'a Object| proposal.and_then(|plan| plan.workload_of(pod)?.1).unwrap_or(pod);
    let backends: Vec<&Object> = backends.iter().map(successor).collect();
    let declared = ports(&backends);
    let former = proposal.iter().flat_map(|plan| plan.transitions()).map(|(before, _)| before);
    let former = ports(&former.filter(|before| selects(service, before)).collect::<Vec<_>>());
    let mut faults = Vec::new();
    for (index, port) in service["spec"]["ports"].list().iter().enumerate() {
        let is_named = |ports: &[&Value]| ports.iter().any(|own| own["name"] == port["targetPort"]);
        let Some(name) = port["targetPort"].as_str().filter(|_| !is_named(&declared)) else { continue };
        // Admission may add a container, with its ports, to the Pods.
        let selector = Filter::Labels(Labels::from_map(&service["spec"]["selector"]));
        let mut pods = case.read_and_watch(Query::new(POD, service.namespace(), selector)).unwrap_or_default();
        if let Some(proposal) = proposal {
            // Old Pods may have the port from the template that is replaced.
            pods.retain(|pod| !is_named(&former) || proposal.workload_of(pod).is_none());
            pods.extend(backends.iter().filter_map(|backend| proposal.admitted_pod(backend)));
        }
        if proposal.is_none() && pods.is_empty() || is_named(&ports(&pods)) {
            continue;
        }
        let names: std::collections::BTreeSet<String> = declared.iter().map(|own| port_name(own)).collect();
        let message = format!("{service} targets the port named {name:?}, but its Pods declare {}", listing(&names));
        let hint = match nearest(name, declared.iter().map(|own| own["name"].text())) {
            Some(near) => format!("Did you mean {near:?}? Correct targetPort, or rename the container's port."),
            None => "Set targetPort to the container's port number, or give that port this name.".to_owned(),
        };
        let field = format!("spec.ports[{index}].targetPort");
        faults.push((port, Fault::new(reason::PORT_NOT_FOUND, message).field(field).hint(hint).part(name)));
    }
    // Charts often list a port for a feature that is switched off, beside those that work.
    let serves_nothing = faults.len() == service["spec"]["ports"].list().len();
    for (port, fault) in faults {
        let unused = declared.iter().filter(|own| !is_targeted(service, own)).map(|own| own["name"].text());
        let is_typo = nearest(port["targetPort"].text(), unused).is_some();
        let is_lost = former.iter().any(|own| own["name"] == port["targetPort"]);
        if serves_nothing || is_called || is_typo || is_lost || is_routed_to(case, service, port) {
            case.find(fault);
        }
    }
}

fn is_targeted(service: &Object, own: &Value) -> bool {
    let mut targets = service["spec"]["ports"].list().iter().map(|port| &port["targetPort"]);
    targets.any(|target| *target == own["name"] || *target == own["containerPort"])
}

/// Whether one of the subject's objects, such as an Ingress, sends traffic to that port of the Service.
fn is_routed_to(case: &Case<'_>, service: &Object, port: &Value) -> bool {
    let mut all = case.subject.objects.iter().flat_map(links);
    all.any(|link| link.id() == service.id() && wanted_port(&link).is_some_and(|wanted| is_port(port, &wanted)))
}

fn wanted_port(link: &Link<'_>) -> Option<String> {
    let port = &link.holder["port"];
    [&port["number"], &port["name"], port].map(Json::scalar).into_iter().find(|port| !port.is_empty())
}

fn is_port(port: &Value, wanted: &str) -> bool {
    port["port"].scalar() == wanted || port["name"] == wanted
}
