//! The decisions of undoing a switch. Git may have moved on since the old resources were saved.

use std::collections::BTreeSet;

use ksync_api::{Application, Repository, Tool, keys};
use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use crate::argo::SKIP_RECONCILE;
use crate::input::titled;
use crate::switch::{OPERATOR_RECONCILE, TRACKING_ID, is_named_by, is_skipped, parent_of, set_of, tracking_mark};

pub const HELM_KEEP: (&str, &str) = ("helm.sh/resource-policy", "keep");

/// What to apply so that the old tool is in charge again. `retired` are those of `saved` that were deleted.
///
/// A child is left to a parent that makes it from today's git. A stale one would undo commits, and if its parent
/// pruned it, it would take along objects that have moved.
pub fn to_restore(saved: &[Object], retired: &BTreeSet<ObjectId>) -> Vec<Object> {
    let parent = |child: &Object| parent_of(child, saved).map(|at| &saved[at]);
    let is_in_a_circle = |start: &Object| {
        std::iter::successors(parent(start), |one| parent(one)).take(saved.len()).any(|above| above == start)
    };
    let comes_back = |child: &Object| {
        let is_made_again = parent(child).is_some_and(|parent| retired.contains(&parent.id()) && syncs(parent));
        // Git may know nothing of a suspension.
        set_of(child).is_some() || is_made_again && !is_suspended(child) && !is_in_a_circle(child)
    };
    saved.iter().filter(|one| !comes_back(one)).map(|one| resumed(one, parent(one).is_some())).collect()
}

/// Those of Flux's `live` sources to delete, so that their Kustomization makes them again from today's git.
///
/// What comes back earlier would deploy the version from before the switch, and take objects that have moved since.
pub fn stale_sources<'a>(live: &'a [Object], saved: &[Object], repositories: &[Repository]) -> Vec<&'a Object> {
    // Flux's labels stay on a source that has left git.
    let rendered =
        repositories.iter().filter(|one| one.metadata.labels.iter().any(|all| all.contains_key(keys::APPLICATION)));
    let in_git =
        BTreeSet::from_iter(rendered.filter_map(|one| one.metadata.annotations.as_ref()?.get(keys::CONVERTED_FROM)));
    let is_made_again = |source: &Object, maker: &Object| {
        let (before, generators) =
            (needed_by(maker, saved), live.iter().filter(|one| one.kind() == "ArtifactGenerator"));
        before.iter().all(|one| syncs(one))
            && before.into_iter().chain(generators).all(|user| {
                let own = ["/spec/sourceRef", "/spec/chartRef", "/spec/chart/spec/sourceRef"].into_iter();
                let own = own.filter_map(|pointer| user.value().pointer(pointer));
                !own.chain(user.items("/spec/sources")).any(|reference| names(user, reference, source))
            })
    };
    live.iter()
        .filter(|one| one.group() == "source.toolkit.fluxcd.io" && !is_suspended(one))
        .filter(|one| in_git.contains(&titled(one.kind(), one.namespace(), one.name())))
        .filter(|one| parent_of(one, saved).is_some_and(|at| is_made_again(one, &saved[at])))
        .collect()
}

fn names(user: &Object, reference: &Value, named: &Object) -> bool {
    let namespace = reference["namespace"].as_str().unwrap_or(user.namespace());
    (namespace, reference["name"].as_str()) == (named.namespace(), Some(named.name()))
        && reference["kind"].as_str().unwrap_or(user.kind()) == named.kind()
}

/// The Kustomization, and all that must have run before it does.
fn needed_by<'a>(kustomization: &'a Object, saved: &'a [Object]) -> Vec<&'a Object> {
    // Each with whether it must also be Ready.
    let (mut all, mut at) = (vec![(kustomization, false)], 0);
    while let Some(&(one, is_awaited)) = all.get(at) {
        let waits = is_awaited && (one["spec"]["wait"] == true || !one.items("/spec/healthChecks").is_empty());
        let awaits = |other: &&Object| {
            one.items("/spec/dependsOn").iter().any(|own| names(one, own, other))
                || waits && parent_of(other, saved).is_some_and(|parent| saved[parent] == *one)
        };
        let parent = parent_of(one, saved).map(|parent| (&saved[parent], false));
        let earlier = parent.into_iter().chain(saved.iter().filter(awaits).map(|other| (other, true)));
        all.extend(Vec::from_iter(earlier.filter(|other| !all.contains(other))));
        at += 1;
    }
    all.into_iter().map(|(one, _)| one).collect()
}

