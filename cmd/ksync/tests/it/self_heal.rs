//! Drift: how it is noticed, reported and repaired.

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_testkit::Fault;
use ksync_testkit::servers::WebServer;

use crate::support::*;

fn healing() -> Value {
    json!({"sync": {"selfHeal": true}})
}

fn edit(f: &Fixture, value: &str) {
    f.kubectl(&format!(r#"patch configmap settings --field-manager=meddler -p {{"data":{{"value":"{value}"}}}}"#)).ok();
}

#[test]
fn without_self_heal_drift_is_reported_with_its_author_and_left_alone() {
    let f = Fixture::new("drifted");
    let commit = f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "git"))]);
    let mut writes = f.writes();
    edit(&f, "edited");
    assert_contains(&f.wait_reason("web", "Ready", reason::DRIFTED), "data.value (by meddler)");
    assert_eq!(f.status("web").sync.state, SyncState::Drifted);
    f.ksync("drift web").exits(1).says("data.value").says("meddler");
    f.wait_polls(2);
    assert!(writes.read().iter().all(|write| write.resource != "configmaps"));

    f.ksync("sync web --yes").ok();
    f.wait_ready("web", &commit);
    assert_eq!(f.value("settings"), "git");
    // That approval was for one repair.
    edit(&f, "edited");
    f.wait_reason("web", "Ready", reason::DRIFTED);

    f.ns.delete("configmap/settings");
    let status = f.wait_app("web", "misses the object", |status| status.state == HealthState::Degraded);
    assert_eq!(status.diagnosis[0].reason, reason::RESOURCE_MISSING);
}

#[test]
fn self_heal_takes_a_field_back_and_recreates_an_object_of_any_kind() {
    let f = Fixture::new("heal");
    let group = f.install_widgets();
    let commit = f.deploy(
        "web",
        healing(),
        &[("web/a.yaml", &(config_map("settings", "git") + &widget(&format!("{group}/v1"), "one")))],
    );

    edit(&f, "edited");
    f.wait_value("settings", "git");
    assert_contains(&f.wait_event("web", reason::DRIFT_REPAIRED), "data.value (by meddler)");
    f.wait_ready("web", &commit);
    f.ns.patch(
        "configmap/settings",
        &json!({"metadata": {"labels": {keys::APPLICATION: "nobody"}}, "data": {"value": "relabelled"}}),
    );
    f.wait_value("settings", "git");
    let path = format!("/apis/{group}/v1/namespaces/{}/widgets/one", f.ns);
    f.cluster.request("DELETE", &path, None).success().unwrap();
    f.wait("the Widget is back", || f.cluster.request("GET", &path, None).success());
    f.wait_ready("web", &commit);
    assert_eq!(f.revisions("web").len(), 1);
}

#[test]
fn self_heal_restores_the_approved_commit_and_not_the_waiting_one() {
    let f = Fixture::new("heal-approved");
    f.deploy("web", healing(), &[("web/a.yaml", &config_map("settings", "approved"))]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    f.wait_app("web", "is manual", |_| true);
    let commit = f.commit("Change", &[("web/a.yaml", &config_map("settings", "unapproved"))]);
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    f.restart_controller("");
    edit(&f, "edited");
    f.wait_value("settings", "approved");
    f.ns.delete("configmap/settings");
    f.wait_value("settings", "approved");
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
}

#[test]
fn the_resync_finds_what_no_watch_reports() {
    let f = Fixture::without_controller("resync");
    // The list that checks a silent watch would find the drift too, so it must not come.
    let flags = "--drift-resync-interval 3s --watch-check-interval 1h";
    let proxy = f.restart_controller_behind_proxy(flags);
    proxy.inject(&["/configmaps?", "watch=true"], Fault::Silence);
    // So that no watch is older than the fault.
    f.restart_controller(flags);
    f.deploy("web", healing(), &[("web/a.yaml", &config_map("settings", "git"))]);
    f.wait("the watch is silenced", || (proxy.hits() > 0).then_some(()).ok_or_else(String::new));

    // Each change comes after the reconciles that follow ksync's own last write.
    f.wait_polls(2);
    edit(&f, "edited");
    f.wait_value("settings", "git");
    assert_contains(&f.wait_event("web", reason::DRIFT_REPAIRED), "data.value");
    f.wait_polls(2);
    f.ns.delete("configmap/settings");
    f.wait_value("settings", "git");

    // An Application whose watch is known to be stale is polled, which is not the resync.
    assert_eq!(Condition::find(&f.status("web").conditions, "Watching"), None);
}

#[test]
fn defaults_normalised_quantities_and_other_peoples_fields_are_no_drift() {
    let f = Fixture::with_flags("no-drift", "--drift-resync-interval 1s");
    let container = json!({"resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}, "requests": {"cpu": 0.1}}, "ports": [{"containerPort": 80}]});
    let web = deployment_with("web", json!({"spec": {"replicas": 0, "strategy": {}}}), container);
    let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {}, creationTimestamp: null}, \
                   spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}}\n";
    f.deploy("web", healing(), &[("web/a.yaml", &(web + service + &secret("token", "secret-value")))]);
    f.wait_event("web", reason::HEALTHY);
    let mut writes = f.writes();
    f.ns.patch("deployment/web", &json!({"metadata": {"annotations": {"example.com/note": "theirs"}}}));
    f.restart_controller("--drift-resync-interval 1s");
    f.wait_polls(4);
    assert_eq!(format!("{:?}", writes.read()), "[]");
}

