//! What a `.ksync.yaml` may set. A field that is not listed here is refused, so a new one is never allowed by accident.

use ksync_api::{ApplicationPolicy, ApplicationSpec, ConflictPolicy, DeletionPolicy};
use serde_json::{Value, json};

/// Below `spec`, without the indexes of lists. These do nothing that the service account or an approval does not bound.
const FREE: &[&str] = &[
    "dependsOn.name",
    "destination.namespace",
    "health.soak",
    "health.timeout",
    "history.limit",
    "notifications.events",
    "notifications.sinkRef.name",
    "source.path",
    "source.render.helm.chart.digest",
    "source.render.helm.chart.name",
    "source.render.helm.chart.repository",
    "source.render.helm.chart.version",
    "source.render.helm.releaseName",
    "source.render.helm.renewRandomValues",
    "source.render.helm.values",
    "source.render.helm.valuesFiles",
    "source.render.helm.valuesFrom.key",
    "source.render.helm.valuesFrom.kind",
    "source.render.helm.valuesFrom.name",
    "source.render.type",
    "source.revision",
    "strategy.failurePolicy.action",
    "strategy.failurePolicy.maxAttempts",
    "strategy.failurePolicy.timeout",
    "strategy.type",
    "suspend",
    "sync.createNamespace",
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
    "decryption.provider",
    "decryption.secretRef.name",
    "deletionPolicy",
    "serviceAccountName",
    "source.render.helm.chart.secretRef.name",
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
    pub field: &'static [&'static str],
    pub(crate) allowance: &'static str,
}

pub fn forbidden_switches(spec: &ApplicationSpec, policy: &ApplicationPolicy) -> Vec<Switch> {
    let (sync, keys) = (&spec.sync, spec.decryption.as_ref().map(|decryption| &decryption.secret_ref.name));
    let may_decrypt = keys.is_some_and(|keys| policy.allow_decryption_secrets.contains(keys));
    let (adopts, deletes) =
        (sync.conflict_policy == ConflictPolicy::Adopt, spec.deletion_policy == DeletionPolicy::DeleteManagedResources);
    let may_prune_kinds = sync.prune_protected.iter().all(|kind| policy.allow_prune_protected.contains(kind));
    let switches: [(bool, bool, &'static [&'static str], &'static str); 7] = [
        (sync.automatic, policy.allow_automatic, &["sync", "automatic"], "allowAutomatic"),
        (sync.self_heal, policy.allow_automatic, &["sync", "selfHeal"], "allowAutomatic"),
        (sync.prune, policy.allow_prune, &["sync", "prune"], "allowPrune"),
        (true, may_prune_kinds, &["sync", "pruneProtected"], "allowPruneProtected"),
        (adopts, policy.allow_adopt, &["sync", "conflictPolicy"], "allowAdopt"),
        (deletes, policy.allow_delete_managed_resources, &["deletionPolicy"], "allowDeleteManagedResources"),
        (keys.is_some(), may_decrypt, &["decryption"], "allowDecryptionSecrets"),
    ];
    let forbidden = switches.into_iter().filter(|(is_on, is_allowed, ..)| *is_on && !is_allowed);
    forbidden.map(|(_, _, field, allowance)| Switch { field, allowance }).collect()
}

/// The first field of the spec that is on neither list.
pub(crate) fn unlisted_field(spec: &ApplicationSpec) -> Option<Vec<String>> {
    unlisted_in(&json!(spec), &[])
}

fn unlisted_in(value: &Value, path: &[String]) -> Option<Vec<String>> {
    match value {
        _ if FREE.iter().chain(RESTRICTED).any(|listed| listed.split('.').eq(path)) => None,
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
        assert_eq!(fields(schema, "").into_iter().collect::<BTreeSet<_>>(), listed);
        assert_eq!(listed.len(), FREE.len() + RESTRICTED.len());
    }

    #[test]
    fn a_field_that_is_on_neither_is_found() {
        let spec = json!({"source": {"render": {"helm": {"values": {"any": 1}}}}, "dependsOn": [{"name": "a", "cluster": "b"}]});
        assert_eq!(unlisted_in(&spec, &[]).unwrap(), ["dependsOn", "cluster"]);
    }
}
