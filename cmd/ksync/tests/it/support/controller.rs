//! A `ksync controller` process that cannot outlive its test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use ksync_testkit::die_with_this_thread;
use tempfile::TempDir;

use super::run::ksync_command;

pub(crate) struct Controller {
    pub(super) kubeconfig: PathBuf,
    shard: String,
    pub(super) env: Vec<(String, String)>,
    /// Holds the cache and the log.
    folder: TempDir,
    /// Where the last run's part of the log begins.
    log_start: usize,
    process: Option<Child>,
}

impl Controller {
    pub(super) fn new(kubeconfig: PathBuf, shard: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("ksync-controller-").tempdir().unwrap();
        Self { kubeconfig, shard: shard.to_owned(), env: Vec::new(), folder, log_start: 0, process: None }
    }

    pub(super) fn restart(&mut self, flags: &str, path: &OsStr) {
        self.stop();
        self.log_start = self.log().len();
        let log = File::options().create(true).append(true).open(self.folder.path().join("log")).unwrap();
        let mut command = ksync_command(&format!("controller --shard {} {flags}", self.shard));
        command.arg("--kubeconfig").arg(&self.kubeconfig).arg("--cache-dir").arg(self.folder.path().join("cache"));
        command.envs(self.env.clone()).env("PATH", path).stdout(log.try_clone().unwrap()).stderr(log);
        die_with_this_thread(&mut command);
        self.process = Some(command.spawn().unwrap());
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub(crate) fn signal(&self, name: &str) {
        let id = self.process.as_ref().unwrap().id().to_string();
        assert!(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &id]).status().unwrap().success());
    }

    /// Its exit code, once it has ended.
    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        self.process.as_mut()?.try_wait().unwrap()?.code()
    }

    /// Spares a test the long wait for what a dead controller will never do.
    #[track_caller]
    pub(super) fn assert_alive(&mut self) {
        if let Some(status) = self.process.as_mut().and_then(|process| process.try_wait().unwrap()) {
            panic!("the controller has ended by itself: {status}");
        }
    }

    pub(super) fn cached_text(&self) -> String {
        fn read(path: &std::path::Path) -> String {
            match fs::read_dir(path) {
                Ok(entries) => entries.map(|entry| read(&entry.unwrap().path())).collect(),
                Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned(),
            }
        }
        read(&self.folder.path().join("cache"))
    }

    pub(super) fn wipe_cache(&self) {
        let cache = self.folder.path().join("cache");
        assert!(fs::remove_dir_all(&cache).is_ok() || !cache.exists());
    }

    pub(super) fn log_of_last_run(&self) -> String {
        self.log().split_off(self.log_start)
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.stop();
    }
}