pub fn is_suspended(old: &Object) -> bool {
    old["spec"]["suspend"] == true || is_skipped(old)
}

fn syncs(old: &Object) -> bool {
    let automated = &old["spec"]["syncPolicy"]["automated"];
    !is_suspended(old) && (old.kind() != "Application" || automated.is_object() && automated["enabled"] != false)
}

/// Undoes [`crate::switch::pause`].
fn resumed(saved: &Object, has_parent: bool) -> Object {
    let mut object = saved.clone();
    let mut annotate = |key, default| {
        object.set(&["metadata", "annotations", key], saved.annotation(key).unwrap_or(default));
    };
    match saved.kind() {
        "FluxInstance" => annotate(OPERATOR_RECONCILE, "enabled"),
        "Application" => annotate(SKIP_RECONCILE, "false"),
        "ApplicationSet" => {}
        _ => object.set(&["spec", "suspend"], is_suspended(saved)),
    }
    // The parent puts them back, unless it is about to prune it.
    if has_parent && saved.kind() == "Application" {
        object.remove(&["metadata", "finalizers"]);
    }
    object
}

/// A change to an object that has moved since the switch, without which its former owner would delete it.
#[derive(Debug, PartialEq)]
pub enum Guard {
    RemoveAnnotation(&'static str),
    RemoveLabel(&'static str),
    /// Helm goes by its record of the release, and spares only an object that has [`HELM_KEEP`].
    Keep,
}

/// `owner` has the object now. Flux's Kustomizations need none, because they come back without their inventory.
pub fn guards(object: &Object, owner: &Application, saved: &[Object]) -> Vec<Guard> {
    let (source, own_name) = (&owner.spec.source, owner.metadata.name.as_deref().unwrap_or_default());
    let old_name = source.render.converted_from.as_ref().and_then(|from| from.name.as_deref()).unwrap_or(own_name);
    let untrack = tracking_mark(object).and_then(|(key, tracked_by)| {
        let is_owner = source.render.tool() == Some(Tool::Argocd) && tracked_by.rsplit('_').next() == Some(old_name);
        match key {
            _ if is_owner => None,
            TRACKING_ID => Some(Guard::RemoveAnnotation(key)),
            // A chart sets the same label to the name of its release.
            _ => saved.iter().any(|old| is_named_by(old, tracked_by)).then_some(Guard::RemoveLabel(key)),
        }
    });
    let release = ["name", "namespace"].map(|key| object.annotation(&format!("meta.helm.sh/release-{key}")));
    let is_own_release = source.render.tool() == Some(Tool::Flux)
        && source.render.helm.is_some()
        && release == [source.release_name(own_name), owner.destination_namespace()].map(Some);
    let has_left_release = object.label("helm.toolkit.fluxcd.io/name").is_some()
        && release[0].is_some()
        && !is_own_release
        && object.annotation(HELM_KEEP.0) != Some(HELM_KEEP.1);
    untrack.into_iter().chain(has_left_release.then_some(Guard::Keep)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn application(name: &str, parent: &str, automated: Value) -> Object {
        let annotations = json!({TRACKING_ID: format!("{parent}:argoproj.io/Application:argocd/{name}")});
        let metadata = json!({"name": name, "annotations": annotations, "finalizers": ["resources"]});
        Object::new(
            json!({"kind": "Application", "metadata": metadata, "spec": {"syncPolicy": {"automated": automated}}}),
        )
    }

    #[test]
    fn a_child_is_restored_only_if_no_parent_makes_it_again() {
        let mut skipped = application("skipped", "root", json!({}));
        skipped.set(&["metadata", "annotations", SKIP_RECONCILE], "true");
        let saved = [
            application("root", "root", json!({})),
            application("manual", "root", Value::Null),
            application("below-manual", "manual", json!({})),
            skipped,
            application("hen", "egg", json!({})),
            application("egg", "hen", json!({})),
        ];
        let restored = to_restore(&saved, &saved.iter().map(Object::id).collect());
        assert_eq!(
            Vec::from_iter(restored.iter().map(Object::name)),
            ["root", "below-manual", "skipped", "hen", "egg"]
        );
        assert_eq!([0, 1].map(|at| restored[at].items("/metadata/finalizers").len()), [1, 0]);
        assert_eq!(to_restore(&saved, &BTreeSet::new()).len(), saved.len());
    }

    #[test]
    fn a_source_is_deleted_only_if_its_kustomization_can_make_it_again() {
        let object = |group: &str, kind: &str, name: &str, maker: &str, spec: Value| {
            let labels =
                json!({"kustomize.toolkit.fluxcd.io/name": maker, "kustomize.toolkit.fluxcd.io/namespace": "flux"});
            let metadata = json!({"name": name, "namespace": "flux", "labels": labels});
            let version = format!("{group}.toolkit.fluxcd.io/v1");
            Object::new(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
        };
        let kustomization = |name, source: &str, mut spec: Value| {
            spec["sourceRef"] = json!({"kind": "GitRepository", "name": source});
            object("kustomize", "Kustomization", name, "root", spec)
        };
        let chart = json!({"chartRef": {"kind": "GitRepository", "name": "awaited"}});
        let saved = [
            kustomization("root", "fleet", json!({"wait": true})),
            kustomization("first", "early", json!({"wait": true})),
            object("helm", "HelmRelease", "db", "first", chart),
            kustomization("sources", "fleet", json!({"dependsOn": [{"name": "first"}]})),
            kustomization("paused", "fleet", json!({"suspend": true})),
            kustomization("web", "web", json!({})),
        ];
        let makers = [("fleet", "root"), ("idle", "paused"), ("own", "nobody")].into_iter();
        let makers = makers.chain(["early", "awaited", "web", "dropped"].map(|name| (name, "sources")));
        let live =
            Vec::from_iter(makers.map(|(name, maker)| object("source", "GitRepository", name, maker, json!({}))));
        let converted = |source: &Object| {
            let labels = (source.name() != "dropped").then(|| json!({keys::APPLICATION: "parent"}));
            let annotations = json!({keys::CONVERTED_FROM: format!("GitRepository flux/{}", source.name())});
            serde_json::from_value(json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {}}))
                .unwrap()
        };
        let stale = stale_sources(&live, &saved, &Vec::from_iter(live.iter().map(converted)));
        assert_eq!(Vec::from_iter(stale.into_iter().map(Object::name)), ["web"]);
    }

    fn guards_of(metadata: Value, render: Value) -> Vec<Guard> {
        let spec = json!({"source": {"render": render}, "destination": {"namespace": "shop"}});
        let owner = Application::new("store", serde_json::from_value(spec).unwrap());
        let saved = ["store", "storage"].map(|name| application(name, "root", Value::Null));
        guards(&Object::new(json!({"metadata": metadata})), &owner, &saved)
    }

    #[test]
    fn an_object_that_names_another_application_of_argo_cd_loses_that_mark() {
        let from = |tool: &str| json!({"convertedFrom": {"tool": tool}});
        let annotated = |name: &str| json!({"annotations": {TRACKING_ID: format!("{name}:/Service:shop/db")}});
        let labelled = |name: &str| json!({"labels": {"app.kubernetes.io/instance": name}});
        for metadata in [annotated("store"), annotated("team_store"), labelled("store"), labelled("a-release")] {
            assert_eq!(guards_of(metadata, from("argocd")), []);
        }
        assert_eq!(guards_of(annotated("storage"), from("argocd")), [Guard::RemoveAnnotation(TRACKING_ID)]);
        assert_eq!(guards_of(annotated("store"), from("flux")), [Guard::RemoveAnnotation(TRACKING_ID)]);
        assert_eq!(guards_of(labelled("storage"), from("argocd")), [Guard::RemoveLabel("app.kubernetes.io/instance")]);
    }

    #[test]
    fn an_object_that_has_left_its_release_is_kept() {
        let of_db = json!({
            "labels": {"helm.toolkit.fluxcd.io/name": "db"},
            "annotations": {"meta.helm.sh/release-name": "db", "meta.helm.sh/release-namespace": "shop"},
        });
        let in_release = |name: &str| json!({"convertedFrom": {"tool": "flux"}, "helm": {"releaseName": name}});
        assert_eq!(guards_of(of_db.clone(), in_release("db")), []);
        assert_eq!(guards_of(of_db.clone(), in_release("cache")), [Guard::Keep]);
        assert_eq!(guards_of(of_db, json!({"convertedFrom": {"tool": "flux"}})), [Guard::Keep]);
    }
}
