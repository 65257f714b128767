//! Timeouts, attempts, rollbacks and history.

use ksync_testkit::Cluster;

use crate::support::*;

/// Healthy only with `works`, or once the Secret `gate` exists.
fn web(works: bool) -> String {
    let object = json!({"spec": {"replicas": i32::from(!works)}});
    deployment_with("web", object, json!({"envFrom": [{"secretRef": {"name": "gate"}}]}))
}

fn impatient(failure_policy: Value) -> Value {
    json!({"health": {"timeout": "2s"}, "strategy": {"failurePolicy": failure_policy}})
}

#[test]
fn a_timed_out_rollout_uses_its_attempts_and_still_finishes_when_the_secret_appears() {
    let f = Fixture::new("timeout");
    f.deploy("web", json!({}), &[("web/a.yaml", &web(true))]);
    f.edit_app("web", impatient(json!({"maxAttempts": 2})));
    let after = annotated(&config_map("after", "1"), json!({keys::SYNC_WAVE: "1"}));
    let commit = f.commit("Need a Secret", &[("web/a.yaml", &(web(false) + &after))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::HEALTH_TIMEOUT), "ksync retry web");
    assert_eq!(f.wait_phase("web", &commit, Phase::Failed).status.attempts, 2);
    f.wait_reason("web", "Ready", reason::HEALTH_TIMEOUT);

    f.ns.apply(&secret("gate", "open"));
    f.wait_ready("web", &commit);
    let done = f.wait_phase("web", &commit, Phase::Healthy).status;
    assert_eq!((done.attempts, done.failure, f.value("after")), (2, None, "1".to_owned()));
}

#[test]
fn a_blocked_revision_waits_for_a_retry_or_another_service_account() {
    let f = Fixture::new("blocked");
    let rights = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    f.account("weak");
    let commit = f.commit("Add", &[("one/a.yaml", &config_map("one", "1")), ("two/a.yaml", &config_map("two", "1"))]);
    for app in ["one", "two"] {
        f.app(app, json!({"serviceAccountName": "weak", "sync": {"automatic": true}, "strategy": {"failurePolicy": {"maxAttempts": 1}}}));
        f.wait_reason(app, "Stalled", reason::FORBIDDEN);
    }
    f.grant("weak", rights);
    f.ksync("refresh one");
    assert_eq!(f.wait_phase("one", &commit, Phase::Failed).status.attempts, 1);
    assert_eq!(f.ns.get("configmap/one"), None);

    f.ksync("retry one").ok();
    f.edit_app("two", json!({"serviceAccountName": "deployer"}));
    f.wait_ready("one", &commit);
    f.wait_ready("two", &commit);
}

#[test]
fn a_new_commit_supersedes_a_stuck_rollout() {
    let f = Fixture::new("supersede");
    let stuck = f.commit("Break", &[("web/a.yaml", &web(false))]);
    f.app("web", automatic());
    f.wait_phase("web", &stuck, Phase::Observing);
    f.wait_reason("web", "Ready", "MissingSecret");
    f.wait_ready("web", &f.commit("Fix", &[("web/a.yaml", &web(true))]));
    f.ksync("history web").ok().has_row(&["Break", "Cancelled (MissingSecret)"]);
    assert_eq!(
        f.revisions("web").iter().map(|rev| rev.status.phase).collect::<Vec<_>>(),
        [Phase::Cancelled, Phase::Healthy]
    );
}

#[test]
fn the_failure_policy_rolls_back_and_holds_until_the_desired_state_changes() {
    let f = Fixture::new("auto-rollback");
    let good = f.deploy(
        "web",
        json!({"sync": {"prune": true, "selfHeal": true}}),
        &[("web/a.yaml", &(web(true) + &config_map("settings", "good")))],
    );
    // The rollback has the same limit, and a busy machine may take a while to stop the Pod.
    f.edit_app(
        "web",
        json!({"health": {"soak": "0s"}, "strategy": {"failurePolicy": {"action": "rollback", "timeout": "4s"}}}),
    );
    f.commit("Break", &[("web/a.yaml", &(web(false) + &config_map("settings", "bad") + &config_map("extra", "1")))]);
    assert_contains(&f.wait_reason("web", "Ready", reason::ROLLED_BACK), "by the failure policy after HealthTimeout");
    assert_eq!((f.value("settings"), f.ns.get("configmap/extra")), ("good".to_owned(), None));
    let phases = || f.revisions("web").iter().map(|rev| rev.status.phase).collect::<Vec<_>>();
    assert_eq!(phases(), [Phase::Healthy, Phase::RolledBack, Phase::Healthy]);

    f.restart_controller("");
    let unrelated = f.commit("Unrelated", &[("README", "text")]);
    let status =
        f.wait_app("web", "has seen the commit", |status| status.desired_revision.as_ref() == Some(&unrelated));
    assert_eq!((status.deployed_revision, status.sync.state, phases().len()), (Some(good), SyncState::OutOfSync, 3));
    f.ns.patch("configmap/settings", &json!({"data": {"value": "edited"}}));
    f.wait_value("settings", "good");

    f.wait_ready("web", &f.commit("Fix", &[("web/a.yaml", &(web(true) + &config_map("settings", "fixed")))]));
    assert_eq!(f.value("settings"), "fixed");
}

#[test]
fn reverting_in_git_ends_a_hold_and_the_same_change_can_be_pushed_again() {
    let f = Fixture::new("revert");
    let set = |value: &str| f.wait_ready("web", &f.commit(value, &[("web/a.yaml", &config_map("settings", value))]));
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    set("2");
    f.ksync("rollback web").ok();
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);
    assert_eq!(f.value("settings"), "1");
    set("1");
    set("2");
    assert_eq!(f.value("settings"), "2");
}

#[test]
fn the_history_limit_keeps_the_deployed_and_the_last_good_revision() {
    let f = Fixture::new("history");
    f.deploy("web", json!({"history": {"limit": 1}}), &[("web/a.yaml", &(web(true) + &config_map("settings", "0")))]);
    let good = f.commit("Good", &[("web/a.yaml", &web(true))]);
    f.wait_ready("web", &good);
    let deployed = f.commit("Break", &[("web/a.yaml", &web(false))]);
    f.wait_phase("web", &deployed, Phase::Observing);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    let mut newest = String::new();
    for value in ["1", "2"] {
        newest = f.commit("Wait", &[("web/b.yaml", &config_map("settings", value))]);
        f.wait_phase("web", &newest, Phase::AwaitingApproval);
    }
    let commits: Vec<_> = f.revisions("web").into_iter().filter_map(|rev| rev.spec.source.revision).collect();
    assert_eq!(commits, [good, deployed, newest]);
}

#[test]
fn an_api_outage_uses_up_no_attempt() {
    let cluster = Cluster::start().unwrap();
    let f = Fixture::on(&cluster, "outage");
    let commit = f.commit("Add", &[("web/a.yaml", &web(false))]);
    f.app("web", json!({"sync": {"automatic": true}, "strategy": {"failurePolicy": {"maxAttempts": 3}}}));
    f.wait_phase("web", &commit, Phase::Observing);
    cluster.stop_api_server();
    f.wait("the controller has noticed", || {
        f.controller_log().contains("cannot reach").then_some(()).ok_or_else(String::new)
    });
    cluster.start_api_server();
    f.ns.apply(&secret("gate", "open"));
    f.wait_ready("web", &commit);
    assert_eq!(f.wait_phase("web", &commit, Phase::Healthy).status.attempts, 1);
}
