//! Credentials, signatures, outages and monorepos, through the controller.

use std::io::Read;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Listener, Proxy, Reply, SshKey, SshServer, WebServer};

use crate::support::*;

/// Creates or replaces a Secret, with `label` set to "true".
pub(crate) fn store_secret(f: &Fixture, name: &str, label: &str, entries: Value) {
    let metadata = json!({"name": name, "labels": {label: "true"}});
    f.ns.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries}).to_string());
}

fn set_git(f: &Fixture, git: Value) {
    f.ns.patch("repository/repo", &json!({"spec": {"git": git}}));
}

#[track_caller]
pub(crate) fn wait_repository_reason(f: &Fixture, name: &str, reason: &str) -> String {
    let has_reason = |condition: &&Condition| condition.reason == reason;
    let status = f.wait_repository(name, reason, |status| status.conditions.iter().any(|found| has_reason(&found)));
    status.conditions.iter().find(has_reason).unwrap().message.clone()
}

#[test]
fn credentials_are_used_only_from_a_labelled_secret_and_never_shown() {
    let f = Fixture::new("https");
    let backend = f.git.url();
    let server = WebServer::https(move |request| match request.header("authorization") {
        Some("Bearer right-token") => request.forward_to(&backend),
        _ => Reply::status(401),
    });
    let entries = |token| json!({"bearerToken": token, "ca.crt": WebServer::authority()});
    store_secret(&f, "login", "unrelated", entries("right-token"));
    set_git(&f, json!({"url": format!("{}/repo.git", server.url()), "auth": {"secretRef": {"name": "login"}}}));
    assert_contains(&wait_repository_reason(&f, "repo", reason::INVALID_CREDENTIALS), keys::GIT_CREDENTIALS);
    assert!(server.requests().is_empty());

    store_secret(&f, "login", keys::GIT_CREDENTIALS, entries("wrong-token"));
    wait_repository_reason(&f, "repo", reason::AUTHENTICATION_FAILED);
    f.kubectl("get repositories,events -o yaml").ok().never_says("wrong-token");
    store_secret(&f, "login", keys::GIT_CREDENTIALS, entries("right-token"));
    let commit = f.deploy("web", json!({}), &[("web/a.yaml", &config_map("a", "1"))]);
    assert!(!f.controller_log().contains("-token"));

    store_secret(&f, "guest", keys::GIT_CREDENTIALS, json!({"ca.crt": WebServer::authority()}));
    f.repository(
        "copy",
        json!({"git": {"url": format!("{}/repo.git", server.url()), "auth": {"secretRef": {"name": "guest"}}}}),
    );
    f.app("copy", json!({"source": {"repositoryRef": {"name": "copy"}, "path": "web", "revision": commit}}));
    f.wait_reason("copy", Condition::READY, reason::AUTHENTICATION_FAILED);
    assert!(f.revisions("copy").is_empty(), "what other credentials fetched is not shared");
}

/// GitHub cannot run here. The source crate's tests check the App's signature.
#[test]
fn a_github_app_gets_a_new_token_when_its_old_one_is_revoked() {
    let (f, token) = (Fixture::new("github-app"), Arc::new(Mutex::new("first-t0ken")));
    let (backend, valid) = (f.git.url(), token.clone());
    let server = WebServer::https(move |request| {
        let token = *valid.lock().unwrap();
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}")));
        match (&*request.target, request.header("authorization")) {
            ("/api/v3/app/installations/7/access_tokens", _) => Reply::ok(json!({"token": token}).to_string()),
            (_, given) if given == Some(&login) => request.forward_to(&backend),
            _ => Reply::status(401),
        }
    });
    let key = Run::of(Command::new("openssl").args(["genrsa", "2048"])).ok().stdout;
    let app = json!({"githubAppID": "42", "githubAppInstallationID": "7", "githubAppPrivateKey": key, "ca.crt": WebServer::authority()});
    store_secret(&f, "app", keys::GIT_CREDENTIALS, app);
    set_git(&f, json!({"url": format!("{}/repo.git", server.url()), "auth": {"secretRef": {"name": "app"}}}));
    wait_repository_reason(&f, "repo", reason::FETCHED);
    f.deploy("web", json!({}), &[("web/app.yaml", &config_map("a", "1"))]);
    *token.lock().unwrap() = "second-t0ken";
    f.update("web", &config_map("a", "2"));
    assert_eq!(server.requests().iter().filter(|request| request.target.ends_with("access_tokens")).count(), 2);
    assert!(!f.controller_log().contains("t0ken"));
}

#[test]
fn over_ssh_only_signed_commits_deploy() {
    let (f, key) = (Fixture::new("signed"), SshKey::new("ed25519", ""));
    let server = SshServer::start(&[&key]);
    let login = json!({"sshPrivateKey": key.private(), "known_hosts": server.known_host("ed25519")});
    store_secret(&f, "login", keys::GIT_CREDENTIALS, login);
    store_secret(&f, "signers", keys::GIT_CREDENTIALS, json!({"me.pub": key.public()}));
    let [auth, verify] = ["login", "signers"].map(|name| json!({"secretRef": {"name": name}}));
    set_git(&f, json!({"url": server.url(f.git.path()), "auth": auth, "verify": verify}));
    for (setting, value) in [("gpg.ssh.program", SshKey::program()), ("user.signingKey", key.path())] {
        f.git.git(["config", setting, value.to_str().unwrap()]);
    }
    f.git.git(["config", "gpg.format", "ssh"]);
    f.git.git(["config", "commit.gpgSign", "true"]);
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("a", "first"))]);
    f.wait_ready("web", &f.commit("Change", &[("web/a.yaml", &config_map("a", "signed"))]));

    f.git.git(["config", "commit.gpgSign", "false"]);
    let unsigned = f.commit("Sneak in", &[("web/a.yaml", &config_map("a", "unsigned"))]);
    assert_contains(&f.wait_reason("web", Condition::READY, reason::UNTRUSTED_COMMIT), &unsigned);
    assert_eq!((f.value("a"), f.revisions("web").len()), ("signed".to_owned(), 2));

    store_secret(&f, "signers", keys::GIT_CREDENTIALS, json!({"me.pub": SshKey::new("ed25519", "").public()}));
    f.ksync("rollback web").exits(2).notes("Push one that is signed");
    assert_eq!(f.value("a"), "signed");
}

