//! The ports and addresses of Services. The API server checks them before all else, and a cluster IP not at all in a dry run.

use ksync_api::reason;
use ksync_manifest::Object;
use serde_json::{Value, json};

use super::lookup::{self, Requests, Stop};
use crate::blockers::node_ports;
use crate::observations::Observations;
use crate::request::Request;
use crate::step::{Step, Work};

const TAKEN: &str = "is already allocated";

/// Checks a new object as if `holders` had given up their ports and their share of a quota.
pub(super) fn validate_after(seen: &Observations, object: &Object, holders: &[&Object]) -> Result<(), Stop> {
    if !object.is("", "Service") {
        return lookup::validate_creation(seen, object);
    }
    let is_held = |port: &Value| holders.iter().flat_map(|holder| node_ports(holder)).any(|own| own == port);
    let mut freed = object.clone();
    let ports = freed.value_mut().pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
    for port in ports.filter_map(Value::as_object_mut) {
        port.retain(|field, value| field != "nodePort" || !is_held(value));
    }
    if is_held(&object["spec"]["healthCheckNodePort"]) {
        freed.remove(&["spec", "healthCheckNodePort"]);
    }
    let has_same_share =
        holders.iter().any(|holder| holder["spec"]["type"] == object["spec"]["type"].as_str().unwrap_or("ClusterIP"));
    match lookup::validate_creation(seen, &freed) {
        Err(Stop::Rejected(rejection)) if has_same_share && rejection.problem.contains("exceeded quota") => Ok(()),
        verdict => verdict,
    }
}

/// Makes sure that no Service is deleted for one that then cannot be created.
pub(super) fn check(seen: &Observations, steps: &mut [Step]) -> Result<(), Vec<Request>> {
    let is_service = |step: &Step| step.object.is("", "Service");
    let is_refused = |step: &Step| is_service(step) && step.blocked.is_some() && step.problem.contains(TAKEN);
    let live = steps.iter().filter(|step| is_service(step)).filter_map(|step| step.live.clone());
    let live: Vec<_> = if steps.iter().any(is_refused) { live.collect() } else { Vec::new() };
    let mut requests = Requests::default();
    for step in steps.iter_mut().filter(|step| is_service(step)) {
        let checked = match step.work {
            _ if is_refused(step) => validate_after(seen, &step.object, &Vec::from_iter(&live)),
            Work::Replace => check_cluster_ip(seen, step),
            _ => Ok(()),
        };
        match checked {
            Err(Stop::Rejected(rejection)) => {
                step.block(
                    rejection.reason,
                    &rejection.problem.replace(TAKEN, "belongs to a Service outside this Application"),
                );
                step.has_outside_obstacle = true;
            }
            checked => checked.unwrap_or_else(|stop| requests.settle(step, stop)),
        }
    }
    requests.or(())
}

fn check_cluster_ip(seen: &Observations, step: &mut Step) -> Result<(), Stop> {
    let is_new = |ip: &&str| {
        !["", "None"].contains(ip) && step.live.as_ref().is_some_and(|live| live["spec"]["clusterIP"] != *ip)
    };
    let Some(ip) = step.object["spec"]["clusterIP"].as_str().filter(is_new) else { return Ok(()) };
    let address =
        Object::new(json!({"apiVersion": "networking.k8s.io/v1", "kind": "IPAddress", "metadata": {"name": ip}}));
    match lookup::live(seen, &address.id(), &address) {
        Ok(Some(_)) => {
            Err(Stop::rejected(reason::APPLY_REFUSED, format!("spec.clusterIP: {ip} {TAKEN}. Choose another address")))
        }
        Err(Stop::Rejected(_)) => {
            step.risk.get_or_insert(format!("ksync cannot read IPAddresses to check that {ip} is free"));
            Ok(())
        }
        free => free.map(drop),
    }
}
