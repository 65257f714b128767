//! The ImagePolicy kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Duration, LocalRef, SecretSource, Time, is_default};

/// Which image to scan, and how to choose among its tags.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "ImagePolicy", plural = "imagepolicies", namespaced)]
#[kube(status = "ImagePolicyStatus", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "Chooses an image from a registry. A Repository with imageUpdate commits that choice to git.")]
#[kube(printcolumn(name = "Image", type_ = "string", json_path = ".spec.image"))]
#[kube(printcolumn(name = "Tag", type_ = "string", json_path = ".status.latestTag"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#))]
#[kube(printcolumn(name = "Scanned", type_ = "date", json_path = ".status.lastScannedAt"))]
#[serde(rename_all = "camelCase")]
pub struct ImagePolicySpec {
    /// The image without a tag, such as ghcr.io/example/api.
    #[schemars(length(min = 1, max = 512))]
    pub image: String,
    /// Credentials, in a Secret labelled sync.kuvryn.io/registry-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
    /// The service account whose cloud identity a credential helper uses for this policy.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub service_account_name: Option<String>,
    /// Uses plain HTTP. That works without credentials only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// How often to scan. Default: 5m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval: Option<Duration>,
    /// How to choose.
    pub policy: ImageChoice,
    /// Lets a request to /hooks/imagepolicies/NAMESPACE/NAME start a scan. The Secret needs the key token, and the label
    /// sync.kuvryn.io/registry-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub webhook: Option<SecretSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.semver), has(self.tagPattern), has(self.digest)].exists_one(present, present)",
        "message": "set exactly one of semver, tagPattern and digest",
    },
]))]
pub struct ImageChoice {
    /// The highest version in a range.
    #[serde(default, skip_serializing_if = "is_default")]
    pub semver: Option<SemverChoice>,
    /// The last of the tags that match a pattern.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag_pattern: Option<PatternChoice>,
    /// Whatever one tag points to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<DigestChoice>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SemverChoice {
    /// A range in Helm's syntax, such as >=1.2.0 <2.0.0.
    #[schemars(length(min = 1, max = 512))]
    pub range: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatternChoice {
    /// A regular expression that a tag must match.
    #[schemars(length(min = 1, max = 512))]
    pub regex: String,
    /// How tags are sorted. numerical compares the first capture group, or else the whole tag. Default: alphabetical.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: TagOrder,
    /// What to sort by in place of the tag, with groups of the expression written as $1 or $name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extract: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TagOrder {
    #[default]
    Alphabetical,
    Numerical,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DigestChoice {
    /// The tag.
    #[schemars(length(min = 1, max = 128))]
    pub tag: String,
}

/// What the last scan found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImagePolicyStatus {
    /// The chosen tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_tag: String,
    /// The digest that it points to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_digest: String,
    /// The whole reference, as IMAGE:TAG@DIGEST.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_image: String,
    /// When a scan last worked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_scanned_at: Option<Time>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready says why a scan failed. The last choice then stays, but is not committed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}
