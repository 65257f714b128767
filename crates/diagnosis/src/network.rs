//! NetworkPolicies, as Kubernetes defines them. Whatever cannot be told counts as allowed.

use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::edges::pod_template;
use crate::json::Json;
use crate::labels::Labels;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const DNS_NAMESPACES: [&str; 2] = ["kube-system", "openshift-dns"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Ingress,
    Egress,
}

/// A Pod, or a workload that stands for its Pods.
#[derive(Clone, Copy)]
pub(crate) struct Peer<'a> {
    pub(crate) object: &'a Object,
    /// Its Namespace, if that could be read.
    pub(crate) namespace: Option<&'a Object>,
}

/// A port of the Pod that is called. Either part may be unknown.
#[derive(Clone, Copy, Default)]
pub(crate) struct Port<'a> {
    pub(crate) number: Option<i64>,
    pub(crate) name: Option<&'a str>,
    pub(crate) protocol: &'a str,
}

impl Direction {
    /// The policy's list of rules, and the list of peers in a rule.
    pub(crate) fn fields(self) -> (&'static str, &'static str) {
        if self == Self::Ingress { ("ingress", "from") } else { ("egress", "to") }
    }

    pub(crate) fn rules(self, policy: &Object) -> &[Value] {
        policy["spec"][self.fields().0].list()
    }

    /// The policies that limit this direction for the Pod. With none, everything is allowed.
    pub(crate) fn isolating<'a>(self, policies: &[&'a Object], pod: &Object) -> Vec<&'a Object> {
        let has_type = |policy: &Object| match policy["spec"]["policyTypes"].list() {
            [] => self == Self::Ingress || !self.rules(policy).is_empty(),
            types => types.iter().any(|own| own.text().eq_ignore_ascii_case(self.fields().0)),
        };
        if uses_host_network(pod) {
            return Vec::new();
        }
        let (labels, namespace) = (labels(pod), pod.namespace());
        policies
            .iter()
            .copied()
            .filter(|policy| selects_labels(policy, labels, namespace) && has_type(policy))
            .collect()
    }

    /// The policies of `pod` that together refuse its traffic with `other`. Empty if that is allowed.
    pub(crate) fn refusing<'a>(
        self,
        policies: &[&'a Object],
        pod: &Object,
        other: Peer<'_>,
        port: Port<'_>,
    ) -> Vec<&'a Object> {
        let allows = |policy: &&Object| {
            self.rules(policy).iter().any(|rule| {
                let peers = rule[self.fields().1].list();
                opens(rule, port)
                    && (peers.is_empty() || peers.iter().any(|peer| is_peer(peer, policy.namespace(), other)))
            })
        };
        Some(self.isolating(policies, pod))
            .filter(|all| !uses_host_network(other.object) && !all.iter().any(allows))
            .unwrap_or_default()
    }
}

pub(crate) fn selects(policy: &Object, pod: &Object) -> bool {
    selects_labels(policy, labels(pod), pod.namespace())
}

fn selects_labels(policy: &Object, labels: &Value, namespace: &str) -> bool {
    Labels::selector_matches(&policy["spec"]["podSelector"], labels) && policy.namespace() == namespace
}

pub(crate) fn opens(rule: &Value, port: Port<'_>) -> bool {
    let has_it = |own: &Value| {
        let is_port = match &own["port"] {
            Value::Null => true,
            Value::String(name) => port.name.map_or(port.number.is_none(), |own| own == name),
            first => {
                port.number.is_none_or(|number| (first.int()..=own["endPort"].int().max(first.int())).contains(&number))
            }
        };
        is_port && (port.protocol.is_empty() || own["protocol"].as_str().unwrap_or("TCP") == port.protocol)
    };
    rule["ports"].list().is_empty() || rule["ports"].list().iter().any(has_it)
}

/// The policies that together keep the Pod from asking the cluster's DNS. Clusters label its Pods in many ways.
pub(crate) fn refusing_dns<'a>(policies: &[&'a Object], pod: &Object) -> Vec<&'a Object> {
    let may_be_dns = |peer: &Value| {
        let is_there = |name| matches_namespace(&peer["namespaceSelector"], name, None);
        peer["ipBlock"].is_object()
            || DNS_NAMESPACES.contains(&pod.namespace())
            || peer["namespaceSelector"].is_object() && DNS_NAMESPACES.into_iter().any(is_there)
    };
    let allows = |rule: &Value| {
        let is_open = |number| opens(rule, Port { number: Some(number), name: Some("dns"), protocol: "UDP" });
        (is_open(53) || is_open(5353)) && (rule["to"].list().is_empty() || rule["to"].list().iter().any(may_be_dns))
    };
    let isolating = Direction::Egress.isolating(policies, pod);
    if isolating.iter().flat_map(|policy| Direction::Egress.rules(policy)).any(allows) { Vec::new() } else { isolating }
}

