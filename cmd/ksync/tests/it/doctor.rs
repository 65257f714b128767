//! `ksync doctor`

use ksync_testkit::{Cluster, Fault};

use crate::support::*;

/// Runs the command until one line has all of `cells`.
#[track_caller]
fn wait_row(f: &Fixture, args: &str, cells: &[&str]) -> Run {
    eventually(&format!("`ksync {args}` prints {cells:?}"), || {
        let run = f.ksync(args);
        let found = run.stdout.lines().any(|line| cells.iter().all(|cell| line.contains(cell)));
        if found { Ok(run) } else { Err(run.stdout) }
    })
}

#[test]
fn the_commands_that_it_prints_grant_what_an_application_lacks() {
    let f = Fixture::without_controller("doctor-rights");
    f.restart_controller(&format!("--leader-elect -n {}", f.ns));
    f.account("weak");
    let commit = f.commit("Add", &[("web/a.yaml", &(config_map("a", "1") + &secret("b", "1")))]);
    f.app("web", json!({"serviceAccountName": "weak", "sync": {"automatic": true, "prune": true}}));
    f.wait_reason("web", Condition::STALLED, reason::FORBIDDEN);
    let run = f.ksync("doctor web").exits(1).says("may not get, list, create, patch, delete configmaps");
    let run = run.says("may not get, list, create, patch secrets").has_row(&["warning", "Diagnosis", "events, pods"]);
    for (_, command) in run.stdout.lines().filter_map(|line| line.split_once("kubectl ")) {
        f.kubectl(command).ok();
    }
    wait_row(&f, "doctor web", &["ok", "Diagnosis"]);
    f.ksync("refresh web");
    f.wait_ready("web", &commit);
    f.ksync("doctor web")
        .ok()
        .has_row(&["ok", "Versions", env!("CARGO_PKG_VERSION")])
        .never_says("warning")
        .never_says("unchecked");

    f.make_approver("alice");
    let run = f.ksync_as("alice", "doctor web").ok().has_row(&["unchecked", "Leader", "you may not list"]);
    run.has_row(&["unchecked", "CRDs"]).has_row(&["unchecked", "Permissions", "you may not impersonate"]);
    f.grant_user("alice", json!([{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]}]));
    f.ksync_as("alice", "doctor web").ok().has_row(&["ok", "Permissions"]);
}

#[test]
fn a_stale_watch_a_second_leader_and_a_stopped_one_are_found() {
    let f = Fixture::without_controller("doctor-leader");
    let doctor = format!("doctor --shard {}", f.ns);
    f.ksync(&doctor).exits(1).has_row(&["FAILED", "Leader", "no controller has answered Repository/repo"]);
    f.restart_controller("");
    wait_row(&f, &doctor, &["warning", "Leader", "there is no Lease"]).ok();

    let proxy = f.restart_controller_behind_proxy(&format!("--leader-elect -n {} --watch-check-interval 1s", f.ns));
    proxy.inject(&["/healthchecks?", "watch=true"], Fault::Refuse(403, "permission withdrawn"));
    wait_row(&f, &doctor, &["FAILED", "Watches", "HealthCheck", "permission withdrawn"]).exits(1);
    proxy.heal();
    let elsewhere = f.cluster.namespace("doctor-second");
    let second = f.another_controller(&format!("--leader-elect -n {elsewhere}"));
    wait_row(&f, &doctor, &["FAILED", "Leader", "two controllers"]);
    second.signal("TERM");
    wait_row(&f, &doctor, &["ok", "Watches"]);
    f.signal_controller("TERM");
    let labelled = json!({"metadata": {"labels": {"app.kubernetes.io/name": "kuvryn-sync"}}, "spec": {"replicas": 0}});
    f.ns.apply(&deployment_with(
        "manager",
        labelled,
        json!({"name": "manager", "args": ["controller", format!("--shard={}", f.ns)]}),
    ));
    wait_row(&f, &doctor, &["FAILED", "Leader", "nobody renews"]).has_row(&["FAILED", "Controller Pods", "0 of 0"]);
}

#[test]
fn missing_old_and_edited_parts_of_the_installation_are_found() {
    let cluster = Cluster::start().unwrap();
    let run = |args: &str| Run::of(ksync_command(args).env("KUBECONFIG", cluster.kubeconfig()));
    let patch = |object: &str, patch: Value| {
        Run::of(cluster.kubectl().args(["patch", object, "--type=json", "-p", &patch.to_string()])).ok();
    };
    let bare = run("doctor web").exits(1).has_row(&["FAILED", "CRDs", "does not serve Repository"]);
    bare.has_row(&["FAILED", "Admission policy", "approvals can be forged"])
        .says("fix: run `ksync install --crds-only`");
    run("create app web --repo https://example.com/a").exits(2).notes("ksync install");

    run("install --crds-only").ok();
    let checks = run("doctor -o json").exits(1).json()["checks"].take();
    let verdicts: Vec<_> = checks.as_array().unwrap().iter().take(4).map(|check| &check["verdict"]).collect();
    assert_eq!(verdicts, ["ok", "ok", "ok", "failed"]);

    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/suspend";
    patch("crd/applications.sync.kuvryn.io", json!([{"op": "remove", "path": field}]));
    let narrowed = json!({"objectSelector": {"matchLabels": {"checked": "yes"}}});
    let binding = "validatingadmissionpolicybinding/revisions.sync.kuvryn.io";
    patch(binding, json!([{"op": "add", "path": "/spec/matchResources", "value": narrowed}]));
    run("doctor").has_row(&["FAILED", "CRDs", "Application.spec.suspend"]).has_row(&["FAILED", "Admission", "edited"]);
}
