//! What an old object holds that a new one needs, although the API server accepts both.

use std::collections::BTreeSet;

use ksync_manifest::{Object, quantity};
use serde_json::Value;

use crate::changeset::Changeset;
use crate::step::{Step, Work};

/// They can only keep Pods from starting, so that nothing is lost if they go early.
const RESTRICTIONS: [&str; 5] = [
    "ResourceQuota",
    "LimitRange",
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding",
];

/// Whether the object of `step` may never become Healthy while `old` exists.
pub(super) fn holds_up(changeset: &Changeset, old: &Object, step: &Step) -> bool {
    let new = &step.object;
    if step.work == Work::Delete {
        return false;
    }
    let is_nearby = old.namespace().is_empty() || old.namespace() == new.namespace();
    let (Some(pod), old_pod) = (pod_of(new), pod_of(old)) else {
        // Two Ingresses can share a host. If a webhook forbids that, the dry run says so.
        return new.kind() != "Ingress" && share_an_address(old, new);
    };
    let Some(old_pod) = old_pod else {
        return is_nearby && (RESTRICTIONS.contains(&old.kind()) || denies_all_traffic(old, pod));
    };
    let is_exclusive = |claim: &&&str| {
        let is_it = |one: &&Object| one.kind() == "PersistentVolumeClaim" && one.name() == **claim;
        let known = changeset.steps.iter().map(|step| &step.object).find(is_it);
        known.is_none_or(|claim| claim.items("/spec/accessModes").iter().all(|mode| !mode.to_string().contains("Many")))
    };
    !host_ports(old_pod).is_disjoint(&host_ports(pod))
        || (is_nearby && claims(old_pod).intersection(&claims(pod)).any(|claim| is_exclusive(&claim)))
}

/// Whether `quota` only raises limits under which the Pods of `step` run. The API server refuses those only later.
pub(super) fn makes_room(quota: &Step, step: &Step) -> bool {
    let Some(live) = quota.live.as_ref().filter(|live| quota.work == Work::Update && live.is("", "ResourceQuota"))
    else {
        return false;
    };
    let (old, new) = (&live["spec"], &quota.object["spec"]);
    let is_no_lower = |(resource, limit): (&String, &Value)| {
        quantity::of(&old["hard"][resource]).is_some_and(|old| quantity::of(limit) >= Some(old))
    };
    quota.stage > step.stage
        && live.namespace() == step.object.namespace()
        && pod_of(&step.object).is_some()
        && ["scopes", "scopeSelector"].iter().all(|field| old[field] == new[field])
        && new["hard"].as_object().into_iter().flatten().all(is_no_lower)
}

/// Whether anti-affinity keeps the Pods of `step` off the nodes of `old`. Other nodes may be free.
pub(super) fn holds_nodes(old: &Object, step: &Step) -> bool {
    let pods = pod_of(old).zip(pod_of(&step.object));
    step.stage.is_some()
        && old.namespace() == step.object.namespace()
        && pods.is_some_and(|(old, new)| avoids(old, new) || avoids(new, old))
}

/// Whether both have a port, an IP address, a host name or a target that only one object can have.
pub(super) fn share_an_address(one: &Object, other: &Object) -> bool {
    one.group_kind() == other.group_kind() && !addresses(one).is_disjoint(&addresses(other))
}

/// A policy may allow only one Ingress for a host, whatever their paths.
pub(super) fn share_a_host(one: &Object, other: &Object) -> bool {
    let hosts = |ingress: &Object| {
        BTreeSet::from_iter(
            ingress.items("/spec/rules").iter().filter_map(|rule| Some(rule["host"].as_str()?.to_owned())),
        )
    };
    one.kind() == "Ingress" && !hosts(one).is_disjoint(&hosts(other))
}

pub(crate) fn node_ports(service: &Object) -> impl Iterator<Item = &Value> {
    let ports = service.items("/spec/ports").iter().map(|port| &port["nodePort"]);
    ports.chain([&service["spec"]["healthCheckNodePort"]]).filter(|port| port.is_number())
}

fn addresses(object: &Object) -> BTreeSet<String> {
    let spec = &object["spec"];
    let is_set = |value: &&Value| !value.is_null() && *value != "" && *value != "None" && *value != 0;
    match object.kind() {
        "Service" => {
            let own = ["clusterIP", "loadBalancerIP"].map(|name| &spec[name]);
            node_ports(object).chain(own).filter(is_set).map(Value::to_string).collect()
        }
        "Ingress" => {
            let routes = |rule: &Value| {
                let paths = items(&rule["http"]["paths"]).iter();
                paths
                    .map(|path| format!("{} {} {}", spec["ingressClassName"], rule["host"], path["path"]))
                    .collect::<Vec<_>>()
            };
            object.items("/spec/rules").iter().flat_map(routes).collect()
        }
        "HorizontalPodAutoscaler" | "ScaledObject" => {
            [format!("{} {} {}", object.namespace(), spec["scaleTargetRef"]["kind"], spec["scaleTargetRef"]["name"])]
                .into()
        }
        "Route" => [&spec["host"]].into_iter().filter(is_set).map(|host| format!("{host} {}", spec["path"])).collect(),
        _ => BTreeSet::new(),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The `metadata` and `spec` of the Pods that the object starts at once.
fn pod_of(object: &Object) -> Option<&Value> {
    [object.value(), &object["spec"]["template"]].into_iter().find(|pod| pod["spec"]["containers"].is_array())
}

fn host_ports(pod: &Value) -> BTreeSet<String> {
    let field = if pod["spec"]["hostNetwork"] == true { "containerPort" } else { "hostPort" };
    let ports = items(&pod["spec"]["containers"]).iter().flat_map(|container| items(&container["ports"]));
    let describe = |port: &Value| {
        Some(format!(
            "{}/{}",
            port[field].as_i64().filter(|number| *number > 0)?,
            port["protocol"].as_str().unwrap_or("TCP")
        ))
    };
    ports.filter_map(describe).collect()
}

fn claims(pod: &Value) -> BTreeSet<&str> {
    items(&pod["spec"]["volumes"])
        .iter()
        .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
        .collect()
}

fn avoids(pod: &Value, other: &Value) -> bool {
    let terms = items(&pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]);
    let mut by_node = terms.iter().filter(|term| term["topologyKey"] == "kubernetes.io/hostname");
    by_node.any(|term| crate::order::selects(&term["labelSelector"], &other["metadata"]["labels"]))
}

fn denies_all_traffic(policy: &Object, pod: &Value) -> bool {
    policy.kind() == "NetworkPolicy"
        && crate::order::selects(&policy["spec"]["podSelector"], &pod["metadata"]["labels"])
        && policy.items("/spec/ingress").is_empty()
        && policy.items("/spec/egress").is_empty()
}
