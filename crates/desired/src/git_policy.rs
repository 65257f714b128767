//! What a `.ksync.yaml` may set. A field that is not listed here is refused, so a new one is never allowed by accident.

use ksync_api::{ApplicationSpec, ConflictPolicy, DeletionPolicy, Repository, Source};
use serde_json::{Value, json};

/// Below `spec`, without the indexes of lists. What holds for `source` holds for `additionalSources`. These do nothing that the service account or an approval does not bound.
const FREE: &[&str] = &[
    "dependsOn.name",
    "dependsOn.namespace",
    "destination.namespace",
    "health.soak",
    "health.timeout",
    "history.limit",
    "notifications.events",
    "notifications.sinkRef.name",
    "promotion.after.name",
    "promotion.after.namespace",
    "promotion.healthyFor",
    "source.path",
    "source.render.convert",
    "source.render.directory.exclude",
    "source.render.directory.include",
    "source.render.directory.recurse",
    "source.render.helm.chart.digest",
    "source.render.helm.chart.name",
    "source.render.helm.chart.repository",
    "source.render.helm.chart.version",
    "source.render.helm.chart.versionRange",
    "source.render.helm.ignoreMissingValuesFiles",
    "source.render.helm.parameters.forceString",
    "source.render.helm.parameters.name",
    "source.render.helm.parameters.value",
    "source.render.helm.releaseName",
    "source.render.helm.renewRandomValues",
    "source.render.helm.skipCrdUpdates",
    "source.render.helm.skipCrds",
    "source.render.helm.values",
    "source.render.helm.valuesFiles",
    "source.render.helm.valuesFrom.key",
    "source.render.helm.valuesFrom.kind",
    "source.render.helm.valuesFrom.name",
    "source.render.helm.valuesFrom.namespace",
    "source.render.helm.valuesFrom.optional",
    "source.render.helm.valuesFrom.targetPath",
    "source.render.jsonnet.extVars.code",
    "source.render.jsonnet.extVars.name",
    "source.render.jsonnet.extVars.value",
    "source.render.jsonnet.libs",
    "source.render.jsonnet.tlas.code",
    "source.render.jsonnet.tlas.name",
    "source.render.jsonnet.tlas.value",
    "source.render.kustomize.commonAnnotations",
    "source.render.kustomize.components",
    "source.render.kustomize.images.digest",
    "source.render.kustomize.images.name",
    "source.render.kustomize.images.newName",
    "source.render.kustomize.images.newTag",
    "source.render.kustomize.labels.includeSelectors",
    "source.render.kustomize.labels.includeTemplates",
    "source.render.kustomize.labels.pairs",
    "source.render.kustomize.namePrefix",
    "source.render.kustomize.nameSuffix",
    "source.render.kustomize.namespace",
    "source.render.kustomize.patches.patch",
    "source.render.kustomize.patches.target.annotationSelector",
    "source.render.kustomize.patches.target.group",
    "source.render.kustomize.patches.target.kind",
    "source.render.kustomize.patches.target.labelSelector",
    "source.render.kustomize.patches.target.name",
    "source.render.kustomize.patches.target.namespace",
    "source.render.kustomize.patches.target.version",
    "source.render.kustomize.replicas.count",
    "source.render.kustomize.replicas.name",
    "source.render.substitute.allowUnset",
    "source.render.substitute.from.kind",
    "source.render.substitute.from.name",
    "source.render.substitute.from.namespace",
    "source.render.substitute.from.optional",
    "source.render.substitute.skipWithoutVariables",
    "source.render.substitute.values",
    "source.render.type",
    "source.revision",
    "strategy.failurePolicy.action",
    "strategy.failurePolicy.maxAttempts",
    "strategy.failurePolicy.timeout",
    "strategy.type",
    "suspend",
    "sync.createNamespace",
    "sync.ignoreFields.appliedOnSync",
    "sync.ignoreFields.group",
    "sync.ignoreFields.kind",
    "sync.ignoreFields.managers",
    "sync.ignoreFields.name",
    "sync.ignoreFields.namespace",
    "sync.ignoreFields.paths",
    "sync.namespaceMetadata.annotations",
    "sync.namespaceMetadata.labels",
    "sync.preflight",
    "sync.restartOnConfigChange",
];

/// The Repository or a Secret's owner decides which values these may have.
const RESTRICTED: &[&str] = &[
    "decryption.ignoreMAC",
    "decryption.provider",
    "decryption.secretRef.name",
    "deletionPolicy",
    "destination.cluster",
    "serviceAccountName",
    "source.render.fetchRemotes",
    "source.render.helm.chart.secretRef.name",
    "source.render.plugin.env",
    "source.render.plugin.name",
    "source.repositoryRef.name",
    "sync.automatic",
    "sync.conflictPolicy",
    "sync.prune",
    "sync.pruneProtected",
    "sync.selfHeal",
];

/// A setting that git may switch on only when the Repository allows it.
pub struct Switch {
    /// Below `spec`.
    pub field: Vec<String>,
    pub(crate) allowance: &'static str,
}

/// Where each source is below `spec`.
pub(crate) fn source_fields(spec: &ApplicationSpec) -> impl Iterator<Item = Vec<String>> + use<> {
    let additional =
        (0..spec.additional_sources.len()).map(|index| vec!["additionalSources".to_owned(), index.to_string()]);
    [vec!["source".to_owned()]].into_iter().chain(additional)
}

