//! The files through which a cluster and its users meet.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// The users with a token. The first is in `system:masters`; the others start with no rights.
pub(crate) const USERS: [&str; 4] = ["admin", "alice", "bob", "controller"];

#[derive(Clone)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn kubeconfig(&self, user: &str) -> PathBuf {
        if user == USERS[0] { self.file("kubeconfig") } else { self.file(&format!("{user}.kubeconfig")) }
    }

    pub(crate) fn authority(&self) -> PathBuf {
        self.file("ca.crt")
    }

    pub(crate) fn audit_log(&self) -> PathBuf {
        self.file("audit.log")
    }

    pub(crate) fn webhook_socket(&self) -> PathBuf {
        self.file("webhook.sock")
    }

    pub(crate) fn pod_socket(&self) -> PathBuf {
        self.file("pods.sock")
    }

    /// An archive of images that appears here is loaded, and then removed.
    pub(crate) fn images_to_load(&self) -> PathBuf {
        self.file("images.tar")
    }

    /// Why the last archive was not loaded; empty if it was.
    pub(crate) fn image_error(&self) -> PathBuf {
        self.file("images.error")
    }

    /// The API server is kept down while this file exists.
    pub(crate) fn api_server_stop(&self) -> PathBuf {
        self.file("api-server.stop")
    }

    /// Exists while the API server has a process.
    pub(crate) fn api_server_running(&self) -> PathBuf {
        self.file("api-server.running")
    }

    pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
        fs::read(path).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// One of a cluster's kubeconfigs with its authority inside, as `kubectl config view --flatten` prints it.
#[track_caller]
pub fn flattened(kubeconfig: &Path) -> Value {
    let read = || {
        let mut config: Value = serde_json::from_slice(&Folder::read(kubeconfig)?)?;
        let server = config["clusters"][0]["cluster"].as_object_mut().context("it has no cluster")?;
        if let Some(Value::String(file)) = server.remove("certificate-authority") {
            let pem = Folder::read(&kubeconfig.with_file_name(file))?;
            server.insert("certificate-authority-data".to_owned(), BASE64_STANDARD.encode(pem).into());
        }
        Ok(config)
    };
    crate::must(read())
}
