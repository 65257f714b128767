//! What keeps a Pod from reaching an address that it has been given.

use ksync_api::ResourceRef;
use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use super::probe::port_name;
use super::service::{backends, selects};
use crate::case::{Case, Presence};
use crate::edges::calls::{Call, Callee, calls};
use crate::edges::table::{NETWORK_POLICY, SERVICE};
use crate::edges::{containers, pod_spec_path, pod_template, reference};
use crate::fault::Fault;
use crate::json::Json;
use crate::network::{Direction, Peer, Port, refusing_dns};
use crate::warning::Warning;
use crate::words::{listing, nearest};
use crate::{Filter, Query, reason};

pub(super) enum Outcome<'a> {
    /// The Service would take the call.
    Reaches(&'a Object),
    Fails(Box<Obstacle>),
}

pub(super) struct Obstacle {
    /// `None` if it is the caller itself.
    pub(super) root: Option<ResourceRef>,
    /// Without a field, it is the address that is wrong.
    pub(super) fault: Fault,
}

pub(super) fn of<'a>(case: &mut Case<'a>, caller: &'a Object) -> Vec<Call<'a>> {
    calls(caller, &mut |id| case.peek(id).object())
}

/// `None` if it is no call of a Service, or if nothing can be said.
pub(super) fn follow<'a>(case: &mut Case<'a>, caller: &'a Object, call: &Call<'a>) -> Option<Outcome<'a>> {
    let callee = call.callee(caller.namespace())?;
    let services = case.read_optional(&Query::all(SERVICE, &callee.service.namespace))?;
    let fails = |root, fault: Fault| {
        let twice = if call.is_set_twice { ". The variable is set twice, and this later value counts" } else { "" };
        let message = format!("container {:?} calls {}, but {}{twice}", call.container, call.written(), fault.message);
        Some(Outcome::Fails(Box::new(Obstacle {
            root,
            fault: Fault { message, ..fault }.container(call.container).part(&call.address.host),
        })))
    };
    let Some(service) = services.iter().copied().find(|service| service.name() == callee.service.name) else {
        let fault = missing(case, call, &callee, &services)
            .filter(|_| !case.is_upcoming(&callee.service) && !is_in_search_path(case, caller, call))?;
        return fails(Some(reference(SERVICE, &callee.service.namespace, &callee.service.name)), fault);
    };
    if let Some(fault) = unresolvable(case, caller) {
        return fails(None, fault);
    }
    let (spec, is_headless) = (&service["spec"], service["spec"]["clusterIP"] == "None");
    if spec["type"] == "ExternalName" {
        return Some(Outcome::Reaches(service));
    }
    if callee.is_member && !is_headless {
        let fault = Fault::new(
            reason::SERVICE_NOT_HEADLESS,
            format!("{service} is not headless, so its Pods have no names of their own"),
        );
        return fails(
            Some(service.reference()),
            fault.field("spec.clusterIP").hint("Create the Service again with `clusterIP: None`."),
        );
    }
    let (ports, wanted) = (spec["ports"].list(), call.address.port.map(i64::from));
    let port = ports.iter().find(|own| wanted.map_or(ports.len() == 1, |wanted| own["port"] == wanted));
    // The name of a headless Service leads to the Pods themselves, with all their ports.
    if let Some(wanted) = wanted.filter(|_| port.is_none() && !is_headless) {
        let hint = match ports.iter().find(|own| own["targetPort"] == wanted) {
            Some(own) => format!("{wanted} is the Pods' port. Use the Service's own: {}.", own["port"]),
            None => "Use one of the Service's ports, or add this one to it.".to_owned(),
        };
        let message = format!("{service} has only the port {}", listing(ports.iter().map(port_name)));
        return fails(Some(service.reference()), Fault::new(reason::PORT_NOT_FOUND, message).hint(hint));
    }
    let target = if is_headless { Value::from(wanted) } else { port.map(target_of).cloned().unwrap_or_default() };
    match blocked(case, caller, service, &target) {
        Some((policy, fault)) => fails(Some(policy.reference()), fault),
        None => Some(Outcome::Reaches(service)),
    }
}

pub(super) fn target_of(port: &Value) -> &Value {
    if port["targetPort"].is_null() { &port["port"] } else { &port["targetPort"] }
}

