//! From a push to a registry to a commit, a plan and a rollout.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ksync_testkit::servers::{Registry, Reply, WebServer};

use crate::sources_git::{store_secret, wait_repository_reason};
use crate::sources_oci::publish;
use crate::support::*;

#[test]
fn a_new_image_is_committed_beside_other_pushes_and_then_deployed() {
    let (f, registry) = (Fixture::with_flags("images", "--webhook-bind-address 127.0.0.1:0"), Registry::start());
    let file = |tag: &str| {
        let marker = format!(r#"# {{"$imagepolicy": "{}:api:tag"}}"#, f.ns);
        format!(
            "\u{feff}apiVersion: v1\r\nkind: ConfigMap\r\nmetadata:   {{name: a}}\r\ndata:\r\n  value: '{tag}'  {marker}"
        )
    };
    let in_git = || std::fs::read_to_string(f.git.path().join("web/a.yaml")).unwrap();
    ["1.0.0", "1.1.0", "2.0.0"].iter().for_each(|tag| publish(&registry, &format!("api:{tag}"), tag));
    f.deploy("web", json!({}), &[("web/a.yaml", &file("1.0.0"))]);
    store_secret(&f, "hook", keys::REGISTRY_CREDENTIALS, json!({"token": "t0ken"}));
    let policy = json!({"image": format!("{}/api", registry.address()), "insecure": true, "interval": "1h", "policy": {"semver": {"range": "1.x"}}, "webhook": {"secretRef": {"name": "hook"}}});
    f.create_own("ImagePolicy", "imagepolicies", "api", policy);
    f.ns.patch("repository/repo", &json!({"spec": {"imageUpdate": {"authorName": "Images"}}}));
    f.wait_value("a", "1.1.0");
    assert_eq!(in_git(), file("1.1.0"));

    // Somebody else's commit arrives while the next push is under way.
    let hook = f.git.path().join(".git/hooks/pre-receive");
    std::fs::create_dir_all(hook.parent().unwrap()).unwrap();
    std::fs::write(&hook, "#!/bin/sh\nrm \"$0\"\nunset GIT_QUARANTINE_PATH GIT_OBJECT_DIRECTORY\nexport GIT_AUTHOR_NAME=Other GIT_AUTHOR_EMAIL=a@example.com\ngit update-ref refs/heads/main $(git -c user.name=Other -c user.email=a@example.com commit-tree -p main -m Between main^{tree})\nexit 1\n").unwrap();
    std::fs::set_permissions(&hook, PermissionsExt::from_mode(0o755)).unwrap();
    publish(&registry, "api:1.2.0", "1.2.0");
    f.wait("the registry's call is taken", || {
        let (mut stream, mut answer) = (TcpStream::connect(f.address_of("/hooks")).unwrap(), String::new());
        write!(stream, "POST /hooks/imagepolicies/{}/api HTTP/1.1\r\nHost: ksync\r\nAuthorization: Bearer t0ken\r\nConnection: close\r\n\r\n", f.ns).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer.starts_with("HTTP/1.1 202").then_some(()).ok_or(answer)
    });
    f.wait_value("a", "1.2.0");
    f.wait_polls(3);
    assert_eq!(
        f.git.git(["log", "-3", "--format=%an"]).split_whitespace().collect::<Vec<_>>(),
        ["Images", "Other", "Images"]
    );

    let foreign = file("1.0.0").replace(&format!("{}:", f.ns), "elsewhere:");
    f.commit("Name another namespace's policy", &[("web/a.yaml", &foreign)]);
    assert_contains(&wait_repository_reason(&f, "repo", reason::INVALID_SPEC), "web/a.yaml:5");
    assert_eq!(in_git(), foreign);
    f.ksync("repos").says("web/a.yaml:5");

    f.ns.patch("imagepolicy/api", &json!({"spec": {"policy": {"semver": {"range": "3.x"}}}}));
    f.wait_object("imagepolicy/api", "finds no tag", |policy| {
        policy["status"]["conditions"][0]["reason"] == reason::NO_MATCHING_TAG
    });
}

/// The local registry has no limit on requests, so a stand-in in front of it gives the pages and the refusal.
#[test]
fn a_scan_reads_every_page_and_keeps_its_choice_while_the_registry_asks_for_a_pause() {
    let (f, registry, is_limited) = (Fixture::new("tag-pages"), Registry::start(), Arc::new(AtomicBool::new(false)));
    publish(&registry, "api:1.1.0", "1.1.0");
    let (backend, limit) = (registry.url(), is_limited.clone());
    let front = WebServer::http(move |request| match &request.target {
        _ if limit.load(Ordering::SeqCst) => Reply::status(429).with_header("Retry-After", "3000"),
        page if page.ends_with("last=1.0.0") => Reply::ok(r#"{"tags": ["1.1.0"]}"#),
        first if first.contains("/tags/list") => {
            Reply::ok(r#"{"tags": ["1.0.0"]}"#).with_header("Link", r#"</v2/api/tags/list?last=1.0.0>; rel="next""#)
        }
        _ => request.forward_to(&backend),
    });
    let image = format!("{}/api", front.url().trim_start_matches("http://"));
    let policy = json!({"image": image, "insecure": true, "interval": "1h", "policy": {"semver": {"range": "1.x"}}});
    f.create_own("ImagePolicy", "imagepolicies", "api", policy);
    f.wait_object("imagepolicy/api", "has chosen", |policy| policy["status"]["latestTag"] == "1.1.0");

    is_limited.store(true, Ordering::SeqCst);
    let before = front.requests().len();
    for range in ["^1", "~1.1"] {
        f.ns.patch("imagepolicy/api", &json!({"spec": {"policy": {"semver": {"range": range}}}}));
        let is_current = |policy: &Value| policy["status"]["observedGeneration"] == policy["metadata"]["generation"];
        let status = f.wait_object("imagepolicy/api", "was scanned", is_current)["status"].take();
        assert_eq!([&status["conditions"][0]["reason"], &status["latestTag"]], [reason::FETCH_FAILED, "1.1.0"]);
    }
    assert_eq!(front.requests().len(), before + 1);
}
