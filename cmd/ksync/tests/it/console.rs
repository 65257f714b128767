//! `ksync console`, in headless Chromium and over plain HTTP.

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_testkit::{Browser, Fault};

use crate::support::*;

const MARKUP: &str = r#"<img src=x onerror="document.title='run'">"#;

fn web(secret: Option<&str>) -> String {
    let from = secret.map(|name| json!([{"secretRef": {"name": name}}]));
    deployment_with("web", json!({}), json!({"envFrom": from}))
}

#[test]
fn a_chain_appears_without_a_reload_and_clears_with_the_fix() {
    let f = Fixture::new("console-chain");
    f.deploy("web", json!({}), &[("web/a.yaml", &web(None))]);
    let (console, mut browser) = (Console::start(f.command_as("admin", "console")), Browser::start());
    console.show(&mut browser, "");
    browser.activate("tbody a", "web");
    browser.wait_text("[data-connection=live] #side", "Nothing is wrong");
    browser.wait_text(".node.good", "Pod/web-");
    browser.evaluate("window.sameLoad = true").unwrap();

    let commit = f.commit("Read the password", &[("web/a.yaml", &web(Some("db")))]);
    browser.wait_text(".node.root.absent", "Secret/db, Missing, root cause: MissingSecret");
    browser.wait(".node.chain title", "is the whole chain", |titles| {
        titles.iter().filter_map(|title| title.split('/').next()).eq(["Deployment", "ReplicaSet", "Pod", "Secret"])
    });
    let cause = browser.wait_text(".cause", "Read the password");
    for text in ["MissingSecret", "envFrom[0].secretRef.name", "web/a.yaml:", &commit[..8]] {
        assert_contains(&cause, text);
    }

    browser.activate(".node.chain", "Pod/web-");
    for text in ["PodScheduled", "Successfully assigned", "image: busybox"] {
        browser.wait_text("#inspector:focus", text);
    }
    browser.press("Escape");
    browser.wait_text(".node:focus", "Pod/web-");

    f.ns.apply(&secret("db", "password"));
    browser.wait_text("#side", "Nothing is wrong");
    browser.wait_gone(".node.chain, .cause");
    browser.wait_text(".node.good", "Secret/db");
    assert_eq!(browser.evaluate("window.sameLoad"), Ok(json!(true)));

    drop(console);
    browser.wait_text("#connection", "The connection to the console is lost");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn the_command_on_a_plan_approves_it_and_text_from_git_stays_text() {
    let f = Fixture::new("console-plan");
    let files = config_map("settings", "1") + &config_map("old", "1");
    f.deploy("web", json!({"sync": {"prune": true}}), &[("web/a.yaml", &files)]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    f.wait_app("web", "is manual", |_| true);
    let (console, mut browser) = (Console::start(f.command_as("admin", "console")), Browser::start());
    console.show(&mut browser, &format!("apps/{}/web/plan", f.ns));
    browser.wait_text("main", "Nothing to change");

    f.commit(MARKUP, &[("web/a.yaml", &config_map("settings", MARKUP))]);
    browser.wait_text(".planned ins", MARKUP);
    browser.wait_text(".planned.bad", "DeleteConfigMap/old");
    let command = browser.wait_text("#approval code", "--digest");
    browser.activate(".tabs a", "History");
    browser.wait_text("[data-connection=live] .timeline li", "Awaiting approval");

    let mut approve = ksync_command(command.strip_prefix("ksync ").unwrap());
    Run::of(approve.env("KUBECONFIG", f.cluster.kubeconfig())).ok();
    assert_eq!(f.value("settings"), MARKUP);
    let approver = f.revisions("web").pop().unwrap().status.approval.unwrap().approved_by;
    let entry = browser.wait_text(".timeline li:first-child", "Healthy");
    for text in [MARKUP, &format!("Approved by{approver}")] {
        assert_contains(&entry, text);
    }
    browser.wait_gone("main img");

    browser.activate(".tabs a", "Plan");
    f.commit("Read a password", &[("web/b.yaml", &web(Some("db")))]);
    assert_contains(&browser.wait_text("#predictions .cause", "MissingSecret"), "Secret/db");
    browser.activate(".top a", "Repositories");
    assert_contains(&browser.wait_text("tbody tr", &f.git.url()), "Ready");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn the_list_shows_a_shared_root_once_keeps_its_search_in_the_address_and_outlasts_an_outage() {
    let f = Fixture::new("console-list");
    let proxy = f.cluster.fault_proxy("admin");
    let mut command = f.command_as("admin", "console");
    command.env("KUBECONFIG", proxy.kubeconfig());
    let (console, mut browser) = (Console::start(command), Browser::start());
    console.show(&mut browser, "");
    browser.wait_text("main", "No Applications yet");
    browser.wait_text(".command", &format!("ksync create app NAME --repo URL --path FOLDER -n {}", f.ns));

    f.deploy("fine", json!({}), &[("fine/a.yaml", &config_map("fine", "1"))]);
    for name in ["one", "two"] {
        let needy = deployment_with(name, json!({}), json!({"envFrom": [{"secretRef": {"name": "db"}}]}));
        f.wait_fetched(&f.commit(name, &[(&format!("{name}/a.yaml"), &needy)]));
        f.app(name, automatic());
    }
    let root = browser.wait_text("#shared article", "Affects 2 Applications");
    assert_contains(&root, "Secret/db");
    assert_contains(&root, "onetwo");
    browser.wait("tbody th a", "are in order, worst first", |names| names == ["one", "two", "fine"]);

    "/fine".split_inclusive(|_: char| true).for_each(|key| browser.press(key));
    browser.wait("tbody th a", "are filtered", |names| names == ["fine"]);
    eventually("the address has the search", || match browser.evaluate("location.search")? {
        search if search == "?q=fine" => Ok(()),
        search => Err(search.to_string()),
    });
    assert!(!console.get("?q=fine").contains("MissingSecret"));

    proxy.inject(&["applications"], Fault::Refuse(503, "it is restarting"));
    f.edit_app("fine", json!({"suspend": true}));
    browser.wait_text("#connection", "it is restarting");
    browser.wait_text("tbody", "fine");
    proxy.heal();
    browser.wait_text("[data-connection=live] tbody", "Suspended");
    f.ns.delete("application/fine");
    browser.wait_text("main", "No Application matches");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn only_the_link_gets_in_and_rbac_decides_what_shows() {
    let f = Fixture::new("console-rights");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    let console = Console::start(f.command_as("alice", "console"));
    let (address, base) = console.address_and_base();
    for (head, status) in [
        (format!("GET / HTTP/1.0\r\nHost: {address}"), " 403 "),
        (format!("GET /{base} HTTP/1.0\r\nHost: example.com"), " 403 "),
        (format!("DELETE /{base} HTTP/1.0\r\nHost: {address}"), " 405 "),
    ] {
        let answer = console.request(&head);
        assert!(answer.contains(status) && !answer.contains(base), "{answer}");
    }
    f.ksync(&format!("console --port {}", address.rsplit(':').next().unwrap())).exits(2).notes("another --port");

    assert_contains(&console.get(""), "content-security-policy: default-src 'none'");
    assert_contains(&console.get(""), "You may not read this");
    f.grant_user(
        "alice",
        json!([{"apiGroups": [ksync_api::GROUP], "resources": ["applications"], "verbs": ["get", "list"]}]),
    );
    let shows = |path: &str, text: &str| {
        eventually(&format!("{path} shows {text}"), || {
            let page = console.get(path);
            if page.contains(text) { Ok(()) } else { Err(page) }
        });
    };
    let app = format!("apps/{}/web", f.ns);
    shows("", &app);
    shows(&app, "could not list ConfigMaps: forbidden");
    shows(&format!("{app}/history"), "You may not read this");
    shows(&format!("{app}x"), "There is no Application webx");
    // She may not watch.
    f.edit_app("web", json!({"suspend": true}));
    shows("", "</svg>Suspended</span></td>");
}

#[test]
fn no_page_has_a_secret_value_whether_or_not_the_caller_may_read_it() {
    let f = Fixture::new("console-secrecy");
    f.ns.apply(&secret("values", "password: canary-values"));
    let helm = json!({"valuesFrom": [{"kind": "Secret", "name": "values", "key": "value"}]});
    let copy = config_map("copy", "db://{{ .Values.password }}@host");
    let chart = "{apiVersion: v2, name: a, version: 1.0.0}";
    let template = copy + &secret("own", "canary-own");
    let files = [("web/Chart.yaml", chart), ("web/templates/a.yaml", &*template)];
    f.deploy("web", json!({"source": {"render": {"helm": helm}}}), &files);
    assert_eq!(f.value("copy"), "db://canary-values@host");
    f.repository("private", json!({"git": {"url": f.git.url().replace("://", "://me:canary/url@")}}));
    let (groups, kinds) = (["", ksync_api::GROUP], ["configmaps", "applications", "revisions", "repositories"]);
    f.grant_user("bob", json!([{"apiGroups": groups, "resources": kinds, "verbs": ["get", "list"]}]));

    for (user, expected) in [("admin", "[redacted]"), ("bob", "free text is masked")] {
        let (console, ns) = (Console::start(f.command_as(user, "console")), f.ns.name());
        let plan = format!("/plan?revision={}", f.revisions("web")[0].name);
        let tabs = [format!("?node=ConfigMap/{ns}/copy"), format!("?node=Secret/{ns}/own"), plan, "/history".into()];
        let shown = tabs.map(|tab| console.get(&format!("apps/{ns}/web{tab}"))).concat() + &console.get("repositories");
        assert_contains(&shown, expected);
        assert!(!shown.contains("@host"), "a field that depends on a secret is hidden whole:\n{shown}");
        assert_contains(&shown, "://***@");
        assert_eq!(shown.contains("kind: Secret"), user == "admin");
        assert_eq!(shown.contains("<code>list</code> on Events"), user == "bob");
        for spelling in ["canary".to_owned(), BASE64_STANDARD.encode("canary")] {
            assert!(!shown.contains(&spelling), "{user} was shown {spelling}:\n{shown}");
        }
    }
}

#[test]
fn a_copy_of_a_secret_value_stays_hidden_after_its_secret_is_deleted() {
    let f = Fixture::new("console-lost-secret");
    let files = config_map("copy", "db://canary-own@host") + &secret("own", "canary-own");
    f.deploy("web", json!({}), &[("web/a.yaml", &files)]);
    f.ns.delete("secret/own");
    let console = Console::start(f.command_as("admin", "console"));
    let page = eventually("the Secret shows as missing", || {
        let page = console.get(&format!("apps/{0}/web?node=ConfigMap/{0}/copy", f.ns));
        if page.contains("Secret/own, Missing") { Ok(page) } else { Err(page) }
    });
    assert!(page.contains("kind: ConfigMap") && !page.contains("canary"), "{page}");
}

#[test]
fn nothing_is_called_fine_while_git_the_controller_or_the_api_server_is_away() {
    let f = Fixture::new("console-doubt");
    f.deploy("web", json!({}), &[("web/a.yaml", &web(None))]);
    let (proxy, mut command) = (f.cluster.fault_proxy("admin"), f.command_as("admin", "console"));
    command.env("KUBECONFIG", proxy.kubeconfig());
    let (console, mut browser) = (Console::start(command), Browser::start());
    console.show(&mut browser, &format!("apps/{}/web", f.ns));
    browser.wait_text("#side", "Nothing is wrong");
    let is_in_doubt = |texts: &[String]| texts.iter().any(|text| !text.contains("Nothing is wrong"));

    f.git.set_down(true);
    f.ksync("refresh web");
    browser.wait("#side", "is in doubt", is_in_doubt);
    f.git.set_down(false);
    f.ksync("refresh web");
    browser.wait_text("#side", "Nothing is wrong");

    f.stop_controller();
    f.ns.apply(&web(Some("db")));
    browser.wait_text(".node.absent", "Secret/db");
    browser.wait("#side", "is in doubt", is_in_doubt);

    proxy.inject(&["/"], Fault::Silence);
    browser.wait_text("#connection", "no answer within");
    browser.wait_gone("[data-connection=live]");
}

#[test]
fn the_password_that_is_still_deployed_stays_hidden_during_a_rotation() {
    let f = Fixture::new("console-rotation");
    f.ns.apply(&secret("values", "password: canary-old"));
    let helm = json!({"valuesFrom": [{"kind": "Secret", "name": "values", "key": "value"}]});
    let template = deployment_with(
        "web",
        json!({}),
        json!({"env": [{"name": "URL", "value": "db://{{ .Values.password }}@host"}]}),
    );
    let files = [("web/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"), ("web/templates/a.yaml", &*template)];
    f.deploy("web", json!({"source": {"render": {"helm": helm}}}), &files);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    f.wait_app("web", "is manual", |_| true);
    f.ns.apply(&secret("values", "password: canary-new"));
    f.wait_revision("web", "waits", |revision| revision.status.phase == Phase::AwaitingApproval);
    let everything = json!({"apiGroups": ["", "apps", ksync_api::GROUP], "verbs": ["get", "list"],
        "resources": ["pods", "configmaps", "deployments", "replicasets", "applications", "revisions"]});
    f.grant_user("bob", json!([everything]));
    let pod = f.ns.list("pods")[0]["metadata"]["name"].as_str().unwrap().to_owned();

    for user in ["admin", "bob"] {
        let (console, ns) = (Console::start(f.command_as(user, "console")), f.ns.name());
        let tabs = [format!("?node=Deployment.apps/{ns}/web"), format!("?node=Pod/{ns}/{pod}"), "/plan".to_owned()];
        let shown = tabs.map(|tab| console.get(&format!("apps/{ns}/web{tab}"))).concat();
        for text in ["kind: Deployment", "kind: Pod", "name: kube-root-ca.crt", "Awaiting approval"] {
            assert_contains(&shown, text);
        }
        assert!(!shown.contains("canary") && !shown.contains("kube-root-[redacted]"), "{user} was shown:\n{shown}");
    }
}

#[test]
fn a_refused_object_is_shown_with_one_line() {
    let f = Fixture::new("console-refused");
    let refused = deployment_with("web", json!({}), json!({"ports": [{"containerPort": 70000}]}));
    f.wait_fetched(&f.commit("Add", &[("web/a.yaml", &refused)]));
    f.app("web", automatic());
    f.wait_app("web", "has a cause", |status| !status.diagnosis.is_empty());
    let (console, mut browser) = (Console::start(f.command_as("admin", "console")), Browser::start());
    for (tab, card) in [("", ".cause"), ("/plan", ".planned")] {
        console.show(&mut browser, &format!("apps/{}/web{tab}", f.ns));
        let text = browser.wait_text(card, "70000");
        assert_eq!(text.matches("web/a.yaml:").count(), 1, "{text}");
    }
}
