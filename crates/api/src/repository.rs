//! The Repository kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Duration, LocalRef, SecretSource, Time, is_default, keys};

/// Where the repository is and how often to fetch it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "Repository", plural = "repositories", namespaced)]
#[kube(status = "RepositoryStatus", shortname = "repo", shortname = "repos", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(
    doc = "A git repository, an OCI artifact or a chart repository that ksync polls. Applications in the same namespace deploy from it."
)]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "URL", type_ = "string", json_path = ".spec.*.url"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".status.observedRevision"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.git), has(self.oci), has(self.helm)].exists_one(present, present)",
        "message": "set exactly one of git, oci and helm",
    },
    {
        "rule": "!has(self.type) || self.type == (has(self.git) ? 'git' : has(self.oci) ? 'oci' : 'helm')",
        "message": "type must name the one of git, oci and helm that is set",
    },
    {
        "rule": "has(self.git) || !has(self.imageUpdate)",
        "message": "imageUpdate needs a git repository",
    },
    {
        "rule": "has(self.git) || !has(self.commitStatus)",
        "message": "commitStatus needs a git repository",
    },
]))]
pub struct RepositorySpec {
    /// The kind of repository. Default: the one of git, oci and helm that is set.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub kind: Option<RepositoryType>,
    /// A git remote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git: GitRemote,
    /// An artifact in an OCI registry: manifests as `flux push artifact` makes them, or one chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oci: Option<OciArtifact>,
    /// A chart repository. The Application names the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helm: Option<ChartRepository>,
    /// The service account whose cloud identity a credential helper uses for this Repository.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub service_account_name: Option<String>,
    /// How often to fetch. Default: 60s, and 5m for a chart repository.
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
    /// Commits the images that this namespace's ImagePolicies choose to the lines that name them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_update: Option<ImageUpdate>,
    /// Has each of its Applications report its state on the commit, at the git host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit_status: Option<CommitStatus>,
    /// Files that its Applications do not see, in the format of .gitignore.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16384))]
    pub ignore: String,
    /// The folder that its Applications' path and valuesFiles start from. Default: the root.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub root: String,
    /// The path under which its Applications find that folder. Default: the root.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub mount_path: String,
    /// The only folders whose files its Applications see, from the repository's root. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub folders: Vec<String>,
    /// Why it could not be converted faithfully from Argo CD or Flux. Nothing is fetched while this is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommitStatus {
    /// The kind of git host.
    pub provider: GitProvider,
    /// A Secret as for git, with a token, a password or a GitHub App. Default: that of git.auth.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
    /// The address of the host's API. Default: the usual one on the host of git.url.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "apiURL")]
    pub api_url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GitProvider {
    GitHub,
    GitLab,
    Gitea,
}

/// An open one, as its git host describes it.
#[derive(Clone, Default)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub author: String,
    pub branch: String,
    pub target_branch: String,
    pub head: String,
    pub labels: Vec<String>,
    /// Whether someone who cannot push to the repository may have written it.
    pub is_from_fork: bool,
}

impl RepositorySpec {
    pub fn url(&self) -> &str {
        self.oci.as_ref().map(|oci| &oci.url).or(self.helm.as_ref().map(|helm| &helm.url)).unwrap_or(&self.git.url)
    }

    /// The branch, tag, commit or digest, if it names one.
    pub fn revision(&self) -> Option<&str> {
        self.oci.as_ref().map_or(self.git.revision.as_deref(), |oci| oci.digest.as_deref().or(oci.tag.as_deref()))
    }

    pub fn semver(&self) -> Option<&str> {
        self.oci.as_ref().map_or(&self.git.semver, |oci| &oci.semver).as_deref()
    }

    /// What an Application that names no revision follows. `None` for the remote's HEAD, or the tag latest.
    pub fn follows(&self) -> Option<&str> {
        self.revision().or(self.semver())
    }

    /// The Secret with the credentials, and the label that it must have.
    pub fn credentials(&self) -> (Option<&LocalRef>, &'static str) {
        match (&self.oci, &self.helm) {
            (Some(oci), _) => (oci.secret_ref.as_ref(), keys::REGISTRY_CREDENTIALS),
            (_, Some(helm)) => (helm.secret_ref.as_ref(), keys::REGISTRY_CREDENTIALS),
            _ => (self.git.auth.as_ref().map(|auth| &auth.secret_ref), keys::GIT_CREDENTIALS),
        }
    }

