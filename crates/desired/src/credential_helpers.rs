//! Asks the Docker credential helpers that the operator allows for the login to a registry.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ksync_api::{Failure, reason};
use ksync_manifest::REDACTED;
use ksync_render::Identities;
use ksync_sandbox::{AllowedProgram, AllowedPrograms, Call, Purpose, Scratch};
use ksync_source::{AllowedHosts, Result, SecretEntries};
use parking_lot::Mutex;
use serde_json::Value;

use crate::identities::Account;

/// The logins of all three large clouds last an hour or more.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// In place of a user name, it says that the secret is a refresh token.
const TOKEN_USER: &str = "<token>";

type Login = Vec<(&'static str, String)>;

/// Whom a registry is read for.
#[derive(Clone, Default)]
pub(crate) struct Tenant {
    pub(crate) namespace: String,
    pub(crate) secret: SecretEntries,
    pub(crate) account: Option<Account>,
}

pub(crate) struct CredentialHelpers {
    pub(crate) programs: AllowedPrograms,
    pub(crate) scratch: PathBuf,
    /// By namespace, service account and host.
    logins: Mutex<HashMap<[String; 3], (Instant, Login)>>,
}

impl CredentialHelpers {
    pub(crate) fn new(programs: AllowedPrograms, scratch: PathBuf) -> Self {
        Self { programs, scratch, logins: Mutex::default() }
    }

    /// The tenant's Secret. If that has no login and a helper is there for `host`, it has the helper's. This blocks.
    pub(crate) fn secret_for(
        &self,
        host: &str,
        Tenant { namespace, secret, account }: &Tenant,
    ) -> Result<SecretEntries> {
        let serves_host = |helper: &&AllowedProgram| {
            helper.hosts.join(",").parse().is_ok_and(|hosts: AllowedHosts| hosts.lists(host))
        };
        let helper = self.programs.usable(Purpose::CredentialHelper, namespace).find(serves_host);
        let Some(helper) = helper.filter(|_| !secret.has_login()) else { return Ok(secret.clone()) };
        let key = [
            namespace.clone(),
            account.as_ref().map(|account| account.name.clone()).unwrap_or_default(),
            host.to_owned(),
        ];
        self.logins.lock().retain(|_, (made, _)| made.elapsed() < KEPT_FOR);
        if let Some((_, login)) = self.logins.lock().get(&key) {
            return Ok(secret.clone().with(login.clone()));
        }
        let login = self.ask(helper, host, account.as_ref())?;
        self.logins.lock().insert(key, (Instant::now(), login.clone()));
        Ok(secret.clone().with(login))
    }

    fn ask(&self, helper: &AllowedProgram, host: &str, account: Option<&Account>) -> Result<Login> {
        let failed = |why: String| Failure::new(reason::PROGRAM_FAILED, format!("there is no login for {host}: {why}"));
        let identity = match (&helper.identity, account) {
            (Some(wanted), Some(account)) => Some(account.identity(&wanted.audience)?),
            (Some(_), None) => {
                return Err(failed(format!(
                    "the program {} acts as a service account. Set spec.serviceAccountName",
                    helper.name
                )));
            }
            (None, _) => None,
        };
        let (scratch, token) =
            (Scratch::new(&self.scratch, true), identity.as_ref().map(|identity| identity.token.clone()));
        let scratch = &scratch.map_err(|error| failed(format!("cannot write to --cache-dir: {}", error.kind())))?;
        let call = Call {
            scratch,
            folder: "",
            arguments: vec!["get".to_owned()],
            environment: Vec::new(),
            input: host.as_bytes(),
            identity,
        };
        let printed = helper.run(call).map_err(|error| {
            failed(token.iter().fold(helper.explain(&error), |why, token| why.replace(token, REDACTED)))
        })?;
        let answer: Value = serde_json::from_slice(&printed).unwrap_or_default();
        match (answer["Username"].as_str(), answer["Secret"].as_str()) {
            (Some(TOKEN_USER), Some(token)) => Ok(vec![("identityToken", token.to_owned())]),
            (Some(user), Some(password)) => Ok(vec![("username", user.to_owned()), ("password", password.to_owned())]),
            _ => Err(failed(format!("the program {} has printed no Username and Secret", helper.name))),
        }
    }
}
