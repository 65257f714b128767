//! HorizontalPodAutoscalers that cannot scale.

use ksync_manifest::{Object, ObjectId};
use serde_json::{Value, json};

use super::references::{self, Checked};
use crate::case::Case;
use crate::edges::table::{API_SERVICE, POD};
use crate::edges::{containers, links, pod_template, reference};
use crate::fault::Fault;
use crate::json::{Json, condition, holds};
use crate::proposal::pod_count;
use crate::words::{between, mentions};
use crate::{Filter, Labels, Proposal, Query, reason};

/// How long new Pods may be without metrics.
const FIRST_METRICS: i64 = 300;
const METRICS_API: &str = "metrics.k8s.io";

pub(super) fn examine<'a>(case: &mut Case<'a>, autoscaler: &'a Object) {
    let Some(link) = links(autoscaler).pop() else { return };
    let target = match references::check(case, autoscaler, &link) {
        Checked::Broken => return,
        Checked::Valid(target) => Some(target),
        Checked::Unknown => None,
    };
    let active = condition(autoscaler, "ScalingActive");
    if active["status"] != "False" || active["reason"] == "ScalingDisabled" {
        return;
    }
    if let Some(fault) = target.and_then(|target| missing_request(case, autoscaler, target)) {
        return case.find(fault);
    }
    let said = active["message"].text();
    let said = said.strip_prefix("the HPA was unable to compute the replica count: ").unwrap_or(said);
    let fault = Fault::new(reason::METRICS_UNAVAILABLE, format!("{autoscaler} gets no metrics")).field("spec.metrics");
    let api = between(said, "(get ", ")")
        .and_then(|resource| resource.split(' ').next()?.split_once('.'))
        .map(|(_, group)| group);
    if mentions(said, &["could not find the requested resource", "no custom metrics api", "no known available metric"])
    {
        let hint = match api {
            Some(METRICS_API) => "The cluster does not serve metrics.k8s.io. Install metrics-server.",
            _ => "Install a metrics adapter that serves this metric, or correct the metric's name.",
        };
        return case.find(fault.quote(said).hint(hint));
    }
    if let Some(group) = api {
        let api_service = ObjectId::from(&reference(API_SERVICE, "", &format!("v1beta1.{group}")));
        if let Some(api_service) =
            case.get(&api_service).object().filter(|api_service| !holds(api_service, "Available"))
        {
            case.follow(api_service, "spec.metrics");
        }
    }
    // Pods that are not ready have no metrics, and their workload reports that.
    if let Some(target) = target.filter(|target| !case.verdict(target).is_healthy()) {
        case.follow(target, &link.field);
    } else if case.elapsed(active["lastTransitionTime"].time(), FIRST_METRICS) {
        case.find(
            fault
                .quote(said)
                .hint("Check the metric's name, and that metrics-server or the adapter reaches the Pods.")
                .symptom(),
        );
    }
}

pub(super) fn predict<'a>(case: &mut Case<'a>, proposal: &'a Proposal, autoscaler: &'a Object) {
    let Some(link) = links(autoscaler).pop() else { return };
    let Checked::Valid(target) = references::check(case, autoscaler, &link) else { return };
    // At zero replicas an autoscaler is switched off.
    if pod_count(target) == 0 {
        return;
    }
    if let Some(fault) = missing_request(case, autoscaler, target) {
        return case.find(fault);
    }
    let query = Query::new((METRICS_API, "PodMetrics"), target.namespace(), Filter::Name(target.name().to_owned()));
    let is_brought = proposal.changed().any(|object| object["spec"]["group"] == METRICS_API);
    if proposal.creates(&autoscaler.id()) && !is_brought && !resource_metrics(autoscaler).is_empty() {
        case.read_optional(&query);
        if !case.is_served(&query) {
            let warning = "the cluster does not serve metrics.k8s.io, so it cannot scale until metrics-server runs";
            case.warn(autoscaler, warning.to_owned());
        }
    }
}

