//! Services whose Pods are ready, and which still may not work.

use ksync_manifest::Object;
use serde_json::Value;

use super::around;
use crate::case::Case;
use crate::edges::table::{NETWORK_POLICY, POD, WORKLOADS};
use crate::edges::{containers, pod_template};
use crate::fault::Fault;
use crate::json::{Json, created};
use crate::network::{Direction, opens};
use crate::proposal::pod_count;
use crate::rules::calls::{port_of, target_of};
use crate::rules::probe::port_name;
use crate::rules::service::{backends, nearest_miss, selects, workloads_in};
use crate::warning::Warning;
use crate::words::listing;
use crate::{Filter, Labels, Query, reason};

/// How long a cloud may take to give an address.
const ADDRESS_GRACE: i64 = 60;

pub(super) fn examine<'a>(case: &mut Case<'a>, service: &'a Object) {
    let is_plan = case.prediction.is_some();
    let behind = if is_plan {
        case.workloads.iter().copied().filter(|own| selects(service, own)).collect()
    } else {
        backends(case, service)
    };
    let idle = (!is_plan).then(|| nobody_behind(case, service, &behind)).flatten();
    let idle = idle.or_else(|| (!is_plan && behind.is_empty()).then(|| selects_no_pod(case, service)).flatten());
    let running: Vec<_> = behind.into_iter().filter(|backend| pod_count(backend) > 0).collect();
    for fault in [idle, undeclared_port(service, &running), foreign_workload(service, &running)].into_iter().flatten() {
        Warning::along(&[service], fault).report(case, &running);
    }
    admits_nobody(case, service, &running);
    let lacks_address =
        service["spec"]["type"] == "LoadBalancer" && service["status"]["loadBalancer"]["ingress"].list().is_empty();
    if !is_plan && lacks_address && case.elapsed(created(service), ADDRESS_GRACE) {
        let hint = "Check that the cluster has a load balancer controller, and read the Service's Events. Without one, use NodePort or an Ingress.";
        let fault = Fault::new(reason::LOAD_BALANCER_PENDING, format!("{service} has got no external address"))
            .field("spec.type");
        Warning::along(&[service], fault.hint(hint)).report(case, &[]);
    }
}

/// It is a cause only if every kind of workload can be read, and few dumps have them all.
fn selects_no_pod(case: &mut Case<'_>, service: &Object) -> Option<Fault> {
    let (spec, namespace) = (&service["spec"], service.namespace());
    let selector = Some(Labels::from_map(&spec["selector"]))
        .filter(|own| !own.is_empty() && spec["clusterIP"] != "None" && spec["type"] != "ExternalName")?;
    let is_blind = WORKLOADS.iter().any(|kind| case.read_optional(&Query::all(*kind, namespace)).is_none());
    let pods = case.read_optional(&Query::new(POD, namespace, Filter::Labels(selector.clone())))?;
    let hint = match nearest_miss(service, &workloads_in(case, namespace)) {
        Some((workload, key, _)) => format!("{workload} comes closest. Compare its label {key}."),
        None => "Correct the selector, or deploy the workload that it is meant for.".to_owned(),
    };
    let message = format!("{service} has no endpoints: its selector {selector} matches no Pod");
    (is_blind && pods.is_empty())
        .then(|| Fault::new(reason::NO_READY_ENDPOINTS, message).field("spec.selector").hint(hint))
}

pub(super) fn nobody_behind(case: &mut Case<'_>, service: &Object, behind: &[&Object]) -> Option<Fault> {
    let first = behind.first()?;
    let (why, hint) = match first {
        _ if behind.iter().all(|backend| pod_count(backend) == 0) => {
            ("is scaled to zero", "Scale it up, unless something does that on demand.".to_owned())
        }
        _ if case.is_managed(&first.id()) => return None,
        _ if behind.iter().all(|backend| {
            backend["status"]["availableReplicas"].int() == 0 && backend["spec"]["replicas"].is_number()
        }) =>
        {
            let (kind, name, namespace) = (first.kind().to_lowercase(), first.name(), first.namespace());
            ("has no available Pod", format!("Run `ksync diagnose {kind}/{name} -n {namespace}`."))
        }
        _ => return None,
    };
    Some(Fault::new(reason::NO_READY_ENDPOINTS, format!("{service} has no endpoints: {first} {why}")).hint(hint))
}

fn declared(backend: &Object) -> impl Iterator<Item = &Value> {
    containers(&pod_template(backend)["spec"]).flat_map(|(_, container)| container["ports"].list())
}

