//! Watches that fail in every way that is known.

use std::time::Duration;

use ksync_cluster::{ConnectOptions, Selector, Watch, WatchEvent};
use ksync_manifest::{GroupKind, Interest};
use ksync_testkit::Fault;

use crate::support::*;

const FLAGS: &str =
    "--watch-check-interval 1s --health-probe-bind-address 127.0.0.1:0 --metrics-bind-address 127.0.0.1:0";
const CONFIG_MAP_WATCH: &[&str] = &["/configmaps?", "watch=true"];

#[test]
fn a_deletion_is_noticed_whatever_is_wrong_with_the_watch() {
    let f = Fixture::without_controller("faults");
    let proxy = f.restart_controller_behind_proxy(FLAGS);
    for (round, fault) in [
        Fault::Silence,
        Fault::Refuse(410, "too old resource version"),
        Fault::Refuse(429, "storage is (re)initializing"),
        Fault::Refuse(500, "internal error"),
        Fault::Send(r#"{"type": "ERROR", "object": {"kind": "Status", "code": 410}}"#),
        Fault::Send(r#"{"type": "MODIFIED", "object": "nonsense"}"#),
        Fault::Send("not JSON"),
    ]
    .into_iter()
    .enumerate()
    {
        // An object of its own for each round, or the repairs would look like a fight.
        let name = format!("map-{round}");
        f.deploy(&name, json!({"sync": {"selfHeal": true}}), &[(&format!("{name}/a.yaml"), &config_map(&name, "git"))]);
        proxy.inject(CONFIG_MAP_WATCH, fault);
        f.wait("the watch is spoiled", || (proxy.hits() > 0).then_some(()).ok_or_else(String::new));
        f.ns.delete(&format!("configmap/{name}"));
        f.wait_value(&name, "git");
    }
    f.wait_served("/readyz", "the watch of ConfigMap is stale");
}

#[test]
fn a_stale_watch_is_named_pauses_no_other_and_recovers() {
    let f = Fixture::without_controller("stale");
    let proxy = f.restart_controller_behind_proxy(FLAGS);
    let spec = json!({"sync": {"selfHeal": true}});
    f.deploy("maps", spec.clone(), &[("maps/a.yaml", &config_map("settings", "git"))]);
    f.deploy("secrets", spec, &[("secrets/a.yaml", &secret("token", "secret-value"))]);
    f.wait_served("/readyz", "200 OK");

    proxy.inject(&["/api/v1/configmaps?"], Fault::Refuse(403, "permission withdrawn"));
    f.wait_served("/readyz", "the watch of ConfigMap is stale: permission withdrawn");
    assert_contains(&f.served("/healthz"), "200 OK");
    assert_contains(&f.wait_reason("maps", "Watching", reason::WATCH_STALE), "ConfigMap");
    f.wait_served("/metrics", r#"ksync_watch_restarts_total{kind="ConfigMap"}"#);
    f.ns.delete("secret/token");
    f.wait_object("secret/token", "is back", |_| true);
    assert_eq!(Condition::find(&f.status("secrets").conditions, "Watching"), None);

    proxy.heal();
    f.wait_served("/readyz", "200 OK");
    f.wait_app("maps", "is watching again", |status| Condition::find(&status.conditions, "Watching").is_none());

    proxy.inject(&["/"], Fault::Refuse(503, "the API server is down"));
    f.wait_served("/readyz", "the watch of Application.sync.kuvryn.io is stale");
    assert_contains(&f.served("/healthz"), "200 OK");
    f.ns.delete("configmap/settings");
    proxy.heal();
    f.wait_value("settings", "git");
}

#[test]
fn a_kind_is_watched_again_after_its_crd_is_deleted_and_created_again() {
    let f = Fixture::new("crd-again");
    let group = f.install_widgets();
    let commit = f.deploy("web", json!({}), &[("web/a.yaml", &widget(&format!("{group}/v1"), "one"))]);
    f.kubectl(&format!("delete crd widgets.{group}")).ok();
    f.wait_reason("web", "Stalled", reason::UNKNOWN_KIND);
    f.cluster.apply(&widget_definition(&group));
    f.ksync("refresh web");
    f.wait_reason("web", "Ready", reason::RESOURCE_MISSING);
    f.ksync("sync web --yes").ok();
    f.wait_ready("web", &commit);
    let path = format!("/apis/{group}/v2/namespaces/{}/widgets/one", f.ns);
    f.cluster.request("PATCH", &path, Some(&json!({"spec": {"size": 2}}))).success().unwrap();
    assert_contains(&f.wait_reason("web", "Ready", reason::DRIFTED), "spec.size");
}

#[test]
fn a_busy_watch_goes_on_without_a_list_and_a_silent_one_is_checked() {
    let f = Fixture::without_controller("busy-watch");
    f.restart_controller(FLAGS);
    let group = f.install_widgets();
    f.deploy("web", json!({}), &[("web/a.yaml", &widget(&format!("{group}/v1"), "one"))]);
    let (mut audit, mut edits) = (f.cluster.audit(), 0);
    let mut wait_for = |what: &str, wanted: [&str; 3], is_busy: bool| {
        let mut verbs = Vec::new();
        f.wait(what, || {
            if is_busy {
                edits += 1;
                let path = format!("/apis/{group}/v2/namespaces/{}/widgets/one", f.ns);
                let edit = json!({"metadata": {"annotations": {"edits": edits.to_string()}}});
                f.cluster.request("PATCH", &path, Some(&edit)).success()?;
            }
            let requests = audit.read().into_iter().filter(|request| request.user == "controller");
            let watching = requests.filter(|request| request.group == group && request.impersonated_user.is_none());
            verbs.extend(watching.map(|request| request.verb));
            if verbs.windows(3).any(|some| some == wanted) { Ok(()) } else { Err(format!("{verbs:?}")) }
        });
    };
    wait_for("watches follow one another", ["watch", "watch", "watch"], true);
    // It may be losing some events while it delivers others.
    wait_for("even a busy watch is checked in the end", ["watch", "watch", "list"], true);
    wait_for("each watch is checked", ["list", "watch", "list"], false);
}

#[test]
fn a_silent_watch_that_spares_lists_goes_on_without_one_and_misses_nothing() {
    let f = Fixture::without_controller("spared-lists");
    let (runtime, mut audit) = (tokio::runtime::Runtime::new().unwrap(), f.cluster.audit());
    let options = ConnectOptions { kubeconfig: Some(f.cluster.kubeconfig().to_owned()), ..ConnectOptions::default() };
    let (kind, namespace) = (GroupKind::new("", "ConfigMap"), f.ns.name().to_owned());
    let what = Interest { kind, namespace, selector: Selector::labels("spared-lists") };
    let watch = Watch { spares_lists: true, ..Watch::new(what, Duration::from_secs(1)) };
    let (report, reported) = std::sync::mpsc::channel();
    runtime.spawn(async move {
        let cluster = ksync_cluster::Cluster::connect(&options).await.unwrap();
        cluster.watch(&watch, |event| drop(report.send(event)), |_| ()).await
    });
    let mut verbs = Vec::new();
    f.wait("watches follow one another", || {
        let own = audit.read().into_iter().filter(|request| request.uri.contains("labelSelector=spared-lists"));
        verbs.extend(own.map(|request| request.verb));
        if verbs.windows(3).any(|some| some == ["watch"; 3]) { Ok(()) } else { Err(format!("{verbs:?}")) }
    });

    f.kubectl("create configmap late").ok();
    f.kubectl("label configmap late spared-lists=yes").ok();
    let is_late = |event| matches!(event, WatchEvent::Changed(object) if object.name() == "late");
    f.wait("the change is reported", || reported.try_iter().any(is_late).then_some(()).ok_or_else(String::new));
}

#[test]
fn an_api_that_does_not_answer_is_still_among_a_charts_capabilities() {
    let f = Fixture::without_controller("silent-api");
    let proxy = f.restart_controller_behind_proxy("");
    proxy.inject(&["/apis/policy/v1"], Fault::Refuse(503, "the aggregated API's server is down"));
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: "{{ .Capabilities.APIVersions.Has "policy/v1" }}"}}"#;
    f.deploy(
        "web",
        json!({}),
        &[("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"), ("web/templates/a.yaml", template)],
    );
    assert!(proxy.hits() > 0);
    assert_eq!(f.value("a"), "true");
}

#[test]
fn a_controller_that_starts_while_the_api_server_is_busy_waits_for_it() {
    let f = Fixture::without_controller("busy-start");
    let proxy = f.restart_controller_behind_proxy(FLAGS);
    proxy.inject(&["/"], Fault::Refuse(503, "the server is starting"));
    f.restart_controller(FLAGS);
    f.wait("it says so", || f.controller_log().contains("cannot start yet").then_some(()).ok_or_else(String::new));
    proxy.heal();
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
}
