//! Services that seem to lead nowhere, and are sound.

use serde_json::{Value, json};

use crate::world::*;

fn stateful_set(available: usize) -> Value {
    let mut set = deployment(1, available);
    set["kind"] = json!("StatefulSet");
    set
}

fn selecting(selector: Value) -> Value {
    let mut service = service();
    service["spec"]["selector"] = selector;
    service
}

#[test]
fn a_service_for_one_pod_of_a_stateful_set_waits_for_that_set_and_no_other() {
    for (pod, explained) in [("web-0", false), ("db-0", true)] {
        let set = stateful_set(0);
        let mut service = selecting(json!({"statefulset.kubernetes.io/pod-name": pod}));
        service["metadata"]["name"] = json!("first");
        assert_eq!(judge(&subject(&[set.clone(), service]), &[set], 600).0.explained, explained);
    }
}

#[test]
fn a_label_that_a_stateful_sets_pods_may_give_themselves_is_missed_only_once_they_are_ready() {
    for (available, explained) in [(0, false), (1, true)] {
        let (set, service) = (stateful_set(available), selecting(json!({"app": "web", "role": "primary"})));
        assert_eq!(judge(&subject(&[set.clone(), service]), &[set], 600).0.explained, explained);
    }
}

#[test]
fn a_custom_workload_may_be_scaled_to_zero_but_a_deployments_old_replica_set_is_no_excuse() {
    for (owner, expected) in [("Rollout", vec![]), ("Deployment", vec!["NoReadyEndpoints"])] {
        let mut set = replica_set();
        set["spec"]["replicas"] = json!(0);
        set["status"]["observedGeneration"] = json!(1);
        set["metadata"]["ownerReferences"][0]["kind"] = json!(owner);
        assert_eq!(reasons(&judge(&subject(&[service()]), &[set], 600).0), expected);
    }
}

#[test]
fn a_spare_port_is_no_cause_unless_it_is_a_slip_or_traffic_is_sent_to_it() {
    let ports = json!([{"name": "admin", "containerPort": 9000}, {"name": "http", "containerPort": 8080}]);
    let (mut workload, mut pod) = (deployment(1, 1), pod("a", json!({"ready": true})));
    workload["spec"]["template"]["spec"]["containers"][0]["ports"] = ports.clone();
    pod["spec"]["containers"][0]["ports"] = ports;
    for (target, routed, is_cause) in [("https", 80, false), ("metrics", 81, true), ("admn", 80, true)] {
        let mut service = service();
        service["spec"]["ports"] = json!([{"port": 80, "targetPort": 8080}, {"port": 81, "targetPort": target}]);
        let backend = json!({"defaultBackend": {"service": {"name": "front", "port": {"number": routed}}}});
        let ingress = object("networking.k8s.io/v1", "Ingress", "front", None, backend, json!({}));
        let (report, _) = judge(&subject(&[workload.clone(), service, ingress]), &[pod.clone()], 600);
        assert_eq!(reasons(&report), Vec::from_iter(is_cause.then_some("PortNotFound")), "{target} {routed}");
    }
}
