//! One build of ksync, installed in the cluster, with its controller running beside it.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ksync_testkit::Cluster;
use serde_json::{Value, json};

use super::{items, text};
use crate::controller::Controller;
use crate::setup::USER;

/// Each has a flag `--NAME-bind-address`.
pub(super) const LISTENERS: [&str; 3] = ["health-probe", "metrics", "webhook"];

pub(super) struct Installation {
    pub(super) binary: PathBuf,
    pub(super) controller: Controller,
    addresses: Vec<SocketAddr>,
}

impl Installation {
    /// The controller's log and its cache, which starts empty, go into `folder`.
    pub(super) fn start(cluster: &Cluster, binary: &Path, kubeconfig: &Path, folder: &Path) -> Result<Self> {
        install(cluster, binary, &["--crds-only"])?;
        let namespace = grant_rights(cluster, binary)?;
        let addresses = free_addresses()?;
        let mut flags = format!("--leader-elect -n {namespace} --drift-resync-interval=3s --watch-check-interval=3s");
        for (listener, address) in LISTENERS.iter().zip(&addresses) {
            flags += &format!(" --{listener}-bind-address={address}");
        }
        fs::create_dir(folder)?;
        let controller = Controller::start(binary, kubeconfig, &flags, folder)?;
        Ok(Self { binary: binary.to_owned(), controller, addresses })
    }

    /// The address of a path on one of the [`LISTENERS`].
    pub(super) fn url(&self, listener: &str, path: &str) -> Result<String> {
        let index = LISTENERS.iter().position(|name| *name == listener).context("no such listener")?;
        Ok(format!("http://{}{path}", self.addresses[index]))
    }
}

fn install(cluster: &Cluster, binary: &Path, flags: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new(binary).arg("install").args(flags).env("KUBECONFIG", cluster.kubeconfig()).output();
    let output = output.with_context(|| format!("cannot run {}", binary.display()))?;
    ensure!(output.status.success(), "`ksync install` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Gives the controller exactly the rights that this build gives its Pod. Returns the Pod's namespace.
fn grant_rights(cluster: &Cluster, binary: &Path) -> Result<String> {
    let list: Value = serde_json::from_slice(&install(cluster, binary, &["--dry-run", "--output=json"])?)?;
    let mut documents = String::new();
    for mut object in items(&list["items"]).cloned() {
        match text(&object["kind"]) {
            "Namespace" | "Role" | "ClusterRole" => {}
            "RoleBinding" | "ClusterRoleBinding" => object["subjects"] = json!([{"kind": "User", "name": USER}]),
            _ => continue,
        }
        documents += &format!("---\n{object}\n");
    }
    cluster.apply(&documents);
    let deployment = items(&list["items"]).find(|object| object["kind"] == "Deployment");
    Ok(text(&deployment.context("`ksync install` has no Deployment")?["metadata"]["namespace"]).to_owned())
}

/// With port 0, only the wording of the log would tell where the controller listens.
fn free_addresses() -> Result<Vec<SocketAddr>> {
    let held = LISTENERS.iter().map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    Ok(held.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?)
}
