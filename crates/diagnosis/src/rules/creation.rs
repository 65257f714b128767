//! Pods that the API server refuses to create for their workload.

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use super::references;
use crate::case::{Case, last_seen};
use crate::edges::{Need, containers, pod_spec_path, pod_template, reference};
use crate::fault::Fault;
use crate::json::{Json, condition, created, holds, last_changed};
use crate::words::{between, mentions};
use crate::{Query, quantity, reason};

/// How long a new namespace may lack its service account, or a new quota its first count.
const SETUP_GRACE: i64 = 15;

pub(super) fn from_condition<'a>(case: &mut Case<'a>, set: &'a Object, pods: &[&Object]) {
    let failure = condition(set, "ReplicaFailure");
    if holds(set, "ReplicaFailure") && failure["reason"] == reason::FAILED_CREATE {
        refused(case, set, pods, failure["message"].text());
    }
}

/// Other workloads report it only in Events, which remain after the problem is gone.
pub(super) fn from_events<'a>(case: &mut Case<'a>, workload: &'a Object, pods: &[&Object]) {
    let events = case.events(workload).unwrap_or_default();
    let Some(event) = events.iter().rfind(|event| event["reason"] == reason::FAILED_CREATE) else { return };
    let newest_pod = pods.iter().map(|pod| created(pod)).max().flatten();
    if last_seen(event) >= last_changed(workload).max(newest_pod) {
        refused(case, workload, pods, event["message"].text());
    }
}

/// The text before it names a Pod that was never created, and is different each time.
pub(super) fn objection(text: &str) -> &str {
    let why = ["is forbidden: ", "is invalid: ", "error: ", "Error creating: "]
        .iter()
        .find_map(|start| text.split_once(start));
    why.map_or(text, |(_, why)| why)
}

fn refused<'a>(case: &mut Case<'a>, workload: &'a Object, pods: &[&Object], text: &str) {
    let why = objection(text);
    let is_about_a_reference = mentions(why, &["service account", "priorityclass", "runtimeclass"]);
    if is_about_a_reference && references::any_broken(case, workload, |link| link.need == Need::Admission) {
        return super::pod::later_obstacles(case, workload);
    }
    // A workload tries again less and less often, and its last refusal stands until then.
    let is_repaired = is_about_a_reference && mentions(why, &["not found", "was found"]) && !case.has_hidden_reads();
    if is_repaired || quota_has_changed(case, workload, why) {
        return;
    }
    let is_setup = mentions(why, &["serviceaccount \"default\" not found", "status unknown for quota"]);
    let frees_quota_soon = why.contains("exceeded quota") && pods.iter().any(|pod| pod.is_being_deleted());
    if frees_quota_soon || is_setup && !case.elapsed(created(workload), SETUP_GRACE) {
        return;
    }
    blame(case, workload, text);
    super::pod::later_obstacles(case, workload);
}

/// Finds the fault in the server's refusal of one of the workload's Pods.
pub(super) fn blame<'a>(case: &mut Case<'a>, workload: &'a Object, text: &str) {
    let why = objection(text);
    let mut fault = Fault::new(reason::FAILED_CREATE, format!("the API server refuses the Pods of {workload}"));
    if case.prediction.is_some() {
        let named =
            between(text, "is invalid: ", ": ").and_then(|field| field.trim_start_matches('[').strip_prefix("spec"));
        let spec = pod_spec_path(&workload.group_kind()).unwrap_or_default();
        fault = fault.field(format!("{spec}{}", named.unwrap_or_default()));
    }
    case.find(fault.quote(why).hint("Change the Pod template so that it is admitted.").symptom());
    blame_policy(case, workload, why);
    if let Some(name) = between(text, "failed calling webhook \"", "\"") {
        super::refusal::unreachable_webhook(case, name, text);
    }
}

fn quota_has_changed(case: &mut Case<'_>, workload: &Object, why: &str) -> bool {
    let Some(name) = between(why, "exceeded quota: ", ",") else { return false };
    let query = Query::named(&ObjectId::from(&reference(("", "ResourceQuota"), workload.namespace(), name)));
    let Some(found) = case.read_optional(&query) else { return false };
    case.watch(query);
    let limits = between(why, "limited: ", "\n").unwrap_or_default().split(',');
    let mut limits = limits.filter_map(|limit| limit.split_once('='));
    found.first().is_none_or(|quota| limits.any(|(resource, amount)| quota["spec"]["hard"][resource] != amount))
}

