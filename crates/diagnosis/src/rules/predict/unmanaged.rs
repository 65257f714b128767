//! Dependencies that exist, but that nothing would recreate.

use ksync_api::keys;
use ksync_manifest::Object;

use crate::Proposal;
use crate::case::Case;
use crate::json::Json;
use crate::rules::references::producer;
use crate::words::mentions;

/// Parts of the names of field managers that recreate a deleted object.
const MANAGING_TOOLS: [&str; 12] = [
    "controller",
    "operator",
    "kube-",
    "argocd",
    "helm",
    "terraform",
    "pulumi",
    "cert-manager",
    "secrets",
    "reflector",
    "replicator",
    "kyverno",
];
/// Parts of the keys of the labels that such tools set.
const MARKS: [&str; 5] = ["managed", "fluxcd.io", "argoproj.io", "kapp.k14s.io", keys::APPLICATION];

pub(in crate::rules) fn examine<'a>(case: &mut Case<'a>, proposal: &Proposal, from: &Object, target: &Object) {
    let id = target.id();
    let is_abandoned = proposal.abandons(&id);
    let is_outside = proposal.changes(&from.id()) && proposal.get(&id).is_none() && !id.namespace.is_empty();
    if proposal.get(&from.id()).is_none() || !is_abandoned && (!is_outside || has_manager(target)) {
        return;
    }
    if target.is("", "Secret") && producer(case, target.namespace(), target.name()).is_some() {
        return;
    }
    let state = if is_abandoned { "is no longer in git" } else { "exists, but nothing manages it" };
    case.warn(from, format!("it needs {target}, which {state}, so nothing would recreate it if it were deleted"));
}

fn has_manager(object: &Object) -> bool {
    let entries = object.items("/metadata/managedFields").iter().filter(|entry| entry["subresource"].is_null());
    let managers: Vec<&str> = entries.map(|entry| entry["manager"].text()).collect();
    // A copy made with kubectl carries the labels of its original. The add-on manager is kubectl in a loop.
    let is_by_hand = !managers.is_empty() && managers.iter().all(|manager| manager.starts_with("kubectl"));
    let is_marked = object["metadata"]["labels"].entries().any(|(key, _)| mentions(key, &MARKS));
    !object.items("/metadata/ownerReferences").is_empty()
        || object.label("addonmanager.kubernetes.io/mode").is_some()
        || !is_by_hand && (is_marked || managers.iter().any(|manager| mentions(manager, &MANAGING_TOOLS)))
}
