//! A remote that hangs holds no worker, however many Applications need it.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use ksync_testkit::GitRepo;
use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Reply, WebServer};

use crate::sources_git::store_secret;
use crate::support::*;

/// More than the controller has workers.
const CROWD: usize = 20;

/// Holds a server's requests while it is closed.
#[derive(Default)]
struct Gate {
    is_closed: AtomicBool,
    held: AtomicUsize,
}

impl Gate {
    fn set_closed(&self, is_closed: bool) {
        self.is_closed.store(is_closed, Ordering::SeqCst);
    }

    fn pass(&self) {
        self.held.fetch_add(usize::from(self.is_closed.load(Ordering::SeqCst)), Ordering::SeqCst);
        while self.is_closed.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn wait_for_a_request(&self, f: &Fixture) {
        f.wait("a request hangs", || (self.held.load(Ordering::SeqCst) > 0).then_some(()).ok_or("none does".into()));
    }
}

/// The crowd is in the queue before the Application that must go on. None of it polls or resyncs during the test.
fn assert_others_go_on(f: &Fixture, gate: &Gate, source: &Value) {
    for index in 0..CROWD {
        f.app(&format!("crowd-{index}"), json!({"source": source}));
    }
    gate.wait_for_a_request(f);
    f.deploy("good", json!({"sync": {"selfHeal": true}}), &[("good/a.yaml", &config_map("good", "1"))]);
    f.ns.patch("configmap/good", &json!({"data": {"value": "edited"}}));
    f.wait_value("good", "1");
    assert_eq!(gate.held.load(Ordering::SeqCst), 1, "one request serves all, and it has not been given up");
    assert!((0..CROWD).all(|index| f.status(&format!("crowd-{index}")).latest_revision_name.is_none()));

    gate.set_closed(false);
    for index in 0..CROWD {
        f.wait_reason(&format!("crowd-{index}"), Condition::READY, reason::AWAITING_APPROVAL);
    }
}

#[test]
fn a_silent_git_remote_holds_up_no_other_application() {
    let (f, git, gate) = (Fixture::new("silent-git"), GitRepo::new(), Arc::<Gate>::default());
    git.commit("Start");
    let (backend, own_gate) = (git.url(), gate.clone());
    let server = WebServer::http(move |request| {
        own_gate.pass();
        request.forward_to(&backend)
    });
    f.repository("silent", json!({"git": {"url": format!("{}/repo.git", server.url())}, "pollInterval": "1h"}));
    f.wait_repository("silent", "is fetched", |status| status.observed_revision.is_some());
    f.wait_repository("repo", "is fetched", |status| status.observed_revision.is_some());
    gate.set_closed(true);
    f.wipe_cache();
    let commit = git.write("a.yaml", config_map("crowd", "1")).commit("Add");
    assert_others_go_on(&f, &gate, &json!({"repositoryRef": {"name": "silent"}, "path": ".", "revision": commit}));
}

#[test]
fn a_silent_chart_repository_holds_up_no_other_application() {
    let (f, shelf, gate) = (Fixture::new("silent-charts"), GitRepo::new(), Arc::<Gate>::default());
    shelf.write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    shelf.write("web/templates/a.yaml", config_map("of-{{ .Release.Name }}", "1"));
    for args in [&["package", "web"][..], &["repo", "index", "."]] {
        Run::of(Command::new(path_of(Program::Helm)).args(args).current_dir(shelf.path())).ok();
    }
    let (folder, own_gate) = (shelf.path().to_owned(), gate.clone());
    let server = WebServer::https(move |request| {
        own_gate.pass();
        std::fs::read(folder.join(&request.target[1..])).map_or(Reply::status(404), Reply::ok)
    });
    gate.set_closed(true);
    store_secret(&f, "trust", keys::REGISTRY_CREDENTIALS, json!({"ca.crt": WebServer::authority()}));
    let chart = json!({"repository": server.url(), "name": "web", "version": "1.0.0", "secretRef": {"name": "trust"}});
    assert_others_go_on(&f, &gate, &json!({"repositoryRef": null, "path": null, "render": {"helm": {"chart": chart}}}));
    assert_eq!(server.requests().len(), 2, "the index and the archive, once for all");
}
