//! Nothing is deployed, shared or stored that nobody meant.

use crate::support::*;

#[test]
fn another_tools_equal_object_is_a_conflict_until_it_is_adopted_and_then_wholly_ours() {
    let f = Fixture::new("equal-object");
    let two_keys = patched(&config_map("theirs", "1"), json!({"data": {"old": "1"}}));
    f.ns.apply(&two_keys);
    let commit = f.commit("Add", &[("web/a.yaml", &two_keys)]);
    f.app("web", automatic());
    assert_contains(&f.wait_reason("web", "Ready", reason::CONFLICT), "testkit has made it");
    f.edit_app("web", json!({"sync": {"conflictPolicy": "adopt"}}));
    f.wait_ready("web", &commit);
    f.edit_app("web", json!({"sync": {"conflictPolicy": "fail"}}));
    f.wait_ready("web", &f.commit("Drop a key", &[("web/a.yaml", &config_map("theirs", "1"))]));
    assert_eq!(f.ns.get("configmap/theirs").unwrap()["data"], json!({"value": "1"}));
}

#[test]
fn an_object_that_another_tool_shares_loses_no_key_silently_and_is_pruned_only_with_an_approval() {
    let f = Fixture::new("shared-object");
    let two_keys = patched(&config_map("shared", "1"), json!({"data": {"old": "1"}}));
    f.deploy(
        "web",
        json!({"sync": {"prune": true, "selfHeal": true}}),
        &[("web/a.yaml", &two_keys), ("web/b.yaml", &config_map("b", "1"))],
    );
    f.ns.apply(&two_keys);
    f.commit("Drop a key", &[("web/a.yaml", &config_map("shared", "1"))]);
    assert_contains(&f.wait_reason("web", "Ready", reason::CONFLICT), "git drops data.old (by testkit)");
    f.git.remove("web/a.yaml");
    f.commit("Remove", &[]);
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "testkit manages it too");
    assert_eq!(f.value("shared"), "1");
}

#[test]
fn the_suggested_command_approves_one_plan_and_a_value_set_by_hand_is_not_stored() {
    let f = Fixture::new("one-plan");
    let commit = f.commit("Add", &[("web/a.yaml", &config_map("a", "1"))]);
    f.app("web", json!({}));
    let name = f.wait_phase("web", &commit, Phase::AwaitingApproval).name;
    let shown = f.ksync("plan web").ok().stdout;
    let line = shown.rsplit("`ksync ").next().unwrap().split(" -n ").next().unwrap();
    f.ksync(line).ok();

    f.ns.patch("configmap/a", &json!({"data": {"value": "hunter2"}}));
    f.wait_reason("web", "Ready", reason::DRIFTED);
    f.ksync(line).exits(1).says("nothing was approved");
    f.ksync(&format!("sync web --revision {name}")).exits(2).notes("another plan");
    f.commit("Change", &[("web/a.yaml", &config_map("a", "2"))]);
    f.wait_reason("web", "Ready", reason::CONFLICT);
    assert_eq!(f.value("a"), "hunter2");

    let stored = json!([f.ns.list("revisions"), f.ns.list("applications"), f.ns.list("events")]).to_string();
    assert!(!stored.contains("hunter2"), "{stored}");
    f.grant_user("alice", json!([{"apiGroups": [ksync_api::GROUP], "resources": ["*"], "verbs": ["get", "list"]}]));
    for command in ["drift web", "plan web"] {
        f.ksync(command).exits(1).says("hunter2");
        f.ksync_as("alice", command).exits(1).says("not stored").never_says("hunter2");
    }
    f.ksync("plan web -o markdown").never_says("hunter2");
}

