//! What a workload's own settings will not achieve.

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use super::around;
use crate::case::{Case, Presence};
use crate::edges::table::SERVICE;
use crate::edges::{containers, pod_spec_path, pod_template, reference};
use crate::fault::Fault;
use crate::json::Json;
use crate::labels::Labels;
use crate::proposal::pod_count;
use crate::reason;
use crate::rules::calls::{self, Outcome};
use crate::rules::{access, service};
use crate::warning::Warning;

const MOST_RUNS: usize = 2;

pub(super) fn examine<'a>(case: &mut Case<'a>, workload: &'a Object) {
    addresses(case, workload);
    duplicate_variables(case, workload);
    disruption_budgets(case, workload);
    bindings(case, workload);
    if workload.kind() == "StatefulSet" {
        governing_service(case, workload);
    }
    if workload.kind() == "CronJob"
        && case.prediction.is_none()
        && workload["status"]["active"].list().len() > MOST_RUNS
    {
        let message = format!("{workload} has {} runs that have not ended", workload["status"]["active"].list().len());
        let hint = "Find out why they do not end. `concurrencyPolicy: Forbid` and activeDeadlineSeconds keep them from piling up.";
        Warning::along(
            &[workload],
            Fault::new(reason::RUNS_PILE_UP, message).field("spec.concurrencyPolicy").hint(hint),
        )
        .report(case, &[]);
    }
}

fn addresses<'a>(case: &mut Case<'a>, workload: &'a Object) {
    // In a plan, only the ConfigMaps that it has itself are looked at.
    let is_plan = case.prediction.is_some();
    let found = crate::edges::calls::calls(workload, &mut |id| {
        (!is_plan || case.is_managed(id)).then(|| case.peek(id).object()).flatten()
    });
    let may_be_made =
        case.proposal().is_some_and(|plan| crate::rules::predict::providers::operated(plan).next().is_some());
    for call in found {
        match calls::follow(case, workload, &call) {
            Some(Outcome::Fails(obstacle)) if may_be_made && obstacle.fault.reason == reason::missing("Service") => {}
            Some(Outcome::Fails(obstacle)) => obstacle.into_warning(workload, &call).report(case, &[]),
            Some(Outcome::Reaches(called))
                if !is_plan && !case.is_managed(&called.id()) && !service::selects(called, workload) =>
            {
                let backends = service::backends(case, called);
                if let Some(fault) = super::services::nobody_behind(case, called, &backends) {
                    Warning::along(&[workload, called], fault).report(case, &[]);
                }
            }
            _ => {}
        }
    }
}

fn duplicate_variables(case: &mut Case<'_>, workload: &Object) {
    let path = pod_spec_path(&workload.group_kind()).unwrap_or_default();
    // A plan says so already, when it drops the earlier value.
    for (place, container) in
        containers(&pod_template(workload)["spec"]).filter(|_| case.prediction.is_none()).collect::<Vec<_>>()
    {
        let env = container["env"].list();
        let hides = |(index, later): &(usize, &Value)| {
            env[..*index].iter().any(|earlier| earlier["name"] == later["name"] && earlier != *later)
        };
        // `PATH=$(PATH):/more` builds on the earlier value.
        let builds_on_it = |later: &Value| later["value"].text().contains(&format!("$({})", later["name"].text()));
        if let Some((_, variable)) = env.iter().enumerate().filter(hides).find(|(_, later)| !builds_on_it(later)) {
            let name = variable["name"].text();
            let message = format!("container {} sets {name} twice, and only the later value counts", container["name"]);
            let fault =
                Fault::new(reason::DUPLICATE_VARIABLE, message).field(format!("{path}.{place}.env[name={name}]"));
            Warning::along(&[workload], fault.hint("Remove the value that is wrong.")).report(case, &[]);
        }
    }
}

