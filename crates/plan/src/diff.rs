//! What an apply would change: the live object against the server's dry run.

use std::collections::{BTreeMap, BTreeSet};

use ksync_manifest::Object;
use serde_json::Value;

use crate::ownership::{FieldSet, co_owners, entries, is_ours, manager_of};
use crate::path::{FieldPath, Segment};
use crate::reclaim::Reclaim;

/// The server's name for the owner of an object that has no `managedFields`.
const UNRECORDED_MANAGER: &str = "before-first-apply";

/// Holds values as they are, secret ones too.
#[derive(Clone, PartialEq)]
pub(crate) struct Change {
    pub(crate) path: FieldPath,
    pub(crate) before: Option<Value>,
    pub(crate) after: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    pub(crate) path: FieldPath,
    pub(crate) manager: String,
}

#[derive(Clone, Default, PartialEq)]
pub struct Comparison {
    pub(crate) changes: Vec<Change>,
    /// Fields that the apply would take from other managers.
    pub(crate) conflicts: Vec<Conflict>,
    /// Fields that were left out of the apply, for their managers to keep.
    pub(crate) yielded: Vec<Conflict>,
    /// Fields that git drops, and that would stay because another manager owns them too.
    pub(crate) shared: Vec<Conflict>,
    /// Whether the apply takes a field that is no conflict, as `replicas` from an autoscaler.
    pub(crate) overrides: bool,
    /// Whether the set of fields that ksync owns would change.
    pub(crate) ownership_moves: bool,
}

impl Comparison {
    /// `result` is a forced dry run. Only fields that ksync owns, before or after, are compared, so that nothing
    /// that the server or a webhook adds can count as a change.
    pub fn between(live: &Object, result: &Object) -> Self {
        let mut changes = Vec::new();
        let scope = FieldSet::ours(&[live, result]);
        compare_owned(&scope, Some(live.value()), Some(result.value()), &FieldPath::default(), &mut changes);
        let conflicts = if entries(live).is_empty() { overwritten(&changes) } else { taken(live, result) };
        let ownership_moves = FieldSet::ours(&[live]) != FieldSet::ours(&[result]);
        let shared = if ownership_moves { still_shared(live, result) } else { Vec::new() };
        Self { changes, conflicts, shared, ownership_moves, ..Self::default() }
    }

    /// The same for the dry run of a patch that stands in for the apply. The fields within `free` are no conflicts.
    pub(crate) fn with_reclaim(live: &Object, result: &Object, reclaim: &Reclaim, free: &[FieldPath]) -> Self {
        let reclaimed = reclaim.managed_fields(live);
        let both = reclaimed.as_array().into_iter().flatten().chain(entries(result));
        let scope = FieldSet::union(both.filter(|entry| entry["manager"] == ksync_api::keys::FIELD_MANAGER));
        let (mut changes, mut conflicts) = (Vec::new(), BTreeSet::new());
        compare_owned(&scope, Some(live.value()), Some(result.value()), &FieldPath::default(), &mut changes);
        for entry in entries(live).iter().filter(|entry| !is_ours(entry) && entry["subresource"] != "status") {
            let leaves = FieldSet::of_entry(entry).leaves().into_iter();
            for path in leaves.filter(|path| !free.iter().any(|block| path.is_within(block))) {
                let removed = reclaim.paths.iter().find(|block| path.is_within(block)).cloned();
                let is_changed = scope.at(&path).is_some_and(FieldSet::is_leaf)
                    && path.get(live.value()) != path.get(result.value());
                let taken = removed.or(is_changed.then_some(path));
                conflicts.extend(taken.map(|path| Conflict { path, manager: manager_of(entry).to_owned() }));
            }
        }
        Self { changes, conflicts: conflicts.into_iter().collect(), ownership_moves: true, ..Self::default() }
    }

