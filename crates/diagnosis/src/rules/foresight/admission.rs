//! Whether the server's answer to a Pod's dry run will still hold once the plan is applied.

use ksync_manifest::Object;
use serde_json::Value;

use super::makers;
use crate::case::Case;
use crate::edges::{Need, links, pod_template};
use crate::fault::Fault;
use crate::json::Json;
use crate::proposal::pod_count;
use crate::rules::{creation, references};
use crate::words::{between, mentions};
use crate::{Proposal, Query, quantity, reason};

/// Refusals that are about the moment, the dry run, or who asks: the real Pod is created by a controller.
const BESIDE_THE_POINT: [&str; 6] = [
    "status unknown for quota",
    "failed calling webhook",
    "dry run",
    "being terminated",
    "system:serviceaccount:",
    "serviceaccount \"default\" not found",
];
const LOOKED_UP: [&str; 6] =
    ["service account", "serviceaccount", "priorityclass", "priority class", "runtimeclass", "runtime class"];

pub(super) fn foresee<'a>(case: &mut Case<'a>, proposal: &'a Proposal, workload: &'a Object) {
    match proposal.trial(workload) {
        Some(Ok(pod)) => room_for_all(case, proposal, workload, pod),
        Some(Err(text)) if stands(case, proposal, workload, creation::objection(text)) => {
            creation::blame(case, workload, text);
        }
        _ => {}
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
    if mentions(why, &BESIDE_THE_POINT) || mentions(why, &LOOKED_UP) && !proposal.left_out_of_trial(workload).is_empty()
    {
        false
    } else if is_lookup && mentions(why, &LOOKED_UP) {
        // The references say it better, unless the account may not read them.
        let mut needed = links(workload).into_iter().filter(|link| link.need == Need::Admission);
        !references::any_broken(case, workload, |link| link.need == Need::Admission)
            && case.is_partly_blind()
            && !needed.any(|link| makers::will_provide(proposal, workload, &link))
    } else if why.contains("violates PodSecurity") {
        !alters(&["namespace"])
    } else if why.contains("exceeded quota: ") {
        let is_stuck = needs_more_room(proposal, workload) && !frees_room(proposal, workload);
        !alters(&["resourcequota", "limitrange"]) && (is_stuck || is_too_large_alone(why))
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

/// Whether a new Pod must fit beside all that run now, as opposed to taking the place of one.
fn needs_more_room(proposal: &Proposal, workload: &Object) -> bool {
    let count = pod_count(workload);
    let Some(before) = proposal.before(&workload.id()) else { return workload.kind() != "CronJob" };
    let rolling = &workload["spec"]["strategy"]["rollingUpdate"];
    let share = |value: &Value| value.as_str()?.strip_suffix('%')?.parse::<i32>().ok();
    let may_stop = share(&rolling["maxUnavailable"])
        .map_or(rolling["maxUnavailable"].int(), |share| count * i64::from(share) / 100);
    let only_grows = pod_count(before) < count && pod_template(before) == pod_template(workload);
    only_grows || rolling.is_object() && may_stop == 0 && pod_count(before) <= count
}

/// Whether another workload of the namespace goes, shrinks, or gets Pods that may ask for less.
fn frees_room(proposal: &Proposal, workload: &Object) -> bool {
    let asks = |of: &Object| -> Vec<Value> {
        pod_template(of)["spec"]["containers"].list().iter().map(|container| container["resources"].clone()).collect()
    };
    proposal.transitions().any(|(before, after)| {
        pod_template(before).is_object()
            && before.namespace() == workload.namespace()
            && before.id() != workload.id()
            && after.is_none_or(|after| pod_count(after) < pod_count(before) || asks(after) != asks(before))
    })
}

fn is_too_large_alone(why: &str) -> bool {
    let amounts = |start, end| {
        let pairs = between(why, start, end).unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
        pairs.map(|(_, amount)| quantity::parse(amount))
    };
    amounts("requested: ", ", used").zip(amounts("limited: ", "\n")).any(|(one, all)| all.is_some() && one > all)
}

/// A dry run shows that one Pod fits the quotas, but not that all the replicas do.
fn room_for_all(case: &mut Case<'_>, proposal: &Proposal, workload: &Object, pod: &Object) {
    let count = i128::from(pod_count(workload));
    if count < 2 {
        return;
    }
    let before = proposal.before(&workload.id());
    let quotas = case.glance(&Query::all(("", "ResourceQuota"), workload.namespace())).unwrap_or_default();
    let is_for_all = |quota: &&Object| quota["spec"]["scopes"].is_null() && quota["spec"]["scopeSelector"].is_null();
    for quota in quotas.into_iter().filter(is_for_all) {
        let is_exceeded = |(key, hard): &(&str, &Value)| {
            let each = |of: &Object| charge(&pod_template(of)["spec"], key);
            // What the old Pods give back is guessed generously, since admission may have added to them.
            let returned =
                before.map_or(0, |old| i128::from(pod_count(old)) * (each(pod) + (each(old) - each(workload)).max(0)));
            let used = quantity::of(&quota["status"]["used"][key]).filter(|_| !frees_room(proposal, workload));
            let others = (used.unwrap_or_default() - returned).max(0);
            each(pod) > 0 && quantity::of(hard).is_some_and(|hard| others + count * each(pod) > hard)
        };
        if let Some((key, hard)) = quota["spec"]["hard"].entries().find(is_exceeded) {
            let (name, hard) = (quota.name(), hard.scalar());
            let message = format!(
                "ResourceQuota {name:?} has no room for all {count} Pods of {workload}: it allows {key}={hard} in all"
            );
            let fault = Fault::new(reason::FAILED_CREATE, message).part(workload.name());
            let hint = "Run fewer replicas, ask for less, or raise the quota.";
            return case.blame_use(quota.reference(), "spec.replicas", fault.hint(hint));
        }
    }
}

/// What one Pod counts for under a key of a quota.
fn charge(spec: &Value, key: &str) -> i128 {
    match (key, key.split_once('.')) {
        ("pods" | "count/pods", _) => 1000,
        (_, Some((list @ ("requests" | "limits"), resource))) => quantity::of_pod(spec, list, resource),
        _ => quantity::of_pod(spec, "requests", key),
    }
}
