//! A change of what Pods read only at start takes effect, or ksync says that it has not.

use crate::support::*;

fn files(value: &str, sources: &Value) -> String {
    config_map("settings", value) + &deployment_with("web", json!({}), json!({"envFrom": sources}))
}

#[test]
fn pods_with_old_values_are_counted_and_the_revision_is_no_default_target_until_one_has_the_new() {
    let (f, sources) = (Fixture::new("old-config"), json!([{"configMapRef": {"name": "settings"}}]));
    f.deploy("web", json!({}), &[("web/app.yaml", &files("1", &sources))]);
    f.update("web", &files("2", &sources));
    f.ksync("get web")
        .ok()
        .says("1 Pod of Deployment/web will keep")
        .says("1 Pod of Deployment/web still has the old values");
    f.update("web", &(files("2", &sources) + &config_map("other", "1")));
    f.ksync("rollback web").ok();
    assert_eq!(f.value("settings"), "1");
    f.ksync("get web").ok().never_says("old values");

    f.update("web", &files("3", &sources));
    let changed_at = f.revisions("web").pop().unwrap().status.outdated_config[0].changed_at.unwrap();
    f.wait("the next second has begun", || (ksync_api::Time::now() > changed_at).then_some(()).ok_or_else(String::new));
    f.kubectl("rollout restart deployment/web").ok();
    f.wait_revision("web", "has run", |revision| revision.status.outdated_config.is_empty());
}

#[test]
fn with_the_setting_each_change_restarts_the_pods_and_nothing_else_does() {
    let f = Fixture::new("restart-config");
    let sources = json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "outside"}}]);
    f.ns.apply(&secret("outside", "hunter-1"));
    let commit = f.deploy("web", json!({}), &[("web/app.yaml", &files("1", &sources))]);
    let rollouts = || f.ns.list("replicasets").len();
    f.edit_app("web", json!({"sync": {"restartOnConfigChange": true}}));
    f.wait_object("deployment/web", "has a hash", |live| {
        live["metadata"]["annotations"][keys::CONFIG_HASH].is_string()
    });
    f.wait_ready("web", &commit);
    assert_eq!(rollouts(), 1);
    let commit = f.update("web", &files("2", &sources));
    assert_eq!(rollouts(), 2);
    f.ksync("get web").ok().never_says("old values");
    f.ns.apply(&secret("outside", "hunter-2"));
    f.wait_event("web", reason::RESTARTED);
    f.wait("it is rolled", || (rollouts() == 3).then_some(()).ok_or_else(String::new));
    f.wait_ready("web", &commit);

    let mut writes = f.writes();
    f.ns.delete("secret/outside");
    f.restart_with_empty_cache("");
    f.wait_polls(2);
    f.edit_app("web", json!({"sync": {"restartOnConfigChange": false}}));
    f.wait_app("web", "has seen that", |_| true);
    assert!(writes.managed().is_empty() && f.events("web", reason::DRIFTED).is_empty());
}

#[test]
fn pods_restart_only_after_a_later_wave_has_changed_their_configuration() {
    let f = Fixture::new("restart-wave");
    let web = deployment_with("web", json!({}), json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    let spec = json!({"sync": {"restartOnConfigChange": true}});
    f.deploy("web", spec, &[("web/app.yaml", &(config_map("settings", "1") + &web))]);
    let late = annotated(&config_map("settings", "2"), json!({"sync.kuvryn.io/sync-wave": "1"}));
    f.update("web", &(late + &web));
    f.wait("a Pod has the new value", || {
        let seen = f.kubectl("exec deployment/web -- cat /proc/1/environ").stdout;
        if seen.contains("value=2") { Ok(()) } else { Err(seen) }
    });
    assert_eq!(f.ns.list("replicasets").len(), 2);
}

#[test]
fn an_optional_object_that_appears_and_an_immutable_one_that_is_replaced_do_not_reach_running_pods() {
    let f = Fixture::new("more-config");
    let all = |value| {
        let fixed = json!({"immutable": true, "metadata": {"annotations": {keys::REPLACE: "enabled"}}});
        let volumes = ["fixed", "live"].map(|name| json!({"name": name, "configMap": {"name": name}}));
        let mounts = ["fixed", "live"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
        let container =
            json!({"volumeMounts": mounts, "envFrom": [{"configMapRef": {"name": "extra", "optional": true}}]});
        let web = deployment_with("web", json!({"spec": {"template": {"spec": {"volumes": volumes}}}}), container);
        patched(&config_map("fixed", value), fixed) + &config_map("live", value) + &web
    };
    f.deploy("web", json!({}), &[("web/app.yaml", &all("1"))]);
    f.update("web", &(all("2") + &config_map("extra", "1")));
    let outdated = f.revisions("web").pop().unwrap().status.outdated_config;
    assert_eq!(outdated.iter().map(|one| &*one.config.name).collect::<Vec<_>>(), ["extra", "fixed"]);
    f.latest_plan("web").says("a node keeps the old values");

    let changed_at = outdated[0].changed_at.unwrap();
    f.wait("the next second has begun", || (ksync_api::Time::now() > changed_at).then_some(()).ok_or_else(String::new));
    f.kubectl("rollout restart deployment/web").ok();
    f.kubectl("rollout status deployment/web").ok();
    f.wait_revision("web", "has only the immutable one left", |revision| {
        matches!(&revision.status.outdated_config[..], [one] if one.config.name == "fixed" && !one.has_run && one.pods == 1)
    });
    f.ksync("get web").ok().says("1 Pod of Deployment/web may still have the old values").says("a new name");

    f.update("web", &all("2").replace("fixed", "renamed"));
    assert!(f.revisions("web").pop().unwrap().status.outdated_config.iter().all(|one| one.config.name != "fixed"));
}

#[test]
fn a_null_in_string_data_keeps_the_value_and_restarts_nothing() {
    let f = Fixture::new("null-secret");
    let all = |value: Value| {
        let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"value": value, "other": null}});
        format!("---\n{login}\n") + &files("1", &json!([{"secretRef": {"name": "login"}}]))
    };
    f.deploy("web", json!({"sync": {"restartOnConfigChange": true}}), &[("web/app.yaml", &all("hunter-1".into()))]);
    let before = f.ns.get("secret/login").unwrap()["data"].clone();
    assert_eq!(before.get("other"), None);
    f.update("web", &all(Value::Null));
    assert_eq!((&f.ns.get("secret/login").unwrap()["data"], f.ns.list("replicasets").len()), (&before, 1));
    f.ns.patch("secret/login", &json!({"stringData": {"other": "by-hand"}}));
    f.ksync("drift web").ok().says("No drift");
}

#[test]
fn a_rotation_restarts_the_pods_also_after_a_hook_has_failed() {
    let f = Fixture::new("restart-failed");
    f.ns.apply(&secret("outside", "hunter-1"));
    let all = files("1", &json!([{"secretRef": {"name": "outside"}}]));
    f.deploy("web", json!({"sync": {"restartOnConfigChange": true}}), &[("web/app.yaml", &all)]);
    let hook = job("migrate", "exit 1", json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}}));
    f.wait_phase("web", &f.commit("Migrate", &[("web/app.yaml", &(all + &hook))]), Phase::Failed);
    f.ns.apply(&secret("outside", "hunter-2"));
    f.wait_event("web", reason::RESTARTED);
}