fn disruption_budgets<'a>(case: &mut Case<'a>, workload: &'a Object) {
    let stands_alone =
        matches!(workload.kind(), "Pod" | "ReplicaSet" | "ReplicationController") && workload.controller().is_none();
    if !stands_alone && !matches!(workload.kind(), "Deployment" | "StatefulSet") {
        return;
    }
    let mut other = None;
    for budget in around(case, ("policy", "PodDisruptionBudget"), workload.namespace()) {
        let (spec, selector) = (&budget["spec"], Labels::from_selector(&budget["spec"]["selector"]));
        let covers = |other: &&Object| {
            other.namespace() == budget.namespace()
                && spec["selector"].is_object()
                && selector.matches(crate::network::labels(other))
        };
        if !covers(&workload) {
            continue;
        }
        if let Some(other) = other.replace(budget) {
            let message =
                format!("{budget} and {other} both select the Pods of {workload}, and Kubernetes evicts no such Pod");
            let fault = Fault::new(reason::DISRUPTIONS_BLOCKED, message).field("spec.selector");
            Warning::along(&[workload, budget], fault.hint("Let only one budget select them.")).report(case, &[other]);
        }
        let all = if case.prediction.is_some() {
            case.workloads.clone()
        } else {
            service::workloads_in(case, budget.namespace())
        };
        let pods =
            all.into_iter().filter(covers).map(pod_count).sum::<i64>().max(budget["status"]["expectedPods"].int());
        // Kubernetes rounds a share up.
        let count = |amount: &Value| {
            amount
                .as_i64()
                .or_else(|| Some((i64::from(amount.text().strip_suffix('%')?.parse::<u8>().ok()?) * pods + 99) / 100))
        };
        let (field, what) = match (count(&spec["minAvailable"]), count(&spec["maxUnavailable"])) {
            (Some(least), _) if least > pods => {
                ("minAvailable", format!("asks for {least} available Pods, but there are only {pods}"))
            }
            (Some(least), _) if least == pods => ("minAvailable", format!("needs all of its {pods} Pods")),
            (_, Some(0)) => ("maxUnavailable", "allows no Pod to be unavailable".to_owned()),
            _ => continue,
        };
        let fault = Fault::new(
            reason::DISRUPTIONS_BLOCKED,
            format!("{budget} {what}, so no Pod can be evicted and no node with one can be drained"),
        );
        let fault = fault.field(format!("spec.{field}")).hint("Run more replicas, or set `maxUnavailable: 1` instead.");
        Warning::along(&[workload, budget], fault).report(case, &[]);
    }
}

fn bindings<'a>(case: &mut Case<'a>, workload: &'a Object) {
    for binding in around(case, access::ROLE_BINDING, workload.namespace())
        .into_iter()
        .filter(|binding| access::names(binding, workload))
    {
        let role = access::role_of(binding);
        if matches!(case.peek(&ObjectId::from(&role)), Presence::Absent) {
            let message =
                format!("{binding} gives the account {:?} {role}, which does not exist", access::account_of(workload));
            let fault = Fault::new(reason::ACCESS_DENIED, message)
                .field("roleRef.name")
                .hint("Create that role, or create the binding again with the right roleRef.");
            Warning { chain: vec![workload.reference(), binding.reference(), role], holder: 1, fault }
                .report(case, &[]);
        }
    }
}

/// Only several members need to find each other.
fn governing_service<'a>(case: &mut Case<'a>, set: &'a Object) {
    let service = reference(SERVICE, set.namespace(), set["spec"]["serviceName"].text());
    if pod_count(set) < 2 || service.name.is_empty() {
        return;
    }
    let (holder, fault) = match case.peek(&ObjectId::from(&service)) {
        Presence::Absent => (0, Fault::new(&reason::missing("Service"), "does not exist").field("spec.serviceName")),
        Presence::Present(found) if found["spec"]["clusterIP"] != "None" => {
            (1, Fault::new(reason::SERVICE_NOT_HEADLESS, "is not headless").field("spec.clusterIP"))
        }
        _ => return,
    };
    let message =
        format!("{service}, which {set} names, {}, so its Pods cannot find each other by name", fault.message);
    let fault = Fault { message, ..fault }.hint("Name a Service that has `clusterIP: None` and selects these Pods.");
    Warning { chain: vec![set.reference(), service], holder, fault }.report(case, &[]);
}