    /// For a patch after which the server has no `managedFields` to show.
    pub(crate) fn of_patch(live: &Object, intent: &Object, result: &Object) -> Self {
        let is_changed = |path: &FieldPath| path.get(live.value()) != path.get(result.value());
        let taken = |entry: &Value| {
            let (manager, paths) = (manager_of(entry).to_owned(), FieldSet::of_entry(entry).leaves().into_iter());
            paths.filter(is_changed).map(move |path| Conflict { path, manager: manager.clone() })
        };
        let conflicts = entries(live).iter().filter(|entry| !is_ours(entry)).flat_map(taken).collect();
        let applied = Object::new(FieldSet::ours(&[live]).extract(live.value()));
        let mut changes = Self::of_manifests(&applied, intent).changes;
        changes.iter_mut().for_each(|change| change.before = change.path.get(live.value()).cloned());
        changes.retain(|change| is_changed(&change.path));
        Self { changes, conflicts, ownership_moves: true, ..Self::default() }
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// An object that does not exist yet, as git has it.
    pub fn of_new(object: &Object) -> Self {
        let mut changes = Vec::new();
        let mut fields = object.clone();
        for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
            fields.remove(path);
        }
        list_fields(fields.value(), &FieldPath::default(), &mut changes);
        Self { changes, ..Self::default() }
    }

    /// For a replacement, which the server cannot dry-run over the old object: `object` against what ksync applied last.
    pub fn of_replacement(live: &Object, object: &Object) -> Self {
        let ours = FieldSet::ours(&[live]);
        if ours.is_leaf() {
            return Self::default();
        }
        let mut comparison = Self::of_manifests(&Object::new(ours.extract(live.value())), object);
        // A list that is owned as a whole holds the server's defaults too.
        let is_default = |change: &Change| {
            let path = change.path.to_string();
            [".apiVersion", ".kind", ".volumeMode", ".status.phase"].iter().any(|end| path.ends_with(end))
                && path.contains("volumeClaimTemplates")
        };
        comparison.changes.retain(|change| change.after.is_some() || !is_default(change));
        comparison
    }

