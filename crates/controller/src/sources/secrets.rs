//! The only Secrets that the controller reads with its own rights.

use ksync_api::{Failure, LocalRef, reason};
use ksync_cluster::{Cluster, Error, Kind};
use ksync_source::SecretEntries;

use super::{Result, SourceError};

pub(super) fn core_kind(kind: &str) -> Kind {
    let plural = format!("{}s", kind.to_lowercase());
    Kind { api_version: "v1".to_owned(), kind: kind.to_owned(), plural, namespaced: true }
}

/// The Secret, which must have `label`.
pub(super) async fn opted_in(
    controller: &Cluster,
    namespace: &str,
    secret: Option<&LocalRef>,
    label: &str,
) -> Result<Option<SecretEntries>> {
    let Some(LocalRef { name }) = secret else { return Ok(None) };
    let found = controller.get(&core_kind("Secret"), namespace, name).await.map_err(refusal)?;
    match found.filter(|secret| secret.label(label) == Some("true")) {
        Some(secret) => Ok(Some(SecretEntries::of(&secret))),
        // One message for both, so that it does not tell which Secrets exist.
        None => {
            let advice = format!("Create it, and run `kubectl label secret {name} -n {namespace} {label}=true`");
            let message = format!("namespace {namespace} has no Secret {name} with the label {label}. {advice}");
            Err(Failure::new(reason::INVALID_CREDENTIALS, message).into())
        }
    }
}

pub(super) fn refusal(error: Error) -> SourceError {
    match error {
        _ if error.is_outage() => SourceError::Outage(error),
        _ if error.is_forbidden() => Failure::new(reason::FORBIDDEN, error).into(),
        _ => Failure::new(reason::RENDER_FAILED, error).into(),
    }
}
