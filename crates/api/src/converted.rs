//! What an Application or a set keeps of the resource of Argo CD or Flux that it was converted from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ApplicationPolicy, Subscription, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConvertedFrom {
    /// The tool whose rules decide which files are read. If that tool has deployed the same objects, the first sync
    /// runs no hook.
    pub tool: Tool,
    /// The name that it had, if that is not the Application's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The namespace of Helm's record of the release, if that is not the destination.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release_namespace: Option<String>,
    /// Adds the start of the commit or digest to the chart's version, as Flux does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versions_chart: bool,
    /// Whether its Helm values were one text, which an .argocd-source.yaml replaces instead of merging with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_values_text: bool,
    /// Whether its rollout waits until the Applications that it converts are Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_children: bool,
    /// Whether the rollout of its parent waits until it is Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_awaited: bool,
    /// The AppProject that bounds what it may deploy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: Option<ProjectMember>,
    /// Why it could not be converted faithfully. Nothing is rendered while this is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked: Option<String>,
    /// What its parent passes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: Option<Inherited>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    #[default]
    Argocd,
    Flux,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectMember {
    /// The project. Its spec is in the ConfigMap NAME.project.
    pub name: String,
    /// The namespace that the Application had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The addresses of the sources, as Argo CD had them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: Vec<String>,
    /// The destination's server, as Argo CD had it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: String,
    /// The destination's name, as Argo CD had it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: String,
}

impl ProjectMember {
    pub fn config_map(project: &str) -> String {
        format!("{project}.project")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inherited {
    /// The namespace of the topmost parent.
    pub namespace: String,
    /// The Repository that stands for Flux's GitRepository flux-system.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repository: Option<String>,
    /// What the converted resources may enable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: ApplicationPolicy,
    /// The --default-service-account of Flux.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default_service_account: Option<String>,
    /// Whether Flux refuses a variable that has no value, as its kustomize-controller does by default since 1.9.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strict_variables: bool,
    /// Flux's Alerts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alerts: Vec<InheritedAlert>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InheritedAlert {
    /// What it selects, each as KIND/NAMESPACE/NAME. The name may be a star.
    pub sources: Vec<String>,
    /// What those Applications subscribe to.
    pub subscription: Subscription,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SetConversion {
    /// Merged over the spec of each converted Application.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::application_set::free_form")]
    pub patch: Value,
    /// What its parent passes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: Option<Inherited>,
}

impl crate::Application {
    /// The sources from which to estimate what a blocked child wants. They pull no chart, since it may have been
    /// blocked for the credentials. Without its plugin, nothing tells what a folder holds.
    pub fn sources_for_estimate(&self) -> Option<crate::SourceSet> {
        let needs_plugin =
            |render: &crate::Render| render.plugin.is_some() || render.kind == Some(crate::RenderType::Plugin);
        let mut sources = self.spec.sources();
        if sources.main.chart().is_some() || sources.iter().any(|source| needs_plugin(&source.render)) {
            return None;
        }
        sources.additional.retain(|source| source.chart().is_none());
        for from in sources.iter_mut().flat_map(|source| &mut source.render.converted_from) {
            (from.blocked, from.project) = (None, None);
        }
        Some(sources)
    }

    /// Whether it is a converted child that is kept from deploying, by its conversion or by its AppProject.
    pub fn is_blocked_by(&self, failure: &crate::Failure) -> bool {
        self.spec.source.render.converted_from.as_ref().is_some_and(|from| {
            failure.reason == crate::reason::NOT_CONVERTED
                || (failure.reason == crate::reason::FORBIDDEN && from.project.is_some())
        })
    }
}
