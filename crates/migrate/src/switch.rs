//! The decisions of a switch from a running Argo CD or Flux: what goes in which order, and what counts as no change.

use std::collections::BTreeSet;

use ksync_api::{Action, ApplicationPolicy, FieldChange, GROUP, Plan, PlannedResource, RepositorySpec, ResourceRef};
use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::argo::SKIP_RECONCILE;
use crate::credentials_of;

pub(crate) const OPERATOR_RECONCILE: &str = "fluxcd.controlplane.io/reconcile";
pub(crate) const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
/// Where Argo CD has been told to use the first, the second is a chart's own.
const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];
/// Those that write something, and so must stop.
const RETIRED: [&str; 5] = ["Application", "ApplicationSet", "Kustomization", "HelmRelease", "ImageUpdateAutomation"];

/// Indexes into the old resources, each list from the top down.
#[derive(Debug, PartialEq)]
pub struct Order {
    /// They would bring the others back.
    pub pause: Vec<usize>,
    pub retire: Vec<usize>,
    /// They stay with Flux, which would stop them for a dependency that is gone.
    pub detach: Vec<usize>,
}

pub fn is_retired(object: &Object) -> bool {
    RETIRED.contains(&object.kind())
}

/// The name of the ApplicationSet that has generated it.
pub fn set_of(object: &Object) -> Option<&str> {
    object.items("/metadata/ownerReferences").iter().find(|owner| owner["kind"] == "ApplicationSet")?["name"].as_str()
}

/// Whether Argo CD has been told to leave its Application alone.
pub fn is_skipped(object: &Object) -> bool {
    object.annotation(SKIP_RECONCILE) == Some("true")
}

/// The key of the annotation or label by which Argo CD tracks the object, and the Application that it names.
pub(crate) fn tracking_mark(object: &Object) -> Option<(&'static str, &str)> {
    let annotated = object.annotation(TRACKING_ID).and_then(|id| Some((TRACKING_ID, id.split(':').next()?)));
    annotated.or_else(|| TRACKING_LABELS.into_iter().find_map(|key| Some((key, object.label(key)?))))
}

/// Whether it is the Application of Argo CD that a [`tracking_mark`] names.
pub(crate) fn is_named_by(old: &Object, name: &str) -> bool {
    old.kind() == "Application" && (name == old.name() || name == format!("{}_{}", old.namespace(), old.name()))
}

/// Whether `parent` deploys or generates `child`.
fn deploys(parent: &Object, child: &Object) -> bool {
    let is_labelled = |group: &str| {
        let label = |key: &str| child.label(&format!("{group}/{key}"));
        (label("name"), label("namespace")) == (Some(parent.name()), Some(parent.namespace()))
    };
    match parent.kind() {
        "Kustomization" => is_labelled("kustomize.toolkit.fluxcd.io"),
        "HelmRelease" => is_labelled("helm.toolkit.fluxcd.io"),
        "FluxInstance" => is_labelled("fluxcd.controlplane.io"),
        "ApplicationSet" => parent.namespace() == child.namespace() && set_of(child) == Some(parent.name()),
        _ => tracking_mark(child).is_some_and(|(_, name)| is_named_by(parent, name)),
    }
}

pub fn has_children(parent: &Object, all: &[Object]) -> bool {
    all.iter().any(|child| deploys(parent, child))
}

/// Whether that entry of the `dependsOn` of `one` means `other`.
fn names_dependency(one: &Object, entry: &Value, other: &Object) -> bool {
    one.kind() == other.kind()
        && entry["name"] == other.name()
        && entry["namespace"].as_str().unwrap_or(one.namespace()) == other.namespace()
}

fn depends_on(one: &Object, other: &Object) -> bool {
    one.items("/spec/dependsOn").iter().any(|entry| names_dependency(one, entry, other))
}

/// After this merge patch, the resource no longer waits for any of `retired`.
pub fn detach(live: &Object, retired: &[&Object]) -> Value {
    let stays = |entry: &&Value| !retired.iter().any(|other| names_dependency(live, entry, other));
    json!({"spec": {"dependsOn": Vec::from_iter(live.items("/spec/dependsOn").iter().filter(stays))}})
}

pub(crate) fn parent_of(child: &Object, all: &[Object]) -> Option<usize> {
    all.iter().position(|parent| parent != child && deploys(parent, child))
}

/// Whether Argo CD is in the middle of a sync, whose hooks nobody would end.
pub fn is_syncing(live: &Object) -> bool {
    live["operation"].is_object() && !is_skipped(live)
}

