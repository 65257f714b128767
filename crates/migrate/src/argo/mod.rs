//! Argo CD's Application.

mod parameters;
mod source;

use serde_json::Value;

use crate::Severity::{ActionNeeded, Info};
use crate::draft::{Batch, Draft, ignore_rule};
use crate::input::{Field, Input};
use crate::leftovers::Advice;
use crate::{Note, Outcome};

/// Sync options that ask for what ksync does anyway.
const USUAL_OPTIONS: [&str; 8] = [
    "ApplyOutOfSyncOnly=true",
    "CreateNamespace=false",
    "FailOnSharedResource=true",
    "PruneLast=true",
    "Replace=false",
    "RespectIgnoreDifferences=true",
    "ServerSideApply=true",
    "Validate=true",
];

pub(crate) const ADVICE: &[Advice] = &[
    (
        "metadata.finalizers",
        ActionNeeded,
        "Argo CD deletes the workloads with this object; remove the finalizers before you delete it",
    ),
    ("metadata.annotations.argocd.argoproj.io/sync-wave", Info, "order Applications with dependsOn"),
    ("metadata.annotations.*", Info, "it belongs to Argo CD; subscriptions go in spec.notifications"),
    ("operation", Info, "it is a request to Argo CD"),
    ("spec.project", Info, "the service account's permissions replace the project"),
    ("spec.info", Info, "use annotations"),
    ("spec.revisionHistoryLimit", Info, "history.limit goes from 1 to 100"),
    ("spec.source.name", Info, "a source has no name"),
    ("spec.source.kustomize.*", ActionNeeded, "put it in a kustomization in git"),
    ("spec.source.kustomize.version", Info, "the controller has one version of Kustomize"),
    ("spec.source.directory.*", ActionNeeded, "this is not converted; set it in render.directory"),
    (
        "spec.source.directory.jsonnet",
        ActionNeeded,
        "this is not converted; set render.type to jsonnet, and the rest in render.jsonnet",
    ),
    (
        "spec.source.helm.valueFiles",
        ActionNeeded,
        "valuesFiles are single files of the Application's Repository; commit it there",
    ),
    ("spec.source.helm.parameters", ActionNeeded, "it needs Argo CD's variables; write out its value"),
    ("spec.source.helm.fileParameters", ActionNeeded, "put the file's content in values"),
    ("spec.source.helm.kubeVersion", ActionNeeded, "a chart sees the cluster's own version"),
    ("spec.source.helm.apiVersions", ActionNeeded, "a chart sees the cluster's own API versions"),
    ("spec.source.helm.version", Info, "the controller has one version of Helm"),
    (
        "spec.ignoreDifferences",
        ActionNeeded,
        "write it as sync.ignoreFields, which takes paths and exact kinds and names",
    ),
    ("spec.ignoreDifferences.namespace", ActionNeeded, "the rule now applies in every namespace"),
    (
        "spec.ignoreDifferences.managedFieldsManagers",
        ActionNeeded,
        "after the first sync, conflictPolicy: yield leaves fields to other managers",
    ),
    ("spec.syncPolicy.automated.selfHeal", Info, "set sync.selfHeal after Argo CD stops managing it"),
    ("spec.syncPolicy.automated.allowEmpty", Info, "a plan that deletes everything always waits for approval"),
    ("spec.syncPolicy.managedNamespaceMetadata", ActionNeeded, "put the Namespace in git"),
    ("spec.syncPolicy.retry", Info, "ksync tries at most 100 times, after 5 s, doubling up to 5 minutes"),
];

pub(crate) fn application(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let spec = input.spec();
    let mut draft = batch.start_application(input, None);
    source::convert(batch, input, &mut draft)?;
    destination(&spec.get("destination"), &mut draft);
    sync_policy(&spec.get("syncPolicy"), &mut draft);
    draft.set("history.limit", spec.get("revisionHistoryLimit").count(0));
    let rules = spec.get("ignoreDifferences").items().into_iter().filter_map(|entry| {
        let mut rule = ignore_rule(&entry, &entry.get("jsonPointers"), "*")?;
        // No group means the core group to Argo CD, and any to ksync.
        if !entry.get("group").is_set() {
            rule["group"] = "".into();
        }
        Some(rule)
    });
    draft.set("sync.ignoreFields", rules.collect::<Value>());
    Ok(batch.add_application(draft))
}

fn destination(destination: &Field, draft: &mut Draft) {
    draft.set("destination.namespace", destination.get("namespace").name());
    for (key, local) in [("server", "https://kubernetes.default.svc"), ("name", "in-cluster")] {
        if !destination.get(key).accept(local) {
            destination.get(key).leave_out(
                ActionNeeded,
                "ksync deploys only to its own cluster; install it in that one, and apply this there",
            );
        }
    }
}

fn sync_policy(policy: &Field, draft: &mut Draft) {
    let automated = policy.get("automated");
    let is_off = automated.get("enabled").take_with(Value::as_bool) == Some(false);
    if automated.value.is_object() && !is_off {
        automated.note(Info, "not carried over: sync is manual; set sync.automatic after Argo CD stops managing it");
    }
    automated.get("selfHeal").accept(false);
    automated.get("allowEmpty").accept(false);
    let mut prunes = automated.get("prune").flag();
    for option in policy.get("syncOptions").items() {
        match option.text() {
            Some("CreateNamespace=true") => draft.set("sync.createNamespace", true),
            Some("Prune=false") => prunes = false,
            Some(text @ "Prune=confirm") => {
                option.leave_out(ActionNeeded, format_args!("{text}; only manual sync asks before it prunes"))
            }
            Some(text @ ("Replace=true" | "Force=true")) => {
                option.leave_out(
                    ActionNeeded,
                    format_args!("{text}; annotate the objects that need it with sync.kuvryn.io/replace: enabled"),
                );
            }
            Some(text) if !USUAL_OPTIONS.contains(&text) => {
                option.leave_out(Info, format_args!("ksync has no option {text}"))
            }
            _ => {}
        }
    }
    draft.set("sync.prune", prunes);
    draft.set("strategy.failurePolicy.maxAttempts", policy.get("retry.limit").count(1));
}
