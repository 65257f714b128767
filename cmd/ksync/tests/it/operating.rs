//! The commands of a day's work: following, waiting, pausing, repairing and going back.

use crate::support::*;

fn settings(f: &Fixture, value: &str) -> String {
    f.commit(&format!("Set {value}"), &[("web/a.yaml", &config_map("settings", value))])
}

fn deployed(name: &str) -> (Fixture<'static>, String) {
    let f = Fixture::new(name);
    let commit = f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    (f, commit)
}

fn needs_secret() -> String {
    deployment_with("api", json!({}), json!({"envFrom": [{"secretRef": {"name": "db"}}]}))
}

#[test]
fn sync_ends_with_the_diagnosis_while_the_rollout_goes_on() {
    let f = Fixture::new("follow");
    let commit = f.commit("Add api", &[("web/a.yaml", &needs_secret())]);
    f.wait_fetched(&commit);
    f.app("web", json!({}));
    f.ksync("sync web --yes")
        .exits(1)
        .notes("(0/1 healthy)")
        .says("continues in the cluster")
        .says("└─ Secret/db  MissingSecret");
    f.ksync("sync web --timeout 1s").exits(1).says("is not Healthy after 1s");
    f.ksync("wait web --timeout 1s").exits(1).says("└─ Secret/db  MissingSecret");
    f.ns.apply(&secret("db", "hunter2"));
    f.ksync(&format!("wait web --commit {}", &commit[..7])).ok().says("web is Synced and Healthy");
}

