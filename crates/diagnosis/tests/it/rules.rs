use std::time::Duration;

use ksync_api::HealthState;
use ksync_diagnosis::Subject;
use ksync_manifest::Object;
use serde_json::json;

use crate::world::*;

#[test]
fn a_sound_workload_and_its_service_cost_no_read_and_no_watch() {
    for replicas in [0, 3] {
        let (report, reads) = judge(&subject(&[deployment(replicas, replicas), service()]), &[], 0);
        assert!(report.health.values().all(|verdict| verdict.state == HealthState::Healthy));
        assert_eq!((reads, report.watched.len(), report.recheck_after), (0, 0, None));
    }
}

#[test]
fn two_thousand_pods_are_one_cause_and_cost_no_more_reads_than_one() {
    let run = |count: usize| {
        let world: Vec<_> =
            (0..count).map(|index| pending(&format!("pod-{index}"), 3)).chain([replica_set()]).collect();
        judge(&subject(&[deployment(count, 0)]), &world, 1)
    };
    let ((one, few_reads), (many, reads)) = (run(1), run(2000));
    assert_eq!(reasons(&many), ["Unschedulable"]);
    assert_eq!((many.causes, reads), (one.causes, few_reads));
}

#[test]
fn a_cause_keeps_its_pod_and_its_words_while_others_fail_and_nodes_come() {
    let mut subject = subject(&[deployment(2, 0)]);
    subject.previous = judge(&subject, &[replica_set(), pending("b", 3)], 1).0.causes;
    let (later, _) = judge(&subject, &[replica_set(), pending("a", 4), pending("b", 4)], 2);
    assert_eq!(reasons(&later), ["Unschedulable"]);
    assert_eq!(later.causes, subject.previous);
}

#[test]
fn a_crash_loop_is_over_once_the_container_has_clearly_outlasted_its_last_run() {
    let previous = judge(&subject(&[deployment(1, 0)]), &[replica_set(), crashing("a")], 50).0.causes;
    let running = json!({"ready": true, "restartCount": 4, "state": {"running": {"startedAt": time(100)}}, "lastState": ended(1, 0, 2)});
    let world = [replica_set(), pod("a", running)];
    let subject = Subject { previous, ..subject(&[deployment(1, 1)]) };

    let (early, _) = judge(&subject, &world, 104);
    assert_eq!(reasons(&early), ["CrashLoopBackOff"]);
    assert_eq!((early.causes, early.recheck_after), (subject.previous.clone(), Some(Duration::from_secs(30))));
    assert_eq!(judge(&subject, &world, 134).0.causes, []);
}

#[test]
fn a_crash_loop_stands_while_the_kubelet_shows_a_new_instance_without_the_last() {
    let previous = judge(&subject(&[deployment(1, 0)]), &[replica_set(), crashing("a")], 50).0.causes;
    let world = [replica_set(), pod("a", json!({"restartCount": 4, "state": {"running": {"startedAt": time(100)}}}))];
    let subject = Subject { previous, ..subject(&[deployment(1, 0)]) };
    assert_eq!(judge(&subject, &world, 101).0.causes, subject.previous);
    assert!(!reasons(&judge(&subject, &world, 131).0).contains(&"CrashLoopBackOff"));
}

#[test]
fn what_looks_like_a_kill_is_no_crash_until_the_events_have_caught_up() {
    let mut killed = pod("a", json!({"restartCount": 1, "state": ended(137, 0, 9)}));
    killed["spec"]["containers"][0]["livenessProbe"] = json!({"tcpSocket": {"port": 80}});
    for (event, message, reason) in [
        ("Started", "", "ReplicasUnavailable"),
        ("Killing", "Container app failed liveness probe, will be restarted", "LivenessProbeFailed"),
        ("BackOff", "", "CrashLoopBackOff"),
    ] {
        let about = json!({"fieldPath": "spec.containers{app}"});
        let event =
            json!({"apiVersion": "v1", "kind": "Event", "reason": event, "message": message, "involvedObject": about});
        let world = [replica_set(), killed.clone(), event];
        assert_eq!(reasons(&judge(&subject(&[deployment(1, 0)]), &world, 10).0), [reason]);
    }
}

