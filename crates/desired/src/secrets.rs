//! The only Secrets that the controller reads with its own rights.

use ksync_api::{Failure, LocalRef, reason};
use ksync_cluster::{Cluster, Error, Kind};
use ksync_source::SecretEntries;

use crate::error::{Result, SourceError};

pub fn core_kind(kind: &str) -> Kind {
    let plural = format!("{}s", kind.to_lowercase());
    Kind { api_version: "v1".to_owned(), kind: kind.to_owned(), plural, namespaced: true }
}

/// The Secret, which must have `label`.
pub async fn opted_in(
    controller: &Cluster,
    namespace: &str,
    secret: Option<&LocalRef>,
    label: &str,
) -> Result<Option<SecretEntries>> {
    let Some(LocalRef { name }) = secret else { return Ok(None) };
    let found = controller.get(&core_kind("Secret"), namespace, name).await.map_err(refusal)?;
    match found.filter(|secret| secret.label(label) == Some("true")) {
        Some(secret) => Ok(Some(SecretEntries::of(&secret))),
        None => Err(not_opted_in(namespace, name, label).into()),
    }
}

/// One message for a Secret that is missing and one that lacks the label, so that it does not tell which exist.
pub fn not_opted_in(namespace: &str, name: &str, label: &str) -> Failure {
    let advice = format!("Create it, and run `kubectl label secret {name} -n {namespace} {label}=true`");
    let message = format!("namespace {namespace} has no Secret {name} with the label {label}. {advice}");
    Failure::new(reason::INVALID_CREDENTIALS, message)
}

pub(crate) fn refusal(error: Error) -> SourceError {
    match error {
        _ if error.is_outage() => SourceError::Outage(error),
        _ if error.is_forbidden() => Failure::new(reason::FORBIDDEN, error).into(),
        _ => Failure::new(reason::RENDER_FAILED, error).into(),
    }
}
