//! Runs the real `sops`, for PGP, Vault and cloud keys.

use std::collections::{HashMap, VecDeque};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use ksync_api::{Failure, reason};
use ksync_manifest::{Redactor, read_documents};
use ksync_sandbox::{AllowedProgram, Call, Purpose, Scratch};
use ksync_source::{ChartHost, SecretEntries};
use serde_json::Value;

use crate::programs::{Runner, unwritable};
use crate::{Identities, Request, Result, identity_for};

/// The entries of the Secret that Flux has defined, each with the keys in it and the variables that those become.
const CLOUD_LOGINS: [(&str, &[(&str, &str)]); 2] = [
    (
        "sops.aws-kms",
        &[
            ("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
            ("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
            ("aws_session_token", "AWS_SESSION_TOKEN"),
        ],
    ),
    (
        "sops.azure-kv",
        &[("tenantId", "AZURE_TENANT_ID"), ("clientId", "AZURE_CLIENT_ID"), ("clientSecret", "AZURE_CLIENT_SECRET")],
    ),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stored {
    /// Or JSON.
    Yaml,
    Dotenv,
    Binary,
}

/// The scalars of a decrypted file, by their path of keys, in the order of the file.
pub(super) type Plaintexts = HashMap<String, VecDeque<Value>>;

pub(super) struct Sops {
    program: AllowedProgram,
    scratch: PathBuf,
    secret: SecretEntries,
    identities: Option<Arc<dyn Identities>>,
    ignores_mac: bool,
}

impl Sops {
    pub(super) fn allowed_for(request: &Request, runner: &Runner) -> Option<Self> {
        Some(Self {
            program: runner.programs.allowed.usable(Purpose::Sops, &request.application.0).next()?.clone(),
            scratch: runner.scratch.clone(),
            secret: request.decryption.clone()?,
            identities: request.identities.clone(),
            ignores_mac: request.ignores_mac,
        })
    }

    /// The decrypted file. The program checks its MAC.
    pub(super) fn decrypt(&self, path: &str, stored: Stored, content: &[u8]) -> Result<Vec<u8>> {
        let format = match stored {
            Stored::Yaml if content.trim_ascii_start().starts_with(b"{") => "json",
            Stored::Yaml => "yaml",
            Stored::Dotenv => "dotenv",
            Stored::Binary => "binary",
        };
        let scratch = Scratch::new(&self.scratch, true).map_err(unwritable)?;
        scratch.write("file", content).map_err(unwritable)?;
        let mut arguments =
            vec!["decrypt".to_owned(), format!("--input-type={format}"), format!("--output-type={format}")];
        arguments.extend(self.ignores_mac.then(|| "--ignore-mac".to_owned()).into_iter().chain(["file".to_owned()]));
        let (environment, identity) =
            (self.logins(&scratch)?, identity_for(&self.program, self.identities.as_deref())?);
        let mut secrets = Redactor::default();
        let logins = environment
            .iter()
            .filter(|(name, _)| name.contains("TOKEN") || name.contains("SECRET"))
            .map(|(_, value)| value);
        logins.chain(identity.iter().map(|identity| &identity.token)).for_each(|login| secrets.add(login));
        self.program.run(Call { scratch: &scratch, folder: "", arguments, environment, input: &[], identity }).map_err(
            |error| {
                let why = self.program.explain(&error).replace(" | ", " ");
                match why.contains("MAC mismatch") {
                    true => super::cipher::changed(path),
                    false => Failure::new(
                        reason::PROGRAM_FAILED,
                        format!("{path} cannot be decrypted: {}", secrets.redact(&why)),
                    ),
                }
            },
        )
    }

    /// Writes the Secret's keys to `scratch`, and gives the variables that lead the program to them.
    fn logins(&self, scratch: &Scratch) -> Result<Vec<(String, String)>> {
        let mut keyring = Vec::new();
        for (name, armored) in self.secret.iter().filter(|(name, _)| name.ends_with(".asc")) {
            pgp::armor::Dearmor::new(armored).read_to_end(&mut keyring).map_err(|_| {
                let advice = "Store the output of `gpg --export-secret-keys --armor`";
                Failure::new(
                    reason::DECRYPTION_FAILED,
                    format!("Secret {} has no PGP key in {name}. {advice}", self.secret.name()),
                )
            })?;
        }
        // The program reads this older format by itself, so it needs neither GnuPG nor an agent.
        scratch.write("gnupg/secring.gpg", &keyring).map_err(unwritable)?;
        // A file names its Vault server, and git must not choose where the token goes.
        let servers: Vec<_> =
            self.secret.hosts().filter_map(ChartHost::parse).map(|host| format!("https://{host}/")).collect();
        let mut variables = vec![
            ("GNUPGHOME", scratch.path().join("gnupg").display().to_string()),
            ("SOPS_HC_VAULT_ALLOWLIST", if servers.is_empty() { "none".to_owned() } else { servers.join(",") }),
            // The machine's own role is not the tenant's.
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ];
        variables.extend(self.secret.text(&["sops.vault-token"]).map(|token| ("VAULT_TOKEN", token.to_owned())));
        // Other types of Google's credentials name files to read and addresses to call.
        let is_key =
            |text: &&str| serde_json::from_str::<Value>(text).is_ok_and(|key| key["type"] == "service_account");
        variables.extend(
            self.secret.text(&["sops.gcp-kms"]).filter(is_key).map(|key| ("GOOGLE_CREDENTIALS", key.to_owned())),
        );
        for (entry, keys) in CLOUD_LOGINS {
            for login in
                read_documents("", self.secret.text(&[entry]).unwrap_or_default().as_bytes()).unwrap_or_default()
            {
                variables
                    .extend(keys.iter().filter_map(|(key, name)| Some((*name, login.value[key].as_str()?.to_owned()))));
            }
        }
        Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

/// `None` if the program's output cannot be read.
pub(super) fn plaintexts(stored: Stored, decrypted: &[u8]) -> Option<Plaintexts> {
    fn collect(value: Value, keys: &str, found: &mut Plaintexts) {
        match value {
            Value::Object(entries) => {
                entries.into_iter().for_each(|(key, entry)| collect(entry, &format!("{keys}{key}:"), found))
            }
            Value::Array(items) => items.into_iter().for_each(|item| collect(item, keys, found)),
            scalar => found.entry(keys.to_owned()).or_default().push_back(scalar),
        }
    }
    let mut found = Plaintexts::new();
    match stored {
        Stored::Yaml => {
            read_documents("", decrypted).ok()?.into_iter().for_each(|document| collect(document.value, "", &mut found))
        }
        Stored::Dotenv => {
            super::files::dotenv_entries(str::from_utf8(decrypted).ok()?)
                .for_each(|(key, value)| collect(value, &format!("{key}:"), &mut found));
        }
        Stored::Binary => {}
    }
    Some(found)
}
