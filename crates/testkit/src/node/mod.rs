//! The processes of the local cluster.
//!
//! ```text
//! owner         the test or demo, as any user; holds one end of a socket, the lifeline
//! supervisor    root, detached; when the lifeline closes, kills init and removes the cgroups and the folder
//! └─ init       process 1 of private PID, mount, network and cgroup namespaces; runs the components
//! ```
//!
//! The kernel closes the lifeline however the owner ends, and ends every process and mount of the namespaces with
//! init. The supervisor and init are the owner's own executable, started again: see [`reentry`].

mod cgroups;
mod components;
mod credentials;
mod images;
mod init;
mod isolation;
mod reentry;
mod relay;
mod supervisor;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use self::reentry::Role;
use crate::cluster::folder::{Folder, USERS};
use crate::cluster::pods::NODE_ADDRESS;
use crate::process::{announce, is_on_path};
use crate::programs::{Program, provide};
use crate::wait::PATIENCE;

const FOLDER_PREFIX: &str = "ksync-cluster-";
const LIFELINE: &str = "lifeline.sock";
const PROGRAMS: &str = "programs.json";

/// The address of the `kubernetes` Service.
const SERVICE_ADDRESS: &str = "10.96.0.1";

type Programs = BTreeMap<Program, PathBuf>;

/// The one line sent up the lifeline: the API server's port on the machine's loopback, or why there is none.
type Report = Result<u16, String>;

/// The owner's hold on a running cluster.
pub(crate) struct Node {
    lifeline: UnixStream,
    folder: TempDir,
}

impl Node {
    pub(crate) fn start() -> Result<Self> {
        let programs =
            Program::CLUSTER.iter().map(|&program| Ok((program, provide(program)?))).collect::<Result<Programs>>()?;
        let needs_sudo = !rustix::process::geteuid().is_root();
        if needs_sudo {
            // Before the folder exists, so that Ctrl-C at the password prompt leaves nothing.
            ask_for_root()?;
        }

        let private = fs::Permissions::from_mode(0o700);
        let temporary = tempfile::Builder::new().prefix(FOLDER_PREFIX).permissions(private).tempdir()?;
        let folder = Folder(temporary.path().canonicalize()?);
        fs::create_dir(folder.file("log"))?;
        // Made by the API server, it would be readable by root alone.
        fs::write(folder.audit_log(), "")?;
        fs::write(folder.file(PROGRAMS), serde_json::to_vec(&programs)?)?;
        let tokens = credentials::create(&folder)?;

        let listener = UnixListener::bind(folder.file(LIFELINE)).context("cannot make a socket under TMPDIR")?;
        let status = Role::Launcher.command(&folder, needs_sudo)?.status()?;
        ensure!(status.success(), "its supervisor did not start ({status})");
        listener.set_nonblocking(true)?;
        let (lifeline, _) = listener.accept().context("its supervisor did not connect")?;
        let node = Self { lifeline, folder: temporary };

        let port = node.read_report()?;
        for (user, token) in USERS.iter().zip(&tokens) {
            fs::write(folder.kubeconfig(user), credentials::kubeconfig(&folder, port, user, token))?;
        }
        Ok(node)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn read_report(&self) -> Result<u16> {
        self.lifeline.set_read_timeout(Some(PATIENCE * 5))?;
        let mut line = String::new();
        BufReader::new(&self.lifeline).read_line(&mut line).context("its supervisor does not answer")?;
        serde_json::from_str::<Report>(&line)
            .context("its supervisor ended without a word")?
            .map_err(|why| anyhow!(why))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // The other end closes when the supervisor has cleaned up.
        let _ = self.lifeline.shutdown(Shutdown::Write);
        let _ = std::io::copy(&mut &self.lifeline, &mut std::io::sink());
    }
}

fn ask_for_root() -> Result<()> {
    const WHY: &str = "the kubelet and containerd need root, to make namespaces, mounts and cgroups";
    ensure!(is_on_path("sudo"), "{WHY}, and this machine has no sudo: run this as root");
    announce(&format!("Starting the local cluster through sudo: {WHY}. Nothing but the cluster runs as root."));
    let granted = Command::new("sudo").arg("true").status()?.success();
    ensure!(granted, "{WHY}, and sudo refused: run `sudo -v` in this terminal first, or run this as root");
    Ok(())
}

fn send_report(mut lifeline: impl std::io::Write, outcome: Result<u16>) -> Result<()> {
    let report: Report = outcome.map_err(|error| format!("{error:#}"));
    Ok(writeln!(lifeline, "{}", serde_json::to_string(&report)?)?)
}
