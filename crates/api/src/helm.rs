//! The settings of a Helm chart.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{LocalRef, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Helm {
    /// The chart's .Release.Name. Default: the Application's name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 53), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub release_name: Option<String>,
    /// Values files, relative to the repository's root. Later files override earlier ones. One that starts with
    /// $chart/ is in the published chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_files: Vec<String>,
    /// Skips those of valuesFiles that do not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_values_files: bool,
    /// Values kept in the cluster and read as the Application's service account. They override valuesFiles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_from: Vec<ValuesFrom>,
    /// Inline values. They override valuesFiles and valuesFrom.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub values: Map<String, Value>,
    /// Single values, with the types that Helm's --set gives. They override all others.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 512))]
    pub parameters: Vec<HelmParameter>,
    /// Leaves out the files in the chart's crds/ folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_crds: bool,
    /// Creates the objects in the chart's crds/ folder, and never updates them, as `helm upgrade` and Flux do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_crd_updates: bool,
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
#[serde(rename_all = "camelCase")]
pub struct ValuesFrom {
    /// The kind of object that holds the values.
    pub kind: ValuesKind,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds the values, as YAML. Default: values.yaml.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    /// The object's namespace. Default: the Application's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
    /// Where to put the entry as one value, such as db.password. It then overrides the inline values too.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 1024))]
    pub target_path: Option<String>,
    /// Skips the object if it does not exist. A missing key is still an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ValuesKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.version) != has(self.versionRange)",
        "message": "set either version or versionRange",
    },
]))]
pub struct Chart {
    /// An https:// or oci:// address. Leave it out if repositoryRef names a Repository of type helm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repository: String,
    /// The chart's name.
    pub name: String,
    /// An exact version. A Revision always has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// A range in Helm's syntax, such as ^1.4, in place of version. The highest matching version is deployed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 512))]
    pub version_range: Option<String>,
    /// The SHA-256 of the chart's archive, as sha256:HEX. Any other archive is refused. A Revision always has it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// Credentials, in a Secret labelled sync.kuvryn.io/registry-credentials: "true".
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmParameter {
    /// The path of the value, such as image.tag or hosts[0].name.
    #[schemars(length(min = 1, max = 1024))]
    pub name: String,
    /// The value. A comma needs no backslash, except inside a list that is written as {a,b}.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 65536))]
    pub value: String,
    /// Keeps the value a string, as --set-string does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_string: bool,
}

impl ValuesKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }
}

/// What an entry of `valuesFiles` starts with if the file is in the published chart.
pub const IN_CHART: &str = "$chart/";
