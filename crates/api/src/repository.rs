//! The Repository kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Duration, SecretSource, Time, is_default};

/// Where the repository is and how often to fetch it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "Repository", plural = "repositories", namespaced)]
#[kube(status = "RepositoryStatus", shortname = "repo", shortname = "repos", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "A git repository that ksync polls. Applications in the same namespace deploy from it.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "URL", type_ = "string", json_path = ".spec.git.url"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".status.observedRevision"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct RepositorySpec {
    /// The kind of repository. The only value is git.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub kind: Option<RepositoryType>,
    /// The git remote.
    pub git: GitRemote,
    /// How often to fetch. Default: 60s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub poll_interval: Option<Duration>,
    /// Lets a push webhook start a fetch immediately. The Secret needs the key token, which the sender signs with, and
    /// the label sync.kuvryn.io/git-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub webhook: Option<SecretSource>,
    /// Files in the repository that define Applications. Each is a relative path to a file named .ksync.yaml.
    /// Default: the one at the root, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256), inner(length(max = 1024)))]
    pub application_config_paths: Vec<String>,
    /// The service account of every Application that those files define.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub application_service_account_name: Option<String>,
    /// The settings that those files may enable. Default: nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub application_policy: ApplicationPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RepositoryType {
    Git,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitRemote {
    /// An https, ssh or scp-style address. Plain http and git addresses work without credentials only.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// A branch, tag or commit. Default: the remote's HEAD.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub revision: Option<String>,
    /// Credentials, in a Secret labelled sync.kuvryn.io/git-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub auth: Option<SecretSource>,
    /// Trusted public keys, in a Secret with the same label. A commit is deployed only if one of them signed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<SecretSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationPolicy {
    /// Allows sync.automatic and sync.selfHeal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_automatic: bool,
    /// Allows sync.prune.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_prune: bool,
    /// The kinds that sync.pruneProtected may list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_prune_protected: Vec<crate::ProtectedKind>,
    /// Allows sync.conflictPolicy: adopt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_adopt: bool,
    /// Allows deletionPolicy: DeleteManagedResources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_delete_managed_resources: bool,
    /// Hosts, each written as HOST or HOST:PORT, that render.helm.chart.secretRef may send any of this namespace's
    /// registry credentials to.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), inner(length(max = 260), pattern(r"^[-A-Za-z0-9_.:\[\]]+$")))]
    pub allow_credential_hosts: Vec<String>,
    /// The Secrets that decryption.secretRef may name. Whoever can push can read all that is encrypted to their keys.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), inner(length(max = 253)))]
    pub allow_decryption_secrets: Vec<String>,
}

/// What the last fetch found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryStatus {
    /// Whether the last fetch worked.
    #[serde(default)]
    pub state: RepositoryState,
    /// The commit that spec.git.revision points to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_revision: Option<String>,
    /// When a fetch last changed observedRevision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_fetched_at: Option<Time>,
    /// The last value of the annotation sync.kuvryn.io/requested-at for which a fetch was done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_request: Option<String>,
    /// The Lease that the controller renews while it runs, as NAMESPACE/NAME. If that is old, so is this status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub heartbeat: Option<String>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// Ready says why a fetch, or reading the Applications in the repository, failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RepositoryState {
    #[default]
    Unknown,
    Ready,
    Failed,
}
