//! Pruning waits for a Healthy rollout, and never takes what a Pod needs.

use crate::support::*;

fn names(f: &Fixture, kind: &str) -> Vec<String> {
    let all = f.ns.list(kind).into_iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned());
    all.filter(|name| name.starts_with("settings-")).collect()
}

fn reading(name: &str, config: &str) -> String {
    deployment_with(name, json!({}), json!({"envFrom": [{"configMapRef": {"name": config}}]}))
}

#[test]
fn generated_config_stays_through_a_bad_release_and_reads_as_one_change() {
    let f = Fixture::new("generated");
    let probe = json!({"exec": {"command": ["sh", "-c", "test $MODE != bad"]}, "periodSeconds": 1});
    let sources = json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "settings"}}]);
    let workload = deployment_with("web", json!({}), json!({"envFrom": sources, "readinessProbe": probe}));
    let kustomization = |mode: &str| {
        let generator = |key| format!("[{{name: settings, literals: [{key}]}}]");
        let (plain, secret) = (generator(format!("MODE={mode}")), generator(format!("KEY=hunter-{mode}")));
        format!("resources: [web.yaml]\nconfigMapGenerator: {plain}\nsecretGenerator: {secret}\n")
    };
    let sync = json!({"sync": {"prune": true, "pruneProtected": ["Secret"]}, "health": {"timeout": "10s"}});
    f.commit("Add", &[("web/web.yaml", &workload)]);
    f.deploy("web", sync, &[("web/kustomization.yaml", &kustomization("good"))]);
    let bad = f.commit("Break", &[("web/kustomization.yaml", &kustomization("bad"))]);
    f.wait_phase("web", &bad, Phase::Failed);
    assert_eq!((names(&f, "configmaps").len(), names(&f, "secrets").len()), (2, 2));
    let plan = f.ksync("plan web").says("~ data.MODE: good → bad").says("0 to create, 3 to update, 0 to delete");
    plan.says("as long as Deployment/web uses it").never_says("DELETE").never_says("hunter");
    f.ksync("get web").says("its deletion waits for the rollout to end Healthy");

    let fix = f.commit("Fix", &[("web/kustomization.yaml", &kustomization("better"))]);
    f.wait_ready("web", &fix);
    f.wait("one of each is left", || {
        Some([names(&f, "configmaps"), names(&f, "secrets")].concat())
            .filter(|all| all.len() == 2)
            .ok_or_else(String::new)
    });
}

#[test]
fn what_another_workload_needs_is_named_stays_and_goes_by_itself_under_the_first_approval() {
    let f = Fixture::new("used");
    f.deploy(
        "web",
        json!({"sync": {"prune": true}}),
        &[("web/app.yaml", &(config_map("a", "1") + &config_map("shared", "1")))],
    );
    f.ns.apply(&patched(&reading("other", "shared"), json!({"spec": {"replicas": 0}})));
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    let commit = f.commit("Remove", &[("web/app.yaml", &config_map("a", "1"))]);
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    f.ksync("sync web --yes").ok().notes("it stays for as long as Deployment/other uses it");
    let status = f.wait_ready("web", &commit);
    assert_eq!(status.leftovers[0].waits_for.as_deref(), Some("Deployment/other to stop using it"));
    f.restart_with_empty_cache("");
    f.wait_polls(2);
    assert_eq!(f.value("shared"), "1");
    f.ns.delete("deployment/other");
    f.wait_gone("configmap/shared");
    f.wait_app("web", "is Synced", |status| status.sync.state == SyncState::Synced);
}

#[test]
fn a_workload_goes_together_with_what_only_it_needs() {
    let f = Fixture::new("together");
    let all = config_map("a", "1") + &config_map("own", "1") + &reading("web", "own");
    f.deploy("web", json!({"sync": {"prune": true}}), &[("web/app.yaml", &all)]);
    f.update("web", &config_map("a", "1"));
    assert!(f.ns.get("configmap/own").is_none());
    f.latest_plan("web").ok().says("its Pod is deleted with it");
}

#[test]
fn a_replaced_stateful_set_adopts_its_pods_and_only_the_immutable_change_is_named() {
    let f = Fixture::new("adopts-pods");
    let set = |policy: &str| {
        let spec = json!({"podManagementPolicy": policy, "minReadySeconds": policy.len() % 2});
        patched(&deployment("db"), json!({"kind": "StatefulSet", "spec": spec}))
    };
    f.deploy("web", json!({}), &[("web/app.yaml", &set("OrderedReady"))]);
    let (old, pod) = (f.uid("statefulset/db"), f.uid("pod/db-0"));
    f.commit("Change", &[("web/app.yaml", &set("Parallel"))]);
    assert_contains(
        &f.wait_reason("web", "Stalled", reason::IMMUTABLE_FIELD),
        "(it differs at spec.podManagementPolicy)",
    );
    f.update("web", &annotated(&set("Parallel"), json!({keys::REPLACE: "enabled"})));
    assert!(f.uid("statefulset/db") != old && f.uid("pod/db-0") == pod);
}

