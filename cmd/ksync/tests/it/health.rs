//! Health is separate from sync, and is observed during and after a rollout.

use crate::support::*;

fn wait_states(f: &Fixture, sync: SyncState, health: HealthState) {
    f.wait_app("web", &format!("is {sync} and {health}"), |status| {
        (status.sync.state, status.health.state) == (sync, health)
    });
}

#[test]
fn a_rollout_is_progressing_until_every_kind_of_workload_is_ready() {
    let f = Fixture::new("kinds");
    let needs_gate = json!({"envFrom": [{"configMapRef": {"name": "gate"}}]});
    let workload = |kind: &str| deployment_with(&kind.to_lowercase(), json!({"kind": kind}), needs_gate.clone());
    let template = serde_saphyr::from_str::<Value>(&workload("Deployment")).unwrap()["spec"]["template"]["spec"].take();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": template});
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], \
                 storageClassName: CLASS, resources: {requests: {storage: 1Mi}}}}";
    let workloads = ["Deployment", "StatefulSet", "DaemonSet"].map(workload).concat() + &job("job", "true", json!({}));
    let files = [
        ("web/a.yaml", &*workloads),
        ("web/pod.json", &pod.to_string()),
        ("web/claim.yaml", &claim.replace("CLASS", f.ns.name())),
    ];
    let commit = f.commit("Add web", &files);
    f.app("web", automatic());
    let wait_healthy = |count| {
        let status =
            f.wait_app("web", &format!("has {count} healthy objects"), |status| status.resources.healthy == count);
        assert_eq!(status.resources.total, 6);
        assert_ne!(status.health.state, HealthState::Healthy);
    };
    wait_healthy(1);
    f.ns.apply(&config_map("gate", "open"));
    wait_healthy(5);
    f.wait_phase("web", &commit, Phase::Observing);

    f.clean_up(&format!("persistentvolume/{}", f.ns));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": f.ns.name(), "capacity": {"storage": "1Mi"}, "hostPath": {"path": "/unused"}});
    f.cluster.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": f.ns.name()}, "spec": spec})
            .to_string(),
    );
    // An edit has the claim looked at now, and not at the volume controller's next round.
    f.kubectl("annotate pvc/data look=again --field-manager a-controller").ok();
    assert_eq!(f.wait_ready("web", &commit).resources.healthy, 6);
}

#[test]
fn another_kind_is_judged_by_its_conditions_also_after_the_rollout() {
    let f = Fixture::new("kstatus");
    let group = f.install_widgets();
    let commit = f.deploy(
        "web",
        json!({}),
        &[("web/a.yaml", &format!("{{apiVersion: {group}/v1, kind: Widget, metadata: {{name: w}}}}"))],
    );
    let path = format!("/apis/{group}/v1/namespaces/{}/widgets/w/status", f.ns);
    for (kind, health) in
        [("Reconciling", HealthState::Progressing), ("Stalled", HealthState::Degraded), ("Ready", HealthState::Healthy)]
    {
        let status =
            json!({"status": {"conditions": [{"type": kind, "status": "True", "reason": "Test", "message": "so"}]}});
        f.cluster.request("PATCH", &path, Some(&status)).success().unwrap();
        wait_states(&f, SyncState::Synced, health);
    }
    f.wait_ready("web", &commit);
}

#[test]
fn a_hook_of_an_unknown_kind_is_done_only_when_its_status_says_so() {
    let f = Fixture::new("custom-hook");
    let group = f.install_widgets();
    let hook = annotated(&widget(&format!("{group}/v1"), "migrate"), json!({keys::HOOK: "pre-sync"}));
    let commit = f.commit("Add web", &[("web/a.yaml", &(hook + &config_map("settings", "1")))]);
    f.app("web", automatic());
    f.wait_app("web", "waits for the hook", |status| {
        status.diagnosis.iter().any(|cause| cause.message.contains("says that it is done"))
    });
    assert!(f.ns.get("configmap/settings").is_none());
    let path = format!("/apis/{group}/v1/namespaces/{}/widgets/migrate/status", f.ns);
    f.cluster.request("PATCH", &path, Some(&json!({"status": {"phase": "Succeeded"}}))).success().unwrap();
    f.wait_ready("web", &commit);
}

#[test]
fn a_workload_that_breaks_later_is_degraded_yet_synced_and_kubectl_says_why() {
    let f = Fixture::new("later");
    f.ns.apply(&secret("db", "hunter2"));
    let workload = deployment_with("api", json!({}), json!({"envFrom": [{"secretRef": {"name": "db"}}]}));
    let commit = f.deploy("web", json!({}), &[("web/a.yaml", &workload)]);
    f.ns.delete("secret/db");
    f.kubectl("delete pods --all").ok();
    wait_states(&f, SyncState::Synced, HealthState::Degraded);
    f.wait_app("web", "is diagnosed", |status| status.diagnosis.iter().any(|cause| cause.reason == "MissingSecret"));
    assert_contains(&f.wait_event("web", reason::DIAGNOSED), "Secret/db");

    f.kubectl("get apps").ok().has_row(&["web", "Synced", "Degraded", &commit, "MissingSecret"]);
    f.kubectl("describe app web").ok().has_row(&["Deployment/api", "Secret/db"]).has_row(&["Warning", "Diagnosed"]);
    f.ksync("apps").ok().has_row(&["web", "Synced", "Degraded", &commit[..8], "MissingSecret"]);
    f.ksync("get web").ok().says("Ready=False").says("└─ Secret/db  MissingSecret");

    f.ns.apply(&secret("db", "hunter2"));
    assert_eq!(f.wait_ready("web", &commit).diagnosis, []);
}
