//! Failure hooks and delete hooks.

use crate::support::*;

fn argo(name: &str, script: &str, event: &str) -> String {
    job(name, script, json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": event}}}))
}

#[test]
fn a_failure_hook_is_in_the_plan_and_runs_once_before_the_rollback() {
    let f = Fixture::new("sync-fail");
    let files = |value, script| {
        config_map("a", value) + &argo("check", script, "PostSync") + &argo("alert", "true", "SyncFail")
    };
    let policy = json!({"strategy": {"failurePolicy": {"action": "rollback"}}});
    f.deploy("web", policy, &[("web/app.yaml", &files("1", "true"))]);
    let first = f.revisions("web").remove(0).name;
    f.ksync(&format!("plan web --revision {first}")).ok().has_row(&["Job/alert", "only after a failed rollout"]);
    assert!(f.ns.get("job/alert").is_none());
    let mut writes = f.writes();
    f.commit("Break", &[("web/app.yaml", &files("2", "false"))]);
    f.wait_object("job/alert", "exists", |_| true);
    f.restart_with_empty_cache("");
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);
    let writes = writes.managed();
    assert_eq!(writes.iter().filter(|write| *write == "patch jobs/alert").count(), 1);
    assert_eq!(
        (writes.last().unwrap().as_str(), &f.ns.get("job/alert").unwrap()["status"]["succeeded"]),
        ("patch configmaps/a", &json!(1))
    );
}

#[test]
fn delete_hooks_run_around_the_deletion_and_a_failed_one_holds_it() {
    let f = Fixture::new("delete-hooks");
    let after = json!({"helm.sh/hook": "post-delete", "helm.sh/hook-delete-policy": "hook-succeeded"});
    let before = argo("before", "test $value = go", "PreDelete")
        .replace("command:", "envFrom: [{configMapRef: {name: gate}}]\n        command:");
    let files = config_map("a", "1") + &before + &job("after", "true", json!({"metadata": {"annotations": after}}));
    f.ns.apply(&config_map("gate", "stop"));
    f.deploy("web", json!({"deletionPolicy": "DeleteManagedResources"}), &[("web/app.yaml", &files)]);
    f.deploy(
        "orphan",
        json!({}),
        &[("orphan/app.yaml", &(config_map("b", "1") + &argo("never", "true", "PreDelete")))],
    );
    let mut writes = f.writes();
    f.kubectl("delete application web orphan --wait=false").ok();
    f.wait_app("web", "says that the hook has failed", |status| {
        status.conditions.iter().any(|one| one.message.contains("Job/before has failed"))
    });
    assert_eq!(f.value("a"), "1");
    f.ns.apply(&config_map("gate", "go"));
    f.kubectl("delete job before").ok();
    f.wait_gone("application/web");
    let expected = [
        "patch jobs/before",
        "patch jobs/before",
        "delete jobs/before",
        "delete configmaps/a",
        "patch jobs/after",
        "delete jobs/after",
    ];
    assert_eq!(writes.managed(), expected);
}