#[test]
fn while_git_is_down_or_hangs_self_heal_and_other_repositories_go_on() {
    let f = Fixture::new("outage");
    let silent = Listener::start(|mut stream| Ok(stream.read_to_end(&mut Vec::new()).map(drop)?));
    for index in 0..8 {
        f.repository(&format!("hangs-{index}"), json!({"git": {"url": format!("http://{}/a.git", silent.address())}}));
    }
    let (is_down, backend) = (Arc::new(AtomicBool::new(false)), f.git.url());
    let switch = is_down.clone();
    let server = WebServer::http(move |request| match is_down.load(Ordering::SeqCst) {
        true => Reply::status(503),
        false => request.forward_to(&backend),
    });
    set_git(&f, json!({"url": format!("{}/repo.git", server.url())}));
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/a.yaml", &config_map("a", "1"))]);
    let first = f.ns.get("repository/hangs-0").unwrap();
    assert_ne!(first["status"]["state"], "Failed", "the deployment did not have to wait for a timeout");

    switch.store(true, Ordering::SeqCst);
    assert_contains(&wait_repository_reason(&f, "repo", reason::FETCH_FAILED), "503");
    f.restart_controller("");
    f.ns.delete("configmap/a");
    f.wait_value("a", "1");
}

#[test]
fn a_local_path_is_refused() {
    let f = Fixture::new("local");
    set_git(&f, json!({"url": format!("file://{}", f.git.path().display())}));
    assert_contains(&wait_repository_reason(&f, "repo", reason::INVALID_URL), "local path");
}

#[test]
fn a_commit_to_a_monorepo_makes_revisions_only_where_it_matters() {
    let f = Fixture::new("monorepo");
    f.deploy("plain", json!({}), &[("plain/a.yaml", &config_map("plain", "1"))]);
    let overlay =
        [("built/kustomization.yaml", "resources: [../base/a.yaml]"), ("base/a.yaml", &config_map("built", "1"))];
    f.deploy("built", json!({}), &overlay);
    let commit = f.commit("Change the base", &[("base/a.yaml", &config_map("built", "2")), ("plain/README.md", "Hi")]);
    f.wait_ready("built", &commit);
    f.wait_app("plain", "has seen the commit", |status| status.desired_revision.as_deref() == Some(&commit));
    assert_eq!((f.revisions("plain").len(), f.revisions("built").len(), &*f.value("built")), (1, 2, "2"));
}

#[test]
fn an_encrypted_secret_is_applied_only_once_it_is_decrypted() {
    let f = Fixture::new("sops");
    let key = Run::of(&mut Command::new(path_of(Program::AgeKeygen))).ok().stdout;
    let recipient = key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
    f.git.write("web/a.yaml", secret("login", "hunter22"));
    let mut sops = Command::new(path_of(Program::Sops));
    sops.args(["--encrypt", "--in-place", "--encrypted-regex=^stringData$", "--age", recipient]);
    Run::of(sops.arg(f.git.path().join("web/a.yaml"))).ok();
    let commit = f.commit("Add a Secret", &[]);
    f.wait_fetched(&commit);
    f.app("web", automatic());
    assert_contains(&f.wait_reason("web", Condition::READY, reason::DECRYPTION_FAILED), "spec.decryption");
    assert!(f.ns.get("secret/login").is_none());

    store_secret(&f, "keys", keys::DECRYPTION_KEY, json!({"team.agekey": key}));
    f.edit_app("web", json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}}));
    f.wait_ready("web", &commit);
    assert_eq!(f.ns.get("secret/login").unwrap()["data"], json!({"value": "aHVudGVyMjI="}));
    f.kubectl("get applications,revisions,events -o yaml").ok().never_says("hunter22").never_says("aHVudGVyMjI");
}

#[test]
fn the_proxy_in_the_controllers_environment_carries_fetches() {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }
    let (f, proxy, cache) = (Fixture::without_controller("proxy"), Proxy::start(), tempfile::tempdir().unwrap());
    let commit = f.commit("Go through the proxy", &[]);
    let mut command = ksync_command(&format!("controller --shard {}", f.ns));
    command.stderr(std::process::Stdio::null());
    command.env_clear().env("KUBECONFIG", f.cluster.kubeconfig_for("controller")).arg("--cache-dir").arg(cache.path());
    let _controller = Running(command.env("HTTP_PROXY", format!("http://{}", proxy.address())).spawn().unwrap());
    f.wait_fetched(&commit);
    assert!(proxy.requests().iter().any(|request| f.git.url().contains(&request.target)));
}
