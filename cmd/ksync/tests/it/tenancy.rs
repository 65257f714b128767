//! An Application learns and changes nothing that its service account could not, and holds up no other.

use crate::support::*;

#[test]
fn another_namespace_stays_unread_and_unchanged() {
    let (f, other) = (Fixture::new("tenant"), Fixture::without_controller("neighbour"));
    let labels = json!({keys::APPLICATION: "writer", keys::APPLICATION_NAMESPACE: f.ns.name()});
    other.ns.apply(&patched(&config_map("private", "neighbours-value"), json!({"metadata": {"labels": labels}})));
    let theirs = patched(&config_map("private", "mine"), json!({"metadata": {"namespace": other.ns.name()}}));
    let lookup = format!(
        r#"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: copy}}, data: {{{{ (lookup "v1" "ConfigMap" "{}" "private").data | toJson }}}} }}"#,
        other.ns
    );
    f.commit(
        "Reach out",
        &[
            ("writer/a.yaml", &theirs),
            ("reader/Chart.yaml", "{apiVersion: v2, name: reader, version: 1.0.0}"),
            ("reader/templates/a.yaml", &lookup),
        ],
    );
    let mut audit = f.cluster.audit();
    for app in ["writer", "reader"] {
        f.app(app, json!({"sync": {"automatic": true, "prune": true, "conflictPolicy": "adopt"}}));
        f.wait_reason(app, "Stalled", reason::FORBIDDEN);
    }
    let seen = json!(["applications", "revisions", "events", "configmaps"].map(|kind| f.ns.list(kind))).to_string();
    assert!(!seen.contains("neighbours-value"));
    assert_eq!(other.value("private"), "neighbours-value");
    let requests =
        audit.read().into_iter().filter(|request| request.user == "controller" && request.namespace == other.ns.name());
    let answers: Vec<_> = requests.map(|request| (request.impersonated_user, request.code)).collect();
    assert!(
        !answers.is_empty() && answers.iter().all(|answer| *answer == (Some(f.user_of("deployer")), 403)),
        "{answers:?}"
    );
}

#[test]
fn an_application_whose_requests_hang_holds_up_no_other() {
    let f = Fixture::without_controller("fair");
    let proxy = f.restart_controller_behind_proxy("");
    proxy.inject(&["/configmaps/hanging"], ksync_testkit::Fault::Silence);
    f.commit("Add", &[("slow/a.yaml", &config_map("hanging", "1"))]);
    f.app("slow", automatic());
    f.wait("a request hangs", || (proxy.hits() > 0).then_some(()).ok_or_else(String::new));
    f.deploy("quick", json!({}), &[("quick/a.yaml", &config_map("quick", "1"))]);
    assert_eq!(f.ns.get("configmap/hanging"), None);
}
