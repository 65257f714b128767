//! What one upgrade plays on: a namespace, a git repository, a notification sink and the installed build.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ksync_testkit::programs::{Program, search_path};
use ksync_testkit::servers::{Reply, WebServer};
use ksync_testkit::{Cluster, FaultProxy, GitRepo, Namespace, wait_until};
use serde_json::{Value, json};

use super::installation::Installation;
use super::snapshot::KINDS;
use super::{items, text};
use crate::http;
use crate::setup::{USER, empower_default_account};

const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Stage<'a> {
    // First, so that the controller stops before the rest goes.
    installed: RefCell<Installation>,
    pub(super) proxy: FaultProxy,
    pub(super) cluster: &'a Cluster,
    pub(super) namespace: Namespace<'a>,
    pub(super) git: GitRepo,
    pub(super) sink: WebServer,
    pub(super) folder: PathBuf,
}

impl<'a> Stage<'a> {
    pub(super) fn new(cluster: &'a Cluster, released: &Path, folder: &Path) -> Result<Self> {
        let (namespace, proxy) = (cluster.namespace("upgrade"), cluster.fault_proxy(USER));
        empower_default_account(cluster, &namespace)?;
        let installed = Installation::start(cluster, released, &proxy.kubeconfig(), &folder.join("released"))?.into();
        let (git, sink) = (GitRepo::new(), WebServer::http(|_| Reply::status(200)));
        Ok(Self { installed, proxy, cluster, namespace, git, sink, folder: folder.to_owned() })
    }

    /// In the order of a rolling update: the old controller works until the new one is ready, and then hands over.
    pub(super) fn upgrade(&mut self, binary: &Path) -> Result<()> {
        let new = Installation::start(self.cluster, binary, &self.proxy.kubeconfig(), &self.folder.join("current"))?;
        let mut old = self.installed.replace(new).controller;
        let ready = self.url("health-probe", "/readyz")?;
        self.wait("the new controller is ready", || {
            let (status, body) = http::get(&ready)?;
            ensure!(status == 200, "{status} {body}");
            Ok(())
        })?;
        ensure!(old.exit_status()?.is_none(), "the released controller has ended during the install");
        old.terminate()?;
        self.wait("the released controller has ended", || old.exit_status()?.context("it runs"))?;
        old.never_panicked()
    }

    pub(super) fn never_panicked(&self) -> Result<()> {
        self.installed.borrow().controller.never_panicked()
    }

    pub(super) fn url(&self, listener: &str, path: &str) -> Result<String> {
        self.installed.borrow().url(listener, path)
    }

    /// The installed build's `ksync`, as the cluster's administrator, in the git work tree.
    pub(super) fn command(&self) -> Result<Command> {
        let mut command = Command::new(&self.installed.borrow().binary);
        command.env("KUBECONFIG", self.cluster.kubeconfig()).env("XDG_CACHE_HOME", self.folder.join("cli-cache"));
        command.env("PATH", search_path(&[Program::Helm, Program::Kustomize])?);
        command.current_dir(self.git.path()).stdin(Stdio::null());
        Ok(command)
    }

    /// Runs `ksync ARGS` in the namespace. `args` is split at spaces.
    pub(super) fn try_ksync(&self, args: &str) -> Result<Output> {
        self.command()?.args(["-n", self.namespace.name()]).args(args.split(' ')).output().context("cannot run ksync")
    }

    /// [`Self::try_ksync`], which must succeed.
    pub(super) fn ksync(&self, args: &str) -> Result<()> {
        let Output { status, stdout, stderr } = self.try_ksync(args)?;
        ensure!(status.success(), "`ksync {args}` failed: {}", String::from_utf8_lossy(&[stdout, stderr].concat()));
        Ok(())
    }

    /// `KIND/NAME`, which must exist.
    pub(super) fn get(&self, object: &str) -> Result<Value> {
        self.namespace.get(object).with_context(|| format!("{object} does not exist"))
    }

    /// An Application's Revisions, oldest first.
    pub(super) fn revisions(&self, app: &str) -> Vec<Value> {
        let mut revisions = self.namespace.list("revisions");
        revisions.retain(|revision| revision["spec"]["applicationRef"]["name"] == app);
        revisions.sort_by_key(|revision| revision["spec"]["sequence"].as_i64());
        revisions
    }

    /// The bodies of the notifications so far.
    pub(super) fn notifications(&self) -> Vec<Value> {
        self.sink.requests().iter().map(|request| serde_json::from_slice(request.body()).unwrap_or_default()).collect()
    }

    /// Waits until `check` succeeds, and fails at once if the controller has ended.
    pub(super) fn wait<T>(&self, what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
        wait_until(what, PATIENCE, || {
            if let Ok(Some(status)) = self.installed.borrow_mut().controller.exit_status() {
                return Ok(Err(anyhow!("the controller has ended ({status})")));
            }
            check().map(Ok).map_err(|error| format!("{error:#}"))
        })?
    }

    /// Waits until the commit is deployed, Synced and Healthy.
    pub(super) fn wait_ready(&self, app: &str, commit: &str) -> Result<()> {
        self.wait(&format!("{app} is Ready at {commit}"), || {
            let status = &self.get(&format!("application/{app}"))?["status"];
            ensure!(status["deployedRevision"] == commit && condition(status, "Ready")["status"] == "True", "{status}");
            Ok(())
        })
    }

    /// Waits until the sink has had this event about the Application, among the messages after the first `skipped`.
    pub(super) fn wait_notified(&self, app: &str, event: &str, skipped: usize) -> Result<()> {
        self.wait(&format!("the sink hears that {app} is {event}"), || {
            let messages = self.notifications().split_off(skipped);
            if messages.iter().any(|message| message["application"] == app && message["event"] == event) {
                return Ok(());
            }
            bail!("it has heard {:?}", messages.iter().map(|message| text(&message["event"])).collect::<Vec<_>>())
        })
    }

    pub(super) fn save_state(&self) -> Result<()> {
        for kind in KINDS.into_iter().chain(["events"]) {
            fs::write(self.folder.join(format!("{kind}.json")), format!("{:#}\n", json!(self.namespace.list(kind))))?;
        }
        Ok(())
    }
}

/// A status's condition of this type, or null.
pub(super) fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    items(&status["conditions"]).find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
