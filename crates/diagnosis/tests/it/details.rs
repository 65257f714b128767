//! The field, hint and weight of a cause.

use ksync_api::HealthState;
use ksync_diagnosis::{Answer, Filter, Snapshot, graph};
use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::world::*;

fn lost_pvc(name: &str, owner: Option<&str>) -> Value {
    object("v1", "PersistentVolumeClaim", name, owner, json!({}), json!({"phase": "Lost"}))
}

#[test]
fn a_stateful_sets_pvc_points_to_its_volume_claim_template() {
    let mut set = deployment(1, 0);
    set["kind"] = json!("StatefulSet");
    for (claim, field) in [
        ("data-web-0", "spec.volumeClaimTemplates[name=data]"),
        ("shared", "spec.template.spec.volumes[name=data].persistentVolumeClaim.claimName"),
    ] {
        let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]});
        let pod = object("v1", "Pod", "web-0", Some("web"), volumes, json!({"phase": "Pending"}));
        assert_eq!(judge(&subject(&[set.clone()]), &[pod, lost_pvc(claim, None)], 1).0.causes[0].field, field);
    }
}

#[test]
fn the_graph_has_the_pvc_of_an_ephemeral_volume() {
    let pod = object("v1", "Pod", "a", None, json!({"volumes": [{"name": "tmp", "ephemeral": {}}]}), json!({}));
    let (subject, mut snapshot) = (subject(&[pod]), Snapshot::new(time(0)));
    for query in graph(&subject, &snapshot).wanted {
        assert_eq!(query.filter, Filter::Name("a-tmp".to_owned()));
        snapshot.record(query, Answer::Found(vec![Object::new(lost_pvc("a-tmp", Some("a")))]));
    }
    let names: Vec<String> = graph(&subject, &snapshot).nodes().map(|node| node.resource.to_string()).collect();
    assert_eq!(names, ["Pod/a", "PersistentVolumeClaim/a-tmp"]);
}

#[test]
fn a_probe_of_a_port_name_says_that_the_container_declares_none() {
    let mut pod = pod("a", json!({"state": {"running": {"startedAt": time(0)}}}));
    pod["spec"]["containers"][0]["readinessProbe"] = json!({"httpGet": {"path": "/", "port": "web"}});
    let cause = judge(&subject(&[pod]), &[], 60).0.causes.remove(0);
    assert!(cause.message.ends_with("port web is not declared by the container"), "{}", cause.message);
    assert_eq!(cause.field, "spec.containers[name=app].readinessProbe.httpGet.port");
}

#[test]
fn a_mount_that_fails_for_a_memory_limit_in_thousandths_names_that_limit_in_steady_words() {
    let mut pod = pod("a", json!({"state": {"waiting": {"reason": "ContainerCreating"}}}));
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "128m"}});
    pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": time(0)}]);
    let message = "MountVolume.SetUp failed for volume \"kube-api-access-xfvn9\" : no space left on device";
    let [cause, later] = ["", "(combined from similar events): "].map(|prefix| {
        let message = format!("{prefix}{message}");
        let event = json!({"apiVersion": "v1", "kind": "Event", "reason": "FailedMount", "message": message});
        judge(&subject(&[pod.clone()]), &[event], 60).0.causes.remove(0)
    });
    assert_eq!(cause, later);
    assert_eq!(cause.field, "spec.containers[name=app].resources.limits.memory");
    assert!(cause.hint.ends_with("Write 128Mi."), "{}", cause.hint);
}

#[test]
fn a_crash_names_its_container_and_exit_code() {
    let cause = judge(&subject(&[crashing("a")]), &[], 60).0.causes.remove(0);
    assert_eq!((cause.container.as_deref(), cause.exit_code), (Some("app"), Some(1)));
}

#[test]
fn a_job_that_retries_by_restarting_its_container_is_only_progressing() {
    let mut pod = crashing("a");
    pod["spec"]["restartPolicy"] = json!("OnFailure");
    pod["metadata"]["ownerReferences"][0]["kind"] = json!("Job");
    let job = subject(&[object("batch/v1", "Job", "web-1", None, json!({}), json!({"active": 1}))]);
    let (report, _) = judge(&job, &[pod], 60);
    assert_eq!(reasons(&report), ["CrashLoopBackOff"]);
    assert_eq!(report.health.values().next().unwrap().state, HealthState::Progressing);
}
