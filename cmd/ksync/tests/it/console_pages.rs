//! Every page of the console with a fleet in it, on a wide and on a narrow screen.

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_testkit::Browser;

use crate::application_sets::create_set;
use crate::support::*;

const PHONE: u32 = 390;
const DESK: u32 = 1440;

/// Checks that the page is no wider than the screen. With `KSYNC_SCREENSHOTS`, it leaves pictures in that folder.
#[track_caller]
pub(crate) fn look(browser: &mut Browser, name: &str) {
    browser.wait_loaded();
    for (width, scheme) in [(PHONE, "dark"), (PHONE, "light"), (DESK, "dark"), (DESK, "light")] {
        browser.emulate(width, scheme);
        if let Some(folder) = std::env::var_os("KSYNC_SCREENSHOTS") {
            let picture = BASE64_STANDARD.decode(browser.screenshot()).unwrap();
            std::fs::write(std::path::Path::new(&folder).join(format!("{name}-{width}-{scheme}.png")), picture)
                .unwrap();
        }
        let excess = browser.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth");
        assert_eq!(excess, Ok(json!(0)), "{name} is too wide at {width} px");
    }
}

/// Waits until the first element of the selector lies between the edges of the screen.
#[track_caller]
fn wait_in_sight(browser: &mut Browser, selector: &str) {
    let script = format!(
        "(box => [box.left, innerWidth - box.right, box.width - 30].every(room => room >= 0))(document.querySelector('{selector}').getBoundingClientRect())"
    );
    eventually(&format!("`{selector}` is in sight"), || {
        (browser.evaluate(&script)? == true).then_some(()).ok_or_else(String::new)
    });
}

fn web(name: &str, secret: Option<&str>) -> String {
    let from = secret.map(|name| json!([{"secretRef": {"name": name}}]));
    deployment_with(name, json!({}), json!({"envFrom": from})) + &config_map(&format!("{name}-settings"), "1")
}

