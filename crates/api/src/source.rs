//! Where an Application's manifests come from and how they are rendered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Chart, LocalRef, PinnedInput, Render, is_default};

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
    /// A branch, tag or commit; for a Repository of type oci, a tag or digest. Default: the Repository's. On a Revision
    /// it is always a commit or a digest.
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
    /// The name of its Repository.
    pub fn repository(&self) -> Option<&str> {
        Some(&self.repository_ref.as_ref()?.name)
    }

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

    /// What a chart sees first, if Helm has a record with this revision. A switch from Flux is no upgrade.
    pub fn adopted_release(&self, revision: i64) -> crate::Release {
        match self.render.tool() {
            Some(crate::Tool::Flux) => crate::Release { revision, is_upgrade: revision > 1 },
            _ => crate::Release::after_helms(revision),
        }
    }

    /// Where Helm may have a record of the release.
    pub fn release_namespace<'a>(&'a self, destination: &'a str) -> &'a str {
        self.render.converted_from.as_ref().and_then(|from| from.release_namespace.as_deref()).unwrap_or(destination)
    }

    pub fn renewal(&self) -> Option<&str> {
        self.render.helm.as_ref()?.renew_random_values.as_deref()
    }

    /// What messages and origins call it, if it is an additional source.
    pub fn name(&self) -> &str {
        self.chart().map(|chart| &*chart.name).or(self.repository()).unwrap_or_default()
    }

    fn inputs(&self) -> impl Iterator<Item = PinnedInput> {
        let files = self.repository_ref.as_ref().zip(self.revision.clone()).map(|(repository, pin)| {
            let kind = if pin.starts_with("sha256:") { "oci" } else { "git" };
            PinnedInput { kind: kind.to_owned(), name: repository.name.clone(), pin, ..PinnedInput::default() }
        });
        files.into_iter().chain(self.chart().map(|chart| PinnedInput {
            kind: "chart".to_owned(),
            name: chart.name.clone(),
            version: chart.version.clone(),
            pin: chart.digest.clone().unwrap_or_default(),
            ..PinnedInput::default()
        }))
    }

    /// The commit, or the chart's version if there is no git repository.
    pub fn version(&self) -> Option<&str> {
        self.revision.as_deref().or_else(|| Some(&self.chart()?.version)).filter(|version| !version.is_empty())
    }
}

/// Whether the text is a whole commit or digest, so that no fetch can change what it means.
pub fn is_pin(revision: &str) -> bool {
    let digits = revision.trim_start_matches("sha256:");
    digits.len() >= 40 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The start of a commit or a digest, and anything else whole.
pub fn short_pin(revision: &str) -> &str {
    const DIGITS: usize = 8;
    let start = revision.len() - revision.trim_start_matches("sha256:").len();
    if is_pin(revision) { &revision[..start + DIGITS] } else { revision }
}

/// All that an Application renders.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceSet {
    pub main: Source,
    pub additional: Vec<Source>,
    /// What the files name on other servers. Empty until a render has found that.
    pub remotes: Vec<PinnedInput>,
}

impl SourceSet {
    pub fn iter(&self) -> impl Iterator<Item = &Source> + Clone {
        [&self.main].into_iter().chain(&self.additional)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Source> {
        [&mut self.main].into_iter().chain(&mut self.additional)
    }

    /// The kind, namespace and name of each ConfigMap and Secret that a render reads, for an Application in `home`.
    pub fn settings_read<'a>(&'a self, home: &'a str) -> impl Iterator<Item = (&'static str, &'a str, String)> {
        let project = self.main.render.converted_from.iter().flat_map(|from| &from.project);
        let project = project.map(move |project| ("ConfigMap", home, crate::ProjectMember::config_map(&project.name)));
        let named = self.iter().flat_map(move |source| source.render.objects_read(home));
        named.map(|(kind, namespace, name)| (kind.name(), namespace, name.to_owned())).chain(project)
    }

    /// For sources that are pinned.
    pub fn inputs(&self) -> Vec<PinnedInput> {
        self.iter().flat_map(Source::inputs).chain(self.remotes.iter().cloned()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decryption {
    /// The format of the encrypted files.
    pub provider: DecryptionProvider,
    /// A Secret labelled sync.kuvryn.io/decryption-key: "true", with age keys stored under names that match *.agekey.
    /// It may be left out if the controller runs sops with the cloud identity of the service account.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalRef>,
    /// Accepts files that were changed without SOPS, as Flux does. Whoever can push can then add and remove values.
    #[serde(rename = "ignoreMAC", default, skip_serializing_if = "is_default")]
    pub ignore_mac: bool,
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
    /// A RemoteCluster in this namespace. Default: the cluster that holds the Application.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub cluster: Option<String>,
}
