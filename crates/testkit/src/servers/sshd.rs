//! OpenSSH's server, started for each connection, and keys for it.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Listener;
use crate::must;
use crate::process::stdout_of;
use crate::programs::{Program, path_of};

/// As root, sshd needs an account and a folder that a machine may lack. So it runs in namespaces of its own,
/// in which root is an ordinary user named git.
const AS_ORDINARY_USER: &str =
    r#"mount --bind passwd /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$@""#;

pub struct SshKey {
    folder: TempDir,
}

impl SshKey {
    /// `kind` is as for `ssh-keygen -t`.
    #[track_caller]
    pub fn new(kind: &str, passphrase: &str) -> Self {
        let key = Self { folder: must(tempfile::tempdir().map_err(Into::into)) };
        let mut keygen = Command::new(Self::program());
        must(stdout_of(keygen.args(["-q", "-C", "test", "-t", kind, "-N", passphrase, "-f"]).arg(key.path())));
        key
    }

    /// The path of `ssh-keygen`.
    pub fn program() -> PathBuf {
        path_of(Program::Sshd).with_file_name("ssh-keygen")
    }

    /// The file of the private key.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("key")
    }

    pub fn private(&self) -> String {
        must(fs::read_to_string(self.path()).map_err(Into::into))
    }

    pub fn public(&self) -> String {
        must(fs::read_to_string(self.path().with_extension("pub")).map_err(Into::into))
    }
}

pub struct SshServer {
    listener: Listener,
    user: String,
    host_keys: [(&'static str, SshKey); 3],
    _folder: TempDir,
}

impl SshServer {
    /// Lets in these keys. It has host keys of the kinds ed25519, ecdsa and rsa.
    #[track_caller]
    pub fn start(authorized: &[&SshKey]) -> Self {
        must(Self::create(authorized))
    }

    fn create(authorized: &[&SshKey]) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("ksync-sshd-").tempdir()?;
        let (home, sshd) = (folder.path().to_owned(), path_of(Program::Sshd));
        let host_keys = ["ed25519", "ecdsa", "rsa"].map(|kind| (kind, SshKey::new(kind, "")));
        let mut config = format!("AuthorizedKeysFile {}/authorized\n", home.display());
        config.push_str(
            "StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n",
        );
        config.push_str(&format!("SetEnv \"PATH={}\"\n", std::env::var("PATH")?));
        config.extend(host_keys.iter().map(|(_, key)| format!("HostKey {}\n", key.path().display())));
        for (setting, helper) in [("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")] {
            let path = sshd.parent().context("sshd is in no folder")?.join("../libexec").join(helper);
            config.extend(path.exists().then(|| format!("{setting} {}\n", path.display())));
        }
        fs::write(home.join("config"), config)?;
        fs::write(home.join("authorized"), authorized.iter().map(|key| key.public()).collect::<String>())?;
        fs::write(home.join("passwd"), format!("git:NP:1000:1000::{}:/bin/sh\n", home.display()))?;

        let user = stdout_of(Command::new("id").arg("-un"))?.trim().to_owned();
        let is_root = user == "root";
        let listener = Listener::start(move |stream| {
            let mut command = Command::new(if is_root { Path::new("unshare") } else { &sshd });
            if is_root {
                command.args(["--mount", "sh", "-c", AS_ORDINARY_USER, "sh"]).arg(&sshd);
            }
            command.current_dir(&home).args(["-i", "-e", "-f"]).arg(home.join("config"));
            command.stderr(File::options().create(true).append(true).open(home.join("log"))?);
            command.stdin(OwnedFd::from(stream.try_clone()?)).stdout(OwnedFd::from(stream)).status()?;
            Ok(())
        });
        Ok(Self { listener, user: if is_root { "git".to_owned() } else { user }, host_keys, _folder: folder })
    }

    /// The address of the repository in a folder of this machine.
    pub fn url(&self, repository: &Path) -> String {
        format!("ssh://{}@{}{}", self.user, self.listener.address(), repository.display())
    }

    /// The start of this server's lines in a known_hosts file.
    pub fn host(&self) -> String {
        format!("[127.0.0.1]:{}", self.listener.address().port())
    }

    /// The line of a known_hosts file for the host key of this kind.
    pub fn known_host(&self, kind: &str) -> String {
        let keys = self.host_keys.iter().filter(|(own, _)| *own == kind);
        keys.map(|(_, key)| format!("{} {}", self.host(), key.public())).collect()
    }
}