fn missing(case: &mut Case<'_>, call: &Call<'_>, callee: &Callee, services: &[&Object]) -> Option<Fault> {
    let ObjectId { name, namespace, .. } = &callee.service;
    let has_port = |other: &&&Object| {
        other["spec"]["ports"].list().iter().any(|own| call.address.port.is_some_and(|port| own["port"] == port))
    };
    let near = nearest(name, services.iter().filter(has_port).map(|other| other.name()));
    let is_qualified = call.address.host.contains('.') && call.address.is_certain && !callee.is_member;
    if !callee.is_certain && near.is_none() && !is_qualified {
        return None;
    }
    let everywhere = Query::new(SERVICE, "", Filter::Fields(format!("metadata.name={name}")));
    let elsewhere = case
        .read_optional(&everywhere)
        .unwrap_or_default()
        .into_iter()
        .find(|other| other.name() == name && other.namespace() != namespace);
    // `db.prod` may also be a name outside the cluster.
    if !callee.is_certain && near.is_none() && services.is_empty() && elsewhere.is_none() {
        return None;
    }
    let hint = match (near.or_else(|| nearest(name, services.iter().map(|other| other.name()))), elsewhere) {
        (None, Some(other)) => {
            format!("The namespace {0} has such a Service. Call it as {name}.{0}.", other.namespace())
        }
        (Some(near), _) => format!("Did you mean {near:?}? Correct the address, or create the Service."),
        (None, None) => "Correct the address, or create the Service.".to_owned(),
    };
    Some(
        Fault::new(&reason::missing("Service"), format!("there is no Service {name:?} in namespace {namespace:?}"))
            .hint(hint),
    )
}

/// Whether a suffix in `dnsConfig.searches` may complete the name.
fn is_in_search_path(case: &mut Case<'_>, caller: &Object, call: &Call<'_>) -> bool {
    let host = &call.address.host;
    let suffixes = pod_template(caller)["spec"]["dnsConfig"]["searches"].list().iter().map(Json::text);
    let mut own = suffixes.filter(|suffix| !suffix.starts_with("svc.") && !suffix.starts_with("cluster."));
    !host.contains(".svc")
        && own.any(|suffix| match suffix.split_once(".svc.") {
            Some((namespace, _)) => {
                !matches!(case.peek(&ObjectId::from(&reference(SERVICE, namespace, host))), Presence::Absent)
            }
            None => true,
        })
}

fn unresolvable(case: &mut Case<'_>, caller: &Object) -> Option<Fault> {
    let spec = &pod_template(caller)["spec"];
    let (why, hint) = match spec["dnsPolicy"].text() {
        "Default" => (
            "dnsPolicy Default uses the node's DNS",
            "Set dnsPolicy to ClusterFirst. Despite its name, Default is not the default.",
        ),
        "ClusterFirst" | "" if spec["hostNetwork"] == true => {
            ("a Pod with hostNetwork uses the node's DNS", "Set dnsPolicy to ClusterFirstWithHostNet.")
        }
        "None" => {
            let dns = case.peek(&ObjectId::from(&reference(SERVICE, "kube-system", "kube-dns"))).object();
            let is_public = |server: &str| {
                server
                    .parse::<std::net::Ipv4Addr>()
                    .is_ok_and(|ip| !ip.is_private() && !ip.is_link_local() && ip.octets()[0] != 100)
            };
            let is_other = |server: &str| {
                dns.map_or(is_public(server), |dns| {
                    dns["spec"]["clusterIP"] != server && !server.starts_with("169.254.")
                })
            };
            spec["dnsConfig"]["nameservers"].list().iter().all(|server| is_other(server.text())).then_some(())?;
            (
                "dnsPolicy None uses only the servers in dnsConfig",
                "Set dnsPolicy to ClusterFirst, or list the cluster's DNS in dnsConfig.",
            )
        }
        _ => return None,
    };
    let field = format!("{}.dnsPolicy", pod_spec_path(&caller.group_kind())?);
    Some(
        Fault::new(reason::NAME_NOT_RESOLVABLE, format!("{why}, which does not know the cluster's Services"))
            .field(field)
            .hint(hint),
    )
}

