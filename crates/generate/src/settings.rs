//! The fields of the generators, which are Argo CD's.

use std::collections::BTreeMap;

use ksync_api::{LabelSelector, LocalRef};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) const KINDS: [&str; 7] = ["list", "clusters", "git", "matrix", "merge", "pullRequest", "plugin"];

/// The error starts with the field.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().to_string() {
        path if path == "." => error.inner().to_string(),
        path => format!("{path}: {}", error.inner()),
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct List {
    #[serde(default)]
    pub(crate) elements: Vec<Map<String, Value>>,
    #[serde(default)]
    pub(crate) elements_yaml: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Clusters {
    #[serde(default)]
    pub(crate) selector: LabelSelector,
    #[serde(default)]
    pub(crate) flat_list: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Git {
    pub(crate) repository_ref: LocalRef,
    pub(crate) revision: Option<String>,
    #[serde(default)]
    pub(crate) directories: Vec<PathPattern>,
    #[serde(default)]
    pub(crate) files: Vec<PathPattern>,
    #[serde(default)]
    pub(crate) path_param_prefix: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PathPattern {
    pub(crate) path: String,
    #[serde(default)]
    pub(crate) exclude: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Combination {
    pub(crate) generators: Vec<Value>,
    #[serde(default)]
    pub(crate) merge_keys: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PullRequests {
    pub(crate) github: Option<HostFields>,
    pub(crate) gitlab: Option<HostFields>,
    pub(crate) gitea: Option<HostFields>,
    #[serde(default)]
    pub(crate) filters: Vec<Filter>,
    #[serde(default)]
    pub(crate) allow_forks: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HostFields {
    #[serde(default)]
    pub(crate) owner: String,
    #[serde(default)]
    pub(crate) repo: String,
    /// A path or a number.
    #[serde(default)]
    pub(crate) project: Value,
    #[serde(default)]
    pub(crate) api: String,
    pub(crate) token_ref: Option<TokenRef>,
    pub(crate) app_secret_name: Option<String>,
    #[serde(default)]
    pub(crate) labels: Vec<String>,
    pub(crate) pull_request_state: Option<String>,
    #[serde(default)]
    pub(crate) insecure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TokenRef {
    pub secret_name: String,
    pub key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Filter {
    pub(crate) branch_match: Option<String>,
    pub(crate) target_branch_match: Option<String>,
    pub(crate) title_match: Option<String>,
}

/// One repository on a git host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub kind: HostKind,
    /// Empty for the public one.
    pub api: String,
    /// `OWNER/NAME`, or GitLab's number.
    pub repository: String,
    /// For a GitHub App, it has no key.
    pub token: Option<TokenRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    GitHub,
    GitLab,
    Gitea,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Plugin {
    pub config_map_ref: LocalRef,
    #[serde(default)]
    pub input: PluginInput,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PluginInput {
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
}