/// Each of `names` is `NAME` or `NAMESPACE/NAME`, and none means all. What they deploy or depend on goes with them, and
/// so does a set above them, which cannot be paused.
pub fn order(all: &[Object], names: &[String]) -> Result<Order, String> {
    let is_named = |object: &Object, name: &String| {
        *name == object.name() || *name == format!("{}/{}", object.namespace(), object.name())
    };
    if let Some(unknown) =
        names.iter().find(|name| !all.iter().any(|object| is_retired(object) && is_named(object, name)))
    {
        return Err(format!("no Application, ApplicationSet, Kustomization or HelmRelease is named {unknown}"));
    }
    let parents: Vec<_> = all.iter().map(|child| parent_of(child, all)).collect();
    // A tool that deploys itself makes a circle.
    let ancestors = |start: usize| {
        let mut seen = BTreeSet::from([start]);
        Vec::from_iter(std::iter::successors(parents[start], |at| parents[*at]).take_while(|at| seen.insert(*at)))
    };
    let is_wanted =
        |object: &Object| is_retired(object) && (names.is_empty() || names.iter().any(|name| is_named(object, name)));
    let (mut open, mut chosen): (Vec<_>, _) =
        ((0..all.len()).filter(|at| is_wanted(&all[*at])).collect(), BTreeSet::new());
    while let Some(at) = open.pop() {
        if chosen.insert(at) {
            open.extend((0..all.len()).filter(|other| {
                is_retired(&all[*other]) && (parents[*other] == Some(at) || depends_on(&all[at], &all[*other]))
            }));
            open.extend(ancestors(at).into_iter().filter(|above| all[*above].kind() == "ApplicationSet"));
        }
    }
    let is_stranded = |at: &usize| !chosen.contains(at) && chosen.iter().any(|gone| depends_on(&all[*at], &all[*gone]));
    let detach: Vec<_> = (0..all.len()).filter(is_stranded).collect();
    let above: BTreeSet<_> =
        chosen.iter().chain(&detach).flat_map(|at| ancestors(*at)).filter(|at| !chosen.contains(at)).collect();
    let top_down = |indexes: BTreeSet<usize>| {
        let mut indexes = Vec::from_iter(indexes);
        indexes.sort_by_key(|at| (ancestors(*at).len(), all[*at].kind() != "ApplicationSet"));
        indexes
    };
    Ok(Order { pause: top_down(above), retire: top_down(chosen), detach })
}

/// After this merge patch, the old tool leaves the resource alone. If it `is_deleted` next, nothing goes with it.
pub fn pause(object: &Object, is_deleted: bool) -> Value {
    match object.kind() {
        "FluxInstance" => json!({"metadata": {"annotations": {OPERATOR_RECONCILE: "disabled"}}}),
        "Application" if is_deleted => {
            json!({"metadata": {"annotations": {SKIP_RECONCILE: "true"}, "finalizers": null}, "operation": null})
        }
        "Application" => json!({"metadata": {"annotations": {SKIP_RECONCILE: "true"}}}),
        "ApplicationSet" => json!({"metadata": {"finalizers": null}}),
        // Someone may resume it before its finalizer has run.
        "Kustomization" if is_deleted => json!({"spec": {"suspend": true, "prune": false, "deletionPolicy": null}}),
        _ => json!({"spec": {"suspend": true}}),
    }
}

