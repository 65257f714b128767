//! Objects that are stuck in deletion.

use ksync_manifest::{GroupKind, Object, ObjectId};

use super::refusal;
use crate::case::Case;
use crate::edges::table::{API_SERVICE, CONFIG_MAP, DEFINITION, INGRESS, POD, POD_SPECS, PVC, SECRET, SERVICE};
use crate::edges::{links, reference};
use crate::fault::Fault;
use crate::json::{Json, condition, holds};
use crate::words::{in_namespace, listing, plural};
use crate::{Query, reason};

/// How long a finalizer may take before it is named, and before it is no longer thought to be just slow.
const GRACE: i64 = 15;
const STUCK_AFTER: i64 = 300;
/// The most objects of one kind that are named as blocking a deletion.
const MAX_BLOCKERS: usize = 3;

pub(super) fn examine<'a>(case: &mut Case<'a>, object: &'a Object) {
    let since = object["metadata"]["deletionTimestamp"].time();
    let is_explained = object.is("", "Namespace") && unavailable_apis(case, object)
        || object.is("", "Pod") && super::pod::lost_its_node(case, object);
    if is_explained || !case.elapsed(since, GRACE) {
        return;
    }
    let transient = !case.elapsed(since, STUCK_AFTER);
    if object.is("", "Namespace") {
        remaining_content(case, object, transient);
    } else if object.is(DEFINITION.0, DEFINITION.1) {
        holders(case, &GroupKind::new(object["spec"]["group"].text(), object["spec"]["names"]["kind"].text()), "");
    }
    let finalizers: Vec<&str> = object["metadata"]["finalizers"].list().iter().map(Json::text).collect();
    if finalizers.is_empty() {
        return;
    }
    let (kind, name, namespace) = (object.kind().to_lowercase(), object.name(), in_namespace(object.namespace()));
    let mut message = format!("{object} is being deleted, but is held by the finalizer {}", listing(&finalizers));
    let mut hint = format!(
        "Check that the controller which owns the finalizer runs, and read its log. If it was removed permanently, \
         remove the finalizer with `kubectl edit {kind} {name}{namespace}`; its cleanup is then skipped."
    );
    if finalizers.contains(&"kubernetes.io/pvc-protection") {
        let pods = case.read_and_watch(Query::all(POD, object.namespace())).unwrap_or_default();
        let users: Vec<_> = pods.iter().filter(|pod| links(pod).iter().any(|link| link.id() == object.id())).collect();
        if let Some(user) = users.first() {
            message = format!("{message}, because {user} still uses it");
        }
        "Delete the Pods that use the PVC, or scale their workload down.".clone_into(&mut hint);
    }
    let fault = Fault::new(reason::STUCK_FINALIZER, message).field("metadata.finalizers").hint(hint);
    case.find(fault.symptom().transient_if(transient));
}

/// A namespace cannot be emptied while any API cannot be asked. Tells whether that is so.
fn unavailable_apis<'a>(case: &mut Case<'a>, namespace: &'a Object) -> bool {
    let failure = condition(namespace, "NamespaceDeletionDiscoveryFailure");
    if failure["status"] != "True" {
        return false;
    }
    let effect = format!(", so {namespace} cannot be emptied and deleted");
    let Some(apis) = case.read_and_watch(Query::all(API_SERVICE, "")) else {
        let fault = Fault::new(reason::API_SERVICE_UNAVAILABLE, format!("an aggregated API does not answer{effect}"));
        case.find(
            fault
                .quote(failure["message"].text())
                .hint("Repair or delete the one that `kubectl get apiservices` shows as not available."),
        );
        return true;
    };
    let broken: Vec<_> = apis.into_iter().filter(|api| !holds(api, "Available")).collect();
    broken.iter().for_each(|api| case.blame_use(api.reference(), "", refusal::unavailable(api, &effect)));
    !broken.is_empty()
}

fn remaining_content<'a>(case: &mut Case<'a>, namespace: &'a Object, transient: bool) {
    let finalizers = condition(namespace, "NamespaceFinalizersRemaining");
    if finalizers["status"] == "True" {
        let fault = Fault::new(reason::STUCK_FINALIZER, format!("{namespace} cannot be emptied"))
            .quote(finalizers["message"].text());
        case.find(fault.hint("Check the controller that owns the finalizer.").symptom().transient_if(transient));
    }
    // "Some resources are remaining: configmaps. has 1 resource instances, widgets.example.com has 2 …"
    let remaining = condition(namespace, "NamespaceContentRemaining")["message"].text();
    let items = remaining.split_once("remaining: ").map_or("", |(_, items)| items).split(", ");
    for resource in
        items.filter_map(|item| item.split_once(" has ")).map(|(resource, _)| resource).take(MAX_BLOCKERS * 2)
    {
        let mut built_in = POD_SPECS.iter().map(|(kind, _)| *kind).chain([PVC, SERVICE, SECRET, CONFIG_MAP, INGRESS]);
        let kind = match built_in.find(|(group, kind)| format!("{}.{group}", plural(kind).to_lowercase()) == resource) {
            Some((group, kind)) => Some(GroupKind::new(group, kind)),
            None => case.get(&ObjectId::from(&reference(DEFINITION, "", resource))).object().map(|definition| {
                GroupKind::new(definition["spec"]["group"].text(), definition["spec"]["names"]["kind"].text())
            }),
        };
        kind.into_iter().for_each(|kind| holders(case, &kind, namespace.name()));
    }
}

fn holders(case: &mut Case<'_>, kind: &GroupKind, namespace: &str) {
    let objects = case.read_and_watch(Query::all((&kind.group, &kind.kind), namespace)).unwrap_or_default();
    objects
        .into_iter()
        .filter(|object| object.is_being_deleted())
        .take(MAX_BLOCKERS)
        .for_each(|object| case.follow(object, ""));
}
