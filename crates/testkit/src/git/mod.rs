//! A git repository that is served over HTTP on loopback.

mod server;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use self::server::Server;
use crate::must;
use crate::process::stdout_of;

const NAME: &str = "repo.git";

/// A work tree on branch `main`, with a server of its own that shows each commit at once. Both end on drop.
pub struct GitRepo {
    server: Server,
    work_tree: PathBuf,
    _folder: TempDir,
}

impl GitRepo {
    /// A repository without commits.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "starting a server is no default value")]
    pub fn new() -> Self {
        must(Self::create())
    }

    fn create() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("ksync-git-").tempdir()?;
        let work_tree = folder.path().join(NAME);
        stdout_of(git_in(folder.path()).args(["init", "--template=", "--initial-branch=main", NAME]))?;
        // A push moves the branch and the work tree with it.
        for setting in [["http.receivepack", "true"], ["receive.denyCurrentBranch", "updateInstead"]] {
            stdout_of(git_in(&work_tree).arg("config").args(setting))?;
        }
        Ok(Self { server: Server::start(folder.path())?, work_tree, _folder: folder })
    }

    /// The address to clone or fetch from.
    pub fn url(&self) -> String {
        format!("http://{}/{NAME}", self.server.address())
    }

    /// The address for a Pod of `cluster`. Each cluster can reach one repository, so use one of the test's own.
    #[track_caller]
    pub fn url_for_pods(&self, cluster: &crate::Cluster) -> String {
        format!("http://{}/{NAME}", must(cluster.expose(self.server.address())))
    }

    /// The work tree.
    pub fn path(&self) -> &Path {
        &self.work_tree
    }

    /// Writes a file in the work tree, creating its folders.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.work_tree.join(path);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
        must(written.with_context(|| format!("cannot write {}", path.display())));
        self
    }

    /// Removes a file or a folder from the work tree.
    #[track_caller]
    pub fn remove(&self, path: impl AsRef<Path>) -> &Self {
        let path = self.work_tree.join(path);
        let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        must(removed.with_context(|| format!("cannot remove {}", path.display())));
        self
    }

    /// Commits the whole work tree, even if nothing changed, and returns the commit's full id.
    #[track_caller]
    pub fn commit(&self, subject: &str) -> String {
        self.git(["add", "--all", "--force"]);
        self.git(["commit", "--allow-empty", "--message", subject]);
        self.git(["rev-parse", "HEAD"])
    }

    /// Runs git in the work tree, and returns its output without the last line break. Panics if it fails.
    #[track_caller]
    pub fn git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
        must(stdout_of(git_in(&self.work_tree).args(args))).trim_end().to_owned()
    }

    /// While it is down, the server answers each request with 503.
    pub fn set_down(&self, is_down: bool) {
        self.server.set_down(is_down);
    }

    /// How often a client has asked for the references, which every clone, fetch and `ls-remote` does first.
    pub fn fetches(&self) -> usize {
        self.server.fetches()
    }
}

/// git, with none of the user's or the machine's settings.
fn git_in(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_TERMINAL_PROMPT", "0");
    // Background maintenance would race with the removal of the folder.
    command.args(["-c", "maintenance.auto=false", "-c", "user.name=ksync", "-c", "user.email=ksync@example.com"]);
    command
}
