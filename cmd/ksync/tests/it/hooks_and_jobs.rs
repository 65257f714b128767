//! A migration is not cut short, not run again by a rollback, and not taken for a success that nobody saw.

use crate::support::*;

fn hook(script: &str) -> String {
    job("migrate", script, json!({"metadata": {"annotations": {keys::HOOK: "pre-sync"}}}))
}

#[test]
fn a_new_commit_waits_for_a_running_hook_until_a_person_cancels_it() {
    let f = Fixture::new("hook-running");
    f.commit("Add", &[("web/hook.yaml", &hook("sleep 86400")), ("web/a.yaml", &config_map("a", "1"))]);
    f.app("web", automatic());
    let uid = f.wait_object("job/migrate", "runs", |job| job["status"]["ready"] == 1)["metadata"]["uid"].take();
    let commit = f.commit("Change", &[("web/hook.yaml", &hook("true"))]);
    let message = f.wait_reason("web", "Reconciling", reason::HOOK_RUNNING);
    f.restart_with_empty_cache("");
    f.ksync("plan web").ok().says("Job/migrate");
    f.wait_polls(2);
    let job = f.ns.get("job/migrate").unwrap();
    assert!(job["metadata"]["uid"] == uid && job["metadata"]["deletionTimestamp"].is_null());

    f.kubectl(message.split('`').nth(1).unwrap().trim_start_matches("kubectl ")).ok();
    f.wait_ready("web", &commit);
}

#[test]
fn a_hook_that_cannot_start_or_has_timed_out_holds_no_fix() {
    let f = Fixture::new("hook-stuck");
    let unstartable = hook("true").replace("busybox:1.36", "Not A Name");
    f.commit(
        "Add",
        &[("broken/hook.yaml", &unstartable), ("slow/hook.yaml", &hook("sleep 86400").replace("migrate", "slow"))],
    );
    f.app("broken", json!({"sync": {"automatic": true}, "health": {"timeout": "1h"}}));
    f.app("slow", json!({"sync": {"automatic": true}, "health": {"timeout": "8s"}}));
    ["job/migrate", "job/slow"].into_iter().for_each(|job| drop(f.wait_object(job, "exists", |_| true)));
    let commit =
        f.commit("Fix", &[("broken/hook.yaml", &config_map("a", "1")), ("slow/hook.yaml", &config_map("b", "1"))]);
    ["broken", "slow"].into_iter().for_each(|name| drop(f.wait_ready(name, &commit)));
}

#[test]
fn a_rollback_runs_only_rollback_hooks_unless_it_is_asked_for_more() {
    let f = Fixture::new("rollback-hooks");
    let files = |value| {
        let hook = |name, annotations| annotated(&config_map(name, value), annotations);
        let helm = |name| hook(name, json!({"helm.sh/hook": name}));
        config_map("a", value)
            + &hook("sync", json!({keys::HOOK: "pre-sync"}))
            + &helm("pre-upgrade")
            + &helm("pre-rollback")
    };
    f.deploy("web", json!({}), &[("web/a.yaml", &files("1"))]);
    for value in ["2", "3"] {
        f.wait_ready("web", &f.commit("Change", &[("web/a.yaml", &files(value))]));
    }
    let values = || ["a", "sync", "pre-upgrade", "pre-rollback"].map(|name| f.value(name));
    f.ksync("rollback web").ok();
    assert_eq!(values(), ["2", "3", "3", "2"]);
    f.ksync(&format!("rollback web --run-hooks --revision {}", f.revisions("web")[0].name)).ok();
    assert_eq!(values(), ["1"; 4]);
}

#[test]
fn a_job_with_a_ttl_stays_until_its_result_is_seen_and_one_that_vanishes_is_no_success() {
    let f = Fixture::new("job-ttl");
    for name in ["fails", "vanishes"] {
        let container = json!({"name": "main", "image": "busybox:1.36", "command": ["false"], "envFrom": [{"configMapRef": {"name": "open"}}]});
        let gated = job(
            name,
            "",
            json!({"spec": {"ttlSecondsAfterFinished": 0, "template": {"spec": {"containers": [container]}}}}),
        );
        let later = annotated(&config_map(name, "1"), json!({keys::SYNC_WAVE: "1"}));
        f.commit("Add", &[(&format!("{name}/a.yaml"), &(gated + &later))]);
        f.app(name, automatic());
        f.wait_revision(name, "waits for its Job", |one| {
            one.status.progress.iter().any(|progress| progress.applied == 1)
        });
    }
    f.stop_controller();
    f.ns.delete("job/vanishes");
    f.ns.apply(&config_map("open", "1"));
    f.wait_object("job/fails", "has failed", |job| job["status"]["conditions"].to_string().contains(r#""Failed""#));
    f.restart_with_empty_cache("");
    f.wait_reason("fails", "Stalled", "JobFailed");
    f.wait_reason("vanishes", "Stalled", reason::JOB_RESULT_UNKNOWN);
    f.wait_gone("job/fails");
    f.wait_polls(2);
    assert_eq!([f.value("fails"), f.value("vanishes")], ["", ""]);
}
