//! Applications that a Repository makes from `.ksync.yaml` files.

use crate::support::*;

fn allow(f: &Fixture, spec: Value) {
    f.ns.patch("repository/repo", &json!({"spec": spec}));
}

fn entry(name: &str, rest: &str) -> String {
    format!("- metadata: {{name: {name}}}\n  spec:\n    source: {{path: {name}}}\n{rest}")
}

fn list(entries: &[String]) -> String {
    format!("applications:\n{}", entries.concat())
}

#[track_caller]
fn wait_failure(f: &Fixture, wanted: &str) {
    f.wait_repository("repo", &format!("says {wanted:?}"), |status| {
        status.conditions.iter().any(|ready| !ready.is_true() && ready.message.contains(wanted))
    });
}

#[test]
fn applications_are_created_updated_and_removed_with_their_files() {
    let f = Fixture::new("discover");
    let single =
        "apiVersion: sync.kuvryn.io/v1alpha1\nkind: Application\nmetadata: {name: db}\nspec: {source: {path: db}}";
    let commit = f.commit(
        "Add",
        &[
            (".ksync.yaml", &list(&[entry("web", "    sync: {automatic: true}\n")])),
            ("db/.ksync.yaml", single),
            ("web/a.yaml", &config_map("web", "1")),
            ("db/a.yaml", &config_map("db", "1")),
        ],
    );
    allow(
        &f,
        json!({
            "applicationConfigPaths": [".ksync.yaml", "db/.ksync.yaml"],
            "applicationServiceAccountName": "deployer",
            "applicationPolicy": {"allowAutomatic": true},
        }),
    );
    f.wait_ready("web", &commit);
    f.wait_phase("db", &commit, Phase::AwaitingApproval);
    let db = f.ns.get("application/db").unwrap();
    assert_eq!(db["metadata"]["annotations"][keys::DISCOVERED_FROM], "db/.ksync.yaml");
    assert_eq!(
        (&db["metadata"]["labels"][keys::REPOSITORY], &db["spec"]["serviceAccountName"]),
        (&json!("repo"), &json!("deployer"))
    );

    f.wait_event("db", reason::AWAITING_APPROVAL);
    let mut writes = f.writes();
    f.restart_controller("");
    f.wait_polls(3);
    assert_eq!(format!("{:?}", writes.read()), "[]");

    f.commit("Update", &[(".ksync.yaml", &list(&[entry("web", "    history: {limit: 3}\n")]))]);
    let web = f.wait_object("application/web", "is updated", |web| web["spec"]["history"]["limit"] == 3);
    assert_eq!(web["spec"]["sync"], Value::Null);

    f.app("by-hand", json!({}));
    f.commit("Remove", &[(".ksync.yaml", "applications: []")]);
    f.wait_gone("application/web");
    assert!(f.ns.get("application/db").is_some() && f.ns.get("application/by-hand").is_some());
}

#[test]
fn a_faulty_file_is_named_and_removes_nothing() {
    let f = Fixture::new("faulty-config");
    let both = list(&[entry("web", ""), entry("db", "")]);
    f.commit("Add", &[(".ksync.yaml", &both)]);
    f.wait_object("application/db", "exists", |_| true);
    f.app("by-hand", json!({}));
    for (text, wanted) in [
        ("applications:\n- metadata: {name: web\n".to_owned(), ".ksync.yaml:"),
        (list(&[entry("web", "    snyc: {}\n")]), ".ksync.yaml:5: spec.snyc is an unknown field"),
        (String::new(), "the file is empty"),
        (list(&[entry("web", ""), entry("renamed", "    sync: {prune: true}\n")]), "allowPrune"),
        (both.clone() + &entry("web", ""), "defined twice, in .ksync.yaml:2 and in .ksync.yaml:8"),
        (both.clone() + &entry("by-hand", ""), "this Repository did not create it"),
    ] {
        f.commit("Break", &[(".ksync.yaml", &text)]);
        wait_failure(&f, wanted);
        assert_eq!(f.ns.list("applications").len(), 3);
    }
    f.git.remove(".ksync.yaml").commit("Lose the file");
    wait_failure(&f, ".ksync.yaml is gone");
    for (path, wanted) in [
        ("/.ksync.yaml", "must be relative"),
        ("apps.yaml", "must be a file named"),
        ("../.ksync.yaml", "must stay inside"),
        ("gone/.ksync.yaml", "is not in the repository"),
    ] {
        allow(&f, json!({"applicationConfigPaths": [path]}));
        wait_failure(&f, wanted);
        assert_eq!(f.ns.list("applications").len(), 3);
    }
}

#[test]
fn git_gets_only_what_the_repository_allows() {
    let f = Fixture::new("policy");
    f.commit("Choose", &[(".ksync.yaml", &list(&[entry("web", "    serviceAccountName: deployer\n")]))]);
    wait_failure(&f, "spec.serviceAccountName cannot be chosen from git");
    f.commit("Automate", &[(".ksync.yaml", &list(&[entry("web", "    sync: {automatic: true}\n")]))]);
    wait_failure(&f, ":5: spec.sync.automatic is not allowed. Remove it, or set spec.applicationPolicy.allowAutomatic");
    assert_eq!(f.ns.get("application/web"), None);

    allow(&f, json!({"applicationPolicy": {"allowAutomatic": true}}));
    f.wait_object("application/web", "is automatic", |web| web["spec"]["sync"]["automatic"] == true);
    allow(&f, json!({"applicationPolicy": null}));
    f.wait_object("application/web", "is manual again", |web| web["spec"]["sync"]["automatic"].is_null());
}

#[test]
fn a_commit_is_deployed_although_the_poll_that_fetched_it_ends_early() {
    let f = Fixture::without_controller("cut-short");
    let proxy = f.restart_controller_behind_proxy("");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("web", "1"))]);
    f.wait_event("web", reason::HEALTHY);
    f.wait_polls(2);
    proxy.inject(&["/applications?", "labelSelector"], ksync_testkit::Fault::Refuse(503, "the server is busy"));
    f.commit("Change", &[(".ksync.yaml", "applications: []"), ("web/a.yaml", &config_map("web", "2"))]);
    f.wait_value("web", "2");
    assert!(proxy.hits() > 0);
}