/// The policy that keeps the caller from every Pod behind the Service, or from looking its name up.
fn blocked<'a>(
    case: &mut Case<'a>,
    caller: &'a Object,
    service: &'a Object,
    target: &Value,
) -> Option<(&'a Object, Fault)> {
    let [own, theirs] = [caller, service]
        .map(|one| case.read_optional(&Query::all(NETWORK_POLICY, one.namespace())).unwrap_or_default());
    let fault = |what: String, direction: Direction| {
        Fault::new(reason::BLOCKED_BY_NETWORK_POLICY, what).field(format!("spec.{}", direction.fields().0))
    };
    if own.is_empty() && theirs.is_empty() || selects(service, caller) {
        return None;
    }
    let (from, backends) = (peer(case, caller), backends(case, service));
    let refusal = |backend: &'a Object| {
        let (to, port) = (peer(case, backend), port_of(backend, target));
        let egress = (Direction::Egress, Direction::Egress.refusing(&own, caller, to, port));
        let ingress = (Direction::Ingress, Direction::Ingress.refusing(&theirs, backend, from, port));
        [egress, ingress].into_iter().find(|(_, policies)| !policies.is_empty()).map(|refusal| (refusal, backend))
    };
    if let Some(((direction, policies), backend)) =
        backends.into_iter().map(refusal).collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().next())
    {
        // One with rules is more likely to be meant for this than one that denies everything.
        let policy = policies.iter().max_by_key(|policy| !direction.rules(policy).is_empty())?;
        let port = if target.is_null() { String::new() } else { format!(" on port {}", target.scalar()) };
        let (mut what, peers) = match direction {
            Direction::Egress => (format!("{policy} does not let it connect to {backend}{port}"), backend),
            Direction::Ingress => (format!("{policy} does not admit it to {backend}{port}"), caller),
        };
        let mut hint = format!(
            "Add a rule for Pods with {}{port}. A policy names the Pods' port, not the Service's.",
            stable_labels(peers)
        );
        if refusing_dns(&own, caller).contains(policy) {
            (what, hint) = (format!("{what}, nor ask the cluster's DNS"), format!("{hint} {ALLOW_DNS}"));
        }
        return Some((policy, fault(what, direction).hint(hint)));
    }
    let policy = *refusing_dns(&own, caller).first()?;
    Some((policy, fault(format!("{policy} does not let it ask the cluster's DNS"), Direction::Egress).hint(ALLOW_DNS)))
}

pub(super) const ALLOW_DNS: &str = "Add an egress rule for port 53, with UDP and TCP, to the namespace kube-system.";

fn stable_labels(pod: &Object) -> String {
    const UNFIT: [&str; 8] = ["hash", "uid", "generation", "index", "pod-name", "chart", "version", "managed-by"];
    let labels = crate::network::labels(pod).entries().filter(|(key, _)| !crate::words::mentions(key, &UNFIT));
    listing(labels.take(3).map(|(key, value)| format!("{key}={}", value.text())))
}

fn peer<'a>(case: &mut Case<'a>, object: &'a Object) -> Peer<'a> {
    let namespace = case.peek(&ObjectId::from(&reference(("", "Namespace"), "", object.namespace())));
    Peer { object, namespace: if let Presence::Present(namespace) = namespace { Some(namespace) } else { None } }
}

/// `target` is a number, a name, or null if the port is not known.
pub(super) fn port_of<'a>(backend: &'a Object, target: &'a Value) -> Port<'a> {
    let mut declared = containers(&pod_template(backend)["spec"]).flat_map(|(_, container)| container["ports"].list());
    match declared.find(|own| !target.is_null() && (own["name"] == *target || own["containerPort"] == *target)) {
        Some(own) => Port {
            number: own["containerPort"].as_i64(),
            name: own["name"].as_str(),
            protocol: own["protocol"].as_str().unwrap_or("TCP"),
        },
        None => Port { number: target.as_i64(), name: target.as_str(), protocol: "" },
    }
}

impl Obstacle {
    fn place<'a>(&self, call: &Call<'a>) -> Call<'a> {
        if self.fault.reason == reason::PORT_NOT_FOUND { call.at_its_port() } else { call.clone() }
    }

    /// Makes it the cause of the current suspect's failure.
    pub(super) fn blame(self, case: &mut Case<'_>, call: &Call<'_>) {
        let call = self.place(call);
        let Some(root) = self.root else { return case.find(self.fault) };
        match call.config.as_ref().filter(|_| self.fault.field.is_empty()) {
            Some((map, key)) => {
                case.through(map.reference(), &call.field, |case| case.blame_use(root, key, self.fault))
            }
            None => case.blame_use(root, &call.field, self.fault),
        }
    }

    pub(super) fn into_warning(self, caller: &Object, call: &Call<'_>) -> Warning {
        let (call, is_about_address) = (self.place(call), self.fault.field.is_empty());
        let config = call.config.as_ref().filter(|_| is_about_address);
        let chain: Vec<_> =
            [caller.reference()].into_iter().chain(config.map(|(map, _)| map.reference())).chain(self.root).collect();
        match is_about_address {
            true => Warning {
                holder: chain.len().saturating_sub(2),
                chain,
                fault: self.fault.field(config.map_or(&call.field, |(_, key)| key)),
            },
            false => Warning { holder: chain.len() - 1, chain, fault: self.fault },
        }
    }
}