pub fn forbidden_switches(spec: &ApplicationSpec, repository: &Repository) -> Vec<Switch> {
    let (sync, policy, decryption) = (&spec.sync, &repository.spec.application_policy, spec.decryption.as_ref());
    let keys = decryption.and_then(|decryption| decryption.secret_ref.as_ref());
    let may_decrypt = keys.is_some_and(|keys| policy.allow_decryption_secrets.contains(&keys.name));
    let (adopts, deletes) =
        (sync.conflict_policy == ConflictPolicy::Adopt, spec.deletion_policy == DeletionPolicy::DeleteManagedResources);
    let may_prune_kinds = sync.prune_protected.iter().all(|kind| policy.allow_prune_protected.contains(kind));
    let mut forbidden = Vec::new();
    let mut check = |start: &[String], switches: &[(bool, bool, &str, &'static str)]| {
        for (.., field, allowance) in switches.iter().filter(|(is_on, is_allowed, ..)| *is_on && !is_allowed) {
            forbidden.push(Switch {
                field: start.iter().cloned().chain(field.split('.').map(str::to_owned)).collect(),
                allowance,
            });
        }
    };
    check(
        &[],
        &[
            (sync.automatic, policy.allow_automatic, "sync.automatic", "allowAutomatic"),
            (sync.self_heal, policy.allow_automatic, "sync.selfHeal", "allowAutomatic"),
            (sync.prune, policy.allow_prune, "sync.prune", "allowPrune"),
            (true, may_prune_kinds, "sync.pruneProtected", "allowPruneProtected"),
            (adopts, policy.allow_adopt, "sync.conflictPolicy", "allowAdopt"),
            (deletes, policy.allow_delete_managed_resources, "deletionPolicy", "allowDeleteManagedResources"),
            (
                true,
                spec.destination.cluster.iter().all(|name| policy.allow_clusters.contains(name)),
                "destination.cluster",
                "allowClusters",
            ),
            (decryption.is_some(), may_decrypt, "decryption", "allowDecryptionSecrets"),
            (
                may_decrypt && decryption.is_some_and(|one| one.ignore_mac),
                policy.allow_ignore_mac,
                "decryption.ignoreMAC",
                "allowIgnoreMAC",
            ),
        ],
    );
    for (Source { repository_ref, render, .. }, field) in spec.each_source().zip(source_fields(spec)) {
        let other = repository_ref
            .as_ref()
            .map(|named| &named.name)
            .filter(|name| Some(*name) != repository.metadata.name.as_ref());
        let plugin = render.plugin.as_ref().map(|plugin| &plugin.name);
        check(
            &field,
            &[
                (render.fetch_remotes, policy.allow_fetch_remotes, "render.fetchRemotes", "allowFetchRemotes"),
                (true, plugin.is_none_or(|name| policy.allow_plugins.contains(name)), "render.plugin", "allowPlugins"),
                (
                    true,
                    other.is_none_or(|name| policy.allow_repositories.contains(name)),
                    "repositoryRef",
                    "allowRepositories",
                ),
            ],
        );
    }
    forbidden
}

/// The first field of the spec that is on neither list.
pub(crate) fn unlisted_field(spec: &ApplicationSpec) -> Option<Vec<String>> {
    unlisted_in(&json!(spec), &[])
}

fn unlisted_in(value: &Value, path: &[String]) -> Option<Vec<String>> {
    match value {
        _ if FREE
            .iter()
            .chain(RESTRICTED)
            .any(|listed| *listed == path.join(".").replacen("additionalSources", "source", 1)) =>
        {
            None
        }
        Value::Object(entries) => {
            entries.iter().find_map(|(name, inner)| unlisted_in(inner, &[path, std::slice::from_ref(name)].concat()))
        }
        Value::Array(items) => items.iter().find_map(|item| unlisted_in(item, path)),
        _ => Some(path.to_vec()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn fields(schema: &Value, path: &str) -> Vec<String> {
        match (schema["properties"].as_object(), schema.get("items")) {
            (Some(inner), _) => inner.iter().flat_map(|(name, one)| fields(one, &format!("{path}.{name}"))).collect(),
            (None, Some(items)) => fields(items, path),
            (None, None) => vec![path[1..].to_owned()],
        }
    }

    #[test]
    fn every_field_of_an_application_is_on_one_of_the_lists() {
        let definition = ksync_api::definitions().into_iter().find(|one| one.spec.names.kind == "Application").unwrap();
        let schema = &json!(definition.spec.versions[0].schema)["openAPIV3Schema"]["properties"]["spec"];
        let listed: BTreeSet<_> = FREE.iter().chain(RESTRICTED).map(|field| (*field).to_owned()).collect();
        assert_eq!(
            fields(schema, "")
                .into_iter()
                .map(|field| field.replacen("additionalSources", "source", 1))
                // It holds a policy, so only a conversion may write it.
                .filter(|field| !field.starts_with("source.render.convertedFrom"))
                .collect::<BTreeSet<_>>(),
            listed
        );
        assert_eq!(listed.len(), FREE.len() + RESTRICTED.len());
    }

    #[test]
    fn a_field_that_is_on_neither_is_found() {
        let spec = json!({"source": {"render": {"helm": {"values": {"any": 1}}}}, "dependsOn": [{"name": "a", "cluster": "b"}]});
        assert_eq!(unlisted_in(&spec, &[]).unwrap(), ["dependsOn", "cluster"]);
    }
}