#[test]
fn an_unprotected_namespace_goes_if_it_is_empty_and_otherwise_waits_for_an_approval_that_names_its_contents() {
    let f = Fixture::new("namespaces");
    f.make_cluster_admin("deployer");
    let [empty, full] = ["empty", "full"].map(|name| format!("{}-{name}", f.ns));
    let namespace =
        |name: &str| format!("---\n{}\n", json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    f.clean_up(&format!("namespace/{full}"));
    let sync = json!({"sync": {"prune": true, "pruneProtected": ["Namespace"]}});
    f.deploy("web", sync, &[("web/app.yaml", &(config_map("a", "1") + &namespace(&empty) + &namespace(&full)))]);
    f.kubectl(&format!("create configmap theirs -n {full}")).ok();
    f.commit("Remove", &[("web/app.yaml", &config_map("a", "1"))]);
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "would delete ConfigMap/theirs with it");
    assert_eq!(f.kubectl(&format!("get namespace {full} -o json")).ok().json()["status"]["phase"], "Active");
    f.wait("the empty one is gone", || {
        f.cluster.get("", &format!("namespace/{empty}")).map_or(Ok(()), |live| Err(live.to_string()))
    });
}

#[test]
fn a_job_that_has_succeeded_and_expired_runs_again_only_if_it_changes() {
    let f = Fixture::new("expired");
    let files =
        |value, script| config_map("a", value) + &job("seed", script, json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    f.deploy("web", json!({}), &[("web/app.yaml", &files("1", "true"))]);
    f.wait_gone("job/seed");
    let mut writes = f.writes();
    f.update("web", &files("2", "true"));
    assert_eq!(writes.managed(), ["patch configmaps/a"]);
    f.update("web", &files("2", "echo"));
    assert!(writes.managed().contains(&"patch jobs/seed".to_owned()));
}

#[test]
fn what_a_pod_may_need_waits_for_an_approval_if_the_account_cannot_see_pods() {
    let f = Fixture::new("blind-prune");
    f.account("limited");
    f.grant("limited", json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]));
    let spec = json!({"serviceAccountName": "limited", "sync": {"prune": true}});
    f.deploy("web", spec, &[("web/app.yaml", &(config_map("a", "1") + &config_map("old", "1")))]);
    f.commit("Remove", &[("web/app.yaml", &config_map("a", "2"))]);
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "the account may not list Pods");
    assert_eq!([f.value("a"), f.value("old")], ["2", "1"]);
    f.ksync("sync web --yes").ok();
    f.wait_gone("configmap/old");
}

#[test]
fn a_stateful_set_keeps_its_headless_service() {
    let f = Fixture::new("headless");
    let set =
        patched(&deployment("db"), json!({"kind": "StatefulSet", "spec": {"serviceName": "peers", "replicas": 0}}));
    let service = service("peers", json!({"clusterIP": "None"}));
    f.deploy("web", json!({"sync": {"prune": true}}), &[("web/app.yaml", &(set.clone() + &service))]);
    f.update("web", &set);
    assert_eq!(f.status("web").leftovers[0].waits_for.as_deref(), Some("StatefulSet/db to stop using it"));
    assert!(f.ns.get("service/peers").is_some());
}

#[test]
fn what_is_read_as_optional_goes_and_the_plan_names_its_reader() {
    let f = Fixture::new("optional");
    let reader =
        deployment_with("web", json!({}), json!({"envFrom": [{"configMapRef": {"name": "extra", "optional": true}}]}));
    f.deploy("web", json!({"sync": {"prune": true}}), &[("web/app.yaml", &(config_map("extra", "1") + &reader))]);
    f.update("web", &reader);
    assert_eq!(f.ns.get("configmap/extra"), None);
    f.latest_plan("web").says("Deployment/web reads it as optional");
    f.ksync("get web").says("1 Pod of Deployment/web still has the old values");
}

#[test]
fn an_account_and_its_rights_stay_until_its_last_pod_has_shut_down() {
    let f = Fixture::new("rights");
    let rbac = |kind: &str, name: &str, mut body: Value| {
        (body["apiVersion"], body["kind"]) = ("rbac.authorization.k8s.io/v1".into(), kind.into());
        patched(&body.to_string(), json!({"metadata": {"name": name}}))
    };
    let binding = |account: &str| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"});
        rbac(
            "RoleBinding",
            &format!("of-{account}"),
            json!({"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": account}]}),
        )
    };
    let account =
        |name: &str| patched(r#"{"apiVersion": "v1", "kind": "ServiceAccount"}"#, json!({"metadata": {"name": name}}));
    let workload = |account: &str| {
        let pod = json!({"serviceAccountName": account, "terminationGracePeriodSeconds": 600});
        deployment_with(account, json!({"spec": {"template": {"spec": pod}}}), json!({}))
    };
    let role = rbac("Role", "reader", json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}));
    let [old, kept] = ["old", "kept"].map(|name| account(name) + &workload(name));
    let all = [role, binding("old"), binding("kept"), old, kept.clone()].concat();
    f.deploy("web", json!({"sync": {"prune": true}}), &[("web/app.yaml", &all)]);
    f.update("web", &kept);
    ["deployment/old", "rolebinding/of-kept"].into_iter().for_each(|object| f.wait_gone(object));
    let waiting = ["serviceaccount/old", "rolebinding/of-old", "role/reader"];
    f.wait_app("web", "waits for the Pod", |status| {
        let waits = status.leftovers.iter().filter_map(|leftover| leftover.waits_for.as_deref());
        waits.filter(|what| what.starts_with("Pod/old-")).count() == waiting.len()
    });
    f.kubectl("delete pods --all --force --grace-period=0").ok();
    waiting.into_iter().for_each(|object| f.wait_gone(object));
}
