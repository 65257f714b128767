//! Sorts the API server's errors into verdicts on an object, and outages.

use ksync_api::reason;
use ksync_cluster::Error;
use ksync_manifest::Object;

/// What follows the server's words when RBAC refuses a request.
pub const GRANT_ADVICE: &str = ". Grant that to the Application's service account";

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
        Self::Refused(Refused { reason, problem: steadied(&problem.into()) })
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
            Some(_) if error.is_forbidden() => Self::refused(reason::FORBIDDEN, format!("{error}{GRANT_ADVICE}")),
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

/// Drops the UIDs and memory addresses that a refusal may quote. They are new on each try, and each would be a write.
pub(crate) fn steadied(message: &str) -> String {
    let is_in_word = |character: char| character.is_ascii_alphanumeric() || character == '-';
    let steady = |piece: &str| {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        let is_hex = |digits: &str| digits.chars().all(|digit| digit.is_ascii_hexdigit());
        let is_uid = word.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && word.split('-').all(is_hex);
        let is_address = word.strip_prefix("0x").is_some_and(|digits| digits.len() >= 8 && is_hex(digits));
        if is_uid || is_address { format!("…{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    message.split_inclusive(|character| !is_in_word(character)).map(steady).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_new_on_each_try_is_dropped_from_a_refusal() {
        let message = r#"{"controller-uid":"0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab"} (*int64)(0xc0012ab340) 0x1f job-1"#;
        assert_eq!(super::steadied(message), r#"{"controller-uid":"…"} (*int64)(…) 0x1f job-1"#);
    }
}