#[test]
fn a_fleet_is_shown_and_every_page_fits_a_phone() {
    let (f, far) = (Fixture::new("console-fleet"), second_cluster());
    far.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f.ns.name()}}).to_string());
    let mut kubeconfig = serde_saphyr::from_str::<Value>(&std::fs::read_to_string(far.kubeconfig()).unwrap()).unwrap();

    let authority = BASE64_STANDARD.encode(std::fs::read(far.folder().join("ca.crt")).unwrap());
    kubeconfig["clusters"][0]["cluster"] =
        json!({"server": kubeconfig["clusters"][0]["cluster"]["server"], "certificate-authority-data": authority});
    f.remote_cluster("europe", &kubeconfig);
    f.remote_cluster("unreadable", &json!({}));
    let commit = f.commit(
        "Read the password",
        &[("shop/a.yaml", &web("shop", Some("db"))), ("waiting/a.yaml", &web("waiting", Some("mail")))],
    );
    f.wait_fetched(&commit);
    let source = json!({"source": {"path": "shop"}});
    f.app("staging", merged(automatic(), source.clone()));
    f.app("abroad", merged(merged(automatic(), source), json!({"destination": {"cluster": "europe"}})));
    f.app("waiting", json!({}));
    f.app(
        "production",
        merged(
            automatic(),
            json!({"source": {"path": "maps/c"}, "promotion": {"after": [{"name": "staging"}], "healthyFor": "1h"}}),
        ),
    );
    for name in ["a", "b", "c"] {
        f.git.write(format!("maps/{name}/a.yaml"), config_map(name, "1"));
    }
    f.wait_fetched(&f.commit("Add maps", &[]));
    let template = json!({"metadata": {"name": "map-{{name}}", "labels": {"ring": "{{name}}"}}, "spec": {"source": {"path": "maps/{{name}}"}}});
    let steps = ["a", "b"].map(|ring| json!({"selector": {"matchLabels": {"ring": ring}}}));
    create_set(
        &f,
        json!({"generators": [{"list": {"elements": [{"name": "a"}, {"name": "b"}]}}], "template": template, "rollout": {"steps": steps, "healthyFor": "0s"}}),
    );
    f.create_own(
        "ImagePolicy",
        "imagepolicies",
        "shop",
        json!({"image": "127.0.0.1:1/shop", "policy": {"semver": {"range": "^1"}}}),
    );
    f.ksync("freeze waiting --for 2h --reason Inventory").ok();

    let (console, mut browser) = (Console::start(f.command_as("admin", "console --allow-actions")), Browser::start());
    let (app, pod) = (format!("apps/{}", f.ns), || {
        f.ns.list("pods").first().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
    });
    let pod = format!("node=Pod/{}/{}", f.ns, f.wait("a Pod is there", || pod().ok_or_else(String::new)));
    for (name, path, selector, text) in [
        ("applications", String::new(), "#shared article", "2 Applications on 2 clusters"),
        ("predicted", "?q=waiting".into(), "tbody tr", "Predicted: MissingSecret"),
        ("repositories", "repositories".into(), "tbody tr", "Ready"),
        ("clusters", "clusters".into(), "tbody tr", "0 of 1 Healthy"),
        ("sets", "sets".into(), "tbody tr", "2 of 2 Healthy"),
        ("set", format!("sets/{}/set", f.ns), "h2", "Step 2 · 1 of 1 Healthy"),
        ("freezes", "freezes".into(), "tbody tr", "Inventory"),
        ("images", "images".into(), "tbody tr", "127.0.0.1:1/shop"),
        ("audit", "audit".into(), "tbody tr", "map-a"),
        ("graph", format!("{app}/staging"), ".cause", "MissingSecret"),
        ("inspector", format!("{app}/staging?{pod}"), "#inspector", "kind: Pod"),
        ("logs", format!("{app}/staging/logs?{pod}"), "main", "waiting to start"),
        ("plan", format!("{app}/waiting/plan"), "#predictions", "Secret/mail"),
        ("history", format!("{app}/staging/history"), ".timeline", "Read the password"),
        ("environments", format!("{app}/production/environments"), "tbody tr", "Application/staging"),
    ] {
        console.show(&mut browser, &path);
        browser.wait_text(selector, text);
        look(&mut browser, name);
    }

    for (query, names) in [("q=degraded", &["abroad", "staging"][..]), ("health=healthy&q=map-", &["map-a", "map-b"])] {
        console.show(&mut browser, &format!("?{query}"));
        browser.wait("tbody th a", query, |found| found == names);
    }
    console.show(&mut browser, &format!("?q={}", &commit[..7]));
    browser.wait_text("tbody th a", "staging");

    browser.emulate(PHONE, "light");
    console.show(&mut browser, "?q=staging+degraded");
    ["tbody th", "tbody .reason", "tbody td:nth-child(3) .badge"]
        .into_iter()
        .for_each(|part| wait_in_sight(&mut browser, part));
    console.show(&mut browser, &format!("{app}/staging"));
    wait_in_sight(&mut browser, ".node.root");
    console.show(&mut browser, &format!("{app}/staging?{pod}"));
    wait_in_sight(&mut browser, ".node[aria-current]");

    browser.emulate(DESK, "light");
    console.show(&mut browser, &format!("{app}/staging?node=ConfigMap/{}/gone", f.ns));
    browser.activate("#side a", "Close");
    browser.wait_gone("#close");
    browser.activate(".node", "Pod/shop-");
    browser.wait_text("#inspector", "kind: Pod");
    browser.evaluate("history.back()").unwrap();
    browser.wait_gone("#inspector");
    browser.wait_text(".node", "ConfigMap/shop-settings");
    browser.evaluate("document.querySelector('[name=only]').click()").unwrap();
    browser.wait(".node", "are only the chain", |nodes| nodes.len() == 4);
    let width = |browser: &mut Browser| {
        browser.evaluate("document.querySelector('.node').getBoundingClientRect().width").unwrap().as_f64()
    };
    let before = width(&mut browser);
    browser.activate("[data-zoom]", "+");
    assert!(width(&mut browser) > before);
    console.show(&mut browser, &format!("{app}/staging?q=settings"));
    browser.wait(".node", "is the one that was found", |nodes| nodes.len() == 1);
    assert_eq!(browser.complaints(), [""; 0]);
}