#[test]
fn a_field_that_keeps_being_rewritten_is_a_fight_and_ksync_backs_off() {
    let f = Fixture::new("fight");
    f.deploy("web", healing(), &[("web/a.yaml", &config_map("settings", "git"))]);
    let mut writes = f.writes();
    let message = f.wait("ksync reports the fight", || {
        edit(&f, "theirs");
        let ready = Condition::find(&f.status("web").conditions, "Ready").cloned().unwrap();
        if ready.reason == reason::FIELD_FIGHT { Ok(ready.message) } else { Err(ready.reason) }
    });
    assert_contains(&message, "data.value (by meddler)");
    (0..20).for_each(|round| edit(&f, &format!("round-{round}")));
    let repairs = writes.read().iter().filter(|write| write.resource == "configmaps").count();
    assert!(repairs < 10, "{repairs} repairs");
}

/// Has a webhook set the entry `value` of the fixture's managed ConfigMaps, and add an annotation that is new each time.
fn mutate(f: &Fixture, value: fn(&Value) -> Value) -> ksync_testkit::Webhook {
    let webhook = f.cluster.webhook(move |request| {
        let patch = json!([
            {"op": "replace", "path": "/data/value", "value": value(request)},
            {"op": "add", "path": "/metadata/annotations", "value": {"example.com/new-each-time": request["uid"]}},
        ]);
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
    });
    f.clean_up(&format!("mutatingwebhookconfiguration/{}", f.ns));
    let hook = json!({
        "name": "mutate.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": webhook.url(), "caBundle": BASE64_STANDARD.encode(WebServer::authority())},
        "objectSelector": {"matchLabels": {keys::APPLICATION_NAMESPACE: f.ns.name()}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE", "UPDATE"]}],
    });
    let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    f.cluster
        .request("POST", path, Some(&json!({"metadata": {"name": f.ns.name()}, "webhooks": [hook]})))
        .success()
        .unwrap();
    let probe = json!({"metadata": {"name": "probe", "labels": {keys::APPLICATION_NAMESPACE: f.ns.name()}}, "data": {"value": ""}});
    f.wait("the webhook is called", || {
        let path = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", f.ns);
        let answer = f.cluster.request("POST", &path, Some(&probe)).success()?;
        if answer["data"]["value"] != "" { Ok(()) } else { Err(answer.to_string()) }
    });
    webhook
}

#[test]
fn what_a_mutating_webhook_adds_or_rewrites_is_no_drift() {
    let f = Fixture::new("mutated");
    let _webhook = mutate(&f, |_| json!("rewritten"));
    f.deploy("web", healing(), &[("web/a.yaml", &config_map("settings", "git"))]);
    assert_eq!(f.value("settings"), "rewritten");
    f.wait_event("web", reason::HEALTHY);
    let mut writes = f.writes();
    f.restart_controller("--drift-resync-interval 1s");
    f.wait_polls(4);
    assert_eq!(format!("{:?}", writes.read()), "[]");
}

#[test]
fn an_object_that_differs_after_every_apply_is_not_applied_again() {
    let f = Fixture::with_flags("loop", "--drift-resync-interval 1s");
    let _webhook = mutate(&f, |request| request["uid"].clone());
    let commit = f.commit("Add", &[("web/a.yaml", &config_map("settings", "git"))]);
    let mut writes = f.writes();
    f.app("web", json!({"sync": {"automatic": true, "selfHeal": true}}));
    assert_contains(
        &f.wait_reason("web", "Stalled", reason::REWRITE_LOOP),
        "ConfigMap/settings still differs at data.value",
    );
    f.wait_phase("web", &commit, Phase::Healthy);
    f.restart_controller("");
    f.wait_polls(3);
    assert_eq!(writes.read().iter().filter(|write| write.resource == "configmaps").count(), 1);
}

#[test]
fn an_edit_in_a_wave_that_a_stuck_rollout_never_reached_does_not_block_the_fix() {
    let f = Fixture::new("unreached");
    let settings = |value: &str| annotated(&config_map("settings", value), json!({keys::SYNC_WAVE: "1"}));
    f.deploy("web", healing(), &[("web/a.yaml", &settings("1"))]);
    let stuck = deployment_with("stuck", json!({}), json!({"envFrom": [{"secretRef": {"name": "absent"}}]}));
    f.commit("Break", &[("web/a.yaml", &(settings("2") + &stuck))]);
    f.wait_reason("web", "Ready", "MissingSecret");
    edit(&f, "edited");
    f.wait_ready("web", &f.commit("Fix", &[("web/a.yaml", &settings("3"))]));
    assert_eq!(f.value("settings"), "3");

    // A field that git never had is someone else's, and stays a conflict.
    f.ns.patch("configmap/settings", &json!({"data": {"extra": "theirs"}}));
    f.commit("Want it", &[("web/a.yaml", &patched(&settings("3"), json!({"data": {"extra": "ours"}})))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::CONFLICT), "data.extra");
}
