//! A chart's passwords and certificates stay as they are until someone asks for new ones.

use crate::snapshots::{CHART, twin_secrets};
use crate::support::*;

const CERTIFICATES: &str = r#"{{ $ca := genCA "ca" 365 }}{{ $cert := genSignedCert "web" nil (list .Values.host) 365 $ca }}
{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {value: {{ b64enc $cert.Cert }}, key: {{ b64enc $cert.Key }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bundle}, data: {value: {{ b64enc $ca.Cert }} }}
"#;

fn set_helm(f: &Fixture, helm: Value) {
    f.edit_app("web", json!({"source": {"render": {"helm": helm}}}));
}

#[track_caller]
fn wait_for(f: &Fixture, sequence: i64, phase: Phase) {
    f.wait_revision("web", &format!("is {phase}"), |one| one.spec.sequence == sequence && one.status.phase == phase);
}

#[test]
fn a_password_outlasts_other_values_and_a_rollback_while_a_pod_annotation_restarts() {
    let f = Fixture::new("random-password");
    let url = secret("url", "db://me:PASSWORD@HOST")
        .replace("PASSWORD", "{{ randAlphaNum 12 }}")
        .replace("HOST", "{{ .Values.host }}");
    let pods = json!({"spec": {"replicas": 0, "template": {"metadata": {"annotations": {"roll": "rROLL"}}}}});
    let pods = deployment_with("api", pods, json!({})).replace("ROLL", "{{ randAlphaNum 8 }}");
    f.deploy(
        "web",
        json!({}),
        &[CHART, ("web/values.yaml", "host: one"), ("web/templates/a.yaml", &(twin_secrets() + &url + &pods))],
    );
    let roll = || f.ns.get("deployment/api").unwrap()["spec"]["template"]["metadata"]["annotations"]["roll"].take();
    let values = || ["first", "second", "url"].map(|name| f.secret_value(name));
    let (before, first_roll) = (values(), roll());

    f.restart_with_empty_cache("");
    set_helm(&f, json!({"values": {"host": "two.example"}}));
    wait_for(&f, 2, Phase::Healthy);
    assert_eq!(values(), before.clone().map(|value| value.replace("@one", "@two.example")));
    assert_ne!(roll(), first_roll);
    f.ksync("rollback web").ok();
    assert_eq!(values(), before);

    set_helm(&f, json!({"renewRandomValues": "leak"}));
    wait_for(&f, 4, Phase::Healthy);
    let renewed = values();
    assert!(renewed[0] != before[0] && renewed[0] == renewed[1], "{renewed:?}");
    set_helm(&f, json!({"values": {"unused": 1}}));
    wait_for(&f, 5, Phase::Healthy);
    assert_eq!(values(), renewed);
}

#[test]
fn certificates_stay_as_a_set_and_are_renewed_for_another_host_only_with_an_approval() {
    let f = Fixture::new("random-certificates");
    f.deploy(
        "web",
        json!({}),
        &[CHART, ("web/values.yaml", "host: one.example"), ("web/templates/a.yaml", CERTIFICATES)],
    );
    let set = || [f.secret_value("tls"), f.value("bundle")];
    let before = set();
    f.ns.delete("secret/tls");
    set_helm(&f, json!({"values": {"unused": 1}}));
    wait_for(&f, 2, Phase::Healthy);
    assert_eq!(set(), before);

    set_helm(&f, json!({"values": {"host": "two.example"}}));
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "is for other host names now");
    assert_eq!(set(), before);
    f.ksync("sync web --yes").ok();
    assert!(set().iter().zip(&before).all(|(new, old)| new != old));
}

#[test]
fn the_password_of_another_tools_release_is_kept_when_it_is_adopted() {
    let f = Fixture::new("random-adopted");
    f.ns.apply(&secret("first", "pMadeByHelm0123456789"));
    f.deploy("web", json!({"sync": {"conflictPolicy": "adopt"}}), &[CHART, ("web/templates/a.yaml", &twin_secrets())]);
    assert_eq!([f.secret_value("first"), f.secret_value("second")], ["pMadeByHelm0123456789"; 2]);
}
