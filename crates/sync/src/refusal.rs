//! Sorts the API server's errors into verdicts on an object, and outages.

use ksync_api::reason;
use ksync_cluster::Error;
use ksync_manifest::Object;

/// Why one object cannot be handled. The text may quote the object, so it is redacted before it is stored.
pub(crate) struct Refused {
    pub(crate) reason: &'static str,
    pub(crate) problem: String,
}

pub(crate) enum Trouble {
    Refused(Refused),
    Outage(Error),
}

impl Trouble {
    pub(crate) fn refused(reason: &'static str, problem: impl Into<String>) -> Self {
        Self::Refused(Refused { reason, problem: problem.into() })
    }

    pub(crate) fn unknown_kind(object: &Object) -> Self {
        let (kind, version) = (object.kind(), object.api_version());
        let problem =
            format!("the cluster has no kind {kind} in {version}. Install its CRD, or correct kind and apiVersion");
        Self::refused(reason::UNKNOWN_KIND, problem)
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        if error.is_outage() {
            return Self::Outage(error);
        }
        match error.api() {
            Some(_) if error.is_forbidden() => {
                Self::refused(reason::FORBIDDEN, format!("{error}. Grant that to the Application's service account"))
            }
            Some(api) if api.code == 404 && api.kind == "namespaces" => Self::refused(
                reason::NAMESPACE_NOT_FOUND,
                format!(
                    "the namespace {} does not exist. Create it, add it to git, or set spec.sync.createNamespace",
                    api.name
                ),
            ),
            Some(api) if api.code == 404 && api.name.is_empty() => {
                Self::refused(reason::UNKNOWN_KIND, error.to_string())
            }
            Some(api)
                if ["failed calling webhook", "conversion webhook"].iter().any(|words| api.message.contains(words)) =>
            {
                Self::refused(reason::WEBHOOK_UNAVAILABLE, error.to_string())
            }
            Some(_) if error.is_conflict() => Self::refused(reason::CONFLICT, error.to_string()),
            _ => Self::refused(reason::APPLY_REFUSED, error.to_string()),
        }
    }
}

/// The kind of `object`, at the object's own version.
pub(crate) async fn kind_of(cluster: &ksync_cluster::Cluster, object: &Object) -> Result<ksync_cluster::Kind, Trouble> {
    cluster.kind(object.api_version(), object.kind()).await?.ok_or_else(|| Trouble::unknown_kind(object))
}