#[test]
fn a_branch_with_the_name_of_a_tag_deploys_nothing() {
    let f = Fixture::new("ambiguous");
    let tagged = f.commit("Add", &[("web/a.yaml", &config_map("a", "tag"))]);
    f.git.git(["tag", "v1.4.2"]);
    f.app("web", json!({"source": {"revision": "v1.4.2"}, "sync": {"automatic": true}}));
    f.wait_ready("web", &tagged);
    f.commit("Change", &[("web/a.yaml", &config_map("a", "branch"))]);
    f.git.git(["branch", "v1.4.2"]);
    f.git.git(["branch", "refs/tags/v1.4.2"]);
    assert_contains(
        &f.wait_reason("web", "Ready", reason::AMBIGUOUS_REVISION),
        "Write refs/heads/v1.4.2 or refs/tags/v1.4.2",
    );
    f.edit_app("web", json!({"source": {"revision": "refs/tags/v1.4.2"}}));
    f.wait_ready("web", &tagged);
    assert_eq!((&*f.value("a"), f.revisions("web").len()), ("tag", 1));
}

#[test]
fn a_subfolder_with_a_kustomization_is_built() {
    let f = Fixture::new("subfolder");
    let files = [
        ("web/plain.yaml", &*config_map("plain", "1")),
        (
            "web/built/kustomization.yaml",
            "{namePrefix: built-, resources: [a.yaml, inner], patches: [{path: patch.yaml}]}",
        ),
        ("web/built/a.yaml", &config_map("a", "raw")),
        ("web/built/patch.yaml", &config_map("a", "patched")),
        ("web/built/unused.yaml", &config_map("unused", "1")),
        ("web/built/inner/Kustomization", "{resources: [b.yaml]}"),
        ("web/built/inner/b.yaml", &config_map("b", "1")),
    ];
    f.deploy("web", json!({}), &files);
    assert_eq!(
        ["plain", "built-a", "built-b", "a", "b", "unused"].map(|name| f.value(name)),
        ["1", "patched", "1", "", "", ""]
    );
    f.wait_ready("web", &f.commit("Change", &[("web/built/patch.yaml", &config_map("a", "again"))]));
    assert_eq!(f.value("built-a"), "again");
}

#[test]
fn git_switches_an_autoscaled_workload_off_and_on() {
    let f = Fixture::new("scale-zero");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "api"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 2});
    f.ns.apply(&json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "api"}, "spec": spec}).to_string());
    let api = |replicas| deployment_with("api", json!({"spec": {"replicas": replicas}}), json!({}));
    let has = |replicas| {
        drop(f.wait_object("deployment/api", &format!("has {replicas} replicas"), |api| {
            api["spec"]["replicas"] == replicas
        }))
    };
    f.deploy("web", json!({}), &[("web/a.yaml", &api(1))]);
    has(2);
    f.wait_ready("web", &f.commit("Off", &[("web/a.yaml", &api(0))]));
    has(0);
    f.wait_ready("web", &f.commit("On", &[("web/a.yaml", &api(2))]));
    has(2);
}

#[test]
fn a_workload_that_holds_its_update_back_is_not_healthy_at_that_commit() {
    let f = Fixture::new("held-update");
    let on_delete = json!({"kind": "StatefulSet", "spec": {"updateStrategy": {"type": "OnDelete"}}});
    let files = |value: &str, paused: bool| {
        let container = json!({"env": [{"name": "VALUE", "value": value}]});
        deployment_with("api", json!({"spec": {"paused": paused}}), container.clone())
            + &deployment_with("db", on_delete.clone(), container)
    };
    f.deploy("web", json!({}), &[("web/a.yaml", &files("1", false))]);
    let commit = f.commit("Change", &[("web/a.yaml", &files("2", true))]);
    f.wait_app("web", "has two outdated workloads", |status| {
        status.diagnosis.iter().filter(|cause| cause.reason == "PodsOutdated").count() == 2
    });
    f.ksync(&format!("wait web --commit {commit} --timeout 1s")).exits(1);
    f.ns.delete("pod/db-0");
    f.wait_ready("web", &f.commit("Resume", &[("web/a.yaml", &files("2", false))]));
}