/// Without what the cluster has written.
pub fn to_save(object: &Object) -> Object {
    let mut saved = object.clone();
    for key in [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "managedFields",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ] {
        saved.remove(&["metadata", key]);
    }
    saved.remove(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
    ["status", "operation"].iter().for_each(|key| drop(saved.remove(&[key])));
    saved
}

/// The objects in which a plan changes more than ksync's marks. `in_charge` is what the live resources become: a parent
/// whose files say something else would change its children, and so their workloads.
pub fn real_changes<'a>(plan: &'a Plan, in_charge: &'a [Object]) -> impl Iterator<Item = &'a PlannedResource> {
    let is_expected = move |planned: &PlannedResource| {
        let resource = &planned.resource;
        let holds_values =
            resource.kind == "Secret" && [".values", ".variables"].iter().any(|end| resource.name.ends_with(end));
        let is_own = resource.api_version.starts_with(GROUP);
        let is_harmless = |change: &FieldChange| match &*change.path {
            path if !is_own => path.starts_with("metadata.") && path.contains(&format!("[\"{GROUP}/")),
            path @ ("spec.sync.automatic" | "spec.sync.selfHeal") => {
                let live = in_charge.iter().find(|object| object.reference() == *resource);
                live.is_some_and(|live| live["spec"]["sync"][path.trim_start_matches("spec.sync.")] == true)
            }
            path if path.ends_with("repositoryRef.name") => {
                moves_to_a_copy(change, resource.namespace.as_str(), plan, in_charge)
            }
            path => {
                ["metadata.", "spec.deletionPolicy", "spec.convert."].iter().any(|start| path.starts_with(start))
                    || path.contains(".render.convertedFrom.")
            }
        };
        match planned.action {
            Action::Create => holds_values || (is_own && !resource.kind.starts_with("Application")),
            Action::Update => holds_values || planned.changes.iter().all(is_harmless),
            action => action == Action::Unchanged,
        }
    };
    plan.resources.iter().filter(move |one| !one.dormant && !is_expected(one))
}

/// A parent makes its own copy of a Repository for a child in another namespace, under a name that only it uses.
fn moves_to_a_copy(change: &FieldChange, namespace: &str, plan: &Plan, in_charge: &[Object]) -> bool {
    let is_named = |one: &ResourceRef, name: &Option<String>| {
        one.kind == "Repository" && one.namespace == namespace && name.as_ref() == Some(&one.name)
    };
    let original = in_charge.iter().find(|object| is_named(&object.reference(), &change.before));
    let created = plan.resources.iter().find(|one| is_named(&one.resource, &change.after));
    original.zip(created).is_some_and(|(original, created)| {
        let mut copy = Object::new(json!({}));
        for FieldChange { path, after, .. } in &created.changes {
            let text = after.as_deref().unwrap_or_default();
            copy.set(&Vec::from_iter(path.split('.')), text.parse().map_or_else(|_| text.into(), Value::Bool));
        }
        // `1m` is `60s`.
        let spec = |one: &Object| serde_json::from_value::<RepositorySpec>(one["spec"].clone()).ok();
        spec(&copy).is_some_and(|copy| spec(original) == Some(copy))
    })
}

/// The policy that lets git go on doing what these converted objects do.
pub fn policy_for(objects: &[Object]) -> ApplicationPolicy {
    let texts = |pointer: &str| {
        Vec::from_iter(BTreeSet::from_iter(
            objects.iter().filter_map(|object| Some(object.value().pointer(pointer)?.as_str()?.to_owned())),
        ))
    };
    let names = |kind: &'static str| {
        objects.iter().filter(move |object| object.kind() == kind).map(|object| object.name().to_owned())
    };
    let hosts =
        objects.iter().flat_map(credentials_of).map(|credential| credential.host).filter(|host| !host.is_empty());
    ApplicationPolicy {
        allow_automatic: true,
        allow_prune: true,
        allow_adopt: true,
        allow_delete_managed_resources: true,
        allow_ignore_mac: true,
        allow_fetch_remotes: true,
        allow_credential_hosts: BTreeSet::from_iter(hosts).into_iter().collect(),
        allow_decryption_secrets: texts("/spec/decryption/secretRef/name"),
        allow_clusters: names("RemoteCluster").collect(),
        // Flux's have a dot, and are found by their names.
        allow_repositories: names("Repository").filter(|name| !name.contains('.')).collect(),
        ..ApplicationPolicy::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_application_takes_its_children_and_dependencies_along_and_pauses_its_parents() {
        let one = |kind: &str, name: &str, parent: &str, needs: &str| {
            let labels =
                json!({"kustomize.toolkit.fluxcd.io/name": parent, "kustomize.toolkit.fluxcd.io/namespace": "a"});
            let metadata = json!({"name": name, "namespace": "a", "labels": labels});
            Object::new(json!({"kind": kind, "metadata": metadata, "spec": {"dependsOn": [{"name": needs}]}}))
        };
        let all = [
            one("HelmRelease", "chart", "web", ""),
            one("Kustomization", "web", "root", "db"),
            one("Kustomization", "db", "root", ""),
            one("Kustomization", "other", "root", "db"),
            one("Kustomization", "root", "root", ""),
        ];
        assert_eq!(
            order(&all, &["a/web".to_owned()]),
            Ok(Order { pause: vec![4], retire: vec![1, 2, 0], detach: vec![3] })
        );
        assert_eq!(detach(&all[3], &[&all[2]]), json!({"spec": {"dependsOn": []}}));
        assert_eq!(detach(&all[3], &[&all[1]]), json!({"spec": {"dependsOn": [{"name": "db"}]}}));
        assert_eq!(order(&all, &[]), Ok(Order { pause: vec![], retire: vec![4, 1, 2, 3, 0], detach: vec![] }));
        assert!(order(&all, &["typo".to_owned()]).is_err());
    }

    #[test]
    fn a_child_may_move_to_a_copy_of_its_repository_and_to_no_other() {
        let reference = |kind: &str, name: &str| json!({"apiVersion": ksync_api::API_VERSION, "kind": kind, "namespace": "team", "name": name});
        let in_charge = [Object::new(json!({
            "apiVersion": ksync_api::API_VERSION,
            "kind": "Repository",
            "metadata": {"namespace": "team", "name": "original"},
            "spec": {"oci": {"url": "oci://example.com/a", "tag": "1", "insecure": true}},
        }))];
        let count_with = |fields: &[(&str, &str)]| {
            let fields = fields.iter().map(|(key, value)| json!({"path": format!("spec.oci.{key}"), "after": value}));
            let moved = json!({"path": "spec.source.repositoryRef.name", "before": "original", "after": "copy"});
            let resources = json!([
                {"resource": reference("Application", "web"), "action": Action::Update, "changes": [moved]},
                {"resource": reference("Repository", "copy"), "action": Action::Create, "changes": Value::from_iter(fields)},
            ]);
            let plan = Plan { resources: serde_json::from_value(resources).unwrap(), ..Plan::default() };
            real_changes(&plan, &in_charge).count()
        };
        let [url, insecure] = [("url", "oci://example.com/a"), ("insecure", "true")];
        assert_eq!(count_with(&[url, insecure, ("tag", "1")]), 0);
        assert_eq!(count_with(&[url, insecure, ("tag", "2")]), 1);
        assert_eq!(count_with(&[url, insecure]), 1);
    }
}
