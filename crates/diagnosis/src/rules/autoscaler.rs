//! HorizontalPodAutoscalers that cannot scale.

use ksync_manifest::{Object, ObjectId};

use super::references::{self, Checked};
use crate::case::Case;
use crate::edges::table::{API_SERVICE, POD};
use crate::edges::{containers, links, pod_template, reference};
use crate::fault::Fault;
use crate::json::{Json, condition, holds};
use crate::words::{between, mentions};
use crate::{Filter, Labels, Query, reason};

/// How long new Pods may be without metrics.
const FIRST_METRICS: i64 = 300;

pub(super) fn examine<'a>(case: &mut Case<'a>, autoscaler: &'a Object) {
    let Some(link) = links(autoscaler).pop() else { return };
    let target = match references::check(case, autoscaler, &link) {
        Checked::Broken => return,
        Checked::Sound(target) => Some(target),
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
            Some("metrics.k8s.io") => "The cluster does not serve metrics.k8s.io. Install metrics-server.",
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
    // Pods that are not ready have no metrics, and that is their workload's story.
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

/// Utilization is a share of the request, so every container that counts must have one.
fn missing_request<'a>(case: &mut Case<'a>, autoscaler: &Object, target: &'a Object) -> Option<Fault> {
    let metrics = autoscaler["spec"]["metrics"].list().iter().enumerate();
    let sources =
        metrics.flat_map(|(index, metric)| [(index, &metric["resource"]), (index, &metric["containerResource"])]);
    sources.filter(|(_, source)| source["target"]["type"] == "Utilization").find_map(|(index, source)| {
        let resource = source["name"].text();
        let lacking = |owner: &'a Object| {
            let spec = &pod_template(owner)["spec"];
            let running = containers(spec)
                .filter(|(field, container)| !field.starts_with("init") || container["restartPolicy"] == "Always");
            let mut counted = running
                .map(|(_, container)| container)
                .filter(|container| source["container"].is_null() || source["container"] == container["name"]);
            let has = |resources: &serde_json::Value| {
                ["requests", "limits"].iter().any(|list| !resources[list][resource].is_null())
            };
            counted.find(|container| !has(&container["resources"]) && !has(&spec["resources"]))
        };
        let container = lacking(target)?;
        // A LimitRange may give the Pods what the template lacks.
        let selector = Filter::Labels(Labels::from_selector(&target["spec"]["selector"]));
        let pods = case.read_and_watch(Query::new(POD, target.namespace(), selector));
        if pods.is_some_and(|pods| pods.into_iter().all(|pod| lacking(pod).is_none())) {
            return None;
        }
        let name = &container["name"];
        let message = format!(
            "{autoscaler} scales on {resource} utilization, but container {name} of {target} requests no {resource}"
        );
        let hint = format!("Set resources.requests.{resource} on that container, or target an AverageValue.");
        Some(Fault::new(reason::RESOURCE_REQUEST_MISSING, message).field(format!("spec.metrics[{index}]")).hint(hint))
    })
}
