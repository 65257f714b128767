//! The decisions of undoing a switch. Git may have moved on since the old resources were saved.

use std::collections::BTreeSet;

use ksync_manifest::{Object, ObjectId};

use crate::argo::SKIP_RECONCILE;
use crate::switch::{OPERATOR_RECONCILE, is_skipped, parent_of, set_of};

pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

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

/// Whether Argo CD would count the object to another Application than `owner`, which has it now, and prune it there.
pub fn has_moved(object: &Object, owner: &str) -> bool {
    let tracked_by = object.annotation(TRACKING_ID).and_then(|id| id.split(':').next()?.rsplit('_').next());
    tracked_by.is_some_and(|name| name != owner)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
    fn an_object_has_moved_if_another_application_is_named_on_it() {
        let moved = |tracked_by| has_moved(&application("any", tracked_by, Value::Null), "store");
        assert_eq!(["store", "team_store", "storage"].map(moved), [false, false, true]);
    }
}
