//! Everything is done as the Application's service account.

use crate::support::*;

#[test]
fn objects_are_read_tried_and_written_only_as_the_service_account() {
    let f = Fixture::new("identity");
    let mut audit = f.writes();
    f.deploy("web", json!({}), &[("web/a.yaml", &(deployment("api") + &secret("token", "hunter2")))]);
    let mut requests = audit.requests();
    requests
        .retain(|request| request.group != ksync_api::GROUP && !(request.resource == "events" && request.is_write()));
    // The controller's own watches, and the lists that start them, only wake it.
    requests.retain(|request| request.impersonated_user.is_some() || !matches!(&*request.verb, "list" | "watch"));
    assert!(requests.iter().any(|request| request.dry_run) && requests.iter().any(|request| request.is_write()));
    requests.retain(|request| request.impersonated_user != Some(f.user_of("deployer")));
    assert_eq!(requests, []);
}

#[test]
fn with_no_service_account_nothing_is_applied_until_the_controller_has_a_default() {
    let f = Fixture::new("no-account");
    let commit = f.commit("Add web", &[("web/a.yaml", &config_map("settings", "1"))]);
    f.app("web", json!({"serviceAccountName": null, "sync": {"automatic": true}}));
    assert_contains(&f.wait_reason("web", "Ready", reason::SERVICE_ACCOUNT_REQUIRED), "serviceAccountName");
    f.ksync("sync web --yes").exits(1).says("ServiceAccountRequired");
    assert_eq!(f.value("settings"), "");

    f.restart_controller("--default-service-account deployer");
    assert_eq!(f.wait_ready("web", &commit).service_account_name.as_deref(), Some("deployer"));
}

#[test]
fn a_denial_names_the_verb_and_the_resource_and_clears_once_granted() {
    let f = Fixture::new("denied");
    f.account("reader");
    let rules = |verbs: &[&str]| json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]);
    f.grant("reader", rules(&["get", "list"]));
    let commit = f.commit("Add web", &[("web/a.yaml", &config_map("settings", "1"))]);
    f.app("web", json!({"serviceAccountName": "reader", "sync": {"automatic": true}}));
    let message = f.wait_reason("web", "Ready", reason::FORBIDDEN);
    ["reader", "patch", "configmaps"].iter().for_each(|word| assert_contains(&message, word));
    f.ksync("plan web").exits(1).has_row(&["Forbidden", "patch", "configmaps"]);

    f.grant("reader", rules(&["create", "patch"]));
    f.ksync("refresh web").ok();
    f.wait_ready("web", &commit);
}

#[test]
fn nothing_is_done_as_a_service_account_that_was_deleted() {
    let f = Fixture::new("deleted-account");
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/a.yaml", &config_map("settings", "1"))]);
    f.ns.delete("serviceaccount/deployer");
    assert_contains(&f.wait_reason("web", "Stalled", reason::SERVICE_ACCOUNT_NOT_FOUND), "deployer does not exist");
    let mut audit = f.writes();
    let commit = f.commit("Change", &[("web/a.yaml", &config_map("settings", "2"))]);
    f.wait_fetched(&commit);
    f.ksync("refresh web");
    assert!(audit.requests().iter().all(|request| request.impersonated_user.is_none()));
    f.account("deployer");
    f.wait_ready("web", &commit);
}
