//! Ingresses, and the Gateway API's gateways and routes.

use ksync_manifest::Object;
use serde_json::Value;

use super::references::{self, Checked};
use super::{controller, custom, service};
use crate::case::Case;
use crate::edges::table::GATEWAY_API;
use crate::edges::{Link, links};
use crate::fault::Fault;
use crate::json::Json;
use crate::words::listing;
use crate::{Query, reason};

pub(super) fn ingress<'a>(case: &mut Case<'a>, ingress: &'a Object) {
    let has_address = !ingress["status"]["loadBalancer"]["ingress"].list().is_empty();
    for link in links(ingress) {
        match &*link.target.kind {
            // Some controllers take a class by its name alone.
            "IngressClass" if has_address && !is_unsettled(case, ingress, &link) => {}
            // These name an action in an annotation, and a Secret of another namespace, in some controllers' dialects.
            _ if link.holder["port"]["name"] == "use-annotation" || link.target.name.contains('/') => {}
            _ => follow_link(case, ingress, &link),
        }
    }
    if !case.has_leads_to_faults() {
        controller::examine(case, ingress);
    }
}

pub(super) fn gateway<'a>(case: &mut Case<'a>, gateway: &'a Object) {
    let is_ready = crate::json::holds(gateway, "Programmed");
    for link in links(gateway) {
        if !is_ready || link.target.kind != "GatewayClass" || is_unsettled(case, gateway, &link) {
            follow_link(case, gateway, &link);
        }
    }
    if !case.has_leads_to_faults() {
        controller::examine(case, gateway);
    }
}

pub(super) fn route<'a>(case: &mut Case<'a>, route: &'a Object) {
    let generation = route["metadata"]["generation"].int();
    let reports = route["status"]["parents"].list().iter();
    let conditions =
        reports.flat_map(|report| report["conditions"].list().iter().map(move |condition| (report, condition)));
    let current: Vec<_> = conditions
        .filter(|(_, condition)| condition["observedGeneration"].as_i64().is_none_or(|seen| seen >= generation))
        .collect();
    let objection = current.iter().find(|(_, condition)| {
        condition["status"] == "False" && matches!(condition["type"].text(), "Accepted" | "ResolvedRefs")
    });
    let mut is_explained = false;
    for link in links(route) {
        if !link.field.starts_with("spec.parentRefs") {
            follow_link(case, route, &link);
        } else if let Checked::Valid(parent) = references::check(case, route, &link) {
            case.watch(Query::named(&link.id()));
            is_explained |= parent.kind() == "Gateway" && has_no_listener(case, route, parent, &link);
            custom::lead_to(case, parent, &link.field);
        }
    }
    if let Some((report, condition)) = objection.filter(|_| !is_explained && case.prediction.is_none()) {
        let (parent, kind, why) = (&report["parentRef"]["name"], condition["type"].text(), condition["reason"].text());
        let fault = Fault::new(reason::ROUTE_NOT_ACCEPTED, format!("its parent {parent} reports {kind}=False ({why})"));
        let hint = "Compare the route's parentRefs and hostnames with the Gateway's listeners and their allowedRoutes.";
        case.find(fault.quote(condition["message"].text()).hint(hint).symptom());
    } else if !is_explained && !case.has_leads_to_faults() {
        controller::examine(case, route);
    }
}

/// Whether the plan changes the reference, so that the current status says nothing about it.
fn is_unsettled(case: &Case<'_>, from: &Object, link: &Link<'_>) -> bool {
    case.prediction.as_ref().is_some_and(|prediction| prediction.changes_link(from, link))
}

fn follow_link<'a>(case: &mut Case<'a>, from: &'a Object, link: &Link<'_>) {
    if link.target.kind == "Service" {
        if let Some(service) = service::backend(case, from, link)
            && is_granted(case, from, link)
        {
            case.follow(service, &link.field);
        }
    } else if let Checked::Valid(target) = references::check(case, from, link) {
        case.watch(Query::named(&link.id()));
        if is_granted(case, from, link) {
            custom::lead_to(case, target, &link.field);
        }
    }
}

/// Whether a reference into another namespace is allowed by that namespace, or we cannot tell.
fn is_granted<'a>(case: &mut Case<'a>, from: &'a Object, link: &Link<'_>) -> bool {
    let (target, home) = (&link.target, from.namespace());
    if target.namespace == home || target.namespace.is_empty() {
        return true;
    }
    let Some(grants) = case.read_and_watch(Query::all((GATEWAY_API, "ReferenceGrant"), &target.namespace)) else {
        return true;
    };
    let allows = |grant: &Object| {
        let is_from = |entry: &Value| {
            entry["group"] == from.group() && entry["kind"] == from.kind() && entry["namespace"] == home
        };
        let is_to = |entry: &Value| {
            entry["kind"] == *target.kind && entry["name"].as_str().is_none_or(|name| name == target.name)
        };
        grant.namespace() == target.namespace
            && grant["spec"]["from"].list().iter().any(is_from)
            && grant["spec"]["to"].list().iter().any(is_to)
    };
    if grants.into_iter().chain(&case.subject.upcoming).any(allows) {
        return true;
    }
    let (there, kind) = (&target.namespace, from.kind());
    let message = format!("no ReferenceGrant in namespace {there:?} lets {from} of namespace {home:?} use {target}");
    let hint = format!(
        "Create one in {there} with from: [{{group: {GATEWAY_API}, kind: {kind}, namespace: \
            {home}}}] and to: [{{group: \"\", kind: {}}}].",
        target.kind
    );
    case.blame_use(
        target.clone(),
        &link.beside("namespace"),
        Fault::new(&reason::missing("ReferenceGrant"), message).hint(hint),
    );
    false
}

/// Finds the fault if no listener of the Gateway can take the route, and tells whether none can.
fn has_no_listener(case: &mut Case<'_>, route: &Object, gateway: &Object, link: &Link<'_>) -> bool {
    let all = gateway["spec"]["listeners"].list();
    let agrees = |listener: &Value, own: &str, wanted: &str| {
        link.holder[wanted].is_null() || listener[own] == link.holder[wanted]
    };
    let chosen: Vec<_> = all
        .iter()
        .filter(|listener| agrees(listener, "name", "sectionName") && agrees(listener, "port", "port"))
        .collect();
    let is_local_only =
        |listener: &&Value| matches!(listener["allowedRoutes"]["namespaces"]["from"].text(), "" | "Same");
    let (field, message, hint) = if chosen.is_empty() {
        let field = if link.holder["sectionName"].is_null() { "port" } else { "sectionName" };
        let names =
            listing(all.iter().map(|listener| format!("{} (port {})", listener["name"].text(), listener["port"])));
        (
            field,
            format!("{gateway} has no listener {}; it has {names}", link.holder[field]),
            "Name one of its listeners, or add this one.",
        )
    } else if route.namespace() != gateway.namespace() && chosen.iter().all(is_local_only) {
        let message = format!("{gateway} takes routes only from its own namespace, not from {:?}", route.namespace());
        ("namespace", message, "Set allowedRoutes.namespaces on its listener, or move the route.")
    } else {
        return false;
    };
    case.blame_use(
        gateway.reference(),
        &link.beside(field),
        Fault::new(reason::ROUTE_NOT_ACCEPTED, message).hint(hint),
    );
    true
}