    /// The Secret with the trusted public keys. It needs the same label.
    pub fn signers(&self) -> Option<&LocalRef> {
        self.oci.as_ref().map_or(&self.git.verify, |oci| &oci.verify).as_ref().map(|verify| &verify.secret_ref)
    }

    pub fn poll_interval(&self) -> std::time::Duration {
        let default = std::time::Duration::from_secs(if self.helm.is_some() { 300 } else { 60 });
        self.poll_interval.map_or(default, Into::into)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RepositoryType {
    Git,
    Oci,
    Helm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.revision) || !has(self.semver)",
        "message": "set either revision or semver",
    },
]))]
pub struct GitRemote {
    /// An https, ssh or scp-style address. Plain http and git addresses work without credentials only.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// A branch, tag or commit. Default: the remote's HEAD.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub revision: Option<String>,
    /// A range in Helm's syntax, such as ^1.2, in place of revision. The highest matching tag is deployed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 512))]
    pub semver: Option<String>,
    /// Credentials, in a Secret labelled sync.kuvryn.io/git-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub auth: Option<SecretSource>,
    /// Trusted public keys, in a Secret with the same label. A commit is deployed only if one of them signed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<SecretSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.tag), has(self.semver), has(self.digest)].filter(present, present).size() <= 1",
        "message": "set only one of tag, semver and digest",
    },
]))]
pub struct OciArtifact {
    /// The address, as oci://HOST/PATH, without a tag.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// A tag. Default: latest.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 128))]
    pub tag: Option<String>,
    /// A range in Helm's syntax. The highest matching tag is deployed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 512))]
    pub semver: Option<String>,
    /// The digest of the artifact's manifest.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// Credentials, in a Secret labelled sync.kuvryn.io/registry-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
    /// Public keys of cosign, in a Secret with the same label. An artifact is deployed only if one of them signed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<SecretSource>,
    /// Uses plain HTTP. That works without credentials only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartRepository {
    /// An https:// or oci:// address. An http:// address works without credentials only.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// Credentials, in a Secret labelled sync.kuvryn.io/registry-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageUpdate {
    /// Credentials that may push, in a Secret labelled sync.kuvryn.io/git-credentials: "true". Default: git.auth.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
    /// The branch to commit to. It must exist. Default: git.revision, or else the remote's default branch.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 256))]
    pub branch: Option<String>,
    /// The folder whose files may be changed. Default: the root.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub path: String,
    /// The commits' author. Default: ksync.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 256))]
    pub author_name: Option<String>,
    /// The author's address. Default: ksync@localhost.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 256))]
    pub author_email: Option<String>,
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
    /// Allows decryption.ignoreMAC.
    #[serde(rename = "allowIgnoreMAC", default, skip_serializing_if = "is_default")]
    pub allow_ignore_mac: bool,
    /// Allows render.fetchRemotes. Whoever can push can then deploy what the Repositories of this namespace may read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_fetch_remotes: bool,
    /// The programs that render.plugin may name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), inner(length(max = 63)))]
    pub allow_plugins: Vec<String>,
    /// The other Repositories of this namespace that additionalSources may name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), inner(length(max = 253)))]
    pub allow_repositories: Vec<String>,
    /// The RemoteClusters that destination.cluster may name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024), inner(length(max = 253)))]
    pub allow_clusters: Vec<String>,
}

/// What the last fetch found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryStatus {
    /// Whether the last fetch worked.
    #[serde(default)]
    pub state: RepositoryState,
    /// The commit or the digest that the Repository follows.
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
    /// Ready says why a fetch, or reading the Applications in the repository, failed. ImagesUpdated says how the last
    /// image update has ended.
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

impl RepositoryStatus {
    /// The condition that says why it cannot be fetched, or else why images are not committed.
    pub fn problem(&self) -> Option<&Condition> {
        [Condition::READY, Condition::IMAGES_UPDATED]
            .iter()
            .find_map(|kind| Condition::find(&self.conditions, kind).filter(|one| !one.is_true()))
    }
}