    /// Field by field, without regard to names.
    pub(crate) fn of_manifests(old: &Object, new: &Object) -> Self {
        let (before, after) = (Self::of_new(old).changes, Self::of_new(new).changes);
        let [before, after] = [before, after].map(|changes| {
            changes.into_iter().filter_map(|change| Some((change.path, change.after?))).collect::<BTreeMap<_, _>>()
        });
        let paths: BTreeSet<_> = before.keys().chain(after.keys()).cloned().collect();
        let changes = paths
            .into_iter()
            .map(|path| Change { before: before.get(&path).cloned(), after: after.get(&path).cloned(), path })
            .filter(|change| change.before != change.after);
        Self { changes: changes.collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && !self.ownership_moves
    }

    pub fn has_conflicts(&self) -> bool {
        !self.conflicts.is_empty()
    }

    /// Takes the fields that `earlier` found in conflict as yielded in this comparison.
    pub fn yielding(self, earlier: Self) -> Self {
        Self { yielded: earlier.conflicts, ..self }
    }

    pub(crate) fn override_conflicts(&mut self, is_meant: impl Fn(&Conflict) -> bool) {
        self.overrides = self.conflicts.extract_if(.., |one| is_meant(one)).count() > 0;
    }

    /// Removes the fields in conflict from what is to be applied.
    pub(crate) fn leave_out_conflicts(&self, intent: &mut Object) {
        self.conflicts.iter().for_each(|conflict| conflict.path.remove_from(intent.value_mut()));
    }
}

/// The fields that another manager has before the apply and that only ksync has after it.
fn taken(live: &Object, result: &Object) -> Vec<Conflict> {
    let ours = FieldSet::ours(&[result]);
    let mut conflicts = BTreeSet::new();
    for before in entries(live).iter().filter(|entry| !is_ours(entry)) {
        let same_manager = |after: &&Value| {
            ["manager", "operation", "subresource", "apiVersion"].iter().all(|key| after[key] == before[key])
        };
        let kept = entries(result).iter().find(same_manager).map(FieldSet::of_entry).unwrap_or_default();
        // Paths of another version cannot be looked up among ours.
        let other_version = before["apiVersion"] != live.api_version();
        for path in FieldSet::of_entry(before).leaves() {
            if kept.at(&path).is_none() && (other_version || ours.at(&path).is_some()) {
                conflicts.insert(Conflict { path, manager: before["manager"].as_str().unwrap_or_default().to_owned() });
            }
        }
    }
    conflicts.into_iter().collect()
}

fn still_shared(live: &Object, result: &Object) -> Vec<Conflict> {
    let (before, after) = (FieldSet::ours(&[live]), FieldSet::ours(&[result]));
    let is_dropped = |path: &FieldPath| before.at(path).is_some() && after.at(path).is_none();
    let stays = |path: &FieldPath| path.get(result.value()).is_some_and(|value| !value.is_object());
    let of_entry = |entry: &Value| {
        let (manager, paths) = (manager_of(entry).to_owned(), FieldSet::of_entry(entry).leaves().into_iter());
        paths
            .filter(|path| is_dropped(path) && stays(path))
            .map(move |path| Conflict { path, manager: manager.clone() })
    };
    co_owners(live).flat_map(of_entry).collect()
}

fn overwritten(changes: &[Change]) -> Vec<Conflict> {
    let existing = changes.iter().filter(|change| change.before.is_some());
    existing.map(|change| Conflict { path: change.path.clone(), manager: UNRECORDED_MANAGER.to_owned() }).collect()
}

fn compare_owned(
    scope: &FieldSet,
    before: Option<&Value>,
    after: Option<&Value>,
    path: &FieldPath,
    changes: &mut Vec<Change>,
) {
    if before == after {
        return;
    }
    if scope.is_leaf() {
        // At the root, an empty set means that ksync owns nothing.
        if !path.0.is_empty() {
            compare_values(before, after, path, changes);
        }
        return;
    }
    let names_the_item = |segment: &Segment| match (path.0.last(), segment) {
        (Some(Segment::Keyed(keys)), Segment::Field(name)) => keys.contains_key(name),
        _ => false,
    };
    let has_more_than_keys = !scope.0.keys().all(names_the_item);
    for (segment, child) in scope.0.iter().filter(|(segment, _)| !(has_more_than_keys && names_the_item(segment))) {
        let (old, new) = (before.and_then(|value| segment.get(value)), after.and_then(|value| segment.get(value)));
        compare_owned(child, old, new, &path.join(segment.clone()), changes);
    }
    if let (Some(before), Some(after)) = (before, after) {
        compare_order(scope, before, after, path, changes);
    }
}

/// The order of init containers or of variables matters, although no item changes.
fn compare_order(scope: &FieldSet, before: &Value, after: &Value, path: &FieldPath, changes: &mut Vec<Change>) {
    let in_both = scope.0.keys().filter_map(|item| Some((item.position(before)?, item.position(after)?, item)));
    let mut items: Vec<_> = in_both.filter(|(.., item)| matches!(item, Segment::Keyed(_))).collect();
    let listed = |items: &[(usize, usize, &Segment)]| {
        Value::from(format!("order: {}", items.iter().map(|(.., item)| item.to_string()).collect::<String>()))
    };
    items.sort_by_key(|(old, ..)| *old);
    let old_order = listed(&items);
    items.sort_by_key(|(_, new, _)| *new);
    let new_order = listed(&items);
    if old_order != new_order {
        changes.push(Change { path: path.clone(), before: Some(old_order), after: Some(new_order) });
    }
}

/// Finds the differences inside a value that is owned as a whole.
fn compare_values(before: Option<&Value>, after: Option<&Value>, path: &FieldPath, changes: &mut Vec<Change>) {
    match (before, after) {
        _ if before == after => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare_values(old.get(name), new.get(name), &path.join(Segment::Field(name.clone())), changes);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare_values(Some(old), Some(new), &path.join(Segment::Index(index)), changes);
            }
        }
        _ => changes.push(Change { path: path.clone(), before: before.cloned(), after: after.cloned() }),
    }
}

