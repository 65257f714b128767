//! Messages to NotificationSinks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};

use ksync_api::API_VERSION;
use ksync_testkit::servers::{Reply, WebServer};

use crate::pushes::signature;
use crate::sources_git::store_secret;
use crate::support::*;

const KEY: &str = "canary-signing-key";

/// Creates a sink and its Secret, and gives the subscription to it.
pub(crate) fn sink(f: &Fixture, name: &str, kind: &str, origin: &str) -> Value {
    let entries = json!({"url": format!("{origin}/canary-path"), "hmacKey": KEY, "routingKey": "canary-routing", "ca.crt": WebServer::authority()});
    store_secret(f, name, keys::NOTIFICATION_CREDENTIALS, entries);
    let spec = json!({"type": kind, "secretRef": {"name": name}});
    let object =
        json!({"apiVersion": API_VERSION, "kind": "NotificationSink", "metadata": {"name": name}, "spec": spec});
    f.ns.apply(&object.to_string());
    json!({"sinkRef": {"name": name}})
}

pub(crate) fn bodies(server: &WebServer) -> Vec<Value> {
    server.requests().iter().map(|request| serde_json::from_slice(request.body()).unwrap()).collect()
}

/// A controller that is killed between sending a message and storing that sends it again.
#[track_caller]
fn wait_stored(f: &Fixture, sink: &str, count: usize) {
    f.wait_object(&format!("notificationsink/{sink}"), "has stored what was sent", |sink| {
        sink["status"]["ledgers"][f.ns.name()]["handled"].as_object().is_some_and(|sent| sent.len() == count)
    });
}

/// Waits until the server has got exactly these events, and gives the last message.
#[track_caller]
fn wait_events(f: &Fixture, server: &WebServer, events: &str) -> Value {
    f.wait(&format!("the sink has got {events}"), || {
        let mut bodies = bodies(server);
        let got = bodies.iter().map(|body| body["event"].as_str().unwrap()).collect::<Vec<_>>().join(" ");
        assert!(events.starts_with(&got), "{:#}", json!(bodies));
        bodies.pop().filter(|_| got == events).ok_or(got)
    })
}

#[track_caller]
fn wait_failure(f: &Fixture, app: &str, words: &str) {
    f.wait(words, || {
        let events = f.events(app, reason::NOTIFICATION_FAILED).join("\n");
        if events.contains(words) { Ok(()) } else { Err(events) }
    });
}

#[test]
fn each_transition_is_one_signed_message_and_its_command_approves() {
    let f = Fixture::new("notify");
    let (audit, chat) = (WebServer::https(|_| Reply::status(204)), WebServer::https(|_| Reply::ok("ok")));
    let mut slack = sink(&f, "chat", "slack", &chat.url());
    slack["events"] = json!(["AwaitingApproval", "Degraded"]);
    let webhook = sink(&f, "audit", "webhook", &audit.url());
    let commit = f.commit("Tell <!channel>", &[("web/a.yaml", &config_map("settings", "1"))]);
    f.wait_fetched(&commit);
    f.app("web", json!({"notifications": [webhook, slack, webhook]}));
    let waiting = wait_events(&f, &audit, "AwaitingApproval");
    assert_eq!((&waiting["commit"], &waiting["plan"]["summary"]["create"]), (&json!(commit), &json!(1)));
    let command = waiting["approveCommand"].as_str().unwrap();
    assert_contains(waiting["message"].as_str().unwrap(), command);
    let approve =
        || Run::of(ksync_command(command.strip_prefix("ksync ").unwrap()).env("KUBECONFIG", f.cluster.kubeconfig()));
    approve().ok();
    wait_events(&f, &audit, "AwaitingApproval Healthy");
    wait_stored(&f, "audit", 2);
    wait_stored(&f, "chat", 1);

    // A message that these steps caused would be ahead of the next one in the queue.
    f.restart_controller("--drift-resync-interval 1s");
    f.wait_ready("web", &f.commit("Change something else", &[("README", "1")]));
    f.ksync("refresh web").ok();
    f.ns.patch("configmap/settings", &json!({"data": {"value": "edited"}}));
    let drifted = wait_events(&f, &audit, "AwaitingApproval Healthy Drifted");
    assert_contains(drifted["message"].as_str().unwrap(), "ConfigMap/settings");
    approve().exits(1).says("nothing was approved");
    f.ksync("sync web --yes").ok();
    let so_far = "AwaitingApproval Healthy Drifted Healthy";
    wait_events(&f, &audit, so_far);

    let policy = json!({"failurePolicy": {"action": "rollback"}});
    f.edit_app("web", json!({"sync": {"automatic": true}, "strategy": policy}));
    let broken = f.commit("Add a job", &[("web/b.yaml", &job("migrate", "exit 3", json!({})))]);
    wait_events(&f, &audit, &format!("{so_far} Degraded Failed RolledBack"));
    for message in &bodies(&audit)[4..6] {
        assert_eq!(message["commit"], broken);
        assert_contains(message["causes"][0]["summary"].as_str().unwrap(), "Job/migrate");
    }
    for request in audit.requests() {
        let expected = format!("sha256={}", signature(KEY, request.body()));
        assert_eq!(request.header("x-kuvryn-sync-signature"), Some(&*expected));
    }

    let texts = f.wait("Slack has got two messages", || {
        <[Value; 2]>::try_from(bodies(&chat)).map_err(|got| json!(got).to_string())
    });
    let [waiting, degraded] = texts.each_ref().map(|body| body["text"].as_str().unwrap());
    assert_contains(waiting, command);
    assert_contains(waiting, "Tell &lt;!channel&gt;");
    assert_contains(degraded, "(Job/migrate");
}

