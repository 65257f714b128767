//! An edit by hand is seen, locks nothing, and can be brought into git.

use crate::support::*;

fn web(level: &str, version: &str) -> String {
    let env = json!([{"name": "LEVEL", "value": level}, {"name": "VERSION", "value": version}]);
    deployment_with("web", json!({"spec": {"replicas": 0}}), json!({"env": env}))
}

fn env(f: &Fixture) -> String {
    f.kubectl("get deployment/web -o jsonpath={.spec.template.spec.containers[0].env[*].value}").ok().stdout
}

fn wait_drift(f: &Fixture, field: &str) {
    f.wait_revision("web", "has drifted", |revision| json!(revision.status.drift).to_string().contains(field));
}

#[test]
fn an_approver_forces_one_sync_and_one_rollback() {
    let f = Fixture::new("force");
    f.make_approver("alice");
    f.deploy("web", json!({}), &[("web/app.yaml", &web("info", "1"))]);
    f.kubectl("set env deployment/web LEVEL=debug").ok();
    f.wait_phase("web", &f.commit("Release", &[("web/app.yaml", &web("warn", "2"))]), Phase::Failed);
    f.ksync_as("alice", "sync web --yes").exits(1).says("kubectl-set").says("--force");
    f.ksync_as("alice", "sync web --force --yes")
        .ok()
        .notes("ksync takes it over")
        .notes("with force")
        .never_says("Conflict");
    assert_eq!(env(&f), "warn 2");

    f.kubectl("set env deployment/web LEVEL=debug").ok();
    f.ksync_as("alice", "rollback web --dry-run").exits(1).says("--force");
    f.ksync_as("alice", "rollback web").exits(1).says("ksync rollback web --force");
    f.ksync_as("alice", "rollback web --force").ok();
    assert_eq!(env(&f), "info 1");

    f.update("web", &web("error", "3"));
    f.kubectl("set env deployment/web LEVEL=debug").ok();
    f.ksync_as("alice", "rollback web --force").ok();
    assert_eq!(env(&f), "info 1");
    f.ksync("audit").ok().has_row(&["ForcedSync", "alice", "Release"]).has_row(&["ForcedRollback", "alice"]);

    f.kubectl("set env deployment/web LEVEL=debug").ok();
    f.commit("Again", &[("web/app.yaml", &web("fatal", "4"))]);
    f.wait_reason("web", "Stalled", reason::CONFLICT);
}

#[test]
fn a_hotfix_between_two_waves_can_be_forced() {
    let f = Fixture::new("force-midway");
    let later = |level, version| annotated(&web(level, version), json!({keys::SYNC_WAVE: "1"}));
    f.deploy("web", json!({}), &[("web/app.yaml", &later("info", "1"))]);
    let gate = deployment_with("gate", json!({}), json!({"envFrom": [{"secretRef": {"name": "gate"}}]}));
    f.commit("Release", &[("web/app.yaml", &(gate + &later("warn", "2")))]);
    f.wait_object("deployment/gate", "exists", |_| true);
    f.kubectl("set env deployment/web LEVEL=debug").ok();
    f.ns.apply(&secret("gate", "open"));
    f.wait_reason("web", "Ready", reason::CONFLICT);
    f.ksync("sync web --force --yes").ok();
    assert_eq!(env(&f), "warn 2");
}

#[test]
fn what_a_person_adds_is_drift_and_goes_only_with_an_approval() {
    let f = Fixture::new("additions");
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/app.yaml", &web("info", "1"))]);
    f.kubectl("rollout restart deployment/web").ok();
    f.kubectl(r#"patch deployment/web --field-manager=injector -p {"metadata":{"labels":{"mesh":"on"}}}"#).ok();
    f.ksync("refresh web").ok().says("Synced");

    f.kubectl("set env deployment/web DEBUG_BYPASS_AUTH=yes LEVEL=debug").ok();
    f.wait_event("web", reason::DRIFT_REPAIRED);
    f.ksync("refresh web").ok().says("Drifted");
    f.ksync("drift web")
        .exits(1)
        .says("DEBUG_BYPASS_AUTH")
        .says("kubectl-set")
        .never_says("mesh")
        .never_says("restartedAt");
    assert_eq!(env(&f), "info 1 yes");
    f.ksync("sync web --yes").ok();
    assert_eq!(env(&f), "info 1");
    assert_contains(&f.ns.get("deployment/web").unwrap().to_string(), "restartedAt");
}

#[test]
fn drift_as_a_patch_brings_the_hotfix_into_git() {
    let f = Fixture::new("hotfix-patch");
    f.deploy("web", json!({}), &[("web/my app.yaml", &(web("info", "1") + &secret("db", "old-password")))]);
    f.kubectl("set env deployment/web LEVEL=debug RETRIES=3").ok();
    f.kubectl(r#"patch secret/db -p {"stringData":{"value":"new-password"}}"#).ok();
    wait_drift(&f, "Secret");
    wait_drift(&f, "RETRIES");
    let run = f.ksync("drift web -o patch").exits(1).notes("not in the patch: Secret/db").never_says("new-password");
    let patch = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&patch, &run.stdout).unwrap();
    f.git.git(["apply", patch.path().to_str().unwrap()]);
    f.ns.delete("secret/db");
    f.wait_ready("web", &f.git.commit("Keep the hotfix"));
    assert_eq!(env(&f), "debug 1 3");
    f.ksync("drift web").ok();

    f.kubectl("set env deployment/web LEVEL-").ok();
    wait_drift(&f, "LEVEL");
    f.ksync("drift web -o patch").exits(1).notes("its list item has been removed").never_says("@@");
}
