//! What Flux's Kustomization and HelmRelease share.

mod alerts;
mod artifacts;
mod helm;
mod images;
mod kustomization;
mod source;

use ksync_api::{Tool, keys};
use ksync_source::join_path;
use serde_json::{Value, json};

pub(crate) use self::alerts::{alert, provider};
pub(crate) use self::artifacts::artifact_generator;
pub(crate) use self::helm::helm_release;
pub(crate) use self::images::{image_automation, image_policy};
pub(crate) use self::kustomization::kustomization;
pub(crate) use self::source::{helm_repository, source};
use crate::batch::Batch;
use crate::draft::{Draft, annotating, compact};
use crate::field::Field;
use crate::ignore;
use crate::input::{Input, Kind};
use crate::leftovers::Advice;
use crate::report::Severity::{ActionNeeded, Essential, Info};

const IGNORING: &str = "write it as sync.ignoreFields, which takes paths and exact kinds and names";
const KUBE_CONFIG: Advice = ("spec.kubeConfig", Essential, "a RemoteCluster needs a kubeconfig in a Secret");
const EXPRESSIONS: Advice =
    ("spec.healthCheckExprs", Info, "if ksync judges the kind wrongly, write a HealthCheck for it");
const DEPENDENCY: Advice = ("spec.dependsOn.readyExpr", Info, "a dependency must be Ready");

pub(crate) fn advice(kind: Kind) -> &'static [Advice] {
    match kind {
        Kind::HelmRelease => helm::ADVICE,
        Kind::Kustomization => kustomization::ADVICE,
        Kind::Provider | Kind::Alert => alerts::ADVICE,
        Kind::ImagePolicy | Kind::ImageRepository | Kind::ImageAutomation => images::ADVICE,
        _ => source::ADVICE,
    }
}

fn start_application(batch: &mut Batch, input: &Input, heals: bool) -> Draft {
    let (spec, mut draft) = (input.spec(), batch.start_application(input, Tool::Flux));
    if let Some(account) = spec.get("serviceAccountName").name().filter(|_| !batch.is_family())
        && draft.namespace() != input.namespace
        && !input.namespace.is_empty()
    {
        let message = format!("ServiceAccount {account} is needed in {} too", draft.namespace());
        spec.get("serviceAccountName").note(ActionNeeded, message);
    }
    draft.set("health.timeout", spec.get("timeout").duration());
    if spec.get("suspend").flag() {
        draft.set("suspend", true);
        spec.get("suspend").note(Info, "the Application is suspended too");
    }
    if batch.options.is_in_charge {
        draft.set("sync.automatic", true);
        draft.set("sync.selfHeal", heals);
    }
    match batch.is_family() {
        true => spec.take_all(&["interval"]),
        false => spec
            .get("interval")
            .leave_out(Info, "sync is manual; set sync.automatic and sync.selfHeal after Flux stops managing it"),
    }
    let dependencies = spec.get("dependsOn").items().into_iter().filter_map(|entry| dependency(batch, input, &entry));
    draft.set("dependsOn", dependencies.collect::<Value>());
    draft.set("notifications", alerts::subscriptions(batch, input, draft.namespace()));
    remote_cluster(batch, input, &mut draft);
    // What comes from a cluster or from a parent is filled in already.
    if !batch.is_family() && input.object["metadata"]["uid"].is_null() {
        note_variables(&spec);
    }
    draft
}

/// Flux deletes nothing along with a resource that is suspended.
fn deletion_policy(batch: &Batch, input: &Input) -> Option<&'static str> {
    (batch.options.is_in_charge && input.object["spec"]["suspend"] != true).then_some("DeleteManagedResources")
}

fn note_variables(field: &Field) {
    if field.has_variable() {
        let advice = "Convert the output of `flux build`, or deploy the parent with render.convert";
        field.note(
            ActionNeeded,
            format_args!("a parent's postBuild may fill in its variable, which stays as it is here. {advice}"),
        );
    }
    field.entries().into_iter().map(|(_, entry)| entry).chain(field.items()).for_each(|inner| note_variables(&inner));
}

fn remote_cluster(batch: &mut Batch, input: &Input, draft: &mut Draft) {
    let (reference, namespace) = (input.spec().get("kubeConfig.secretRef"), draft.namespace().to_owned());
    let Some(secret) = batch.secret(&reference.get("name"), keys::CLUSTER_CREDENTIALS, input, &namespace) else {
        return;
    };
    if let Some(account) = batch.account_of(input) {
        reference.note(
            Essential,
            format_args!("ksync acts as the kubeconfig's user, and not as the account {account} there"),
        );
    }
    let mut cluster = batch.start("RemoteCluster", &namespace, &secret);
    let is_yaml = batch.inputs.iter().any(|one| {
        one.kind == Kind::Secret && reference.value["name"] == one.name && one.entry("value.yaml").is_some()
    });
    let key = reference.get("key").text().unwrap_or(if is_yaml { "value.yaml" } else { "value" });
    cluster.set("secretRef", json!({"name": secret, "key": key}));
    let is_anothers = batch.clusters.iter().any(|known| known.name == secret && !known.is_parents);
    draft.set("destination.cluster", if is_anothers { secret } else { batch.add(cluster) });
}

