//! Where an Application's manifests come from and how they are rendered.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{LocalRef, PinnedInput, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.repositoryRef) || (has(self.render) && has(self.render.helm) && has(self.render.helm.chart))",
    "message": "set repositoryRef, or render.helm.chart for a chart from a chart repository",
}]))]
pub struct Source {
    /// The Repository, in the same namespace. Optional when render.helm.chart is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repository_ref: Option<LocalRef>,
    /// A branch, tag or commit. Default: the Repository's. On a Revision it is always a commit.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub revision: Option<String>,
    /// The folder to render, relative to the repository's root. Default: the root.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub path: String,
    /// How to turn the folder into objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub render: Render,
}

impl Source {
    /// The chart, if it comes from a chart repository.
    pub fn chart(&self) -> Option<&Chart> {
        self.render.helm.as_ref()?.chart.as_ref()
    }

    pub fn chart_mut(&mut self) -> Option<&mut Chart> {
        self.render.helm.as_mut()?.chart.as_mut()
    }

    pub fn release_name<'a>(&'a self, application: &'a str) -> &'a str {
        self.render.helm.as_ref().and_then(|helm| helm.release_name.as_deref()).unwrap_or(application)
    }

    pub fn renewal(&self) -> Option<&str> {
        self.render.helm.as_ref()?.renew_random_values.as_deref()
    }

    /// For a source that is pinned.
    pub fn inputs(&self) -> Vec<PinnedInput> {
        let input = |kind: &str, name: &str, version: &str, pin: &Option<String>| PinnedInput {
            kind: kind.to_owned(),
            name: name.to_owned(),
            version: version.to_owned(),
            pin: pin.clone().unwrap_or_default(),
        };
        let git = self.repository_ref.iter().map(|repository| input("git", &repository.name, "", &self.revision));
        git.chain(self.chart().map(|chart| input("chart", &chart.name, &chart.version, &chart.digest))).collect()
    }

    /// The commit, or the chart's version if there is no git repository.
    pub fn version(&self) -> Option<&str> {
        self.revision.as_deref().or_else(|| Some(&self.chart()?.version))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Render {
    /// The renderer. Default: helm for a folder with Chart.yaml, kustomize for one with a kustomization, else yaml.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub kind: Option<RenderType>,
    /// Settings for a Helm chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helm: Option<Helm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RenderType {
    Yaml,
    Kustomize,
    Helm,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Helm {
    /// The chart's .Release.Name. Default: the Application's name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 53), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub release_name: Option<String>,
    /// Values files, relative to the repository's root. Later files override earlier ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_files: Vec<String>,
    /// Values kept in the Application's namespace and read as its service account. They override valuesFiles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_from: Vec<ValuesFrom>,
    /// Inline values. They override all others.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub values: Map<String, Value>,
    /// Any text, such as a date. A new text gives the chart's generated passwords and certificates new values.
    /// Otherwise they keep the values that they have in the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub renew_random_values: Option<String>,
    /// A chart from a chart repository, instead of one in git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<Chart>,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ValuesFrom {
    /// The kind of object that holds the values.
    pub kind: ValuesKind,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds the values, as YAML. Default: values.yaml.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ValuesKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    /// An https:// or oci:// address.
    pub repository: String,
    /// The chart's name.
    pub name: String,
    /// An exact version. Ranges are refused.
    pub version: String,
    /// The SHA-256 of the chart's archive, as sha256:HEX. Any other archive is refused. A Revision always has it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// Credentials, in a Secret labelled sync.kuvryn.io/registry-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decryption {
    /// The format of the encrypted files.
    pub provider: DecryptionProvider,
    /// A Secret labelled sync.kuvryn.io/decryption-key: "true", with age keys stored under names that match *.agekey.
    pub secret_ref: LocalRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DecryptionProvider {
    Sops,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    /// The namespace for objects that do not set one. Default: the Application's own.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
}