#[test]
fn a_plan_that_preflight_holds_is_announced_with_its_predictions() {
    let (f, server) = (Fixture::new("notify-held"), WebServer::https(|_| Reply::ok("")));
    let needy = deployment_with("api", json!({}), json!({"envFrom": [{"secretRef": {"name": "database"}}]}));
    f.wait_fetched(&f.commit("Add api", &[("web/a.yaml", &needy)]));
    let sync = json!({"automatic": true, "preflight": "block"});
    f.app("web", json!({"sync": sync, "notifications": [sink(&f, "audit", "webhook", &server.url())]}));
    let held = wait_events(&f, &server, "AwaitingApproval");
    let revision = f.revisions("web").pop().unwrap();
    assert_eq!(held["plan"]["predictions"], json!(revision.plan().predictions));
    assert_eq!(held["plan"]["predictions"][0]["reason"], "MissingSecret");
    assert_contains(held["approveCommand"].as_str().unwrap(), &revision.name);
}

#[test]
fn a_sink_that_fails_is_retried_in_order_and_reported_and_holds_up_nothing() {
    let f = Fixture::with_flags("notify-down", "--metrics-bind-address 127.0.0.1:0");
    let (_release, released) = mpsc::channel::<()>();
    let (released, attempts) = (Mutex::new(released), AtomicUsize::new(0));
    let hanging = WebServer::https(move |_| Reply::status(released.lock().unwrap().recv().map_or(500, |()| 200)));
    let flaky =
        WebServer::https(move |_| Reply::status(if attempts.fetch_add(1, Ordering::SeqCst) < 3 { 503 } else { 200 }));
    let (sound, gone) = (
        WebServer::http(|_| Reply::ok("")),
        WebServer::https(|request| Reply { status: 404, ..Reply::ok(&*request.target) }),
    );
    let target = sound.url();
    let moved = WebServer::https(move |_| Reply::status(307).with_header("Location", &target));
    let servers = [("a-hanging", &hanging), ("flaky", &flaky), ("gone", &gone), ("moved", &moved), ("sound", &sound)];
    let mut sinks = servers.map(|(name, server)| sink(&f, name, "webhook", &server.url())).to_vec();
    sinks.push(json!({"sinkRef": {"name": "absent"}}));
    f.deploy("web", json!({"notifications": sinks}), &[("web/a.yaml", &config_map("settings", "1"))]);
    f.commit("Break", &[("web/a.yaml", "not: [yaml")]);
    assert_eq!(wait_events(&f, &sound, "Healthy Failed")["reason"], reason::INVALID_MANIFEST);
    assert!(bodies(&hanging).iter().all(|body| body["event"] == "Healthy"));

    wait_events(&f, &flaky, "Healthy Healthy Healthy Healthy Failed");
    assert!(bodies(&flaky)[..4].iter().all(|body| *body == bodies(&sound)[0]));
    for words in [
        "still trying to send Healthy to NotificationSink flaky: it answered 503",
        "Failed was not sent to NotificationSink gone: it answered 404",
        "Failed was not sent to NotificationSink moved: it answered 307",
        "Failed was not sent to NotificationSink absent: it does not exist",
    ] {
        wait_failure(&f, "web", words);
    }
    assert_eq!([&gone, &moved, &sound].map(|server| server.requests().len()), [2, 2, 2]);
    f.wait_served("/metrics", "ksync_notifications_total{result=\"delivered\"} 4\n");
    f.wait_served("/metrics", "ksync_notifications_total{result=\"failed\"} 6\n");
    let events = f.events("web", reason::NOTIFICATION_FAILED).concat();
    assert!(!events.contains("127.0.0.1") && !events.contains("canary"), "{events}");
}

