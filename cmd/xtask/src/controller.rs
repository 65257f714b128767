//! The `ksync controller` process of a chaos run, an upgrade test or a benchmark.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use ksync_testkit::programs::{Program, search_path};

pub(crate) struct Controller {
    command: Command,
    process: Child,
    log: PathBuf,
    cache: PathBuf,
    /// How often it has ended without being killed.
    pub(crate) exits: u32,
}

impl Controller {
    pub(crate) fn start(binary: &Path, kubeconfig: &Path, flags: &str, folder: &Path) -> Result<Self> {
        let (log, cache) = (folder.join("controller.log"), folder.join("cache"));
        let output = File::options().create(true).append(true).open(&log)?;
        let mut command = Command::new(binary);
        command
            .arg("controller")
            .args(flags.split_whitespace())
            .env("PATH", search_path(&[Program::Helm, Program::Kustomize])?);
        command.arg("--kubeconfig").arg(kubeconfig).arg("--cache-dir").arg(&cache);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        ksync_testkit::die_with_this_thread(&mut command);
        let process = command.spawn().context("cannot start the controller")?;
        Ok(Self { command, process, log, cache, exits: 0 })
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    /// All that it has printed, over all its runs.
    pub(crate) fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }

    /// How many reconciles of Applications its last run has made on a timer. It must serve its metrics.
    pub(crate) fn resyncs(&self) -> Result<usize> {
        const SERIES: &str = r#"ksync_reconciles_total{kind="Application",trigger="timer",result="ok"} "#;
        let log = self.log()?;
        let line = log.lines().rfind(|line| line.contains("serving") && line.contains("/metrics"));
        let origin = line.and_then(|line| line.split(' ').find(|word| word.starts_with("http://")));
        let (_, metrics) = crate::http::get(&format!("{}/metrics", origin.context("it serves no metrics")?))?;
        Ok(metrics.lines().find_map(|line| line.strip_prefix(SERIES)?.parse().ok()).unwrap_or_default())
    }

    pub(crate) fn kill(&mut self) -> Result<()> {
        self.process.kill()?;
        Ok(self.process.wait().map(drop)?)
    }

    /// Asks it to end, as a kubelet would.
    pub(crate) fn terminate(&self) -> Result<()> {
        let status = Command::new("sh").args(["-c", r#"kill -s TERM "$0""#, &self.id().to_string()]).status()?;
        ensure!(status.success(), "cannot signal the controller");
        Ok(())
    }

    pub(crate) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.process.try_wait()?)
    }

    pub(crate) fn kill_and_restart(&mut self) -> Result<()> {
        self.kill()?;
        self.process = self.command.spawn().context("cannot restart the controller")?;
        Ok(())
    }

    /// As a new Pod would start.
    pub(crate) fn restart_with_empty_cache(&mut self) -> Result<()> {
        self.kill()?;
        // A renderer that outlives it for a moment may still write there, so the folder is moved away in one step.
        if self.cache.exists() {
            let folder = self.cache.parent().context("the cache has no parent")?;
            let discarded = tempfile::tempdir_in(folder)?;
            fs::rename(&self.cache, discarded.path().join("cache"))?;
        }
        self.kill_and_restart()
    }

    /// Restarts it, as a kubelet would, if it has ended because it started while the API server was stopped.
    pub(crate) fn keep_running(&mut self) -> Result<()> {
        if let Some(status) = self.process.try_wait()? {
            let log = self.log()?;
            let last_words = log.lines().next_back().unwrap_or_default();
            ensure!(last_words.starts_with("error: cannot reach"), "the controller has ended ({status}): {last_words}");
            self.exits += 1;
            self.kill_and_restart()?;
        }
        Ok(())
    }

    pub(crate) fn never_panicked(&self) -> Result<()> {
        match self.log()?.lines().find(|line| line.contains("panicked at")) {
            Some(line) => bail!("the controller panicked: {line}"),
            None => Ok(()),
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}
