//! Fields and objects that someone else has too.

use std::process::Stdio;

use ksync_testkit::programs::{Program, path_of};

use crate::support::*;

/// `kubectl ARGS -f -`.
fn kubectl_with(f: &Fixture, args: &str, manifest: &str) {
    let mut child = f.ns.kubectl().args(args.split(' ')).args(["-f", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(&mut child.stdin.take().unwrap(), manifest.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}

fn policy(name: &str) -> Value {
    json!({"sync": {"automatic": true, "conflictPolicy": name}})
}

#[test]
fn fail_blocks_the_whole_plan_yield_leaves_the_field_and_adopt_takes_it() {
    let f = Fixture::new("policies");
    kubectl_with(&f, "apply --server-side --field-manager=tuner", &config_map("settings", "theirs"));
    let ours = patched(&config_map("settings", "ours"), json!({"data": {"extra": "ours"}}));
    let commit = f.commit("Add", &[("web/all.yaml", &(ours + &config_map("other", "1")))]);
    f.app("web", automatic());

    assert_contains(&f.wait_reason("web", "Stalled", reason::CONFLICT), "data.value (by tuner)");
    let blocked = f.wait_phase("web", &commit, Phase::Failed);
    let conflict =
        &blocked.plan().resources.iter().find(|planned| planned.resource.name == "settings").unwrap().conflicts[0];
    assert_eq!((&*conflict.path, &*conflict.manager), ("data.value", "tuner"));
    assert_eq!((f.value("settings"), f.ns.get("configmap/other")), ("theirs".to_owned(), None));

    f.edit_app("web", policy("yield"));
    f.wait_ready("web", &commit);
    assert_eq!(f.ns.get("configmap/settings").unwrap()["data"], json!({"value": "theirs", "extra": "ours"}));

    f.edit_app("web", policy("adopt"));
    let commit = f.commit("Change", &[("web/all.yaml", &config_map("settings", "ours"))]);
    f.wait_ready("web", &commit);
    assert_eq!(f.ns.get("configmap/settings").unwrap()["data"], json!({"value": "ours"}));
}

#[test]
fn adopting_from_other_tools_restarts_no_pod_and_a_dropped_field_goes() {
    let f = Fixture::new("adoption");
    let probe = json!({"exec": {"command": ["true"]}});
    let full = |name: &str| {
        let container = json!({"env": [{"name": "OLD", "value": "1"}], "livenessProbe": probe});
        deployment_with(name, json!({"metadata": {"labels": {"tier": "old"}}}), container)
    };
    kubectl_with(&f, "apply", &full("kubectl"));
    kubectl_with(&f, "apply --server-side --field-manager=kustomize-controller", &full("flux"));
    kubectl_with(&f, "apply --field-manager=argocd-controller", &full("argo"));
    f.git.write("chart/Chart.yaml", "{apiVersion: v2, name: old, version: 1.0.0}");
    f.git.write("chart/templates/all.yaml", full("helm"));
    let mut helm = std::process::Command::new(path_of(Program::Helm));
    helm.args(["install", "old", "-n", f.ns.name(), "--kubeconfig"]).arg(f.cluster.kubeconfig());
    Run::of(helm.arg(f.git.path().join("chart"))).ok();
    let names = ["kubectl", "flux", "argo", "helm"];

    f.deploy("web", policy("adopt"), &[("web/all.yaml", &names.map(full).concat())]);
    for name in names {
        let live = f.ns.get(&format!("deployment/{name}")).unwrap();
        assert_eq!(live["metadata"]["labels"][keys::APPLICATION], "web");
        assert_eq!(live["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "1", "{name} was rolled");
    }

    let commit = f.commit("Drop fields", &[("web/all.yaml", &names.map(deployment).concat())]);
    f.wait_ready("web", &commit);
    for name in names {
        let live = f.ns.get(&format!("deployment/{name}")).unwrap();
        let container = &live["spec"]["template"]["spec"]["containers"][0];
        let dropped = [&container["env"], &container["livenessProbe"], &live["metadata"]["labels"]["tier"]];
        assert_eq!(dropped, [&Value::Null; 3], "of {name}");
    }
}

#[test]
fn replicas_belong_to_an_autoscaler_even_when_git_changes_or_drops_them() {
    let f = Fixture::new("autoscaled");
    let web = |replicas: Value, note: &str| {
        deployment_with(
            "web",
            json!({"metadata": {"labels": {"note": note}}, "spec": {"replicas": replicas}}),
            json!({}),
        )
    };
    let replicas = || f.ns.get("deployment/web").unwrap()["spec"]["replicas"].clone();
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/web.yaml", &web(json!(2), "a"))]);
    f.kubectl("autoscale deployment web --min=1 --max=5").ok();

    // ksync alone owns the field, so leaving it out would reset it to 1.
    f.wait_ready("web", &f.commit("Drop replicas", &[("web/web.yaml", &web(Value::Null, "b"))]));
    assert_eq!(replicas(), 2);

    f.kubectl("scale deployment web --replicas=3").ok();
    f.wait_ready("web", &f.commit("Set replicas", &[("web/web.yaml", &web(json!(1), "c"))]));
    assert_eq!(replicas(), 3);
    assert_eq!(f.events("web", reason::DRIFT_REPAIRED), [""; 0]);
}

#[test]
fn ignored_fields_are_set_once_and_then_neither_compared_nor_applied() {
    let f = Fixture::new("ignored");
    let rules = json!([{"kind": "ConfigMap", "name": "settings", "paths": ["data.value"]}]);
    let settings = |value, other| patched(&config_map("settings", value), json!({"data": {"other": other}}));
    f.deploy(
        "web",
        json!({"sync": {"selfHeal": true, "ignoreFields": rules}}),
        &[("web/a.yaml", &settings("first", "1"))],
    );
    f.wait_ready("web", &f.commit("Change both", &[("web/a.yaml", &settings("second", "2"))]));
    assert_eq!(f.value("settings"), "first");

    f.ns.patch("configmap/settings", &json!({"data": {"value": "edited"}}));
    let commit = f.commit("Change again", &[("web/a.yaml", &settings("third", "3"))]);
    f.wait_ready("web", &commit);
    assert_eq!(f.ns.get("configmap/settings").unwrap()["data"], json!({"value": "edited", "other": "3"}));
    let changes = f.wait_phase("web", &commit, Phase::Healthy).plan().resources[0].changes.clone();
    assert_eq!(changes.iter().map(|change| &*change.path).collect::<Vec<_>>(), ["data.other"]);

    f.edit_app("web", json!({"sync": {"ignoreFields": [{"paths": ["data[oops"]}]}}));
    assert_contains(&f.wait_reason("web", "Stalled", reason::INVALID_SPEC), "spec.sync.ignoreFields[0].paths");
}

#[test]
fn two_applications_that_want_one_object_do_not_fight() {
    let f = Fixture::new("shared");
    let eager = json!({"sync": {"automatic": true, "selfHeal": true, "conflictPolicy": "adopt"}});
    f.deploy(
        "first",
        eager.clone(),
        &[("first/a.yaml", &config_map("common", "1")), ("second/a.yaml", &config_map("common", "2"))],
    );
    let mut writes = f.writes();
    f.app("second", eager);
    let message = f.wait_reason("second", "Stalled", reason::SHARED_RESOURCE);
    assert_contains(&message, &format!("Application {}/first manages it", f.ns));
    f.restart_controller("");
    f.wait_polls(3);
    assert!(writes.read().iter().all(|write| write.resource != "configmaps"));

    f.ns.delete("application/first");
    f.wait_value("common", "2");
}

#[test]
fn an_immutable_field_is_named_and_replaced_only_on_request_and_after_validation() {
    let f = Fixture::new("immutable");
    let web = |label: &str, container: Value| {
        let labels = json!({"app": label});
        let spec =
            json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        deployment_with("web", json!({"spec": spec}), container)
    };
    let replaceable = |manifest: String| annotated(&manifest, json!({keys::REPLACE: "enabled"}));
    let uid = || f.ns.get("deployment/web").unwrap()["metadata"]["uid"].clone();
    f.deploy("web", json!({}), &[("web/web.yaml", &web("old", json!({})))]);
    let original = uid();

    f.commit("Change the selector", &[("web/web.yaml", &web("new", json!({})))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::IMMUTABLE_FIELD), "spec.selector cannot be changed");
    let plan = f.ksync("plan web -o json").exits(1).json();
    let planned = &plan["plan"]["resources"][0];
    assert_eq!(
        (&planned["immutableFields"], &planned["origin"]["path"]),
        (&json!(["spec.selector"]), &json!("web/web.yaml"))
    );

    f.commit(
        "Replace, with a typo",
        &[("web/web.yaml", &replaceable(web("new", json!({"imagePullPolicy": "Alwys"}))))],
    );
    assert_contains(&f.wait_reason("web", "Stalled", reason::APPLY_REFUSED), "Alwys");
    assert_eq!(uid(), original);

    let commit = f.commit("Replace", &[("web/web.yaml", &replaceable(web("new", json!({}))))]);
    f.wait_ready("web", &commit);
    assert_ne!(uid(), original);
    let planned = f.wait_phase("web", &commit, Phase::Healthy).plan().resources[0].clone();
    assert!(planned.destructive && planned.changes.iter().any(|change| change.path == "spec.selector.matchLabels.app"));
}

#[test]
fn a_protected_or_kept_object_is_never_replaced() {
    let f = Fixture::new("irreplaceable");
    let frozen = |manifest: String, keep: Value| {
        let annotations = json!({keys::REPLACE: "enabled", "helm.sh/resource-policy": keep});
        patched(&manifest, json!({"immutable": true, "metadata": {"annotations": annotations}}))
    };
    let both = |value| frozen(secret("token", value), Value::Null) + &frozen(config_map("kept", value), json!("keep"));
    f.deploy("web", json!({}), &[("web/all.yaml", &both("first-value"))]);
    let commit = f.commit("Change", &[("web/all.yaml", &both("second-value"))]);
    let blocked = f.wait_phase("web", &commit, Phase::Failed);
    let why: Vec<_> = blocked.plan().resources.iter().map(|planned| planned.blocked.clone().unwrap().message).collect();
    assert_contains(&why[0], "helm.sh/resource-policy: keep");
    assert_contains(&why[1], "never deletes a Secret");
    assert_eq!(f.value("kept"), "first-value");
}
