//! How files are turned into objects.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Helm, ValuesKind, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Render {
    /// The renderer. Default: helm for a folder with Chart.yaml, kustomize for one with a kustomization, jsonnet for
    /// one with Jsonnet files and no YAML, else yaml.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub kind: Option<RenderType>,
    /// Lets the files name inputs on other servers: Kustomize's remote bases, remote files and helmCharts, and a chart's
    /// dependencies. Each is pinned on the Revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fetch_remotes: bool,
    /// Which files of a folder of YAML or Jsonnet are read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Directory,
    /// Settings for a Helm chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helm: Option<Helm>,
    /// Settings for Jsonnet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jsonnet: Option<Jsonnet>,
    /// A program that the controller's --programs allows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugin: Option<Plugin>,
    /// Changes that Kustomize makes to any renderer's output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kustomize: Overlay,
    /// Variables to replace in the output, as Flux's postBuild does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub substitute: Option<Substitute>,
    /// Replaces the resources of Argo CD and Flux in the output by ksync's, to any depth. It counts on the main source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub convert: bool,
    /// Set by a conversion from Argo CD or Flux.
    #[serde(default, skip_serializing_if = "is_default")]
    pub converted_from: Option<Box<crate::ConvertedFrom>>,
}

impl Render {
    pub fn is_converted_from(&self, tool: crate::Tool) -> bool {
        self.converted_from.as_ref().is_some_and(|from| from.tool == tool)
    }

    /// Whether the renderer's output is changed afterwards.
    pub fn has_post_build(&self) -> bool {
        self.substitute.is_some() || !is_default(&self.kustomize)
    }

    pub fn tool(&self) -> Option<crate::Tool> {
        self.converted_from.as_ref().map(|from| from.tool)
    }

    /// Why it must not be rendered, if a conversion has failed.
    pub fn blocked(&self) -> Option<crate::Failure> {
        Some(crate::Failure::new(crate::reason::NOT_CONVERTED, self.converted_from.as_ref()?.blocked.as_ref()?))
    }

    /// The kind, namespace and name of each object that the settings name.
    pub fn objects_read<'a>(&'a self, home: &'a str) -> impl Iterator<Item = (ValuesKind, &'a str, &'a str)> {
        let values = self.helm.iter().flat_map(|helm| &helm.values_from);
        let variables = self.substitute.iter().flat_map(|substitute| &substitute.from);
        let all = values.map(|one| (one.kind, &one.namespace, &one.name));
        let all = all.chain(variables.map(|one| (one.kind, &one.namespace, &one.name)));
        all.map(move |(kind, namespace, name)| (kind, namespace.as_deref().unwrap_or(home), name.as_str()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RenderType {
    Yaml,
    Kustomize,
    Helm,
    Jsonnet,
    Plugin,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Directory {
    /// Whether subfolders are read. Default: true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recurse: Option<bool>,
    /// A pattern for the paths below the folder that are read, such as {apps/*,*.yaml}. A * matches slashes too.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 4096))]
    pub include: Option<String>,
    /// A pattern for the paths that are left out. It wins over include.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 4096))]
    pub exclude: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jsonnet {
    /// External variables, for std.extVar.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ext_vars: Vec<JsonnetVariable>,
    /// Top-level arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tlas: Vec<JsonnetVariable>,
    /// Folders to look for imports in, relative to the repository's root. Earlier ones win.
    #[serde(default, skip_serializing_if = "is_default")]
    pub libs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JsonnetVariable {
    /// The variable's name.
    #[schemars(length(min = 1, max = 256), pattern(r"^[^=]+$"))]
    pub name: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 65536))]
    pub value: String,
    /// Reads the value as Jsonnet, and not as a string.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    /// The program's name in the controller's --programs.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Variables for the program. It gets each name with the prefix KSYNC_ENV_.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
}

/// The fields have the names and the meaning that they have in a kustomization.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overlay {
    /// The namespace of all namespaced objects, including those that name another.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
    /// Text to put before each name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_prefix: Option<String>,
    /// Text to put after each name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_suffix: Option<String>,
    /// Labels for all objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Vec<Labels>,
    /// Annotations for all objects and their templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations: BTreeMap<String, String>,
    /// Other names, tags or digests for images.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// Other replica counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Vec<Replicas>,
    /// Strategic merge patches and JSON patches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches: Vec<Patch>,
    /// Folders with a Component, relative to path. With fetchRemotes, they may be remote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Labels {
    /// The labels.
    pub pairs: BTreeMap<String, String>,
    /// Adds them to selectors and templates too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub include_selectors: bool,
    /// Adds them to templates too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub include_templates: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// The image as the objects have it, without its tag.
    pub name: String,
    /// Another name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_name: Option<String>,
    /// Another tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_tag: Option<String>,
    /// A digest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    /// The workload's name.
    pub name: String,
    /// Its number of replicas.
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// The patch, as YAML or JSON.
    #[schemars(length(min = 1))]
    pub patch: String,
    /// The objects to patch. Default: the one that a strategic merge patch names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<PatchTarget>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchTarget {
    /// The API group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// A regular expression for the name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// A regular expression for the namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// A label selector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<String>,
    /// The same for annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotation_selector: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Substitute {
    /// Variables by name. They override those of from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: BTreeMap<String, String>,
    /// Objects whose entries are variables, read as the Application's service account. Later ones override earlier ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Vec<VariablesFrom>,
    /// Replaces a variable that has neither a value nor a default by nothing, as Flux does. Otherwise that is an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_unset: bool,
    /// Leaves the text as it is while values and from give no variable at all, as Flux does by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_without_variables: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VariablesFrom {
    /// The kind of object. Values from a Secret are secret.
    pub kind: ValuesKind,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The object's namespace. Default: the Application's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
    /// Skips the object if it does not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}
