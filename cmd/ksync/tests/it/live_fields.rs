//! Live fields that ksync does not own, and that make an apply invalid or would survive it.

use crate::support::*;

fn idle(object: Value, container: Value) -> String {
    patched(&deployment_with("web", object, container), json!({"spec": {"replicas": 0}}))
}

fn http(port: u16) -> String {
    service("web", json!({"ports": [{"name": "http", "port": port}]}))
}

fn container(f: &Fixture) -> Value {
    f.ns.get("deployment/web").unwrap()["spec"]["template"]["spec"]["containers"][0].take()
}

fn ports(f: &Fixture) -> Vec<Value> {
    f.ns.get("service/web").unwrap()["spec"]["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|port| port["port"].clone())
        .collect()
}

#[test]
fn a_default_and_an_alias_go_in_the_same_step_and_the_plan_shows_it() {
    let f = Fixture::new("defaults");
    let first = idle(json!({"spec": {"template": {"spec": {"serviceAccountName": "deployer"}}}}), json!({}));
    f.deploy("web", json!({}), &[("web/app.yaml", &first)]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    let commit =
        f.commit("Change", &[("web/app.yaml", &idle(json!({"spec": {"strategy": {"type": "Recreate"}}}), json!({})))]);
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    let mut writes = f.writes();
    f.ksync("plan web")
        .ok()
        .says("- spec.strategy.rollingUpdate:")
        .says("- spec.template.spec.serviceAccount: deployer");
    assert!(writes.managed().is_empty());
    f.ksync("sync web --yes").ok();
    let spec = f.ns.get("deployment/web").unwrap()["spec"].take();
    assert_eq!(spec["strategy"], json!({"type": "Recreate"}));
    assert!(
        spec["template"]["spec"]["serviceAccount"].is_null()
            && spec["template"]["spec"]["serviceAccountName"].is_null()
    );
}

#[test]
fn an_edited_list_key_is_drift_and_self_heal_takes_it_back() {
    let f = Fixture::new("list-key");
    let workload = idle(json!({}), json!({"ports": [{"containerPort": 80}]}));
    let commit = f.deploy("web", json!({}), &[("web/app.yaml", &(http(80) + &workload))]);
    f.kubectl(r#"patch service web --type=json -p [{"op":"add","path":"/spec/ports/0/port","value":8080}]"#).ok();
    let path = "/spec/template/spec/containers/0/ports/0/containerPort";
    f.kubectl(&format!(r#"patch deployment web --type=json -p [{{"op":"add","path":"{path}","value":8080}}]"#)).ok();
    f.wait_revision("web", "has both as drift", |revision| {
        revision.status.drift.iter().any(|plan| plan.summary.update == 2)
    });
    f.ksync("drift web").exits(1).has_row(&["spec.ports[port=8080", "kubectl-patch"]);
    f.edit_app("web", json!({"sync": {"selfHeal": true}}));
    f.wait_ready("web", &commit);
    assert_eq!((ports(&f), container(&f)["ports"].as_array().unwrap().len()), (vec![json!(80)], 1));
}

#[test]
fn self_heal_takes_back_an_edited_protocol_and_a_containers_new_name() {
    let f = Fixture::new("renamed");
    let workload = idle(json!({}), json!({"ports": [{"containerPort": 80}]}));
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/app.yaml", &(http(80) + &workload))]);
    for (object, list, field, edited, wanted) in [
        ("service/web", "/spec/ports", "protocol", "UDP", "TCP"),
        ("deployment/web", "/spec/template/spec/containers", "name", "other", "main"),
    ] {
        let edit = json!([{"op": "add", "path": format!("{list}/0/{field}"), "value": edited}]);
        f.kubectl(&format!("patch {object} --type=json -p {edit}")).ok();
        f.wait_object(object, "is as in git", |live| {
            let items = live.pointer(list).unwrap();
            items[0][field] == wanted && items[1].is_null()
        });
    }
}

#[test]
fn a_takeover_removes_a_renamed_container_and_warns_of_what_stays() {
    let f = Fixture::new("renamed-takeover");
    let old = json!([{"name": "old", "image": "busybox:1.35"}, {"name": "proxy", "image": "proxy:1"}]);
    let old = patched(&idle(json!({}), json!({})), json!({"spec": {"template": {"spec": {"containers": old}}}}));
    crate::migrating::apply(&f, "--field-manager=helm", &old);
    f.deploy("web", json!({"sync": {"conflictPolicy": "adopt"}}), &[("web/app.yaml", &idle(json!({}), json!({})))]);
    let names = f.kubectl("get deployment/web -o jsonpath={.spec.template.spec.containers[*].name}").ok().stdout;
    assert_eq!(names.split(' ').collect::<std::collections::BTreeSet<_>>(), ["main", "proxy"].into());
    f.latest_plan("web").says("git lacks, stays: spec.template.spec.containers[name=proxy]");
}

#[test]
fn a_takeover_removes_all_that_git_lacks_on_request() {
    let f = Fixture::new("whole-takeover");
    let main = json!({"name": "main", "image": "busybox:1.35", "env": [{"name": "OLD", "value": "1"}]});
    let old = json!({"spec": {"template": {"spec": {"containers": [main, {"name": "proxy", "image": "proxy:1"}]}}}});
    crate::migrating::apply(&f, "--field-manager=helm", &patched(&idle(json!({}), json!({})), old));
    let marked = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": "Replace=true"}}});
    f.deploy("web", json!({"sync": {"conflictPolicy": "adopt"}}), &[("web/app.yaml", &idle(marked, json!({})))]);
    let names = f.kubectl("get deployment/web -o jsonpath={.spec.template.spec.containers[*].name}").ok().stdout;
    assert_eq!((&*names, &container(&f)["env"]), ("main", &Value::Null));
}

#[test]
fn another_managers_field_in_the_way_follows_the_policy() {
    let f = Fixture::new("in-the-way");
    f.ns.apply(&http(80));
    let commit = f.commit("Add", &[("web/app.yaml", &http(81))]);
    f.app("web", automatic());
    for policy in ["fail", "yield"] {
        f.edit_app("web", json!({"sync": {"conflictPolicy": policy}}));
        assert_contains(
            &f.wait_reason("web", "Stalled", reason::CONFLICT),
            "spec.ports[port=80,protocol=TCP] (by testkit)",
        );
    }
    f.edit_app("web", json!({"sync": {"conflictPolicy": "adopt"}}));
    f.wait_ready("web", &commit);
    assert_eq!(ports(&f), [81]);
}

#[test]
fn an_addition_goes_with_the_block_that_git_removes_and_stays_otherwise() {
    let f = Fixture::new("blocks");
    let blocks = json!({"livenessProbe": {"exec": {"command": ["true"]}}, "resources": {"requests": {"cpu": "1m"}}});
    f.deploy("web", json!({}), &[("web/app.yaml", &idle(json!({}), blocks))]);
    let added = json!({"name": "main", "livenessProbe": {"timeoutSeconds": 9}, "resources": {"limits": {"cpu": "1"}}, "tty": true});
    let patch = json!({"spec": {"template": {"spec": {"containers": [added]}}}});
    f.kubectl(&format!("patch deployment web --field-manager=tuner -p {patch}")).ok();
    f.update("web", &idle(json!({}), json!({})));
    let live = container(&f);
    assert_eq!([&live["livenessProbe"], &live["resources"], &live["tty"]], [&Value::Null, &json!({}), &json!(true)]);
}

#[test]
fn a_typo_is_refused_with_the_servers_words_and_nothing_is_written() {
    let f = Fixture::new("typo");
    f.deploy("web", json!({}), &[("web/app.yaml", &idle(json!({}), json!({})))]);
    let mut writes = f.writes();
    f.commit("Break", &[("web/app.yaml", &idle(json!({"spec": {"strategy": {"type": "recreate"}}}), json!({})))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::APPLY_REFUSED), "Unsupported value");
    assert!(writes.managed().is_empty());
}

#[test]
fn managed_fields_of_an_old_api_version_are_repaired_and_a_null_means_absent() {
    let f = Fixture::new("versions");
    f.make_cluster_admin("deployer");
    let group = f.widget_group();
    let version = |name: &str, fields: Value| {
        let spec = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        json!({"name": name, "served": true, "storage": name == "v2", "schema": {"openAPIV3Schema": spec}})
    };
    let size = json!({"type": "integer"});
    let new = json!({"size": size, "mode": {"type": "string", "default": "safe"}, "options": {"type": "object"}});
    let versions = [version("v1", json!({"size": size})), version("v2", new)];
    let definition = patched(&widget_definition(&group), json!({"spec": {"versions": versions}}));
    f.deploy("web", json!({}), &[("web/app.yaml", &(definition.clone() + &widget(&format!("{group}/v1"), "one")))]);
    f.kubectl(&format!("label widgets.v1.{group} one a=b --field-manager a-controller")).ok();
    let moved = widget(&format!("{group}/v2"), "one").replace("size: 1", "size: 2\n  options: null");
    f.update("web", &(definition + &moved));
    let live = f.kubectl(&format!("get widgets.v2.{group} one -o json --show-managed-fields")).ok().json();
    assert_eq!((&live["spec"], &live["metadata"]["labels"]["a"]), (&json!({"size": 2, "mode": "safe"}), &json!("b")));
}

#[test]
fn what_an_injector_or_a_managed_cluster_puts_into_a_webhook_stays() {
    let f = Fixture::new("injected");
    f.make_cluster_admin("deployer");
    let name = format!("validatingwebhookconfiguration/{}", f.ns);
    f.clean_up(&name);
    let webhook = dead_webhook(f.ns.name(), json!({"caBundle": ""}));
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/app.yaml", &webhook)]);
    let selector = json!({"matchExpressions": [{"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}]});
    for (manager, fields) in [
        ("cainjector", json!({"clientConfig": {"caBundle": "Y2E="}})),
        ("admissionsenforcer", json!({"namespaceSelector": selector})),
    ] {
        let mut webhook = fields;
        webhook["name"] = "check.example.com".into();
        f.kubectl(&format!("patch {name} --field-manager={manager} -p {}", json!({"webhooks": [webhook]}))).ok();
    }
    f.update("web", &webhook.replace("timeoutSeconds: 1", "timeoutSeconds: 2"));
    let live = f.kubectl(&format!("get {name} -o json")).ok().json()["webhooks"][0].take();
    assert_eq!((&live["clientConfig"]["caBundle"], &live["timeoutSeconds"]), (&json!("Y2E="), &json!(2)));
    assert_eq!(live["namespaceSelector"]["matchExpressions"], selector["matchExpressions"]);
    assert!(f.events("web", reason::DRIFT_REPAIRED).is_empty());
}

#[test]
fn a_repeated_variable_has_its_last_value_and_a_warning() {
    let f = Fixture::new("repeats");
    let env = ["default", "override"].map(|value| json!({"name": "MODE", "value": value}));
    f.deploy("web", json!({}), &[("web/app.yaml", &idle(json!({}), json!({"env": env})))]);
    assert_eq!(container(&f)["env"], json!([env[1]]));
    f.ksync("get web").ok().says(r#"env of container main has "MODE" more than once"#);
}

#[test]
fn a_comparison_that_fails_is_not_no_drift() {
    let f = Fixture::new("not-compared");
    let checked = patched(&config_map("a", "1"), json!({"metadata": {"labels": {"checked": "yes"}}}));
    f.deploy("web", json!({}), &[("web/app.yaml", &checked)]);
    f.clean_up(&format!("validatingwebhookconfiguration/{}", f.ns));
    f.ns.apply(&dead_webhook(f.ns.name(), json!({})));
    f.wait("the webhook is in force", || {
        f.kubectl("label configmap a b=c --dry-run=server").code.filter(|code| *code != 0).ok_or_else(String::new)
    });
    f.ksync("refresh web");
    f.wait_reason("web", "Stalled", reason::WEBHOOK_UNAVAILABLE);
    f.ksync("drift web").exits(2).notes("could not be compared").notes("ConfigMap/a").never_says("No drift");
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    let pending = f.commit("Add another", &[("web/app.yaml", &(checked + &config_map("b", "1")))]);
    f.wait_phase("web", &pending, Phase::AwaitingApproval);
    f.ksync("drift web").exits(2).notes("ConfigMap/a").never_says("No drift");
}

#[test]
fn a_field_changes_its_type_together_with_its_crd_and_keeps_its_managers() {
    let f = Fixture::new("retyped");
    f.make_cluster_admin("deployer");
    let group = f.widget_group();
    let files = |version: &str, schema: Value, size: Value| {
        let spec =
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": schema}}}});
        let version_of = |name| json!({"name": name, "served": name == version, "storage": name == version, "schema": {"openAPIV3Schema": spec}});
        patched(&widget_definition(&group), json!({"spec": {"versions": (["v1", "v2"].map(version_of))}}))
            + &patched(&widget(&format!("{group}/{version}"), "one"), json!({"spec": {"size": size}}))
    };
    f.deploy("web", json!({}), &[("web/app.yaml", &files("v1", json!({"type": "integer"}), json!(1)))]);
    f.kubectl(&format!("label widgets.{group} one a=b --field-manager a-controller")).ok();
    let (text, mut writes) = (|| json!({"type": "string", "pattern": "^[0-9]+Gi$"}), f.writes());
    f.commit("Typo", &[("web/app.yaml", &files("v1", text(), json!("1GB")))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::APPLY_REFUSED), ".spec.size must match");
    assert!(writes.managed().is_empty());

    f.update("web", &files("v1", text(), json!("1Gi")));
    let live = f.kubectl(&format!("get widgets.{group} one -o json --show-managed-fields")).ok().json();
    let managers = live["metadata"]["managedFields"].as_array().unwrap().iter().map(|entry| &entry["manager"]);
    assert_eq!(managers.collect::<Vec<_>>(), [keys::FIELD_MANAGER, "a-controller"]);
    assert_eq!(live["spec"]["size"], "1Gi");

    // As after a kill between the two writes of such a change.
    f.stop_controller();
    let halfway = json!({"metadata": {"managedFields": [{}]}, "spec": {"size": "3Gi"}});
    f.ns.patch(&format!("widgets.{group}/one"), &halfway);
    let commit = f.commit("Grow", &[("web/app.yaml", &files("v1", text(), json!("3Gi")))]);
    f.restart_controller("");
    f.wait_ready("web", &commit);

    f.update("web", &files("v2", text(), json!("2Gi")));
    f.latest_plan("web").ok().says("spec.size: 3Gi → 2Gi").says("0 to create");
}
