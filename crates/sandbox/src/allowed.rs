//! The programs that the operator allows. No tenant can add one, or change how it is run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::{Error, Limits, Run, Scratch};

const DEFAULT_SECONDS: u64 = 60;
const MEMORY_BYTES: u64 = 1 << 30;
const OUTPUT_BYTES: u64 = 64 << 20;
const TOKEN_FILE: &str = "identity/token";
/// What a program needs to find a server and to trust it.
const NETWORK_FILES: [&str; 6] =
    ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl", "/etc/pki", "/usr/share/ca-certificates"];

/// The content of the file that `--programs` names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<AllowedProgram>")]
pub struct AllowedPrograms(Arc<[AllowedProgram]>);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AllowedProgram {
    pub name: String,
    #[serde(rename = "type")]
    pub purpose: Purpose,
    command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// What it may read and run beside itself.
    #[serde(default)]
    paths: Vec<PathBuf>,
    #[serde(default)]
    ports: Vec<u16>,
    /// Those that may use it. Empty for all.
    #[serde(default)]
    namespaces: Vec<String>,
    timeout_seconds: Option<u64>,
    /// The registries that a credential helper is asked about.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Whether a plugin gets all files, and not only those under the Application's path.
    #[serde(default)]
    pub whole_repository: bool,
    pub identity: Option<CloudIdentity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Plugin,
    CredentialHelper,
    Sops,
    /// The exec plugin of a RemoteCluster's kubeconfig.
    KubeconfigPlugin,
}

/// How a program is told which service account it acts for.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CloudIdentity {
    pub audience: String,
    /// Gets the path of a file with the token.
    token_file_variable: String,
    /// By variable, the annotation of the service account that it is set to.
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

/// A short-lived token of a service account, with that account's annotations.
pub struct Identity {
    pub token: String,
    pub annotations: BTreeMap<String, String>,
}

/// What one run adds to the operator's settings.
pub struct Call<'a> {
    /// The program may write anywhere in it.
    pub scratch: &'a Scratch,
    pub folder: &'a str,
    pub arguments: Vec<String>,
    /// The operator's variables win over these.
    pub environment: Vec<(String, String)>,
    pub input: &'a [u8],
    pub identity: Option<Identity>,
}

impl TryFrom<Vec<AllowedProgram>> for AllowedPrograms {
    type Error = String;

    fn try_from(programs: Vec<AllowedProgram>) -> Result<Self, String> {
        for (index, program) in programs.iter().enumerate() {
            let problem = if programs[..index].iter().any(|earlier| earlier.name == program.name) {
                "is listed twice. Rename one"
            } else if !program.file().is_absolute() || !program.paths.iter().all(|path| path.is_absolute()) {
                "needs absolute paths, in paths and at the start of its command"
            } else if !program.file().is_file() {
                "has a command that does not exist. Install it, or correct its path"
            } else if program.hosts.is_empty() == (program.purpose == Purpose::CredentialHelper) {
                "needs hosts if it is a credentialHelper, and takes none otherwise"
            } else {
                continue;
            };
            return Err(format!("the program {} {problem}", program.name));
        }
        Ok(Self(programs.into()))
    }
}

impl AllowedPrograms {
    pub fn iter(&self) -> impl Iterator<Item = &AllowedProgram> {
        self.0.iter()
    }

    /// Those that `namespace` may use for this purpose.
    pub fn usable<'a>(&'a self, purpose: Purpose, namespace: &'a str) -> impl Iterator<Item = &'a AllowedProgram> {
        let may_use =
            move |one: &AllowedProgram| one.namespaces.is_empty() || one.namespaces.iter().any(|own| own == namespace);
        self.iter().filter(move |program| program.purpose == purpose && may_use(program))
    }
}

impl AllowedProgram {
    fn file(&self) -> PathBuf {
        self.command.first().map(PathBuf::from).unwrap_or_default()
    }

    pub fn limits(&self) -> Limits {
        let time = Duration::from_secs(self.timeout_seconds.unwrap_or(DEFAULT_SECONDS).clamp(1, 3600));
        Limits { cpu_time: time, wall_time: time, memory_bytes: MEMORY_BYTES, output_bytes: OUTPUT_BYTES }
    }

    /// Its standard output.
    pub fn run(
        &self,
        Call { scratch, folder, arguments, mut environment, input, identity }: Call<'_>,
    ) -> Result<Vec<u8>, Error> {
        let home = scratch.folder("home").map_err(Error::CannotWrite)?.display().to_string();
        environment.extend(["HOME", "TMPDIR"].map(|name| (name.to_owned(), home.clone())));
        if let Some((settings, Identity { token, annotations })) = self.identity.as_ref().zip(identity) {
            scratch.write(TOKEN_FILE, token.as_bytes()).map_err(Error::CannotWrite)?;
            environment
                .push((settings.token_file_variable.clone(), scratch.path().join(TOKEN_FILE).display().to_string()));
            let annotated = settings
                .annotations
                .iter()
                .filter_map(|(name, key)| Some((name.clone(), annotations.get(key)?.clone())));
            environment.extend(annotated);
        }
        environment.extend(self.env.clone());
        let network = NETWORK_FILES.iter().filter(|_| !self.ports.is_empty()).map(PathBuf::from);
        crate::run(&Run {
            program: &self.file(),
            arguments: &[&self.command[1..], &arguments].concat(),
            environment: &Vec::from_iter(environment.iter().map(|(name, value)| (name.as_str(), value.clone()))),
            input,
            scratch,
            folder,
            paths: &Vec::from_iter(self.paths.iter().cloned().chain(network).chain([self.file()])),
            writable: Some(scratch.path()),
            ports: &self.ports,
            limits: self.limits(),
        })
    }

    /// Why a run has failed, as a sentence.
    pub fn explain(&self, error: &Error) -> String {
        let problem = match error {
            Error::Failed { stderr, .. } if !stderr.trim().is_empty() => {
                format!("has failed: {}", stderr.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            Error::Killed => {
                format!("was stopped after {:?}. Its limit is timeoutSeconds in --programs", self.limits().wall_time)
            }
            Error::CannotRun(error) => {
                format!("cannot be run: {error}. If it is a script, list its interpreter in its paths")
            }
            other => format!("has failed: {other}"),
        };
        format!("the program {} {problem}", self.name)
    }
}
