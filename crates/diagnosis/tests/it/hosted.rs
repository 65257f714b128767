//! What other runtimes, autoscalers and operators do, which the test cluster lacks.

use ksync_api::HealthState;
use serde_json::json;

use crate::world::*;

#[test]
fn the_words_of_crun_and_cri_o_are_understood() {
    for (reason, said, wanted) in [
        (
            "CreateContainerError",
            "container create failed: executable file `serve` not found in $PATH: No such file or directory",
            "does not exist",
        ),
        (
            "ErrImagePull",
            "choosing an image from manifest list docker://app:1: no image found in manifest list for architecture arm64",
            "platform",
        ),
    ] {
        let mut failing = pod("a", json!({"state": {"waiting": {"reason": reason, "message": said}}}));
        failing["spec"]["containers"][0] = json!({"name": "app", "image": "app:1", "command": ["serve"]});
        let causes = judge(&subject(&[deployment(1, 0)]), &[replica_set(), failing], 60).0.causes;
        assert!(causes[0].message.replace(said, "").contains(wanted), "{causes:?}");
    }
}

#[test]
fn an_autoscaler_has_twenty_seconds_to_react() {
    let state = |now| {
        judge(&subject(&[deployment(1, 0)]), &[replica_set(), pending("a", 1)], now)
            .0
            .health
            .into_values()
            .next()
            .unwrap()
            .state
    };
    assert_eq!([19, 21].map(state), [HealthState::Progressing, HealthState::Degraded]);
}

#[test]
fn an_operator_of_the_same_application_has_time_to_make_its_secret() {
    let database = object("example.com/v1", "Database", "db", None, json!({}), json!({"phase": "Ready"}));
    let lacks_it = |now| {
        let report = judge(&subject(&[deployment(1, 0), database.clone()]), &[replica_set(), unconfigured("a")], now).0;
        report.health.values().any(|verdict| verdict.state == HealthState::Degraded)
    };
    assert_eq!([100, 130].map(lacks_it), [false, true]);
}

#[test]
fn a_crash_loop_keeps_its_pod_when_a_busy_kubelet_calls_off_a_start() {
    let mut subject = subject(&[deployment(2, 0)]);
    subject.previous = judge(&subject, &[replica_set(), crashing("b")], 3).0.causes;
    let said = "failed to start containerd task: context canceled";
    let ended = json!({"terminated": {"reason": "StartError", "exitCode": 128, "message": said}});
    for state in [json!({"waiting": {"reason": "RunContainerError", "message": said}}), ended] {
        let interrupted = pod("b", json!({"restartCount": 4, "state": state}));
        assert_eq!(judge(&subject, &[replica_set(), crashing("a"), interrupted], 20).0.causes, subject.previous);
    }
}

#[test]
fn a_complaint_about_a_pvc_that_is_bound_by_now_is_no_cause() {
    let is_explained = |phase: &str| {
        let mut waiting = pod("a", json!({"state": {"waiting": {"reason": "ContainerCreating"}}}));
        waiting["spec"]["containers"][0] = json!({"name": "app"});
        waiting["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        waiting["status"]["conditions"] =
            json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": time(0)}]);
        let mut event = object("v1", "Event", "mount", None, json!({}), json!({}));
        (event["reason"], event["message"]) =
            (json!("FailedMount"), json!("error processing PVC shop/data: PVC is not bound"));
        let claim = object("v1", "PersistentVolumeClaim", "data", None, json!({}), json!({"phase": phase}));
        judge(&subject(&[deployment(1, 0)]), &[replica_set(), waiting, event, claim], 60).0.explained
    };
    assert_eq!(["Pending", "Bound"].map(is_explained), [true, false]);
}

#[test]
fn a_pod_that_has_failed_because_its_start_was_called_off_says_so() {
    let said = "failed to start containerd task: context canceled";
    let mut failed =
        pod("a", json!({"state": {"terminated": {"reason": "StartError", "exitCode": 128, "message": said}}}));
    (failed["spec"]["restartPolicy"], failed["status"]["phase"]) = (json!("Never"), json!("Failed"));
    let causes = judge(&subject(&[failed]), &[], 20).0.causes;
    assert_eq!(Vec::from_iter(causes.iter().map(|cause| &*cause.reason)), ["PodFailed"]);
    assert!(causes[0].message.contains("its node called that off") && causes[0].message.ends_with(said), "{causes:?}");
}
