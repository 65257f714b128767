//! Secret values go to the API server, and nowhere else.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const CANARIES: [&str; 6] =
    ["canary-first", "canary-second", "canary-edited", "canary-values", "canary-not-base64!", "7654321098"];

#[test]
fn no_planted_value_shows_in_a_status_an_event_the_log_or_the_command_line() {
    let f = Fixture::new("canary");
    let mut shown = String::new();
    let mut look = |app: &str| {
        for command in ["get", "plan", "drift", "history", "diagnose", "graph"] {
            let run = f.ksync(&format!("{command} {app}"));
            shown += &(run.stdout + &run.stderr);
        }
        shown +=
            &json!(["applications", "revisions", "repositories", "events"].map(|kind| f.ns.list(kind))).to_string();
    };

    f.deploy("web", json!({}), &[("web/a.yaml", &secret("token", "canary-first"))]);
    f.wait_ready("web", &f.commit("Rotate", &[("web/a.yaml", &secret("token", "canary-second"))]));
    f.ns.patch("secret/token", &json!({"stringData": {"value": "canary-edited"}}));
    f.wait_reason("web", "Ready", reason::DRIFTED);
    look("web");
    for (fields, reason) in [
        (json!({"stringData": {"value": 7_654_321_098_u64}}), reason::INVALID_MANIFEST),
        (json!({"stringData": null, "data": {"value": 7_654_321_098_u64}}), reason::APPLY_REFUSED),
        (json!({"stringData": null, "data": {"value": "canary-not-base64!"}}), reason::APPLY_REFUSED),
    ] {
        let commit = f.commit("Break", &[("web/a.yaml", &patched(&secret("other", ""), fields))]);
        f.wait_app("web", "has seen the commit", |status| status.desired_revision.as_ref() == Some(&commit));
        f.wait_reason("web", "Stalled", reason);
        look("web");
    }

    f.ns.apply(&secret("values", "password: canary-values"));
    let helm =
        json!({"source": {"render": {"helm": {"valuesFrom": [{"kind": "Secret", "name": "values", "key": "value"}]}}}});
    let template =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {url: 'db://{{ .Values.password }}@host'}}";
    f.deploy(
        "chart",
        helm,
        &[("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"), ("chart/templates/a.yaml", template)],
    );
    f.commit("Fail", &[("chart/templates/b.yaml", "{{ fail .Values.password }}")]);
    f.wait_reason("chart", "Stalled", reason::RENDER_FAILED);
    look("chart");

    shown += &f.controller_log();
    assert_contains(&shown, "[redacted]");
    for spelling in CANARIES.into_iter().flat_map(|canary| [canary.to_owned(), BASE64_STANDARD.encode(canary)]) {
        let found = shown.find(&spelling).map(|at| &shown[shown.floor_char_boundary(at.saturating_sub(200))..at]);
        assert_eq!(found, None, "{spelling} was shown");
    }
}