pub(crate) fn list_fields(value: &Value, path: &FieldPath, changes: &mut Vec<Change>) {
    match value {
        Value::Object(entries) => {
            for (name, entry) in entries.iter().filter(|(name, _)| !crate::marks::is_own_label(name)) {
                list_fields(entry, &path.join(Segment::Field(name.clone())), changes);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let names: BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
            for (index, item) in items.iter().enumerate() {
                let has_more_than_a_name = item.as_object().is_some_and(|fields| fields.len() > 1);
                if names.len() == items.len() && has_more_than_a_name {
                    let mut rest = Object::new(item.clone());
                    let name = rest.remove(&["name"]).unwrap_or_default().to_string();
                    list_fields(rest.value(), &path.join(Segment::Keyed([("name".to_owned(), name)].into())), changes);
                } else {
                    list_fields(item, &path.join(Segment::Index(index)), changes);
                }
            }
        }
        Value::Null => {}
        _ => changes.push(Change { path: path.clone(), before: None, after: Some(value.clone()) }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(spec: Value, managers: &[(&str, Value)]) -> Object {
        let entry = |(manager, fields): &(&str, Value)| {
            let operation = if *manager == "kuvryn-sync" { "Apply" } else { "Update" };
            json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:spec": fields}})
        };
        let managed: Vec<_> = managers.iter().map(entry).collect();
        Object::new(json!({"apiVersion": "v1", "metadata": {"managedFields": managed}, "spec": spec}))
    }

    fn paths(comparison: &Comparison) -> Vec<String> {
        comparison.changes.iter().map(|change| change.path.to_string()).collect()
    }

    #[test]
    fn a_field_that_ksync_does_not_own_is_no_change() {
        let ours = [("kuvryn-sync", json!({"f:size": {}}))];
        let live = object(json!({"size": 1, "stamp": "monday"}), &ours);
        let comparison = Comparison::between(&live, &object(json!({"size": 1, "stamp": "friday"}), &ours));
        assert!(comparison.changes.is_empty() && !comparison.ownership_moves);
    }

    #[test]
    fn a_field_taken_from_another_manager_is_a_conflict_that_can_be_left_out() {
        let image = json!({"f:containers": {r#"k:{"name":"api"}"#: {"f:image": {}}}});
        let spec = |image: &str| json!({"containers": [{"name": "api", "image": image}]});
        let live = object(spec("a"), &[("kubectl-set", image.clone())]);
        let comparison = Comparison::between(&live, &object(spec("b"), &[("kuvryn-sync", image)]));
        assert_eq!(paths(&comparison), ["spec.containers[name=api].image"]);
        assert_eq!(comparison.conflicts[0].manager, "kubectl-set");

        let mut intent = Object::new(json!({"spec": spec("b")}));
        comparison.leave_out_conflicts(&mut intent);
        assert_eq!(intent["spec"], json!({"containers": [{"name": "api"}]}));
    }

    #[test]
    fn a_shared_field_with_the_same_value_is_no_conflict() {
        let size = json!({"f:size": {}});
        let live = object(json!({"size": 1}), &[("helm", size.clone())]);
        let result = object(json!({"size": 1}), &[("helm", size.clone()), ("kuvryn-sync", size)]);
        let comparison = Comparison::between(&live, &result);
        assert!(comparison.changes.is_empty() && !comparison.has_conflicts() && comparison.ownership_moves);
    }

    #[test]
    fn a_dropped_field_that_another_manager_keeps_is_found() {
        let both = json!({"f:size": {}, "f:old": {}});
        let spec = || json!({"size": 1, "old": 1});
        let live = object(spec(), &[("terraform", both.clone()), ("kuvryn-sync", both.clone())]);
        let result = object(spec(), &[("terraform", both), ("kuvryn-sync", json!({"f:size": {}}))]);
        let [Conflict { path, manager }] = &Comparison::between(&live, &result).shared[..] else { panic!() };
        assert_eq!((&*path.to_string(), &**manager), ("spec.old", "terraform"));
        assert!(Comparison::between(&live, &live).shared.is_empty());
    }

    #[test]
    fn swapping_two_items_is_a_change() {
        let item = json!({"f:name": {}});
        let ours = [("kuvryn-sync", json!({"f:env": {r#"k:{"name":"A"}"#: item, r#"k:{"name":"B"}"#: item}}))];
        let live = object(json!({"env": [{"name": "A"}, {"name": "B"}]}), &ours);
        let result = object(json!({"env": [{"name": "B"}, {"name": "A"}]}), &ours);
        assert_eq!(paths(&Comparison::between(&live, &result)), ["spec.env"]);
    }
}
