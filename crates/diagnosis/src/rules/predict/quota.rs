//! Room in a namespace's quotas. Where an amount is in doubt, the guess is the one that leaves more room.

use ksync_manifest::Object;
use serde_json::Value;

use crate::case::Case;
use crate::edges::{pod_spec_path, pod_template};
use crate::fault::Fault;
use crate::json::Json;
use crate::proposal::pod_count;
use crate::words::between;
use crate::{Proposal, Query, quantity, reason};

/// Whether a Pod that exceeds a quota now will still do so during the rollout.
pub(super) fn stays_exceeded(proposal: &Proposal, workload: &Object, refusal: &str) -> bool {
    needs_more_room(proposal, workload) && !frees_room(proposal, workload) || is_too_large_alone(refusal)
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

/// A dry run shows only that one Pod fits the quotas of now: not all replicas, and not beside the plan's other Pods.
pub(super) fn room_for_all(case: &mut Case<'_>, proposal: &Proposal, workload: &Object) {
    let (count, before) = (i128::from(pod_count(workload)), proposal.before(&workload.id()));
    let alters = |kind| proposal.changed().chain(proposal.pruned()).any(|object| object.is("", kind));
    let admitted = proposal.admitted_pod(workload).filter(|_| !alters("LimitRange"));
    let lasts = |object: &Object| matches!(object.kind(), "Deployment" | "StatefulSet");
    // Of two new workloads that do not fit together, only the second is reported.
    let is_new_neighbour = |other: &&Object| {
        lasts(other)
            && other.namespace() == workload.namespace()
            && other.id() < workload.id()
            && proposal.creates(&other.id())
    };
    let neighbours: Vec<&Object> = proposal.changed().filter(|_| lasts(workload)).filter(is_new_neighbour).collect();
    if count == 1 && admitted.is_some() && neighbours.is_empty() && !alters("ResourceQuota") {
        return;
    }
    let counts_use = workload.kind() != "CronJob" && !frees_room(proposal, workload);
    let quotas = case.read_optional(&Query::all(("", "ResourceQuota"), workload.namespace())).unwrap_or_default();
    let is_for_all = |quota: &&Object| quota["spec"]["scopes"].is_null() && quota["spec"]["scopeSelector"].is_null();
    for quota in quotas.into_iter().filter(is_for_all) {
        let is_exceeded = |(key, hard): &(&str, &Value)| {
            let each = |of: &Object| charge(&pod_template(of)["spec"], key);
            let new = each(admitted.unwrap_or(workload));
            // Admission may have added as much to the old Pods as it adds to the new.
            let returned =
                before.map_or(0, |old| i128::from(pod_count(old)) * (new + (each(old) - each(workload)).max(0)));
            let is_known = counts_use && (admitted.is_some() || before.is_none());
            let used = quantity::of(&quota["status"]["used"][key]).filter(|_| is_known).unwrap_or_default();
            let added: i128 = neighbours.iter().map(|other| i128::from(pod_count(other)) * each(other)).sum();
            new > 0 && quantity::of(hard).is_some_and(|hard| (used - returned).max(0) + added + count * new > hard)
        };
        if let Some((key, hard)) = quota["spec"]["hard"].entries().find(is_exceeded) {
            let (pods, field) = match count {
                1 => ("the Pod".to_owned(), pod_spec_path(&workload.group_kind()).unwrap_or_default()),
                _ => (format!("all {count} Pods"), "spec.replicas"),
            };
            let (name, hard) = (quota.name(), hard.scalar());
            let message = format!(
                "ResourceQuota {name:?} will have no room for {pods} of {workload}: it allows {key}={hard} in all"
            );
            let fault = Fault::new(reason::FAILED_CREATE, message).part(workload.name());
            return case.blame_use(
                quota.reference(),
                field,
                fault.hint("Run fewer Pods, request less, or raise the quota."),
            );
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