fn serves(backend: &Object, port: &Value) -> bool {
    let target = target_of(port);
    // A program may listen on a port that is not declared, and its settings then usually have the number.
    let has_number = |(_, container): (String, &Value)| {
        let settings = ["command", "args", "readinessProbe", "livenessProbe", "startupProbe"]
            .map(|field| container[field].to_string());
        let own_ports = container["env"]
            .list()
            .iter()
            .filter(|variable| !crate::words::mentions(variable["value"].text(), &["://"]))
            .map(|variable| variable["value"].to_string());
        settings
            .into_iter()
            .chain(own_ports)
            .any(|text| text.split(|letter: char| !letter.is_ascii_digit()).any(|number| number == target.scalar()))
    };
    declared(backend).any(|own| own["name"] == *target || own["containerPort"] == *target)
        || containers(&pod_template(backend)["spec"]).any(has_number)
}

/// Charts often list a spare port, so this needs a declared port that gets no traffic instead.
pub(in crate::rules) fn undeclared_port(service: &Object, behind: &[&Object]) -> Option<Fault> {
    let ports = service["spec"]["ports"].list();
    let is_unserved = |port: &Value| target_of(port).is_number() && !behind.iter().any(|backend| serves(backend, port));
    let (index, port) = ports
        .iter()
        .enumerate()
        .find(|(_, port)| is_unserved(port))
        .filter(|_| service["spec"]["clusterIP"] != "None")?;
    let is_unused = |own: &&Value| {
        !ports.iter().map(target_of).any(|target| *target == own["name"] || *target == own["containerPort"])
    };
    let unused: Vec<_> = behind.iter().flat_map(|backend| declared(backend)).filter(is_unused).collect();
    let likely = unused
        .iter()
        .find(|own| own["name"].is_string() && own["name"] == port["name"])
        .or(unused.first().filter(|_| ports.iter().all(is_unserved)))?;
    let message = format!(
        "{service} sends traffic to port {}, but {} declares only {}",
        target_of(port),
        behind.first()?,
        listing(behind.iter().take(1).flat_map(|one| declared(one)).map(port_name))
    );
    let hint = format!("Set targetPort to the port that the program listens on, probably {}.", likely["containerPort"]);
    Some(Fault::new(reason::PORT_NOT_FOUND, message).field(format!("spec.ports[{index}].targetPort")).hint(hint))
}

/// Versions of one program may share a Service, as in a canary. A port that is named reaches only Pods that have it.
fn foreign_workload(service: &Object, behind: &[&Object]) -> Option<Fault> {
    let ports = service["spec"]["ports"].list();
    let gets_traffic =
        |backend: &&&Object| ports.iter().any(|port| target_of(port).is_number() || serves(backend, port));
    let is_serving = |backend: &Object| ports.iter().any(|port| serves(backend, port));
    let program = |backend: &Object| {
        let image = pod_template(backend)["spec"]["containers"][0]["image"].text();
        image.rsplit('/').next().and_then(|name| name.split([':', '@']).next()).unwrap_or_default().to_owned()
    };
    let meant = behind
        .iter()
        .max_by_key(|backend| (is_serving(backend), backend.name() == service.name(), backend.kind() != "CronJob"))?;
    let is_foreign = |other: &&&Object| {
        is_serving(meant) && !is_serving(other)
            || program(other) != program(meant) && strsim::jaro(&program(other), &program(meant)) < 0.8
    };
    let other =
        behind.iter().filter(gets_traffic).find(is_foreign).filter(|_| service["spec"]["clusterIP"] != "None")?;
    let message = format!(
        "{service} selects the Pods of {other} as well as those of {meant}, so some of its traffic goes to another program"
    );
    Some(
        Fault::new(reason::SELECTS_OTHER_WORKLOAD, message)
            .field("spec.selector")
            .hint(format!("Add a label to the selector that only the Pods of {meant} have.")),
    )
}

fn admits_nobody<'a>(case: &mut Case<'a>, service: &'a Object, behind: &[&'a Object]) {
    let (ports, Some(first)) = (service["spec"]["ports"].list(), behind.first()) else { return };
    let policies = around(case, NETWORK_POLICY, service.namespace());
    let is_closed = |backend: &&Object| {
        let isolating = Direction::Ingress.isolating(&policies, backend);
        let mut rules = isolating.iter().flat_map(|policy| Direction::Ingress.rules(policy));
        !isolating.is_empty()
            && !rules.any(|rule| ports.iter().any(|port| opens(rule, port_of(backend, target_of(port)))))
    };
    let is_closed_to_all = !ports.is_empty() && behind.iter().all(is_closed);
    let isolating = Direction::Ingress.isolating(&policies, first).into_iter();
    if let Some(policy) =
        isolating.max_by_key(|policy| !Direction::Ingress.rules(policy).is_empty()).filter(|_| is_closed_to_all)
    {
        let targets = listing(ports.iter().map(|port| target_of(port).scalar()));
        let fault = Fault::new(
            reason::BLOCKED_BY_NETWORK_POLICY,
            format!("{policy} admits nobody to port {targets} of {first}, so {service} cannot be reached"),
        );
        let hint = "Add an ingress rule for its callers. A policy names the Pods' port, not the Service's.";
        Warning::along(&[service, policy], fault.field("spec.ingress").hint(hint)).report(case, behind);
    }
}