/// Continues to the quota, limit range or namespace label that a refusal names.
pub(super) fn blame_policy<'a>(case: &mut Case<'a>, object: &'a Object, why: &str) {
    let namespace = object.namespace();
    let spec = pod_spec_path(&object.group_kind()).unwrap_or("spec");
    let all: Vec<_> = containers(&pod_template(object)["spec"]).collect();
    let named = all.iter().find(|(_, container)| why.contains(&format!("{}", container["name"]))).or(all.last());
    let container_field = |name: &str| named.map(|(field, _)| format!("{spec}.{field}.{name}")).unwrap_or_default();
    let resources = || {
        offending_resources(&all, why).map_or_else(|| container_field("resources"), |field| format!("{spec}.{field}"))
    };
    // Before a sync, each template that is refused has to be fixed separately.
    let part = if case.prediction.is_some() { object.name() } else { "" };
    let fault = |message: String| Fault::new(reason::FAILED_CREATE, message).part(part);
    let quota = |name: &str| reference(("", "ResourceQuota"), namespace, name);
    if let Some(name) = between(why, "exceeded quota: ", ",") {
        let (wanted, limit) = (between(why, "requested: ", ", used"), between(why, "limited: ", "\n"));
        let (wanted, limit) = (wanted.unwrap_or_default(), limit.unwrap_or_default());
        let message = format!("ResourceQuota {name:?} has no room for {wanted}: it allows {limit} in all");
        let hint = format!(
            "Request less, free some of the quota, or raise it; a rolling update needs room for its extra Pods too. \
             `kubectl describe quota {name} -n {namespace}` shows what is used."
        );
        let whole = if case.prediction.is_some() { spec.to_owned() } else { String::new() };
        let field = if mentions(wanted, &["cpu", "memory"]) { resources() } else { whole };
        case.blame_use(quota(name), &field, fault(message).hint(hint));
    } else if let Some(name) = between(why, "failed quota: ", ":") {
        let needed = between(why, "must specify ", "\n").unwrap_or(why).replace(" for: ", " on container ");
        let message = format!("ResourceQuota {name:?} admits only Pods that set {needed}");
        let hint = "Set these in the container's resources, or add a LimitRange that gives defaults.";
        case.blame_use(quota(name), &resources(), fault(message).hint(hint));
    } else if let Some(level) = between(why, "violates PodSecurity \"", "\"") {
        let message = format!(
            "the label pod-security.kubernetes.io/enforce of namespace {namespace:?} admits only \
                Pods at level {level:?}"
        );
        let hint = "Set the securityContext as the message says, or relax the namespace's label.";
        let fault = fault(message).quote(between(why, "\": ", "\n").unwrap_or(why)).hint(hint);
        case.blame_use(reference(("", "Namespace"), "", namespace), &container_field("securityContext"), fault);
    } else if mentions(why, &[" usage per ", "limit to request ratio per "]) {
        let ranges = case.read(&Query::all(("", "LimitRange"), namespace)).unwrap_or_default();
        let sets_the_bound = |range: &&&Object| {
            let limits = range["spec"]["limits"].list().iter();
            let bounds = limits.flat_map(|limit| ["min", "max", "maxLimitRequestRatio"].map(|bound| &limit[bound]));
            bounds.flat_map(Json::entries).any(|(resource, amount)| {
                why.contains(resource)
                    && [",", "."].iter().any(|end| why.contains(&format!(" is {}{end}", amount.text())))
            })
        };
        if let Some(range) = ranges.iter().find(sets_the_bound).or(ranges.first()) {
            let name = range.name();
            let hint = "Bring the requests and limits within the range, or widen it.";
            let fault = fault(format!("LimitRange {name:?} does not admit these resources")).quote(why).hint(hint);
            case.blame_use(range.reference(), &resources(), fault);
        }
    }
}

/// The field under the Pod's spec that a quota or a limit range objects to. They name an amount, and seldom a
/// container.
fn offending_resources(containers: &[(String, &Value)], why: &str) -> Option<String> {
    if let Some(lacking) = between(why, "must specify ", "\n") {
        let name = between(lacking, " for: ", ";")?.split(',').next()?;
        let (place, _) = containers.iter().find(|(_, container)| container["name"] == name)?;
        return Some(format!("{place}.resources"));
    }
    let (list, resource, amount) = match between(why, "requested: ", "=") {
        Some(key) => match key.split_once('.') {
            Some((list @ ("requests" | "limits"), resource)) => (list, resource, None),
            _ => ("requests", key, None),
        },
        None => {
            let (bound, rest) = why.split_once(" usage per Container is ")?;
            let (list, amount) = between(rest, ", but ", ",")?.trim_end_matches(']').split_once(" is ")?;
            let list = if list == "limit" { "limits" } else { "requests" };
            (list, bound.rsplit(' ').next()?, Some(quantity::parse(amount)?))
        }
    };
    let amounts = containers
        .iter()
        .filter_map(|(place, container)| Some((quantity::of(&container["resources"][list][resource])?, place)));
    let (_, place) = amounts.filter(|(own, _)| amount.is_none_or(|amount| *own == amount)).max()?;
    Some(format!("{place}.resources.{list}.{resource}"))
}
