//! Objects that their controller has not reconciled.

use std::collections::BTreeSet;

use ksync_manifest::Object;
use serde_json::Value;

use crate::case::{Case, last_seen};
use crate::fault::Fault;
use crate::health::is_behind;
use crate::json::{Json, created, last_changed};
use crate::words::{listing, mentions};
use crate::{Depth, Filter, Query, Verdict, reason};

/// How long a controller may take to show any sign of having seen an object.
const RECONCILE_GRACE: i64 = 30;
/// How long after a change an Ingress or a load balancer that looks healthy is still checked.
const RECENT_CHANGE: i64 = 600;
/// Parts of the names of field managers that are deployment tools, not controllers.
const TOOLS: &[&str] = &["kubectl", "helm", "argocd", "kustomize", ksync_api::keys::FIELD_MANAGER, "k9s", "terraform"];

/// What a controller leaves on an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign<'a> {
    Status,
    /// Annotations or finalizers, by that field manager.
    Marks(&'a str),
}

pub(super) fn examine<'a>(case: &mut Case<'a>, object: &'a Object) {
    if case.prediction.is_some() {
        return;
    }
    let own = signs(object);
    let has_status = own.contains(&Sign::Status);
    let is_network = matches!(object.kind(), "Ingress" | "Service") && !crate::edges::is_custom(object);
    let is_fresh = is_network
        && (case.depth >= Depth::Thorough
            || case.earlier(object).next().is_some()
            || !case.elapsed(last_changed(object), RECENT_CHANGE));
    if has_status && !is_fresh {
        return;
    }
    let Some(siblings) = older_siblings(case, object) else { return };
    let expected: BTreeSet<Sign<'_>> = siblings.first().map(|oldest| signs(oldest)).unwrap_or_default();
    // With one sibling only, what a second controller put on it may have been meant for it alone.
    let one_will_do = |sign: Sign<'_>| !has_status && (is_network || sign == Sign::Status);
    let is_usual = |sign: &&Sign<'_>| has_clean_break(&siblings, **sign, if one_will_do(**sign) { 1 } else { 2 });
    let lacking: Vec<Sign<'_>> = expected.difference(&own).filter(is_usual).copied().collect();
    if lacking.is_empty() && (has_status || !is_fresh && !is_behind(object)) {
        return;
    }
    let mut events = case.events(object);
    if let Some(events) = &mut events {
        events.retain(|event| last_seen(event) >= last_changed(object) && !source(event).starts_with("cert-manager"));
    }
    if let Some(fault) = events.as_deref().and_then(|events| repeated_warning(object, events)) {
        return case.find(fault);
    }
    let has_events = events.is_some_and(|events| !events.is_empty());
    let was_seen = !has_status && (has_events || !is_behind(object) && own.intersection(&expected).next().is_some());
    let Some(sibling) = siblings.first().filter(|_| !lacking.is_empty() && !was_seen) else { return };
    if !has_status {
        case.wait(Verdict::progressing(reason::ROLLOUT_PENDING, "its controller has not reconciled it yet"));
    }
    if case.elapsed(last_changed(object), RECONCILE_GRACE) {
        case.find(not_reconciling(object, sibling, &lacking));
    }
}

