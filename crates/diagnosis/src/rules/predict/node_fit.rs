//! Pods that none of the present nodes could take, even if it were empty. Nodes come and go, so this only warns.

use std::collections::BTreeSet;

use ksync_manifest::Object;
use serde_json::Value;

use crate::case::Case;
use crate::edges::table::NODE;
use crate::edges::{containers, pod_template};
use crate::json::Json;
use crate::proposal::pod_count;
use crate::rules::scheduling::{required_terms, untolerated};
use crate::words::listing;
use crate::{Filter, Labels, Proposal, Query, quantity};

pub(super) fn predict(case: &mut Case<'_>, proposal: &Proposal, workload: &Object) {
    // It gets a Pod on each node that fits, and is healthy with no Pods.
    if workload.kind() == "DaemonSet" {
        return;
    }
    let pod = pod_template(proposal.admitted_pod(workload).unwrap_or(workload));
    // A few nodes are enough to find one that fits, and all are read only to be sure that none does.
    let Some(some) = case.read_optional(&Query::new(NODE, "", Filter::Sample)).filter(|some| !some.is_empty()) else {
        return;
    };
    if obstacle(pod, pod_count(workload), some).is_some()
        && let Some(all) = case.read_optional(&Query::all(NODE, ""))
        && let Some(obstacle) = obstacle(pod, pod_count(workload), all)
    {
        case.warn(workload, obstacle);
    }
}

fn obstacle(pod: &Value, count: i64, mut nodes: Vec<&Object>) -> Option<String> {
    let spec = &pod["spec"];
    let none = |why: String| Some(format!("its Pods fit no current node: {why}"));
    if let Some(name) = spec["nodeName"].as_str() {
        return none(format!("there is no node {name:?}")).filter(|_| nodes.iter().all(|node| node.name() != name));
    }
    let selector = Labels::from_map(&spec["nodeSelector"]);
    nodes.retain(|node| selector.matches(&node["metadata"]["labels"]));
    if nodes.is_empty() {
        return none(format!("none matches the nodeSelector {selector}"));
    }
    let terms = required_terms(spec);
    nodes.retain(|node| terms.is_empty() || terms.iter().any(|term| term.matches(&node["metadata"]["labels"])));
    if nodes.is_empty() {
        let terms: Vec<String> = terms.iter().map(Labels::to_string).collect();
        return none(format!("none matches the node affinity {}", terms.join(" or ")));
    }
    let taints: BTreeSet<String> = nodes.iter().flat_map(|node| untolerated(spec, node)).collect();
    nodes.retain(|node| untolerated(spec, node).next().is_none());
    if nodes.is_empty() {
        return none(format!("they do not tolerate the taint {}", listing(taints)));
    }
    let amounts = containers(spec).flat_map(|(_, container)| container["resources"].entries());
    let resources: BTreeSet<&str> = amounts.flat_map(|(_, amounts)| amounts.entries()).map(|(name, _)| name).collect();
    for resource in resources {
        let wanted = quantity::of_pod(spec, "requests", resource);
        nodes.retain(|node| quantity::of(&node["status"]["allocatable"][resource]).unwrap_or_default() >= wanted);
        if nodes.is_empty() {
            return none(format!("they request more {resource} than any matching node has"));
        }
    }
    let rules = spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].list().iter();
    let repels_itself = |rule: &&Value| {
        rule["labelSelector"].is_object()
            && rule["namespaces"].is_null()
            && rule["namespaceSelector"].is_null()
            && Labels::from_selector(&rule["labelSelector"]).matches(&pod["metadata"]["labels"])
    };
    rules.filter(repels_itself).find_map(|rule| {
        let key = rule["topologyKey"].text();
        let places = nodes.iter().map(|node| node.label(key)).collect::<Option<BTreeSet<_>>>()?.len();
        usize::try_from(count).is_ok_and(|count| count > places).then(|| {
            format!("only {places} of its {count} Pods fit the current nodes: anti-affinity allows one for each {key}")
        })
    })
}
