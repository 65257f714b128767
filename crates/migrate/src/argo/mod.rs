//! Argo CD's Application.

mod bounds;
mod destination;
mod overrides;
mod project;
mod render;
mod repository;
mod set;
mod source;

use ksync_api::{Tool, keys};
use serde_json::{Value, json};

pub use self::bounds::check_project;
pub(crate) use self::destination::cluster_secret;
pub use self::overrides::override_source;
pub(crate) use self::project::{keep_to_parents, project};
pub use self::render::COMMIT_VARIABLES;
pub(crate) use self::render::{chart_version, patches};
pub(crate) use self::repository::{git_url, repository_secret};
pub(crate) use self::set::application_set;
pub use self::set::{convert_member, convert_unfinished};
use crate::batch::Batch;
use crate::draft::{Draft, annotating, compact, put};
use crate::field::Field;
use crate::ignore;
use crate::input::{Input, Kind};
use crate::leftovers::Advice;
use crate::report::Severity::{ActionNeeded, Essential, Info};
use crate::report::{Note, Outcome};

pub(crate) const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";

/// Sync options that ask for what ksync does anyway.
const USUAL_OPTIONS: [&str; 11] = [
    "ApplyOutOfSyncOnly=true",
    "ApplyOutOfSyncOnly=false",
    "CreateNamespace=false",
    "FailOnSharedResource=true",
    "PruneLast=true",
    "Prune=true",
    "Replace=false",
    "RespectIgnoreDifferences=true",
    "RespectIgnoreDifferences=false",
    "ServerSideApply=true",
    "Validate=true",
];

const ADVICE: &[Advice] = &[
    (
        "metadata.finalizers",
        ActionNeeded,
        "Argo CD deletes the workloads with this object; remove the finalizers before you delete it",
    ),
    (
        "metadata.annotations.argocd.argoproj.io/sync-wave",
        Info,
        "a parent creates it in that wave, and does not wait until it is Healthy",
    ),
    (
        "metadata.annotations.argocd-image-updater.argoproj.io/image-list",
        ActionNeeded,
        "write an ImagePolicy for each image",
    ),
    ("metadata.annotations.notifications.argoproj.io/*", Info, "subscriptions go in spec.notifications"),
    ("operation", Info, "it is a request to Argo CD"),
    ("spec.info", Info, "use annotations"),
    ("spec.revisionHistoryLimit", Info, "history.limit goes from 1 to 100"),
    ("spec.source.name", Info, "a source has no name"),
    ("spec.source.kustomize.version", Info, "the controller has one version of Kustomize"),
    (
        "spec.source.helm.valueFiles",
        Essential,
        "valuesFiles are single files of the source's Repository; commit it there",
    ),
    (
        "spec.source.helm.parameters",
        Essential,
        "it needs a name and a value in quotes, with none of Argo CD's variables that ksync lacks",
    ),
    ("spec.source.helm.fileParameters", Essential, "put the file's content in values"),
    ("spec.source.helm.kubeVersion", Essential, "a chart sees the cluster's own version"),
    ("spec.source.helm.apiVersions", Essential, "a chart sees the cluster's own API versions"),
    ("spec.source.helm.skipSchemaValidation", Info, "ksync checks the values against the chart's schema"),
    ("spec.source.helm.passCredentials", ActionNeeded, "credentials go only to the repository's own server"),
    ("spec.source.helm.version", Info, "the controller has one version of Helm"),
    ("spec.ignoreDifferences", Essential, "use jsonPointers or a plain jq path, with an exact kind and name"),
    ("spec.syncPolicy.automated.allowEmpty", Info, "a plan that deletes everything always waits for approval"),
    ("spec.syncPolicy.retry", Info, "ksync tries at most 100 times, after 5 s, doubling up to 5 minutes"),
    // Argo CD's schema drops it too.
    ("spec.syncPolicy.preserveResourcesOnDeletion", Info, "it counts only on an ApplicationSet"),
];

pub(crate) fn advice(kind: Kind) -> Option<&'static [Advice]> {
    match kind {
        Kind::ArgoApplication => Some(ADVICE),
        Kind::ApplicationSet => Some(set::ADVICE),
        Kind::AppProject => Some(project::ADVICE),
        _ => None,
    }
}

pub(crate) fn application(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    if let Some(parent) = batch.options.parent().filter(|parent| source::is_parents(batch, input, parent)) {
        let settings = [
            ("source.helm", "source.render.helm", parent.render.helm.is_some()),
            ("source.kustomize", "source.render.kustomize", parent.render.has_post_build()),
            ("source.directory", "source.render.directory", source::reads_like(&input.spec().get("source"), parent)),
            ("destination.namespace", "destination.namespace", source::places_like_parent(batch, input)),
        ];
        return Ok(as_parent(input, &settings));
    }
    let draft = describe(batch, input)?;
    Ok(batch.add_application(draft))
}

/// For a resource that describes the parent itself. Each of `settings` is its field, the parent's, and whether that is set.
pub(crate) fn as_parent(input: &Input, settings: &[(&str, &str, bool)]) -> Outcome {
    for (field, own, _) in settings.iter().filter(|(.., is_set)| !is_set) {
        let field = input.spec().get(field);
        if !render::sets_nothing(field.value) {
            field.note(
                Essential,
                format_args!("it describes the Application that renders it. Set the same in spec.{own} there"),
            );
        }
    }
    Outcome::LeftOut("it describes the Application that renders it")
}

