//! Secret values go to the API server, and nowhere else.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Reply, WebServer};

use crate::notifications::sink;
use crate::sources_git::store_secret;
use crate::support::*;

const CANARIES: [&str; 11] = [
    "canary-first",
    "canary-second",
    "canary-edited",
    "canary-values",
    "canary-not-base64!",
    "7654321098",
    "canary-sops",
    "canary-token",
    "canary-path",
    "canary-signing-key",
    "AGE-SECRET-KEY",
];

#[test]
fn no_planted_value_shows_in_anything_that_ksync_stores_serves_or_prints() {
    let (f, collector) = (Fixture::without_controller("canary"), Collector::start());
    f.set_controller_env(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", collector.address)),
        ("RUST_LOG", "info,ksync=debug,ureq=trace"),
    ]);
    f.restart_controller("--metrics-bind-address 127.0.0.1:0");
    let inbox = WebServer::https(|_| Reply::ok(""));
    let refusing = WebServer::https(|request| Reply { status: 400, ..Reply::ok(&*request.target) });
    let sinks =
        [("audit", "webhook", inbox.url()), ("chat", "slack", inbox.url()), ("refusing", "slack", refusing.url())];
    let sinks = sinks.map(|(name, kind, url)| sink(&f, name, kind, &url));
    let told = || {
        inbox.requests().iter().map(|request| String::from_utf8_lossy(request.body()).into_owned()).collect::<String>()
    };
    let mut shown = String::new();
    let mut look = |app: &str| {
        for command in ["get", "plan", "drift", "history", "diagnose", "graph"] {
            let run = f.ksync(&format!("{command} {app}"));
            shown += &(run.stdout + &run.stderr);
        }
        shown +=
            &json!(["applications", "revisions", "repositories", "events"].map(|kind| f.ns.list(kind))).to_string();
    };

    f.deploy("web", json!({"notifications": sinks}), &[("web/a.yaml", &secret("token", "canary-first"))]);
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
    let helm = json!({"source": {"render": {"helm": {"valuesFrom": [{"kind": "Secret", "name": "values", "key": "value"}]}}}, "notifications": sinks});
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

    let key = Run::of(&mut Command::new(path_of(Program::AgeKeygen))).ok().stdout;
    let recipient = key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
    f.git.write("sealed/a.yaml", config_map("sealed", "canary-sops"));
    let mut sops = Command::new(path_of(Program::Sops));
    sops.args(["--encrypt", "--in-place", "--encrypted-regex=^data$", "--age", recipient]);
    Run::of(sops.arg(f.git.path().join("sealed/a.yaml"))).ok();
    store_secret(&f, "keys", keys::DECRYPTION_KEY, json!({"team.agekey": key}));
    f.deploy("sealed", json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}}), &[]);

    let echo = WebServer::https(|request| Reply {
        status: 500,
        ..Reply::ok(request.header("authorization").unwrap_or_default())
    });
    store_secret(
        &f,
        "login",
        keys::GIT_CREDENTIALS,
        json!({"bearerToken": "canary-token", "ca.crt": WebServer::authority()}),
    );
    f.repository(
        "private",
        json!({"git": {"url": format!("{}/a.git", echo.url()), "auth": {"secretRef": {"name": "login"}}}}),
    );
    f.wait_event("private", reason::FETCH_FAILED);
    f.wait_event("chart", reason::NOTIFICATION_FAILED);
    look("sealed");
    for words in ["has drifted", reason::APPLY_REFUSED, "chart has failed", reason::RENDER_FAILED, "[redacted]"] {
        f.wait(words, || told().contains(words).then_some(()).ok_or_else(told));
    }

    f.wait("the last spans have arrived", || {
        collector.received().contains("private").then_some(()).ok_or_else(String::new)
    });
    shown += &[f.controller_log(), collector.received(), f.served("/metrics"), told()].concat();
    f.stop_controller();
    shown += &f.cached_text();
    assert_contains(&shown, "[redacted]");
    // Inside a longer text, a value can begin at any of three offsets.
    let encoded = |canary: &'static str| {
        (0..3).map(move |skip| BASE64_STANDARD.encode(&canary[skip..][..(canary.len() - skip) / 3 * 3]))
    };
    for spelling in CANARIES.into_iter().flat_map(|canary| encoded(canary).chain([canary.to_owned()])) {
        let found = shown.find(&spelling).map(|at| &shown[shown.floor_char_boundary(at.saturating_sub(200))..at]);
        assert_eq!(found, None, "{spelling} was shown");
    }
}
