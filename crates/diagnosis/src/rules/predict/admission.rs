//! Whether the server's answer to a Pod's dry run will still hold once the plan is applied.

use ksync_manifest::Object;

use super::{providers, quota};
use crate::Proposal;
use crate::case::Case;
use crate::edges::{Need, links};
use crate::rules::{creation, references};
use crate::words::mentions;

/// Refusals that are about the moment, the dry run, or who asks: the real Pod is created by a controller.
const IRRELEVANT: [&str; 6] = [
    "status unknown for quota",
    "failed calling webhook",
    "dry run",
    "being terminated",
    "system:serviceaccount:",
    "serviceaccount \"default\" not found",
];
const LOOKED_UP: [&str; 6] =
    ["service account", "serviceaccount", "priorityclass", "priority class", "runtimeclass", "runtime class"];

pub(super) fn predict<'a>(case: &mut Case<'a>, proposal: &'a Proposal, workload: &'a Object) {
    match proposal.trial(workload) {
        Some(Err(text)) if stands(case, proposal, workload, creation::objection(text)) => {
            creation::blame(case, workload, text);
        }
        // The plan's own dry run has judged a bare Pod.
        _ if workload.kind() == "Pod" => {}
        _ => quota::room_for_all(case, proposal, workload),
    }
}

fn stands<'a>(case: &mut Case<'a>, proposal: &Proposal, workload: &'a Object, why: &str) -> bool {
    let alters = |kinds: &[&str]| {
        let is_here = |object: &&Object| match object.kind() {
            "Namespace" => object.name() == workload.namespace(),
            _ => object.namespace().is_empty() || object.namespace() == workload.namespace(),
        };
        proposal.changed().chain(proposal.pruned()).filter(is_here).any(|object| mentions(object.kind(), kinds))
    };
    let is_lookup = mentions(why, &["not found", "was found"]);
    if mentions(why, &IRRELEVANT) || mentions(why, &LOOKED_UP) && !proposal.left_out_of_trial(workload).is_empty() {
        false
    } else if is_lookup && mentions(why, &LOOKED_UP) {
        // The check of references gives a better message, unless the account may not read them.
        let mut needed = links(workload).into_iter().filter(|link| link.need == Need::Admission);
        !references::any_broken(case, workload, |link| link.need == Need::Admission)
            && case.has_hidden_reads()
            && !needed.any(|link| providers::will_provide(proposal, workload, &link))
    } else if why.contains("violates PodSecurity") {
        !alters(&["namespace"])
    } else if why.contains("exceeded quota: ") {
        !alters(&["resourcequota", "limitrange"]) && quota::stays_exceeded(proposal, workload, why)
    } else if mentions(why, &["failed quota: ", " usage per ", "limit to request ratio per "]) {
        !alters(&["resourcequota", "limitrange"])
    } else {
        let is_created = |object: &Object| proposal.creates(&object.id()) && why.contains(object.name());
        let is_on_its_way = is_lookup && proposal.changed().any(is_created);
        let is_policy = |object: &Object| mentions(object.group(), &["admissionregistration", "kyverno", "gatekeeper"]);
        !is_on_its_way
            && !alters(&["namespace", "limitrange"])
            && !proposal.changed().chain(proposal.pruned()).any(is_policy)
    }
}
