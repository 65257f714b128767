//! Who owns which field, from `metadata.managedFields`.

use std::collections::BTreeMap;

use ksync_api::keys::FIELD_MANAGER;
use ksync_manifest::Object;
use serde_json::Value;

use crate::path::{FieldPath, Keys, Segment};

/// The managers of tools that deploy whole manifests. Any other one is known by the fields that it shares with ksync.
const DEPLOYERS: [&str; 9] = [
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "before-first-apply",
    "helm",
    "helm-controller",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
];

/// A tree of fields. A node without children is owned as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FieldSet(pub(crate) BTreeMap<Segment, FieldSet>);

impl FieldSet {
    pub(crate) fn of_entry(entry: &Value) -> Self {
        let mut set = Self::default();
        set.add(&entry["fieldsV1"]);
        set
    }

    /// The fields that ksync has applied.
    pub(crate) fn ours(objects: &[&Object]) -> Self {
        Self::union(objects.iter().flat_map(|object| entries(object)).filter(|entry| is_ours(entry)))
    }

    pub(crate) fn everyones(object: &Object) -> Self {
        Self::union(entries(object).iter())
    }

    pub(crate) fn others(object: &Object) -> Self {
        Self::union(entries(object).iter().filter(|entry| !is_ours(entry)))
    }

    /// Whether the set has the field, or a value that holds it and is owned as a whole.
    pub(crate) fn covers(&self, path: &FieldPath) -> bool {
        let mut set = self;
        for (depth, segment) in path.0.iter().enumerate() {
            match set.0.get(segment) {
                Some(child) => set = child,
                None => return depth > 0 && set.is_leaf(),
            }
        }
        true
    }

    pub(crate) fn union<'a>(entries: impl Iterator<Item = &'a Value>) -> Self {
        let mut set = Self::default();
        entries.for_each(|entry| set.add(&entry["fieldsV1"]));
        set
    }

    fn add(&mut self, fields: &Value) {
        for (key, children) in fields.as_object().into_iter().flatten() {
            if let Some(segment) = Segment::from_fields_v1(key) {
                self.0.entry(segment).or_default().add(children);
            }
        }
    }

    pub(crate) fn is_leaf(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn at(&self, path: &FieldPath) -> Option<&Self> {
        path.0.iter().try_fold(self, |set, segment| set.0.get(segment))
    }

    pub(crate) fn leaves(&self) -> Vec<FieldPath> {
        fn collect(set: &FieldSet, path: &FieldPath, leaves: &mut Vec<FieldPath>) {
            for (segment, child) in &set.0 {
                let path = path.join(segment.clone());
                if child.is_leaf() { leaves.push(path) } else { collect(child, &path, leaves) }
            }
        }
        let mut leaves = Vec::new();
        collect(self, &FieldPath::default(), &mut leaves);
        leaves
    }

    /// The part of `value` that this set covers.
    pub(crate) fn extract(&self, value: &Value) -> Value {
        match value {
            Value::Object(entries) if !self.is_leaf() => {
                let owned = |(name, entry): (&String, &Value)| {
                    Some((name.clone(), self.0.get(&Segment::Field(name.clone()))?.extract(entry)))
                };
                Value::Object(entries.iter().filter_map(owned).collect())
            }
            Value::Array(items) if !self.is_leaf() => {
                let owned = self.0.iter().filter_map(|(segment, child)| Some((segment.position(value)?, child)));
                let in_order: BTreeMap<_, _> = owned.collect();
                in_order.into_iter().map(|(position, child)| child.extract(&items[position])).collect()
            }
            _ => value.clone(),
        }
    }
}

impl Keys for FieldSet {
    fn child(&self, segment: &Segment) -> Option<&Self> {
        self.0.get(segment)
    }

    fn any_child(&self) -> Option<&Segment> {
        self.0.keys().next()
    }
}