fn describe(batch: &mut Batch, input: &Input) -> Result<Draft, Note> {
    let (spec, mut draft) = (input.spec(), batch.start_application(input, Tool::Argocd));
    if batch.options.parent().is_some_and(|parent| parent.name == draft.name())
        || draft.name().len() > crate::names::LONGEST
    {
        draft.0.set(&["metadata", "name"], crate::names::qualified(input.kind, &input.namespace, &input.name));
    }
    let forces =
        spec.get("syncPolicy.syncOptions").value.as_array().is_some_and(|all| all.contains(&json!("Force=true")));
    source::convert(batch, input, &mut draft, forces.then(|| annotating(json!({keys::REPLACE: "enabled"}), None)))?;
    let place = destination::convert(batch, &spec.get("destination"), &mut draft);
    project::join(batch, input, place, &mut draft);
    let respects = sync_policy(batch, input, &mut draft);
    // Argo CD reads it with Go's ParseBool.
    let pause = input.root().get("metadata.annotations").entry(SKIP_RECONCILE);
    if pause.text().is_some_and(|text| ["1", "t", "T", "true", "True", "TRUE"].contains(&text)) {
        draft.set("suspend", true);
        pause.note(Info, "the Application is suspended too");
    }
    draft.set("history.limit", spec.get("revisionHistoryLimit").count(0));
    let rules = spec.get("ignoreDifferences").items().into_iter().filter_map(|entry| ignore_rule(&entry, respects));
    draft.set("sync.ignoreFields", rules.collect::<Value>());
    Ok(draft)
}

fn ignore_rule(entry: &Field, is_respected: bool) -> Option<Value> {
    if ["name", "namespace"].iter().any(|key| entry.value[key].as_str().is_some_and(|name| name.contains('*'))) {
        entry.leave_out(Info, "Argo CD takes no pattern for a name or a namespace, so it matches nothing there");
        return None;
    }
    if entry.value["group"] == "argoproj.io"
        && entry.value["kind"].as_str().is_some_and(|kind| kind.starts_with("Application"))
    {
        entry.leave_out(ActionNeeded, "converted Applications follow git; put what was set on them by hand into git");
        return None;
    }
    let fields = || {
        let expressions = entry.get("jqPathExpressions").items();
        let paths = expressions.iter().filter_map(|item| item.take_with(|value| ignore::from_jq(value.as_str()?)));
        let managers = entry.get("managedFieldsManagers").list().into_iter().map(str::to_owned).collect();
        [ignore::pointers(&entry.get("jsonPointers")).into_iter().chain(paths).collect(), managers]
    };
    let mut rule = ignore::rule(entry, "*", fields)?;
    // No group means the core group to Argo CD, and any to ksync.
    if !entry.get("group").is_set() {
        rule["group"] = "".into();
    }
    put(&mut rule, "appliedOnSync", !is_respected);
    Some(rule)
}

/// Says whether a sync respects `ignoreDifferences`.
fn sync_policy(batch: &Batch, input: &Input, draft: &mut Draft) -> bool {
    let (policy, is_in_charge) = (input.spec().get("syncPolicy"), batch.options.is_in_charge);
    let automated = policy.get("automated");
    let is_automatic = automated.value.is_object() && automated.get("enabled").take_with(Value::as_bool) != Some(false);
    if is_automatic && !is_in_charge && !batch.is_family() {
        automated.note(
            Info,
            "not carried over: sync is manual; set sync.automatic and sync.selfHeal after Argo CD stops managing it",
        );
    }
    draft.set("sync.automatic", is_automatic && is_in_charge);
    draft.set("sync.selfHeal", automated.get("selfHeal").flag() && is_automatic && is_in_charge);
    automated.get("allowEmpty").accept(false);
    let finalizers = input.root().get("metadata.finalizers");
    let (mut prunes, mut deletes) = (
        automated.get("prune").flag(),
        (is_in_charge || batch.is_family())
            && finalizers.list().iter().any(|name| name.starts_with("resources-finalizer")),
    );
    let options = policy.get("syncOptions");
    for option in options.items() {
        match option.text() {
            Some("CreateNamespace=true") => draft.set("sync.createNamespace", true),
            Some("Prune=false") => prunes = false,
            Some("Delete=false" | "Delete=confirm") => deletes = false,
            Some("Prune=confirm") => {
                prunes = false;
                option.note(Info, "pruning is off; `ksync sync --prune` prunes once");
            }
            Some("Replace=true") => option.leave_out(Info, "server-side apply has no limit on an object's size"),
            Some(text) if text != "Force=true" && !USUAL_OPTIONS.contains(&text) => {
                option.leave_out(Info, format_args!("ksync has no option {text}"))
            }
            _ => {}
        }
    }
    draft.set("sync.prune", prunes);
    draft.set("deletionPolicy", (deletes && is_in_charge).then_some("DeleteManagedResources"));
    let metadata = policy.get("managedNamespaceMetadata");
    draft.set(
        "sync.namespaceMetadata",
        compact(["labels", "annotations"].map(|key| (key, metadata.get(key).map().into()))),
    );
    let limit = policy.get("retry.limit");
    let unlimited = limit.take_with(|limit| limit.as_i64().filter(|limit| !(0..100).contains(limit))).map(|_| 100);
    draft.set("strategy.failurePolicy.maxAttempts", unlimited.or_else(|| limit.count(1)));
    options.list().contains(&"RespectIgnoreDifferences=true")
}
