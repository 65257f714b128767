//! Sorts the API server's errors into verdicts on an object, and outages.

use ksync_api::{ResourceRef, reason};
use ksync_cluster::{ApiError, Cluster, Error, Kind};
use ksync_plan::{Flaw, Rejection};
use ksync_rollout::Outage;

/// How the server's own validation says that a field cannot be changed.
const IMMUTABLE: [&str; 7] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "cannot be changed",
    "updates to",
    "can not be less",
];

pub(crate) enum Trouble {
    /// With the kind and its API version.
    UnknownKind(String, String),
    Failed(Error),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub fn outage(error: &Error) -> Outage {
    Outage { message: error.to_string(), is_conflict: error.is_conflict() }
}

/// An outage goes outside, and a verdict on the object inside.
pub(crate) fn split<T>(cluster: &Cluster, result: Result<T, Trouble>) -> Result<Result<T, Rejection>, Error> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Trouble::Failed(error)) if error.is_outage() && !error.is_failure_for_object() => Err(error),
        Err(Trouble::Failed(error)) => Ok(Err(rejection(&error, cluster.acts_as_service_account()))),
        Err(Trouble::UnknownKind(kind, version)) => {
            let problem =
                format!("the cluster has no kind {kind} in {version}. Install its CRD, or correct kind and apiVersion");
            Ok(Err(Rejection::new(reason::UNKNOWN_KIND, problem)))
        }
    }
}

fn rejection(error: &Error, is_service_account: bool) -> Rejection {
    let (reason, problem) = match error.api() {
        Some(_) if error.is_forbidden() => {
            let advice = if is_service_account { ". Grant that to the Application's service account" } else { "" };
            (reason::FORBIDDEN, format!("{error}{advice}"))
        }
        Some(api) if api.code == 404 && api.kind == "namespaces" => {
            let advice = "Create it, add it to git, or set spec.sync.createNamespace";
            (reason::NAMESPACE_NOT_FOUND, format!("the namespace {} does not exist. {advice}", api.name))
        }
        Some(api) if api.code == 404 && api.name.is_empty() => (reason::UNKNOWN_KIND, error.to_string()),
        Some(api)
            if ["failed calling webhook", "conversion webhook"].iter().any(|words| api.message.contains(words)) =>
        {
            (reason::WEBHOOK_UNAVAILABLE, error.to_string())
        }
        Some(_) if error.is_conflict() => (reason::CONFLICT, error.to_string()),
        Some(_) if error.is_outage() => (reason::SERVER_ERROR, format!("the API server has failed: {error}")),
        _ => (reason::APPLY_REFUSED, error.to_string()),
    };
    let causes = error.api().filter(|_| error.is_invalid()).into_iter().flat_map(|api| &api.fields);
    let immutable = causes.filter(|cause| IMMUTABLE.iter().any(|words| cause.message.contains(words)));
    let mut immutable_fields: Vec<_> = immutable.map(|cause| cause.field.clone()).collect();
    immutable_fields.dedup();
    Rejection { reason, problem: stabilized(&problem), immutable_fields, flaw: error.api().map_or(Flaw::Other, flaw) }
}

fn flaw(refusal: &ApiError) -> Flaw {
    let says = |words: &[&str]| words.iter().any(|words| refusal.message.contains(words));
    match refusal.code {
        _ if says(&["admission webhook", "failed calling webhook", "ValidatingAdmissionPolicy"]) => Flaw::Admission,
        422 => Flaw::Invalid(refusal.fields.iter().map(|cause| cause.field.clone()).collect()),
        _ if says(&["typed live object"]) => {
            let fields =
                refusal.message.split_whitespace().filter_map(|word| word.strip_prefix('.')?.strip_suffix(':'));
            Flaw::OutdatedTypes(fields.map(str::to_owned).collect())
        }
        // That one is about the manifest itself.
        500 if !says(&["typed patch"]) => Flaw::Conversion,
        _ => Flaw::Other,
    }
}

/// The kind of a resource, at the resource's own version.
pub(crate) async fn kind_of(cluster: &Cluster, resource: &ResourceRef) -> Result<Kind, Trouble> {
    let kind = cluster.kind(&resource.api_version, &resource.kind).await?;
    kind.ok_or_else(|| Trouble::UnknownKind(resource.kind.clone(), resource.api_version.clone()))
}

/// Drops the UIDs and memory addresses that a refusal may quote. They are new on each try, and each would be a write.
pub(crate) fn stabilized(message: &str) -> String {
    let is_in_word = |character: char| character.is_ascii_alphanumeric() || character == '-';
    let stable = |piece: &str| {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        let is_hex = |digits: &str| digits.chars().all(|digit| digit.is_ascii_hexdigit());
        let is_uid = word.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && word.split('-').all(is_hex);
        let is_address = word.strip_prefix("0x").is_some_and(|digits| digits.len() >= 8 && is_hex(digits));
        if is_uid || is_address { format!("…{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    message.split_inclusive(|character| !is_in_word(character)).map(stable).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_new_on_each_try_is_dropped_from_a_refusal() {
        let message = r#"{"controller-uid":"0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab"} (*int64)(0xc0012ab340) 0x1f job-1"#;
        assert_eq!(super::stabilized(message), r#"{"controller-uid":"…"} (*int64)(…) 0x1f job-1"#);
    }
}
