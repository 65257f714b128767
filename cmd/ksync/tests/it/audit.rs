//! The audit trail.

use crate::support::*;

#[test]
fn the_trail_says_who_did_what_and_outlives_its_application() {
    let f = Fixture::with_flags("audit", "--log-format json");
    f.make_approver("alice");
    let subject = "=HYPERLINK(\"http://localhost\"), and more";
    let first = f.commit(subject, &[("web/app.yaml", &config_map("a", "1"))]);
    f.app("web", json!({"sync": {"selfHeal": true}}));
    let digest = f.wait_phase("web", &first, Phase::AwaitingApproval).plan().digest.clone();
    f.ksync_as("alice", "sync web --yes").ok().never_says("Review and approve");
    f.ns.delete("configmap/a");
    f.wait_event("web", reason::DRIFT_REPAIRED);
    f.ksync("suspend web").ok();
    f.wait_reason("web", "Ready", reason::SUSPENDED);
    f.ksync("resume web").ok();
    f.wait_ready("web", &first);
    f.edit_app("web", automatic());
    f.update("web", &config_map("a", "2"));
    f.ksync_as("alice", "rollback web").ok();
    f.ns.delete("application/web");

    let entries = f.ksync("audit --since 1d -o json").ok().json()["items"].take();
    let line = |entry: &Value| {
        ["action", "user", "outcome"].map(|key| entry[key].as_str().unwrap_or_default()).join(" ").trim().to_owned()
    };
    let lines: Vec<_> = entries.as_array().unwrap().iter().map(line).collect();
    let wanted = [
        "Sync alice Healthy",
        "DriftRepair",
        "Suspend admin",
        "Resume admin",
        "Sync  RolledBack",
        "Rollback alice Healthy",
    ];
    assert_eq!(lines, wanted);
    assert_eq!((&entries[0]["commit"], &entries[0]["digest"]), (&json!(first), &json!(digest)));
    assert_eq!(entries[0]["author"], f.git.git(["log", "-1", "--format=%an"]).trim());

    let log = f.controller_log();
    let logged = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|entry| entry["message"] == "audit");
    let logged: Vec<_> = logged.map(|entry| line(&entry)).collect();
    assert!(wanted.iter().all(|line| logged.iter().filter(|one| one == line).count() == 1), "{logged:?}");

    f.ksync("audit -o csv")
        .ok()
        .says("\"time\",\"namespace\",")
        .says(r#","'=HYPERLINK(""http://localhost""), and more","#);
    f.ksync("audit web -A").ok().has_row(&[f.ns.name(), "Rollback", "alice"]);
    assert_eq!(f.ksync("audit --since 2999-01-01 -o json").ok().json()["items"], json!([]));
    f.ksync("audit --since yesterday").exits(2).notes("such as 24h");
}