#[test]
fn a_secret_without_the_label_is_read_only_as_the_applications_account() {
    let (f, server) = (Fixture::new("notify-label"), WebServer::https(|_| Reply::ok("")));
    let subscribed = json!([sink(&f, "audit", "webhook", &server.url())]);
    let set_label = |value: &str| {
        f.ns.patch("secret/audit", &json!({"metadata": {"labels": {keys::NOTIFICATION_CREDENTIALS: value}}}));
    };
    set_label("false");
    f.account("powerless");
    f.app("denied", json!({"serviceAccountName": "powerless", "notifications": subscribed}));
    wait_failure(&f, "denied", "Failed was not sent to NotificationSink audit: namespace");
    f.app("allowed", json!({"notifications": subscribed}));
    assert_eq!(wait_events(&f, &server, "Failed")["application"], "allowed");
    set_label("true");
    f.app("labelled", json!({"serviceAccountName": "powerless", "notifications": subscribed}));
    assert_eq!(wait_events(&f, &server, "Failed Failed")["application"], "labelled");
}

#[test]
fn allowed_hosts_bind_sinks_git_remotes_and_chart_repositories() {
    let (f, unlisted) = (Fixture::without_controller("hosts"), WebServer::https(|_| Reply::ok("")));
    f.restart_controller(&format!("--allowed-hosts {}", f.git.url().split('/').nth(2).unwrap()));
    f.repository("other", json!({"git": {"url": format!("{}/a.git", unlisted.url())}}));
    let chart = json!({"repository": unlisted.url(), "name": "web", "version": "1.0.0"});
    f.app("published", json!({"source": {"repositoryRef": null, "path": null, "render": {"helm": {"chart": chart}}}}));
    let subscribed = json!({"notifications": [sink(&f, "audit", "webhook", &unlisted.url())]});
    f.deploy("web", subscribed, &[("web/a.yaml", &config_map("settings", "1"))]);
    wait_failure(&f, "web", "the host in Secret audit is not among the controller's --allowed-hosts");
    assert_contains(&f.wait_event("other", reason::HOST_NOT_ALLOWED), &unlisted.url());
    f.wait_reason("published", "Stalled", reason::HOST_NOT_ALLOWED);

    // A dependency is never downloaded, from any host.
    let chart = json!({"apiVersion": "v2", "name": "a", "version": "1.0.0", "dependencies": [chart]});
    f.wait_fetched(&f.commit("Depend", &[("parent/Chart.yaml", &chart.to_string())]));
    f.app("parent", json!({}));
    assert_contains(&f.wait_reason("parent", "Stalled", reason::RENDER_FAILED), "not in charts/");
    assert_eq!(unlisted.requests().len(), 0);
}

#[test]
fn a_sink_hears_the_warnings_of_a_plan_and_that_git_is_down_and_back() {
    let (f, server) = (Fixture::new("notify-outage"), WebServer::https(|_| Reply::ok("")));
    let files = [("web/a.yaml", &*config_map("a", "1")), ("web/values.yaml", "replicas: 1")];
    f.deploy("web", json!({"notifications": [sink(&f, "audit", "webhook", &server.url())]}), &files);
    let skipped = "skipped web/values.yaml";
    assert_contains(wait_events(&f, &server, "Healthy")["plan"]["warnings"][0].as_str().unwrap(), skipped);
    assert_contains(&f.wait_event("web", reason::PLAN_WARNING), skipped);
    f.ksync("get web").ok().says(skipped);

    f.git.set_down(true);
    assert_eq!(wait_events(&f, &server, "Healthy Failed")["reason"], reason::FETCH_FAILED);
    f.wait_reason("web", "SourceReady", reason::FETCH_FAILED);
    wait_stored(&f, "audit", 2);
    f.restart_with_empty_cache("");
    f.wait_reason("web", "Stalled", reason::FETCH_FAILED);
    f.git.set_down(false);
    wait_events(&f, &server, "Healthy Failed Healthy");
}