#[test]
fn a_slow_start_is_first_no_cause_then_progressing_then_degraded() {
    let mut slow = pod("a", json!({"state": {"running": {"startedAt": time(0)}}}));
    slow["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 80}, "periodSeconds": 1});
    for (now, reason, state) in [
        (29, "ReplicasUnavailable", HealthState::Progressing),
        (30, "ReadinessProbeFailed", HealthState::Progressing),
        (180, "ReadinessProbeFailed", HealthState::Degraded),
    ] {
        let (report, _) = judge(&subject(&[deployment(1, 0)]), &[replica_set(), slow.clone()], now);
        assert_eq!((reasons(&report), report.health.values().next().unwrap().state), (vec![reason], state));
    }
}

#[test]
fn one_crash_is_no_loop() {
    let world = [replica_set(), pod("a", json!({"restartCount": 0, "state": ended(1, 0, 2)}))];
    let (report, _) = judge(&subject(&[deployment(1, 0)]), &world, 2);
    assert_eq!((reasons(&report), report.explained), (vec!["ReplicasUnavailable"], false));
}

#[test]
fn a_pod_that_waits_for_a_leaving_pod_or_an_ordered_node_is_not_unschedulable_yet() {
    let mut leaving = crashing("old");
    leaving["metadata"]["deletionTimestamp"] = json!(time(30));
    let mut order = object("v1", "Event", "order", None, json!({}), json!({}));
    order["reason"] = json!("TriggeredScaleUp");
    for excuse in [leaving, order] {
        let world = [replica_set(), pending("new", 1), excuse];
        assert!(!judge(&subject(&[deployment(1, 0)]), &world, 10).0.explained);
        assert_eq!(reasons(&judge(&subject(&[deployment(1, 0)]), &world, 700).0), ["Unschedulable", "MissingSecret"]);
    }
}

#[test]
fn a_secret_that_a_certificate_is_still_issuing_is_no_cause_at_first_and_never_degraded() {
    let issuing = json!({"conditions": [{"type": "Ready", "status": "False", "reason": "DoesNotExist"}]});
    let certificate = object("cert-manager.io/v1", "Certificate", "tls", None, json!({"secretName": "db"}), issuing);
    let world = [replica_set(), unconfigured("a"), certificate];
    assert!(!judge(&subject(&[deployment(1, 0)]), &world, 5).0.explained);
    let (late, _) = judge(&subject(&[deployment(1, 0)]), &world, 90);
    assert_eq!(late.causes[0].resource.to_string(), "Certificate/tls");
    assert!(late.health.values().all(|verdict| verdict.state == HealthState::Progressing));
}

#[test]
fn a_service_does_not_wait_for_the_pods_of_a_later_wave() {
    assert_eq!(reasons(&judge(&subject(&[service()]), &[], 0).0), ["NoReadyEndpoints"]);
    let subject = Subject { upcoming: vec![Object::new(deployment(1, 0))], ..subject(&[service()]) };
    assert_eq!(judge(&subject, &[], 0).0.causes, []);
}

#[test]
fn a_refusal_that_the_cluster_has_since_outgrown_is_no_cause() {
    let mut set = replica_set();
    let message =
        "pods \"web-1-x\" is forbidden: exceeded quota: team, requested: pods=1, used: pods=2, limited: pods=2";
    set["status"] = json!({"conditions": [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message}]});
    for (limit, wanted) in [("2", &["FailedCreate", "MissingSecret"][..]), ("5", &["ReplicasUnavailable"])] {
        let quota = object("v1", "ResourceQuota", "team", None, json!({"hard": {"pods": limit}}), json!({}));
        assert_eq!(reasons(&judge(&subject(&[deployment(1, 0)]), &[set.clone(), quota], 60).0), wanted);
    }
}

