//! A rollback goes to something that worked, shows its plan, and is not undone unseen.

use crate::support::*;

/// A release whose container runs until [`crash`], and never again after that.
fn release(version: &str) -> String {
    let script = "until [ -e /state/crash ]; do sleep 0.2; done; exit 1";
    let container = json!({
        "command": ["sh", "-c", script], "env": [{"name": "VERSION", "value": version}],
        "volumeMounts": [{"name": "state", "mountPath": "/state"}],
    });
    let pod = json!({"volumes": [{"name": "state", "emptyDir": {}}]});
    deployment_with("web", json!({"spec": {"template": {"spec": pod}}}), container) + &config_map("version", version)
}

fn crash(f: &Fixture, version: &str) {
    let pods = f.ns.list("pods");
    let pod = pods.iter().find(|pod| pod["spec"]["containers"][0]["env"][0]["value"] == version).unwrap();
    f.kubectl(&format!("exec {} -- touch /state/crash", pod["metadata"]["name"].as_str().unwrap()));
}

#[test]
fn a_release_that_crashes_later_is_marked_and_is_no_default_target() {
    let f = Fixture::new("late-crash");
    f.deploy("web", json!({}), &[("web/app.yaml", &release("1"))]);
    f.update("web", &release("2"));
    crash(&f, "2");
    let marked = f.wait_revision("web", "is marked", |revision| revision.status.failed_after_rollout.is_some());
    f.update("web", &release("3"));
    f.ksync("history web").ok().has_row(&[&marked.name, "Healthy, then failed"]);
    f.ksync(&format!("rollback web --revision {} --dry-run", marked.name)).ok().notes("failed after its rollout");
    f.ksync("rollback web").ok();
    assert_eq!(f.value("version"), "1");
}

#[test]
fn one_crash_soon_after_the_rollout_is_enough_for_the_mark() {
    let f = Fixture::new("one-crash");
    f.deploy("web", json!({}), &[("web/app.yaml", &release("1").replace("exit 1", "rm /state/crash; exit 1"))]);
    // The kubelet's times are whole seconds.
    let ended = f.revisions("web")[0].status.completed_at.unwrap();
    f.wait("a second has passed", || {
        (ksync_api::Time::now().since(ended).as_secs() > 0).then_some(()).ok_or_else(String::new)
    });
    crash(&f, "1");
    f.wait_revision("web", "is marked", |revision| revision.status.failed_after_rollout.is_some());
    f.ksync("get web").says("Healthy, then failed");
}

#[test]
fn a_crash_within_the_default_soak_triggers_the_failure_policy() {
    let f = Fixture::new("soak");
    let policy = json!({"sync": {"prune": true}, "strategy": {"failurePolicy": {"action": "rollback"}}});
    f.deploy("web", policy, &[("web/app.yaml", &(release("1") + &config_map("old", "1")))]);
    let old = f.uid("configmap/old");
    // Neither is a reason for the crash.
    f.kubectl("label configmap/version team=shop").ok();
    f.kubectl("annotate deployment/web owner=alice").ok();
    f.commit("Change", &[("web/app.yaml", &release("2"))]);
    f.wait_revision("web", "soaks", |revision| revision.status.progress.iter().any(|own| own.soaking_since.is_some()));
    crash(&f, "2");
    assert_contains(&f.wait_reason("web", "Ready", reason::ROLLED_BACK), "by the failure policy after SoakFailed");
    assert_eq!((f.value("version"), f.uid("configmap/old")), ("1".to_owned(), old));

    f.edit_app("web", json!({"health": {"soak": "1s"}}));
    f.wait_phase("web", &f.commit("Fix", &[("web/app.yaml", &release("3"))]), Phase::AwaitingApproval);
    f.ksync("sync web --yes").ok();
    assert_eq!(f.ns.get("configmap/old"), None);
}

#[test]
fn a_failure_of_a_dependency_is_not_held_against_a_release() {
    let f = Fixture::new("excused");
    f.deploy("db", json!({}), &[("db/app.yaml", &deployment("db"))]);
    f.deploy("web", json!({"dependsOn": [{"name": "db"}]}), &[("web/app.yaml", &release("1"))]);
    f.ns.delete("deployment/db");
    f.wait_app("db", "is Degraded", |status| status.health.state == HealthState::Degraded);
    crash(&f, "1");
    let excused = f.wait_revision("web", "is excused", |revision| revision.status.excused);
    assert_eq!(excused.status.failed_after_rollout, None);
}

#[test]
fn a_rollback_shows_its_plan_and_asks() {
    let f = Fixture::new("rollback-plan");
    let files = |value| config_map("a", value) + &secret("b", &format!("password-{value}"));
    f.deploy("web", json!({}), &[("web/app.yaml", &files("one"))]);
    f.update("web", &files("two"));
    f.ksync("rollback web --dry-run").ok().says("two → one").says("secret value changes").never_says("password-");
    assert_eq!(f.ksync("rollback web --dry-run -o json").ok().json()["plan"]["summary"]["update"], 2);
    f.update("web", &(config_map("a", "three") + &secret("b", "password-two")));
    for (answer, code, value) in [("n", 1, "three"), ("y", 0, "two")] {
        let terminal = f.on_terminal("admin", "rollback web");
        terminal.wait_for("Roll back?");
        terminal.answer(answer).exits(code).says("three → two");
        assert_eq!(f.value("a"), value);
    }
    assert_eq!(f.revisions("web").len(), 4);
}

#[test]
fn what_was_rolled_back_returns_only_when_someone_says_so() {
    let f = Fixture::new("brought-back");
    let files = |a, b| config_map("a", a) + &config_map("b", b);
    f.deploy("web", json!({}), &[("web/app.yaml", &files("good", "1"))]);
    let bad = f.update("web", &files("bad", "1"));
    let held = f.revisions("web").pop().unwrap().name;
    f.ksync("rollback web").ok().says(&format!("--revision {held}"));
    f.ksync(&format!("rollback web --revision {held}")).ok();
    f.wait_ready("web", &bad);

    f.ksync("rollback web").ok();
    f.git.write("web/app.yaml", files("bad", "2"));
    f.ksync(&format!("plan web --local {}", f.git.path().display())).ok().says("brings back");
    f.wait_phase("web", &f.git.commit("Change b"), Phase::AwaitingApproval);
    f.ksync("plan web").ok().says("brings back").says("good → bad");
    assert_eq!(f.value("a"), "good");
    f.update("web", &files("fixed", "2"));
}