/// Whether the manager is one of the tools with which people edit objects.
pub(crate) fn is_a_persons(entry: &Value) -> bool {
    const EDITORS: [&str; 6] = ["kubectl", "k9s", "node-fetch", "dashboard", "Mozilla", "rancher"];
    let manager = manager_of(entry);
    manager == "oc" || EDITORS.iter().any(|editor| manager.starts_with(editor))
}

/// Whether a person has changed single fields, as with `kubectl set` or `kubectl edit`.
pub(crate) fn is_an_editors(entry: &Value) -> bool {
    is_a_persons(entry) && entry["subresource"].is_null() && !DEPLOYERS.contains(&manager_of(entry))
}

/// The fields of the managers that are neither people nor tools that deploy.
pub(crate) fn controllers_fields(object: &Object) -> FieldSet {
    FieldSet::union(others(object).filter(|entry| !is_a_persons(entry) && !DEPLOYERS.contains(&manager_of(entry))))
}

pub(crate) fn entries(object: &Object) -> &[Value] {
    object.items("/metadata/managedFields")
}

pub(crate) fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply"
}

/// Whether each manager but ksync owns the same fields in both, so that a forced apply takes the same from both.
pub fn has_same_managers(one: &Object, other: &Object) -> bool {
    fn others(object: &Object) -> impl Iterator<Item = [&Value; 2]> {
        let others = entries(object).iter().filter(|entry| !is_ours(entry) && entry["subresource"] != "status");
        others.map(|entry| [&entry["manager"], &entry["fieldsV1"]])
    }
    one.uid() == other.uid() && others(one).eq(others(other))
}

/// Which fields ksync owns, and their values.
pub fn owned_part(object: &Object) -> (Vec<&Value>, Value) {
    let fields = entries(object).iter().filter(|entry| is_ours(entry)).map(|entry| &entry["fieldsV1"]);
    (fields.collect(), FieldSet::ours(&[object]).extract(object.value()))
}

/// The entries of other managers, but for those that write a status or scale the object.
fn others(object: &Object) -> impl Iterator<Item = &Value> {
    entries(object).iter().filter(|entry| entry["subresource"].is_null() && entry["manager"] != FIELD_MANAGER)
}

pub(crate) fn manager_of(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

/// The manager that has made an object which ksync has never applied.
pub(crate) fn first_manager(object: &Object) -> Option<&str> {
    others(object).next().map(manager_of)
}

/// The entries of the tools that own a field together with ksync, which stays when ksync drops it.
pub(crate) fn co_owners(object: &Object) -> impl Iterator<Item = &Value> {
    let ours = std::cell::LazyCell::new(|| FieldSet::ours(&[object]));
    others(object).filter(|entry| !is_an_editors(entry)).filter(move |entry| {
        let is_shared = |path: &FieldPath| !path.names_an_item() && ours.at(path).is_some_and(FieldSet::is_leaf);
        // An empty map or list is a leaf too, and others may fill it.
        let is_value = |path: &FieldPath| path.get(object.value()).is_some_and(|value| !value.is_object());
        FieldSet::of_entry(entry).leaves().iter().any(|path| is_shared(path) && is_value(path))
    })
}

pub(crate) fn previous_deployers(object: &Object) -> impl Iterator<Item = &Value> {
    others(object).filter(|entry| DEPLOYERS.contains(&manager_of(entry))).chain(co_owners(object))
}

pub fn has_previous_deployer(object: &Object) -> bool {
    previous_deployers(object).next().is_some()
}

/// The object's `managedFields` without those of the tools that deployed it before, if it has any.
///
/// While such a tool shares a field, dropping the field from git would not remove it. Forgetting the tool,
/// rather than inheriting its fields, leaves what git never mentioned in place, so no Pod restarts.
pub fn without_previous_deployers(object: &Object) -> Option<Value> {
    let deployers: Vec<_> = previous_deployers(object).collect();
    let others = entries(object).iter().filter(|entry| !deployers.contains(entry));
    (!deployers.is_empty()).then(|| others.cloned().collect())
}
