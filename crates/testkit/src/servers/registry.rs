//! A real OCI registry, over plain HTTP and without a login. A [`super::WebServer`] in front adds those.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use anyhow::Result;
use tempfile::TempDir;

use crate::process::stdout_of;
use crate::programs::{Program, path_of};
use crate::{eventually, must};

pub struct Registry {
    process: Child,
    address: String,
    folder: TempDir,
}

impl Registry {
    #[track_caller]
    pub fn start() -> Self {
        let mut registry = must(Self::spawn());
        registry.address = eventually("the registry listens", || {
            let log = fs::read_to_string(registry.folder.path().join("log")).unwrap_or_default();
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
            address.map(|(address, _)| address.to_owned()).ok_or_else(|| log.clone())
        });
        registry
    }

    fn spawn() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("ksync-registry-").tempdir()?;
        let (config, root) = (folder.path().join("config.yaml"), folder.path().display());
        fs::write(
            &config,
            format!(
                "version: 0.1\nstorage: {{filesystem: {{rootdirectory: '{root}'}}}}\nhttp: {{addr: '127.0.0.1:0'}}\n"
            ),
        )?;
        let log = File::create(folder.path().join("log"))?;
        let mut command = Command::new(path_of(Program::Registry));
        let process = command.arg("serve").arg(config).stdout(log.try_clone()?).stderr(log).spawn()?;
        Ok(Self { process, address: String::new(), folder })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Uploads a folder with `flux push artifact`, as `name`, which has a tag.
    #[track_caller]
    pub fn push_artifact(&self, folder: &Path, name: &str) {
        let mut flux = Command::new(path_of(Program::Flux));
        flux.env_clear().env("HOME", self.folder.path()).args([
            "push",
            "artifact",
            &format!("oci://{}/{name}", self.address),
        ]);
        must(stdout_of(flux.args(["--source=test", "--revision=test", "--insecure-registry", "--path"]).arg(folder)));
    }

    /// Uploads a packaged chart with `helm push`, below `path`.
    #[track_caller]
    pub fn push(&self, archive: &Path, path: &str) {
        let mut helm = Command::new(path_of(Program::Helm));
        helm.env_clear().env("HOME", self.folder.path()).args(["push", "--plain-http"]).arg(archive);
        must(stdout_of(helm.arg(format!("oci://{}/{path}", self.address))));
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