/// Whether an address range includes Pods depends on the network plugin.
fn is_peer(peer: &Value, home: &str, other: Peer<'_>) -> bool {
    let is_there = match &peer["namespaceSelector"] {
        Value::Null => other.object.namespace() == home,
        selector => matches_namespace(selector, other.object.namespace(), other.namespace),
    };
    peer["ipBlock"].is_object() || is_there && Labels::selector_matches(&peer["podSelector"], labels(other.object))
}

fn matches_namespace(selector: &Value, name: &str, namespace: Option<&Object>) -> bool {
    let expressions = selector["matchExpressions"].list().iter().map(|test| test["key"].text());
    let needs_labels =
        selector["matchLabels"].entries().map(|(key, _)| key).chain(expressions).any(|key| key != NAME_LABEL);
    match namespace {
        Some(namespace) if needs_labels => Labels::from_selector(selector).matches(&namespace["metadata"]["labels"]),
        _ => needs_labels || Labels::from_selector(selector).matches(&json!({NAME_LABEL: name})),
    }
}

pub(crate) fn labels(pod: &Object) -> &Value {
    &pod_template(pod)["metadata"]["labels"]
}

fn uses_host_network(pod: &Object) -> bool {
    pod_template(pod)["spec"]["hostNetwork"] == true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(namespace: &str, app: &str) -> Object {
        Object::new(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "labels": {"app": app}}}),
        )
    }

    fn policy(spec: Value) -> Object {
        Object::new(json!({"metadata": {"namespace": "shop"}, "spec": spec}))
    }

    #[test]
    fn policies_add_up_and_the_selectors_of_one_peer_must_both_match() {
        let admits = |rules: &[Value], from: (&str, &str)| {
            let all: Vec<_> = rules.iter().map(|rules| policy(json!({"podSelector": {}, "ingress": rules}))).collect();
            let (other, port) = (pod(from.0, from.1), Port { number: Some(5432), name: Some("sql"), protocol: "TCP" });
            Direction::Ingress
                .refusing(&Vec::from_iter(&all), &pod("shop", "db"), Peer { object: &other, namespace: None }, port)
                .is_empty()
        };
        let (web, ops) = (json!({"matchLabels": {"app": "web"}}), json!({"matchLabels": {NAME_LABEL: "ops"}}));
        assert!(admits(&[], ("shop", "web")) && !admits(&[json!([])], ("shop", "web")));
        assert!(admits(&[json!([]), json!([{}])], ("ops", "x")));
        let local = [json!([{"from": [{"podSelector": web}]}])];
        assert!(admits(&local, ("shop", "web")) && !admits(&local, ("shop", "x")) && !admits(&local, ("ops", "web")));
        let both = [json!([{"from": [{"podSelector": web, "namespaceSelector": ops}]}])];
        assert!(admits(&both, ("ops", "web")) && !admits(&both, ("ops", "x")) && !admits(&both, ("shop", "web")));
        for (port, is_open) in [
            (json!({"port": "sql"}), true),
            (json!({"port": 5000, "endPort": 6000}), true),
            (json!({"port": 80}), false),
            (json!({"port": 5432, "protocol": "UDP"}), false),
        ] {
            assert_eq!(admits(&[json!([{"ports": [port]}])], ("shop", "web")), is_open, "{port}");
        }
    }

    #[test]
    fn dns_needs_udp_and_a_peer_outside_the_namespace() {
        let resolves = |rule: Value| {
            refusing_dns(&[&policy(json!({"podSelector": {}, "egress": [rule]}))], &pod("shop", "web")).is_empty()
        };
        assert!(
            resolves(json!({"ports": [{"port": 53, "protocol": "UDP"}]}))
                && resolves(json!({"to": [{"namespaceSelector": {}}]}))
        );
        assert!(!resolves(json!({"ports": [{"port": 53}]})) && !resolves(json!({"to": [{"podSelector": {}}]})));
    }
}