/// The metrics that come from the Pods' use of a resource, each with its field.
fn resource_metrics(autoscaler: &Object) -> Vec<(String, Value)> {
    // Version 1 keeps other metrics in an annotation.
    if autoscaler.api_version() == "autoscaling/v1" && autoscaler["spec"]["targetCPUUtilizationPercentage"].is_number()
    {
        let source = json!({"name": "cpu", "target": {"type": "Utilization"}});
        return vec![("spec.targetCPUUtilizationPercentage".to_owned(), source)];
    }
    let metrics = autoscaler["spec"]["metrics"].list().iter().enumerate();
    let sources =
        metrics.flat_map(|(index, metric)| [(index, &metric["resource"]), (index, &metric["containerResource"])]);
    let sources = sources.filter(|(_, source)| source.is_object());
    sources.map(|(index, source)| (format!("spec.metrics[{index}]"), source.clone())).collect()
}

/// Whether admission will give the target's new Pods a request, or we cannot tell.
fn may_get_request<'a>(
    case: &mut Case<'a>,
    proposal: &'a Proposal,
    (target, resource): (&Object, &str),
    lacks_it: impl Fn(&'a Object) -> bool,
) -> bool {
    let gives_it = |range: &Object| {
        let mut limits = range["spec"]["limits"].list().iter();
        limits.any(|limit| {
            ["default", "defaultRequest", "max", "min"].iter().any(|list| !limit[list][resource].is_null())
        })
    };
    let is_range = |object: &&Object| object.is("", "LimitRange") && object.namespace() == target.namespace();
    match proposal.admitted_pod(target) {
        Some(pod) => !lacks_it(pod) || proposal.changed().filter(is_range).any(gives_it),
        None => {
            let ranges = case.read_and_watch(Query::all(("", "LimitRange"), target.namespace()));
            ranges.is_none_or(|ranges| ranges.into_iter().any(gives_it))
        }
    }
}

/// Utilization is a share of the request, so every container that counts must have one.
fn missing_request<'a>(case: &mut Case<'a>, autoscaler: &Object, target: &'a Object) -> Option<Fault> {
    let sources = resource_metrics(autoscaler).into_iter();
    sources.filter(|(_, source)| source["target"]["type"] == "Utilization").find_map(|(field, source)| {
        let resource = source["name"].text();
        let lacking = |owner: &'a Object| {
            let spec = &pod_template(owner)["spec"];
            let running = containers(spec)
                .filter(|(field, container)| !field.starts_with("init") || container["restartPolicy"] == "Always");
            let mut counted = running
                .map(|(_, container)| container)
                .filter(|container| source["container"].is_null() || source["container"] == container["name"]);
            let has =
                |resources: &Value| ["requests", "limits"].iter().any(|list| !resources[list][resource].is_null());
            counted.find(|container| !has(&container["resources"]) && !has(&spec["resources"]))
        };
        let container = lacking(target)?;
        // A LimitRange may give the Pods what the template lacks.
        let proposal = case.proposal();
        if proposal
            .is_some_and(|proposal| may_get_request(case, proposal, (target, resource), |pod| lacking(pod).is_some()))
        {
            return None;
        }
        // The Pods that run now say nothing about those of a new template.
        if !proposal.is_some_and(|proposal| proposal.starts_pods(target)) {
            let selector = Filter::Labels(Labels::from_selector(&target["spec"]["selector"]));
            let pods = case.read_and_watch(Query::new(POD, target.namespace(), selector));
            let pods = pods.filter(|pods| proposal.is_none() || !pods.is_empty());
            if pods.is_some_and(|pods| pods.into_iter().all(|pod| lacking(pod).is_none())) {
                return None;
            }
        }
        let name = &container["name"];
        let message = format!(
            "{autoscaler} scales on {resource} utilization, but container {name} of {target} requests no {resource}"
        );
        let hint = format!("Set resources.requests.{resource} on that container, or target an AverageValue.");
        Some(Fault::new(reason::RESOURCE_REQUEST_MISSING, message).field(field).hint(hint))
    })
}
