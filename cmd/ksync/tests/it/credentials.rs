//! Git never chooses the host that a Secret goes to.

use std::process::Command;

use ksync_testkit::GitRepo;
use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Reply, WebServer};

use crate::sources_git::store_secret;
use crate::support::*;

const REFUSAL: &str = "git cannot choose where credentials go";

/// A namespace with the Secret `login`, and a folder with the chart `web`.
fn prepare(name: &str) -> (Fixture<'static>, GitRepo) {
    let (f, shelf) = (Fixture::new(name), GitRepo::new());
    f.ns.patch("repository/repo", &json!({"spec": {"applicationServiceAccountName": "deployer"}}));
    let entries = json!({"username": "ci", "password": "hunter22", "ca.crt": WebServer::authority()});
    store_secret(&f, "login", keys::REGISTRY_CREDENTIALS, entries);
    shelf.write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    shelf.write("web/templates/a.yaml", config_map("a", "v{{ .Values.value }}"));
    for args in [&["package", "web"][..], &["repo", "index", "."]] {
        Run::of(Command::new(path_of(Program::Helm)).args(args).current_dir(shelf.path())).ok();
    }
    (f, shelf)
}

fn serve(shelf: &GitRepo) -> WebServer {
    let folder = shelf.path().to_owned();
    WebServer::https(move |request| {
        std::fs::read(folder.join(&request.target[1..])).map_or(Reply::status(404), Reply::ok)
    })
}

fn host(server: &WebServer) -> String {
    server.url().replace("https://", "")
}

fn definition(server: &WebServer, secret: &str) -> String {
    let chart = format!("repository: {}\n        name: web\n        version: 1.0.0", server.url());
    let chart = format!("chart:\n        {chart}\n        secretRef: {{name: {secret}}}");
    format!("metadata: {{name: web}}\nspec:\n source:\n  render:\n    helm:\n      {chart}\n")
}

fn name_hosts(f: &Fixture, hosts: &str) {
    f.ns.patch("secret/login", &json!({"metadata": {"annotations": {keys::HOSTS: hosts}}}));
}

#[track_caller]
fn wait_refusal(f: &Fixture, server: &WebServer, secret: &str) -> String {
    let commit = f.commit("Try", &[(".ksync.yaml", &definition(server, secret))]);
    f.wait_fetched(&commit);
    f.wait_polls(2);
    assert!(server.requests().is_empty(), "{:?}", server.requests());
    let status = f.wait_repository("repo", "refuses", |status| status.conditions[0].message.contains(REFUSAL));
    status.conditions[0].message.clone()
}

#[track_caller]
fn wait_login(f: &Fixture, server: &WebServer) {
    let has_login = || server.requests().iter().any(|request| request.header("authorization").is_some());
    f.wait("the chart is pulled with the login", || has_login().then_some(()).ok_or("it is not".into()));
}

#[test]
fn a_secret_goes_only_where_an_owner_has_named_or_where_it_goes_already() {
    let (f, shelf) = prepare("credentials");
    let [first, second, stranger] = [(); 3].map(|()| serve(&shelf));
    let message = wait_refusal(&f, &first, "login");
    assert_contains(&message, ".ksync.yaml:10: spec.source.render.helm.chart.secretRef would send");
    assert_eq!(wait_refusal(&f, &first, "absent"), message.replace("login", "absent"));

    f.commit("Try again", &[(".ksync.yaml", &definition(&first, "login"))]);
    name_hosts(&f, &host(&first));
    wait_login(&f, &first);

    // As after an upgrade: nobody has named the host, but the Application uses it.
    name_hosts(&f, "");
    f.commit("Change", &[(".ksync.yaml", &(definition(&first, "login") + "      values: {value: 2}\n"))]);
    f.wait_object("application/web", "is updated", |web| {
        web["spec"]["source"]["render"]["helm"]["values"]["value"] == 2
    });

    wait_refusal(&f, &stranger, "login");
    let local = format!("plan web --local {}", f.git.path().display());
    for (args, code) in [(&*local, 1), ("plan web --commit main", 1), ("diff web main main", 2)] {
        let run = f.ksync(args).exits(code);
        assert_contains(&(run.stdout + &run.stderr), REFUSAL);
    }
    assert!(stranger.requests().is_empty());

    let policy = json!({"applicationPolicy": {"allowCredentialHosts": [host(&second)]}});
    f.ns.patch("repository/repo", &json!({"spec": policy}));
    f.commit("Move", &[(".ksync.yaml", &definition(&second, "login"))]);
    wait_login(&f, &second);
}

#[test]
fn an_old_revision_does_not_send_a_secret_to_a_host_that_it_has_left() {
    let (f, shelf) = prepare("old-host");
    let [old, new] = [(); 2].map(|()| serve(&shelf));
    let source = |server: &WebServer, value: u8| {
        let chart =
            json!({"repository": server.url(), "name": "web", "version": "1.0.0", "secretRef": {"name": "login"}});
        json!({"source": {"render": {"helm": {"chart": chart, "values": {"value": value}}}}, "sync": {"automatic": true}})
    };
    f.app("web", source(&old, 1));
    let first = f.wait_revision("web", "is Healthy", |revision| revision.status.phase == Phase::Healthy);
    f.edit_app("web", source(&new, 2));
    let second = f.wait_revision("web", "is the next", |revision| revision.name != first.name);
    f.stop_controller();

    let (before, diff) = (old.requests().len(), format!("diff web {} {}", first.name, second.name));
    f.ksync(&diff).exits(2).notes("the chart of an earlier Revision would send");
    assert_eq!(old.requests().len(), before);
    name_hosts(&f, &host(&old));
    f.ksync(&diff).ok();
}