fn dependency(batch: &Batch, input: &Input, entry: &Field) -> Option<Value> {
    let (name, namespace) = (entry.get("name").name()?, entry.get("namespace").name().unwrap_or(&input.namespace));
    let (own, found) = (batch.home_of(input), batch.find(input.kind, namespace, name));
    let home = match (found, &batch.options.family) {
        (Some(found), _) => batch.home_of(found),
        // Those of a tenant stay in its namespace.
        (None, Some(_)) if namespace == own => own.clone(),
        (None, Some(family)) => family.inherited.namespace.clone(),
        (None, None) => {
            entry.note(
                ActionNeeded,
                format_args!(
                    "{name} is not in the input; no rollout begins until an Application of that name is Ready"
                ),
            );
            batch.options.into.as_deref().unwrap_or(namespace).to_owned()
        }
    };
    let elsewhere = Some(home).filter(|home| *home != own && !home.is_empty());
    if let Some(home) = elsewhere.as_ref().filter(|_| !batch.is_family()) {
        entry.note(ActionNeeded, format_args!("the service account needs the right to get Applications in {home}"));
    }
    Some(compact([("name", batch.name_for(input.kind, namespace, name).into()), ("namespace", elsewhere.into())]))
}

/// Called once all is converted, since a dependency may come later in the input.
pub(crate) fn note_refused_dependencies(batch: &Batch, input: &Input, refused: &[&Input]) {
    for entry in input.spec().get("dependsOn").items().iter().filter(|entry| entry.get("name").is_used()) {
        let namespace = entry.value["namespace"].as_str().unwrap_or(&input.namespace);
        let found = batch.find(input.kind, namespace, entry.value["name"].as_str().unwrap_or_default());
        if let Some(found) = found.filter(|found| refused.iter().any(|other| std::ptr::eq(*other, *found))) {
            let name = batch.name_for(found.kind, &found.namespace, &found.name);
            entry.note(
                ActionNeeded,
                format_args!("{found} is not converted; no rollout begins until an Application {name} is Ready"),
            );
        }
    }
}

fn ignore_rules(rules: &Field, is_applied_on_sync: bool) -> Value {
    // Without its selectors, a rule would ignore more than it did.
    let is_narrow =
        |rule: &Field| ["labelSelector", "annotationSelector"].iter().any(|key| rule.get("target").get(key).is_set());
    let convert = |rule: Field| {
        let mut converted =
            ignore::rule(&rule.get("target"), ".*", || [ignore::pointers(&rule.get("paths")), Vec::new()])?;
        rule.get("target.version").take();
        crate::draft::put(&mut converted, "appliedOnSync", is_applied_on_sync);
        Some(converted)
    };
    rules.items().into_iter().filter(|rule| !is_narrow(rule)).filter_map(convert).collect()
}

/// `render.kustomize` for the patches and images of `parts`, and for the spec's `commonMetadata`.
fn overlay(parts: &[Field], spec: &Field, last_patches: Vec<Value>) -> Value {
    let images = parts.iter().flat_map(|part| part.get("images").items());
    let mut patches: Vec<_> = parts.iter().flat_map(|part| crate::argo::patches(&part.get("patches"))).collect();
    let [labels, annotations] = ["labels", "annotations"].map(|key| spec.get("commonMetadata").get(key).map());
    // Unlike commonAnnotations, these do not reach the Pods.
    patches.extend((!annotations.is_empty()).then(|| annotating(annotations.into(), None)));
    compact([
        ("images", images.map(|image| image.texts(&["name", "newName", "newTag", "digest"])).collect()),
        ("patches", [patches, last_patches].concat().into()),
        ("labels", (!labels.is_empty()).then(|| json!({"pairs": labels})).into_iter().collect()),
    ])
}

/// An entry of `valuesFrom` or `substituteFrom`, which stays in the namespace of `input`.
fn reference(batch: &Batch, entry: &Field, input: &Input, draft: &Draft) -> Option<Value> {
    let kind =
        entry.get("kind").take_with(|kind| kind.as_str().filter(|kind| ["ConfigMap", "Secret"].contains(kind)))?;
    let name = entry.get("name").name()?;
    let is_hash = |end: &str| end.len() == 10 && end.chars().all(|c| "245679bcdfghkmt8".contains(c));
    if !batch.is_family() && name.rsplit('-').next().is_some_and(is_hash) {
        let advice = "later edits will not reach the Application. Deploy its parent with render.convert";
        entry.get("name").note(ActionNeeded, format_args!("Kustomize has generated this name, so {advice}"));
    }
    let namespace = Some(&*input.namespace).filter(|own| *own != draft.namespace());
    Some(compact([
        ("kind", kind.into()),
        ("name", name.into()),
        ("namespace", namespace.into()),
        ("optional", entry.get("optional").flag().into()),
    ]))
}

/// Flux stops at the root.
fn from_root(path: &str) -> String {
    let path = join_path("", path.trim_start_matches('/'));
    path.split('/').skip_while(|name| *name == "..").collect::<Vec<_>>().join("/")
}