fn not_reconciling(object: &Object, sibling: &Object, lacking: &[Sign<'_>]) -> Fault {
    let mut gaps = Vec::new();
    let mut manager = None;
    for sign in lacking {
        match sign {
            Sign::Status => {
                let writes_status = |entry: &&Value| !entry["fieldsV1"]["f:status"].is_null();
                let writers = entries(sibling).iter().filter(writes_status).map(|entry| entry["manager"].text());
                manager = writers.into_iter().find(|name| !mentions(name, TOOLS));
                gaps.push(match object.kind() {
                    _ if is_behind(object) => "a status for its latest change".to_owned(),
                    "Ingress" | "Service" => "an address".to_owned(),
                    _ => "a status".to_owned(),
                });
            }
            Sign::Marks(name) => {
                manager.get_or_insert(name);
                let fields = entries(sibling).iter().filter(|entry| entry["manager"] == *name);
                let keys = fields.flat_map(|entry| entry["fieldsV1"]["f:metadata"]["f:annotations"].entries());
                gaps.extend(keys.filter_map(|(key, _)| Some(format!("the annotation {}", key.strip_prefix("f:")?))));
            }
        }
    }
    let gaps = if gaps.is_empty() { "a finalizer".to_owned() } else { listing(gaps) };
    let controller = manager.map_or_else(|| "its controller".to_owned(), |name| format!("the controller {name:?}"));
    let message = format!("{controller} has not reconciled {object}: it lacks {gaps}, which the older {sibling} has");
    let hint = format!(
        "Restart {controller}: it has probably stopped receiving changes. If that does not help, \
            check which namespaces and classes it serves."
    );
    Fault::new(reason::CONTROLLER_NOT_RECONCILING, message).hint(hint).symptom()
}

fn repeated_warning(object: &Object, events: &[&Object]) -> Option<Fault> {
    let warnings = || events.iter().filter(|event| event["type"] == "Warning");
    let times = |event: &&Object| event["count"].int().max(event["series"]["count"].int()).max(1);
    let repeats =
        |event: &&&Object| warnings().filter(|other| other["reason"] == event["reason"]).map(times).sum::<i64>() > 1;
    // The first one stays the same while others come and go.
    let event = warnings().filter(repeats).min_by_key(|event| (created(event), event.name()))?;
    let who = Some(source(event))
        .filter(|name| !name.is_empty())
        .map_or_else(|| "its controller".to_owned(), |name| format!("{name:?}"));
    let message = format!("{who} keeps failing on {object} ({})", event["reason"].text());
    let hint = "The controller sees the object, so a restart will not help. Check its credentials and the error above.";
    Some(Fault::new(reason::RECONCILE_FAILING, message).quote(event["message"].text()).hint(hint).symptom())
}

fn source(event: &Object) -> &str {
    event["source"]["component"].as_str().unwrap_or(event["reportingComponent"].text())
}

/// Of its kind and class, oldest first: from its own namespace if that has any. `None` until they have been read.
fn older_siblings<'a>(case: &mut Case<'a>, object: &Object) -> Option<Vec<&'a Object>> {
    for namespace in [object.namespace(), ""] {
        let query = Query { kind: object.group_kind(), namespace: namespace.to_owned(), filter: Filter::Sample };
        let mut siblings = case.read_or_empty(&query)?;
        siblings.retain(|other| {
            other.uid() != object.uid() && created(other) <= created(object) && class(other) == class(object)
        });
        if siblings.iter().any(|other| !signs(other).is_empty()) {
            siblings.sort_by_cached_key(|other| (created(other), signs(other).is_empty()));
            return Some(siblings);
        }
    }
    Some(Vec::new())
}

/// Whether the older ones have the sign and the newer ones do not. If they are mixed, it is not given to all.
fn has_clean_break(siblings: &[&Object], sign: Sign<'_>, at_least: usize) -> bool {
    let has_it = |sibling: &&&Object| signs(sibling).contains(&sign);
    let handled = siblings.iter().take_while(has_it).count();
    handled >= at_least && siblings.iter().filter(has_it).count() == handled
}

fn class(object: &Object) -> Vec<&Value> {
    let spec = &object["spec"];
    let fields = ["ingressClassName", "loadBalancerClass", "gatewayClassName", "className", "class", "controllerName"];
    let mut class: Vec<&Value> = fields.map(|field| &spec[field]).into();
    class.extend([&object["metadata"]["annotations"]["kubernetes.io/ingress.class"], &spec["parentRefs"][0]["name"]]);
    class.extend(object.is("", "Service").then(|| &spec["type"]));
    class.retain(|value| !value.is_null());
    class
}

fn entries(object: &Object) -> &[Value] {
    object["metadata"]["managedFields"].list()
}

fn signs(object: &Object) -> BTreeSet<Sign<'_>> {
    let is_mark = |entry: &&Value| {
        let fields = &entry["fieldsV1"];
        fields.entries().all(|(key, _)| matches!(key, "f:metadata" | "f:status"))
            && fields["f:metadata"].entries().any(|(key, _)| matches!(key, "f:annotations" | "f:finalizers"))
            && !mentions(entry["manager"].text(), TOOLS)
    };
    let marks = entries(object).iter().filter(is_mark).map(|entry| Sign::Marks(entry["manager"].text()));
    marks.chain((!has_no_status(object) && !is_behind(object)).then_some(Sign::Status)).collect()
}

pub(super) fn has_no_status(object: &Object) -> bool {
    fn is_blank(value: &Value) -> bool {
        match value {
            // The Gateway API's definitions fill in conditions dated 1970.
            Value::Object(entries) => {
                value["lastTransitionTime"].text().starts_with("1970") || entries.values().all(is_blank)
            }
            Value::Array(items) => items.iter().all(is_blank),
            other => other.is_null(),
        }
    }
    is_blank(&object["status"])
}
