//! One message for one root cause, and its end: in a real Alertmanager, and in stand-ins for the hosted services.

use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Reply, WebServer};

use crate::notifications::{bodies, sink};
use crate::support::*;

const FLAGS: &str = "--console-url https://ksync.example.com";

struct Alertmanager {
    process: Child,
    address: String,
    _folder: tempfile::TempDir,
}

impl Alertmanager {
    fn start() -> Self {
        let (folder, program, mut command) =
            (tempfile::tempdir().unwrap(), path_of(Program::Alertmanager), Command::new("unshare"));
        // Debian's build reads its templates from /usr/share, and its package is only unpacked.
        let script = r#"mount --bind "$(dirname "$(realpath "$0")")/../share" /usr/share && exec "$0" "$@""#;
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(program);
        let (settings, log) =
            (json!({"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}), folder.path().join("log"));
        std::fs::write(folder.path().join("settings.yml"), settings.to_string()).unwrap();
        command.current_dir(&folder).args([
            "--config.file=settings.yml",
            "--storage.path=.",
            "--web.listen-address=127.0.0.1:0",
            "--cluster.listen-address=",
        ]);
        ksync_testkit::die_with_this_thread(command.stderr(std::fs::File::create(&log).unwrap()));
        let process = command.spawn().unwrap();
        let address = eventually("Alertmanager listens", || {
            let log = std::fs::read_to_string(&log).unwrap();
            let line = log.lines().find(|line| line.contains("Listening on")).ok_or_else(|| log.clone())?;
            Ok(line.rsplit("address=").next().unwrap().to_owned())
        });
        Self { process, address, _folder: folder }
    }

    fn firing(&self) -> Vec<Value> {
        serde_json::from_str(http_get(&self.address, "/api/v2/alerts", "").rsplit("\r\n\r\n").next().unwrap()).unwrap()
    }
}

impl Drop for Alertmanager {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Waits until the server has got this many messages, and gives them.
#[track_caller]
fn wait_messages(f: &Fixture, server: &WebServer, count: usize) -> Vec<Value> {
    let got = f.wait(&format!("{count} messages have come"), || {
        Some(bodies(server)).filter(|got| got.len() >= count).ok_or_else(String::new)
    });
    assert_eq!(got.len(), count, "{:#}", json!(got));
    got
}

#[test]
fn one_root_cause_is_one_message_and_is_resolved_after_a_restart() {
    let (f, alertmanager) = (Fixture::with_flags("alerting", FLAGS), Alertmanager::start());
    let [teams, discord, pager] = [202, 204, 202].map(|status| WebServer::https(move |_| Reply::status(status)));
    let mut sinks = [("teams", &teams), ("discord", &discord), ("pagerduty", &pager)]
        .map(|(kind, server)| sink(&f, kind, kind, &server.url()))
        .to_vec();
    sinks[..2].iter_mut().for_each(|chat| chat["events"] = json!(["Degraded", "Healthy"]));
    sinks.push(sink(&f, "alerts", "alertmanager", ""));
    f.ns.patch(
        "secret/alerts",
        &json!({"stringData": {"url": format!("http://{}/api/v2/alerts", alertmanager.address)}}),
    );
    let names = ["one", "two", "three"];
    for name in names {
        f.git.write(
            format!("{name}/a.yaml"),
            deployment_with(name, json!({}), json!({"envFrom": [{"secretRef": {"name": "db"}}]})),
        );
    }
    f.wait_fetched(&f.commit("Read the password", &[]));
    names.iter().for_each(|name| f.app(name, merged(automatic(), json!({"notifications": sinks}))));

    let alert = f.wait("one alert names all three", || match &alertmanager.firing()[..] {
        [alert] if alert["annotations"]["applications"] == "one, three, two" => Ok(alert.clone()),
        other => Err(json!(other).to_string()),
    });
    assert_eq!([&alert["labels"]["reason"], &alert["labels"]["root"]], ["MissingSecret", "Secret/db"]);
    assert_contains(alert["generatorURL"].as_str().unwrap(), "https://ksync.example.com/");
    for server in [&teams, &discord, &pager] {
        let message = wait_messages(&f, server, 1)[0].to_string();
        ["MissingSecret", "Secret/db", "https://ksync.example.com/"]
            .into_iter()
            .for_each(|text| assert_contains(&message, text));
    }
    for name in ["teams", "discord", "pagerduty", "alerts"] {
        f.wait_object(&format!("notificationsink/{name}"), "has stored the incident", |sink| {
            let incident = &sink["status"]["ledgers"][f.ns.name()]["incidents"][0];
            incident["isTold"] == true
                && incident["members"].as_array().is_some_and(|members| members.len() >= names.len())
        });
    }

    f.stop_controller();
    f.ns.apply(&secret("db", "password"));
    f.restart_with_empty_cache(FLAGS);
    f.wait("the alert is resolved", || Some(alertmanager.firing()).filter(Vec::is_empty).ok_or_else(String::new));
    let [trigger, resolve] = &wait_messages(&f, &pager, 2)[..] else { unreachable!() };
    assert_eq!(
        [&trigger["event_action"], &resolve["event_action"], &resolve["routing_key"]],
        ["trigger", "resolve", "canary-routing"]
    );
    assert_eq!(trigger["dedup_key"], resolve["dedup_key"]);
    for chat in [&teams, &discord] {
        assert_contains(&wait_messages(&f, chat, 2)[1].to_string(), "3 Applications");
    }
}

#[test]
fn a_broken_sink_is_named_and_its_message_outlasts_the_controller() {
    let (f, status) = (Fixture::new("sink-ready"), Arc::new(AtomicU16::new(503)));
    let answer = status.clone();
    let server = WebServer::https(move |_| Reply::status(answer.load(Ordering::SeqCst)));
    f.deploy(
        "web",
        json!({"notifications": [sink(&f, "audit", "webhook", &server.url())]}),
        &[("web/a.yaml", &config_map("a", "1"))],
    );
    let why = f.wait_reason("web", Condition::NOTIFICATIONS_READY, reason::NOTIFICATION_FAILED);
    assert!(why.contains("audit") && why.contains("503") && !why.contains("canary"), "{why}");
    f.ksync("get web").says("503");

    f.stop_controller();
    let refused = server.requests().len();
    status.store(200, Ordering::SeqCst);
    f.restart_with_empty_cache("");
    f.wait_reason("web", Condition::NOTIFICATIONS_READY, reason::SINKS_READY);
    let messages = wait_messages(&f, &server, refused + 1);
    assert_eq!(messages[refused], messages[0]);

    f.edit_app("web", json!({"notifications": [{"sinkRef": {"name": "absent"}}]}));
    assert_contains(
        &f.wait_reason("web", Condition::NOTIFICATIONS_READY, reason::NOTIFICATION_FAILED),
        "does not exist",
    );
}

#[test]
fn a_broken_base_and_a_missing_right_are_one_message_each_and_one_card_in_the_console() {
    let (f, chat) = (Fixture::new("one-message"), WebServer::https(|_| Reply::ok("ok")));
    let (names, subscription) =
        (["a", "b", "c"], merged(sink(&f, "chat", "slack", &chat.url()), json!({"events": ["Failed"]})));
    for name in names {
        f.git.write(format!("{name}/kustomization.yaml"), format!("{{namePrefix: {name}-, resources: [../base]}}"));
    }
    f.account("powerless");
    f.wait_fetched(
        &f.commit("Add", &[("base/kustomization.yaml", "resources: [a.yaml]"), ("base/a.yaml", "not: [yaml")]),
    );
    for name in names {
        f.app(name, json!({"serviceAccountName": "powerless", "notifications": [subscription]}));
    }
    let console = Console::start(f.command_as("admin", "console"));
    for (sent, reason) in [(1, reason::INVALID_MANIFEST), (2, reason::FORBIDDEN)] {
        names.iter().for_each(|name| drop(f.wait_reason(name, "Stalled", reason)));
        f.wait_object("notificationsink/chat", "has one incident with all three", |sink| {
            let incidents = sink["status"]["ledgers"][f.ns.name()]["incidents"].as_array().cloned().unwrap_or_default();
            matches!(&incidents[..], [one] if one["message"]["reason"] == reason && one["members"][2].is_object())
        });
        wait_messages(&f, &chat, sent);
        f.wait("the console shows it once", || {
            let page = console.get("");
            if page.contains("Affects 3 Applications") && page.contains(reason) { Ok(()) } else { Err(page) }
        });
        f.commit("Fix the base", &[("base/a.yaml", &config_map("settings", &sent.to_string()))]);
    }
}

#[test]
fn a_pager_that_is_added_late_is_told_and_hears_the_end_after_its_last_subscriber_has_left() {
    let f = Fixture::new("late-pager");
    let [chat, pager] = [200, 202].map(|status| WebServer::https(move |_| Reply::status(status)));
    let sinks = [sink(&f, "chat", "slack", &chat.url()), sink(&f, "pager", "pagerduty", &pager.url())];
    // So only the Application's account can read it.
    f.kubectl(&format!("label secret pager {}-", keys::NOTIFICATION_CREDENTIALS)).ok();
    f.wait_fetched(&f.commit("Break", &[("web/a.yaml", "not: [yaml")]));
    f.app("web", json!({"notifications": [sinks[0]]}));
    wait_messages(&f, &chat, 1);
    f.edit_app("web", json!({"notifications": sinks}));
    for name in ["chat", "pager"] {
        f.wait_object(&format!("notificationsink/{name}"), "has stored the incident", |sink| {
            sink["status"]["ledgers"][f.ns.name()]["incidents"][0]["isTold"] == true
        });
    }

    f.stop_controller();
    f.edit_app("web", json!({"notifications": null}));
    f.restart_controller("");
    let actions = Vec::from_iter(wait_messages(&f, &pager, 2).iter().map(|one| one["event_action"].clone()));
    assert_eq!((actions, bodies(&chat).len()), (vec![json!("trigger"), json!("resolve")], 1));
}
