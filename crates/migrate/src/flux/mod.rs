//! Flux's Kustomization, and what its kinds share.

mod helm;
mod source;

use ksync_api::keys;
use ksync_source::join_path;
use serde_json::{Value, json};

use crate::Severity::{ActionNeeded, Info};
use crate::draft::{Batch, Draft, ignore_rule, labelled_secret};
use crate::input::{Field, Input, Kind};
use crate::leftovers::Advice;
use crate::{Note, Outcome};
pub(crate) use helm::helm_release;
pub(crate) use source::{git_repository, helm_repository};

const IN_GIT: &str = "put it in a kustomization in git";
const IGNORING: &str = "write it as sync.ignoreFields, which takes paths and exact kinds and names";
const INTERVAL: Advice =
    ("spec.interval", Info, "sync is manual; set sync.automatic and sync.selfHeal after Flux stops managing it");
const KUBE_CONFIG: Advice = (
    "spec.kubeConfig",
    ActionNeeded,
    "ksync deploys only to its own cluster; install it in that one, and apply this there",
);
const EXPRESSIONS: Advice = ("spec.healthCheckExprs", Info, "write a HealthCheck for the kind");
const DEPENDENCY: Advice = (
    "spec.dependsOn",
    ActionNeeded,
    "a dependency is an Application of the same namespace, and must be Ready; see --into",
);

const KUSTOMIZATION: &[Advice] = &[
    INTERVAL,
    KUBE_CONFIG,
    EXPRESSIONS,
    DEPENDENCY,
    ("spec.retryInterval", Info, "set strategy.failurePolicy.maxAttempts; the retry intervals are fixed"),
    ("spec.wait", Info, "ksync always waits until every object is Healthy"),
    ("spec.healthChecks", Info, "ksync waits for all of the Application's objects, and no others"),
    ("spec.force", ActionNeeded, "annotate the objects that need it with sync.kuvryn.io/replace: enabled"),
    ("spec.deletionPolicy", Info, "deleting the Application leaves its objects, unless you set deletionPolicy"),
    (
        "spec.postBuild.*",
        ActionNeeded,
        "this is not converted, so ${NAME} is deployed as written; set render.substitute",
    ),
    ("spec.patches", ActionNeeded, IN_GIT),
    ("spec.images", ActionNeeded, IN_GIT),
    ("spec.components", ActionNeeded, IN_GIT),
    ("spec.namePrefix", ActionNeeded, IN_GIT),
    ("spec.nameSuffix", ActionNeeded, IN_GIT),
    ("spec.commonMetadata", ActionNeeded, IN_GIT),
    ("spec.buildMetadata", ActionNeeded, IN_GIT),
    ("spec.decryption", ActionNeeded, "keys other than age keys in a Secret need sops in --programs"),
    ("spec.ignore", ActionNeeded, IGNORING),
];

pub(crate) fn advice(kind: Kind) -> &'static [Advice] {
    match kind {
        Kind::GitRepository => source::GIT_ADVICE,
        Kind::HelmRepository => source::CHART_ADVICE,
        Kind::HelmRelease => helm::ADVICE,
        _ => KUSTOMIZATION,
    }
}

pub(crate) fn kustomization(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let spec = input.spec();
    let mut draft = start_application(batch, input);
    let reference = spec.get("sourceRef");
    if !reference.get("kind").accept("GitRepository") {
        return Err(reference.get("kind").refuse("only manifests from git are converted"));
    }
    source::use_git(batch, input, &reference, &mut draft)?;
    draft.set("source.path", spec.get("path").text().map(from_root));
    if input.name == "flux-system" {
        input
            .root()
            .get("metadata.name")
            .note(ActionNeeded, "this one deploys Flux itself, so you probably want to leave it out");
    }
    let target = spec.get("targetNamespace");
    if let Some(namespace) = target.name() {
        draft.set("destination.namespace", namespace);
        target.note(
            ActionNeeded,
            "it is now only the default: if a manifest names another namespace, set namespace in a kustomization",
        );
    }
    draft.set("sync.prune", spec.get("prune").flag());
    draft.set("sync.ignoreFields", ignore_rules(&spec.get("ignore")));
    if let Some(secret) = labelled_secret(&spec.get("decryption.secretRef.name"), keys::DECRYPTION_KEY, input, &draft) {
        spec.get("decryption.provider").accept("sops");
        spec.get("decryption").note(Info, "only the age keys in that Secret are used, and no PGP or cloud keys");
        draft.set("decryption", json!({"provider": "sops", "secretRef": {"name": secret}}));
    }
    spec.get("wait").accept(true);
    spec.get("force").accept(false);
    spec.get("deletionPolicy").accept("Orphan");
    Ok(batch.add_application(draft))
}

/// With the fields that a Kustomization and a HelmRelease both have.
fn start_application(batch: &Batch, input: &Input) -> Draft {
    let spec = input.spec();
    let mut draft = batch.start_application(input, Some(&spec.get("serviceAccountName")));
    draft.set("health.timeout", spec.get("timeout").duration());
    if spec.get("suspend").flag() {
        draft.set("suspend", true);
        spec.get("suspend").note(Info, "the Application is suspended too, and plans nothing until it is resumed");
    }
    let dependencies = spec.get("dependsOn").items().into_iter().filter_map(|entry| dependency(batch, input, &entry));
    draft.set("dependsOn", dependencies.collect::<Value>());
    draft
}

fn dependency(batch: &Batch, input: &Input, entry: &Field) -> Option<Value> {
    let namespace = entry.value["namespace"].as_str().unwrap_or(&input.namespace);
    if batch.home_of(namespace) != batch.home_of(&input.namespace) {
        return None;
    }
    let name = entry.get("name").name()?;
    entry.get("namespace").text();
    let found = batch.find(input.kind, namespace, name);
    if found.is_none() {
        entry.note(
            ActionNeeded,
            format_args!("{name} is not in the input; no rollout begins until an Application of that name is Ready"),
        );
    }
    Some(json!({"name": found.map_or(name.to_owned(), |found| batch.application_name(found))}))
}

/// Called once all is converted, since a dependency may come later in the input.
pub(crate) fn note_refused_dependencies(batch: &Batch, input: &Input, refused: &[&Input]) {
    for entry in input.spec().get("dependsOn").items().iter().filter(|entry| entry.get("name").is_used()) {
        let namespace = entry.value["namespace"].as_str().unwrap_or(&input.namespace);
        let found = batch.find(input.kind, namespace, entry.value["name"].as_str().unwrap_or_default());
        if let Some(found) = found.filter(|found| refused.iter().any(|other| std::ptr::eq(*other, *found))) {
            let name = batch.application_name(found);
            entry.note(
                ActionNeeded,
                format_args!("{found} is not converted; no rollout begins until an Application {name} is Ready"),
            );
        }
    }
}

fn ignore_rules(rules: &Field) -> Value {
    // Without its selectors or its namespace, a rule would ignore more than it did.
    let is_narrow = |rule: &Field| {
        ["labelSelector", "annotationSelector", "namespace"].iter().any(|key| rule.get("target").get(key).is_set())
    };
    let rules = rules.items().into_iter().filter(|rule| !is_narrow(rule));
    rules.filter_map(|rule| ignore_rule(&rule.get("target"), &rule.get("paths"), ".*")).collect()
}

fn from_root(path: &str) -> String {
    join_path("", path.trim_start_matches('/'))
}
