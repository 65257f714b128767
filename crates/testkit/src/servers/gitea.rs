//! A real Gitea, over plain HTTP.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::process::stdout_of;
use crate::programs::{Program, path_of};
use crate::{die_with_this_thread, eventually, must};

pub struct Gitea {
    process: Child,
    port: u16,
    folder: TempDir,
}

pub struct GiteaUser {
    pub name: String,
    pub token: String,
    port: u16,
}

impl Gitea {
    /// That of every user.
    pub const PASSWORD: &str = "correct-horse";

    #[track_caller]
    pub fn start() -> Self {
        let gitea = must(Self::spawn());
        eventually("Gitea answers", || {
            let answer = agent().get(format!("{}/api/v1/version", gitea.url())).call();
            let log = || fs::read_to_string(gitea.folder.path().join("out")).unwrap_or_default();
            answer.ok().filter(|answer| answer.status() == 200).ok_or_else(log)
        });
        gitea
    }

    fn spawn() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("ksync-gitea-").tempdir()?;
        // Gitea must know its own address, so it cannot be given port 0.
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n\
             [security]\nINSTALL_LOCK = true\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\n\
             [cron.update_checker]\nENABLED = false\n"
        );
        fs::write(folder.path().join("app.ini"), settings)?;
        let log = File::create(folder.path().join("out"))?;
        let mut command = command_in(&folder);
        die_with_this_thread(command.arg("web").stdout(log.try_clone()?).stderr(log));
        Ok(Self { process: command.spawn()?, port, folder })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Creates one, with a token that has every scope.
    #[track_caller]
    pub fn user(&self, name: &str) -> GiteaUser {
        let arguments = format!(
            "admin user create --username {name} --email {name}@example.com --password {} \
             --must-change-password=false --access-token",
            Self::PASSWORD
        );
        let printed = must(stdout_of(command_in(&self.folder).args(arguments.split(' '))));
        let is_token = |word: &&str| word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let token = printed.split_whitespace().find(is_token).unwrap_or_else(|| panic!("no token in: {printed}"));
        GiteaUser { name: name.to_owned(), token: token.to_owned(), port: self.port }
    }
}

fn command_in(folder: &TempDir) -> Command {
    let mut command = Command::new(path_of(Program::Gitea));
    command
        .env_clear()
        .env("HOME", folder.path())
        .env("USER", "git")
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.arg("--work-path").arg(folder.path()).arg("--config").arg(folder.path().join("app.ini"));
    command
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent()
}

impl GiteaUser {
    /// A request that must succeed. `path` is below `/api/v1/`, and a null `body` is none.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        // A branch is known to the API a moment after its push.
        eventually(&format!("Gitea accepts {method} {path}"), || {
            self.send(method, path, &body).map_err(|error| format!("{error:#}"))
        })
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://127.0.0.1:{}/api/v1/{path}", self.port))
            .header("Authorization", format!("token {}", self.token))
            .header("Content-Type", "application/json");
        let mut answer =
            if body.is_null() { agent().run(request.body(())?) } else { agent().run(request.body(body.to_string())?) }?;
        let text = answer.body_mut().read_to_string()?;
        ensure!(answer.status().is_success(), "{}: {text}", answer.status());
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    /// The address of one of the user's repositories, with the login.
    pub fn push_url(&self, repository: &str) -> String {
        format!("http://{0}:{1}@127.0.0.1:{2}/{0}/{repository}.git", self.name, self.token, self.port)
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
