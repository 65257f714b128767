//! The `ksync controller` process of a run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub(super) const RESYNC: Duration = Duration::from_secs(4);

pub(super) struct Controller {
    command: Command,
    process: Child,
    log: PathBuf,
    /// How often it has ended without being killed.
    pub(super) exits: u32,
}

impl Controller {
    pub(super) fn start(binary: &Path, kubeconfig: &Path, shard: &str, folder: &Path) -> Result<Self> {
        let log = folder.join("controller.log");
        let output = File::options().create(true).append(true).open(&log)?;
        let mut command = Command::new(binary);
        command.args(["controller", "--shard", shard, "--watch-check-interval=5s"]);
        command.arg(format!("--drift-resync-interval={}s", RESYNC.as_secs()));
        command.arg("--kubeconfig").arg(kubeconfig).arg("--cache-dir").arg(folder.join("cache"));
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        ksync_testkit::die_with_this_thread(&mut command);
        let process = command.spawn().context("cannot start the controller")?;
        Ok(Self { command, process, log, exits: 0 })
    }

    pub(super) fn kill_and_restart(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        self.process = self.command.spawn().context("cannot restart the controller")?;
        Ok(())
    }

    /// Restarts it, as a kubelet would, if it has ended because it started while the API server was stopped.
    pub(super) fn keep_running(&mut self) -> Result<()> {
        if let Some(status) = self.process.try_wait()? {
            let log = String::from_utf8_lossy(&fs::read(&self.log)?).into_owned();
            let last_words = log.lines().next_back().unwrap_or_default();
            ensure!(last_words.starts_with("error: cannot reach"), "the controller has ended ({status}): {last_words}");
            self.exits += 1;
            self.kill_and_restart()?;
        }
        Ok(())
    }

    pub(super) fn never_panicked(&self) -> Result<()> {
        match String::from_utf8_lossy(&fs::read(&self.log)?).lines().find(|line| line.contains("panicked at")) {
            Some(line) => bail!("the controller panicked: {line}"),
            None => Ok(()),
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
