//! Metrics, alert rules, logs and traces.

use std::process::Command;

use ksync_testkit::programs::{Program, path_of};

use crate::support::*;

#[test]
fn metrics_count_work_states_and_watches_and_can_name_no_application() {
    let f = Fixture::with_flags(
        "metrics",
        "--metrics-bind-address 127.0.0.1:0 --log-format json --application-metrics=false",
    );
    f.deploy("storefront", json!({}), &[("storefront/a.yaml", &config_map("settings", "1"))]);
    f.app("storefront-lost", automatic());
    for line in [
        r#"ksync_reconciles_total{kind="Application",trigger="event",result="ok"} "#,
        r#"ksync_reconciles_total{kind="Repository",trigger="timer",result="ok"} "#,
        "ksync_writes_total{target=\"managed\"} 1\n",
        r#"ksync_renders_total{cache="hit"} "#,
        r#"ksync_queue_depth{kind="Application"} "#,
        r#"ksync_queue_running{kind="Application"} "#,
        "ksync_applications{sync=\"Synced\",health=\"Healthy\",stalled=\"false\"} 1\n",
        "ksync_application_causes{reason=\"PathNotFound\"} 1\n",
        r#"ksync_watch_events_total{kind="Application.sync.kuvryn.io"} "#,
        r#"ksync_watch_unconfirmed_seconds{kind="ConfigMap"} "#,
    ] {
        f.wait_served("/metrics", line);
    }
    assert!(!f.served("/metrics").contains("storefront"));
    let log: Vec<Value> = f.controller_log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(log.iter().any(|entry| entry["name"] == "storefront" && entry["reason"] == "Applied"));
}

#[test]
fn the_alert_rules_fire_when_they_should() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/alerts.yaml");
    Run::of(Command::new(path_of(Program::Promtool)).args(["test", "rules", cases])).ok();
}

#[test]
fn each_stage_is_a_span_and_a_failed_export_is_only_logged() {
    let (f, collector) = (Fixture::without_controller("traces"), Collector::start());
    let address = collector.address.to_string();
    f.set_controller_env(&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &address), ("OTEL_EXPORTER_OTLP_INSECURE", "true")]);
    f.restart_controller("");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    for span in ["repository", "fetch", "application", "render", "plan", "apply", "observe"] {
        let wanted = format!("name: \"{span}\"");
        f.wait(&wanted, || collector.received().contains(&wanted).then_some(()).ok_or_else(|| f.controller_log()));
    }

    drop(collector);
    f.wait_ready("web", &f.commit("Change", &[("web/a.yaml", &config_map("settings", "2"))]));
    f.wait("the failure is logged", || {
        f.controller_log().contains("Failed to export traces").then_some(()).ok_or_else(String::new)
    });
}

#[test]
fn traces_go_over_tls_by_default_and_only_to_a_trusted_receiver() {
    let (f, collector) = (Fixture::without_controller("tls-traces"), Collector::start_with_tls());
    let address = collector.address.to_string();
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*address);
    f.set_controller_env(&[endpoint]);
    f.restart_controller("");
    f.wait("the failure is logged", || {
        f.controller_log().contains("Failed to export traces").then_some(()).ok_or_else(String::new)
    });
    assert_eq!(collector.received(), "");

    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, ksync_testkit::servers::WebServer::authority()).unwrap();
    f.set_controller_env(&[endpoint, ("SSL_CERT_FILE", authority.path().to_str().unwrap())]);
    f.restart_controller("");
    f.wait("a span arrives", || collector.received().contains("fetch").then_some(()).ok_or_else(|| f.controller_log()));
}

#[test]
fn another_protocol_is_named_unless_the_sdk_is_disabled() {
    let f = Fixture::without_controller("no-traces");
    for is_disabled in ["false", "TRUE"] {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "not an address");
        f.set_controller_env(&[
            endpoint,
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
            ("OTEL_SDK_DISABLED", is_disabled),
        ]);
        f.restart_controller("");
        f.wait_fetched(&f.commit("Change", &[("a", is_disabled)]));
        assert_eq!(f.controller_log().matches("cannot use the protocol http/protobuf").count(), 1);
    }
}
