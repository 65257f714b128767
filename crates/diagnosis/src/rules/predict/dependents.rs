//! What a plan removes, and the objects outside the plan that may depend on it.

use std::collections::BTreeSet;

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use crate::case::Case;
use crate::edges::table::{AUTOSCALER, CHILDREN, GATEWAY, GATEWAY_API, POD, POD_SPECS, ROUTE, SECRET, SERVICE};
use crate::edges::{containers, is_copied_into_pods, kinds_that_name, pod_spec_path, pod_template, reference};
use crate::json::Json;
use crate::proposal::pod_count;
use crate::rules::references::{keys, product};
use crate::{Proposal, Query};

const ROUTES: [(&str, &str); 4] =
    [(GATEWAY_API, "HTTPRoute"), (GATEWAY_API, "GRPCRoute"), (GATEWAY_API, "TLSRoute"), (GATEWAY_API, "TCPRoute")];

pub(super) fn reduced(proposal: &Proposal) -> BTreeSet<ObjectId> {
    let mut found = BTreeSet::new();
    for (before, after) in proposal.transitions() {
        if after.is_none_or(|after| !offers(before).is_subset(&offers(after))) {
            found.insert(before.id());
        }
        // A producer's Secret may be deleted with it.
        let secret = product(before).filter(|_| after.is_none());
        found.extend(secret.map(|name| ObjectId::from(&reference(SECRET, before.namespace(), name))));
    }
    found
}

/// Everything in an object, other than its name, that another object can depend on.
fn offers(object: &Object) -> BTreeSet<String> {
    let template = pod_template(object);
    let mut offers: BTreeSet<String> = keys(object).map(|key| format!("key {key}")).collect();
    offers.extend(template["metadata"]["labels"].entries().map(|(key, value)| format!("label {key}={value}")));
    offers.extend(object["spec"]["listeners"].list().iter().map(Value::to_string));
    for port in object["spec"]["ports"].list() {
        offers.extend([format!("port {}", port["port"]), format!("port {}", port["name"])]);
    }
    for (place, container) in containers(&template["spec"]) {
        offers.extend(container["ports"].list().iter().map(|port| format!("port {}", port["name"])));
        let amounts = container["resources"].entries().flat_map(|(_, amounts)| amounts.entries());
        offers.extend(amounts.map(|(resource, _)| format!("{place} {resource}")));
    }
    offers
}

/// The live objects outside the plan whose kind and namespace let them depend on what it removes.
pub(super) fn find<'a>(case: &mut Case<'a>, proposal: &'a Proposal) -> Vec<&'a Object> {
    let mut queries = BTreeSet::new();
    for id in case.prediction.iter().flat_map(|prediction| &prediction.reduced) {
        let mut kinds = kinds_that_name(&id.kind);
        if pod_spec_path(&id.kind).is_some() {
            kinds.extend([SERVICE, AUTOSCALER]);
        }
        if is_copied_into_pods(&id.kind) {
            kinds.remove(&POD);
        }
        if kinds.remove(&ROUTE) {
            kinds.extend(ROUTES);
        }
        queries.extend(kinds.into_iter().map(|kind| Query::all(kind, &id.namespace)));
        if id.kind.is(GATEWAY.0, GATEWAY.1) {
            queries.extend(ROUTES.map(|kind| Query::all(kind, "")));
        }
    }
    let mut found = Vec::new();
    for query in queries {
        found.extend(case.read_optional(&query).unwrap_or_default());
        case.watch(query);
    }
    let mut seen = BTreeSet::new();
    found.retain(|object| {
        proposal.get(&object.id()).is_none() && is_independent(proposal, object) && seen.insert(object.id())
    });
    found
}

/// What a workload has made is replaced from its template, as is what an operator made from a resource that changes.
fn is_independent(proposal: &Proposal, object: &Object) -> bool {
    let Some(owner) = object.controller() else { return !object.is_being_deleted() };
    let is_workload = POD_SPECS.iter().any(|((_, kind), _)| owner["kind"] == *kind)
        && CHILDREN.iter().any(|(_, (_, child))| object.kind() == *child);
    let is_remade = proposal.transitions().any(|(before, _)| owner["uid"] == before.uid());
    !is_workload && !is_remade && !object.is_being_deleted() && pod_count(object) > 0
}