#[test]
fn a_job_may_fail_once_and_is_only_progressing_until_it_gives_up() {
    let attempt = |name: &str| {
        let mut pod = pod(name, json!({"state": ended(9, 0, 1)}));
        pod["status"]["phase"] = json!("Failed");
        pod
    };
    let job = subject(&[object("batch/v1", "Job", "web-1", None, json!({}), json!({"active": 1}))]);
    assert_eq!(reasons(&judge(&job, &[attempt("a")], 60).0), ["JobRunning"]);
    let (twice, _) = judge(&job, &[attempt("a"), attempt("b")], 60);
    assert_eq!(reasons(&twice), ["ContainerFailed"]);
    assert!(twice.health.values().all(|verdict| verdict.state == HealthState::Progressing && !verdict.terminal));
}

#[test]
fn a_missing_secret_is_reported_along_with_the_account_that_keeps_the_pods_from_being_created() {
    let (mut web, mut set) = (deployment(1, 0), replica_set());
    for workload in [&mut web, &mut set] {
        workload["spec"]["template"]["spec"]["serviceAccountName"] = json!("gone");
    }
    let message =
        r#"pods "web-1-" is forbidden: error looking up service account shop/gone: serviceaccount "gone" not found"#;
    let refusal = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message});
    set["status"] = json!({"conditions": [refusal]});
    let report = judge(&subject(&[web]), &[set], 60).0;
    let mut found = reasons(&report);
    found.sort_unstable();
    assert_eq!(found, ["MissingSecret", "MissingServiceAccount"]);
}

/// A Pod that the scheduler has refused in these words.
fn refused_by_scheduler(said: &str) -> serde_json::Value {
    let mut pod = pending("a", 1);
    pod["status"]["conditions"][0]["message"] = format!("0/1 nodes are available: {said}.").into();
    pod
}

#[test]
fn a_missing_secret_is_reported_beside_a_pvc_that_cannot_be_bound() {
    let mut pod = refused_by_scheduler("pod has unbound immediate PersistentVolumeClaims");
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let pvc = object("v1", "PersistentVolumeClaim", "data", None, json!({}), json!({"phase": "Pending"}));
    let report = judge(&subject(&[deployment(1, 0)]), &[replica_set(), pod, pvc], 200).0;
    assert_eq!(reasons(&report), ["ClaimPending", "MissingSecret"]);
}

#[test]
fn a_request_that_no_node_can_meet_is_reported_beside_a_selector() {
    let message = |cpu: &str| {
        let mut pod = refused_by_scheduler("1 node(s) didn't match Pod's node affinity/selector");
        (pod["spec"]["nodeSelector"], pod["spec"]["containers"][0]["envFrom"]) = (json!({"disk": "ssd"}), json!([]));
        let node = object("v1", "Node", "node", None, json!({}), json!({"allocatable": {"cpu": cpu}}));
        judge(&subject(&[deployment(1, 0)]), &[replica_set(), pod, node], 200).0.causes.remove(0).message
    };
    assert_eq!(["2", "16"].map(|cpu| message(cpu).contains("disk=ssd; it requests cpu: 9")), [true, false]);
}

#[test]
fn a_chain_goes_through_a_sound_custom_resource_of_another_operator() {
    let phase = |phase: &str| json!({"phase": phase});
    let cache = object("cache.example/v1", "Cache", "cache", None, json!({}), phase("Failed"));
    let mut set = replica_set();
    (set["metadata"]["ownerReferences"][0]["uid"], set["status"]) = ("shard".into(), json!({"observedGeneration": 1}));
    let shard = object("shards.example/v1", "Shard", "shard", Some("cache"), json!({}), phase("Running"));
    let other = object("v1", "Secret", "other", None, json!({}), json!({}));
    let mut dump = ksync_diagnosis::Dump::default();
    dump.add(json!({"kind": "List", "items": [cache, shard, set, unconfigured("a"), other]}));
    let cause = dump.diagnose(&subject(&[cache]), time(200)).causes.remove(0);
    let kinds: Vec<_> = cause.chain.iter().map(|link| &*link.kind).collect();
    assert_eq!(kinds, ["Cache", "Shard", "ReplicaSet", "Pod", "Secret"]);
}