#[test]
fn a_failed_rollout_is_reported_and_retry_tries_it_again() {
    let f = Fixture::new("retry");
    f.ns.apply(&config_map("exit", "1"));
    let hook = json!({"metadata": {"annotations": {keys::HOOK: "pre-sync"}}});
    let mut migration: Value = serde_saphyr::from_str(&job("migrate", "exit $value", hook)).unwrap();
    migration["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "exit"}}]);
    let commit =
        f.commit("Migrate", &[("web/job.json", &migration.to_string()), ("web/a.yaml", &config_map("settings", "1"))]);
    f.wait_fetched(&commit);
    f.app("web", json!({}));
    f.ksync("sync web --yes").exits(1).says("HookFailed").says("`ksync retry web");
    f.ksync(&format!("wait web --commit {commit}")).exits(1).says("will not become Ready by itself");
    f.ksync("history web").ok().has_row(&["Failed (HookFailed)", "admin"]);

    f.make_approver("alice");
    f.ksync_as("alice", "retry web").exits(1).notes("attempt 2").says("HookFailed");
    f.ns.apply(&config_map("exit", "0"));
    f.ksync_as("alice", "retry web").ok().notes("attempt 3").says("web is Healthy");
    assert_eq!(f.value("settings"), "1");
    f.ksync("retry web").exits(2).notes("nothing to retry");
}

#[test]
fn refresh_fetches_at_once_and_wait_sees_only_its_commit() {
    let (f, first) = deployed("refresh");
    f.ns.patch("repository/repo", &json!({"spec": {"pollInterval": "1h"}}));
    f.ksync("refresh web").ok().says(&format!("Synced and Healthy; git is at {}", &first[..8]));
    let second = settings(&f, "2");
    f.ksync(&format!("wait web --commit {second} --timeout 1s"))
        .exits(1)
        .says(&format!("sees the commit {}", &first[..8]));
    f.ksync("refresh web").ok().says(&second[..8]);
    f.ksync(&format!("wait web --commit {second}")).ok();
    assert_eq!(f.value("settings"), "2");
    f.ksync("repos").ok().has_row(&["repo", "Ready", &f.git.url(), &second[..8]]);
    assert_eq!(f.ksync("get web -o json").ok().json()["status"]["deployedRevision"], second);
    assert_eq!(f.ksync("apps -o json").ok().json()["items"][0]["metadata"]["name"], "web");
}

#[test]
fn a_suspended_application_takes_no_commit_and_no_request_until_it_is_resumed() {
    let (f, _) = deployed("suspend");
    f.ksync("suspend web").ok().says("web is suspended");
    f.ksync("suspend web").ok().says("already");
    f.wait_reason("web", "Ready", reason::SUSPENDED);
    let commit = settings(&f, "2");
    f.wait_fetched(&commit);
    for verb in ["sync", "rollback", "retry"] {
        f.ksync(&format!("{verb} web")).exits(2).notes(&format!("`ksync resume web -n {}`", f.ns));
    }
    f.ksync("refresh web").ok().says("OutOfSync and Suspended");
    assert_eq!(f.ksync("sync web --yes -o json").exits(2).json()["result"], "Suspended");
    f.ksync("plan web").ok().says("1 → 2").says("it is suspended");
    f.ksync("drift web").ok().says("No drift");
    f.wait_polls(2);
    assert_eq!(f.value("settings"), "1");
    f.ksync("resume web").ok().says("web is resumed");
    f.ksync(&format!("wait web --commit {commit}")).ok();
}

#[test]
fn drift_names_the_field_and_its_editor_and_sync_repairs_it_each_time() {
    let f = Fixture::new("drift-command");
    f.deploy("web", json!({}), &[("web/a.yaml", &(config_map("settings", "1") + &config_map("other", "1")))]);
    f.ksync("drift web").ok().says("No drift");
    for repairs in 1..=2 {
        f.kubectl(r#"patch configmap/settings -p {"data":{"value":"edited"}}"#).ok();
        f.ns.delete("configmap/other");
        f.wait_revision("web", "has drifted twice over", |revision| {
            revision.status.drift.as_ref().is_some_and(|drift| (drift.summary.create, drift.summary.update) == (1, 1))
        });
        f.ksync("drift web")
            .exits(1)
            .says("data.value, changed by kubectl-patch\n      live: edited\n      git:  1")
            .says("deleted ConfigMap/other");
        assert_eq!(f.ksync("drift web -o json").exits(1).json()["drift"]["summary"]["update"], 1);
        f.ksync("plan web").ok().says("Repair of drift").says("edited → 1");
        f.ksync("sync web --yes").ok();
        assert_eq!([f.value("settings"), f.value("other")], ["1", "1"]);
        assert_eq!(f.revisions("web")[0].status.repairs, repairs);
        f.ksync("drift web").ok();
    }
}

#[test]
fn rollback_goes_to_the_last_good_revision_or_to_the_one_named() {
    let (f, _) = deployed("rollback-command");
    f.make_approver("alice");
    f.ksync("rollback web").exits(2).notes("no earlier Healthy Revision");
    f.wait_ready("web", &settings(&f, "2"));
    let third = settings(&f, "3");
    f.wait_ready("web", &third);
    let names: Vec<_> = f.revisions("web").into_iter().map(|revision| revision.name).collect();
    f.ksync(&format!("rollback web --revision {}", names[2])).exits(2).notes("deploys already");

    f.ksync_as("alice", "rollback web").ok().says("web is Healthy").says("RolledBack");
    assert_eq!(f.value("settings"), "2");
    f.ksync("history web").ok().has_row(&[&names[2], "RolledBack"]).has_row(&[
        "Healthy",
        "alice",
        &format!("rollback to {}", names[1]),
    ]);
    f.ksync(&format!("wait web --commit {third}")).exits(1).says("RolledBack");
    f.ksync("sync web --yes").exits(1).says("held at a rollback");
    f.ksync(&format!("rollback web --revision {}", names[2])).ok();
    f.ksync(&format!("wait web --commit {third}")).ok();
    assert_eq!(f.value("settings"), "3");

    f.ksync(&format!("rollback web --revision {}", names[0])).ok();
    assert_eq!(f.value("settings"), "1");
}

#[test]
fn rollback_works_while_the_newest_commit_does_not_render() {
    let (f, _) = deployed("rollback-broken");
    f.wait_ready("web", &settings(&f, "2"));
    f.commit("Break", &[("web/a.yaml", "a: b: c")]);
    f.wait_reason("web", "Stalled", reason::INVALID_MANIFEST);
    f.ksync("rollback web").ok().says("web is Healthy").says("InvalidManifest");
    assert_eq!(f.value("settings"), "1");
}
