//! What an apply would make of a live object, worked out here for the cases in which the server cannot dry-run it.
//!
//! The result only shows which live fields to ask about. The server still decides what is valid, and what differs.

use ksync_manifest::{ImageRef, Object};
use serde_json::{Map, Value};

use crate::ownership::FieldSet;
use crate::path::{FieldPath, Segment};

/// `strategy: {}` is common in manifests, and looks in `managedFields` like a value that is replaced as a whole.
const NEVER_ATOMIC: [&str; 2] = ["strategy", "updateStrategy"];

#[derive(Default)]
pub(crate) struct Merge {
    pub(crate) merged: Object,
    /// The live fields and list items that the manifest lacks, and that an apply leaves.
    pub(crate) extras: Vec<FieldPath>,
    /// The blocks that git removes, and that an apply would leave for what another manager has set in them.
    pub(crate) removed_blocks: Vec<FieldPath>,
    /// The extra list items that equal a missing one in all but their key, or that run the same image.
    pub(crate) edited_keys: Vec<FieldPath>,
}

/// One place in the object.
#[derive(Clone, Copy)]
struct Place<'a> {
    live: &'a Value,
    /// What the last manifest had here.
    earlier: &'a Value,
    ours: Option<&'a FieldSet>,
    others: Option<&'a FieldSet>,
}

impl<'a> Place<'a> {
    fn child(self, segment: &Segment) -> Self {
        let value = |parent| segment.get(parent).unwrap_or(&Value::Null);
        let set = |parent: Option<&'a FieldSet>| parent?.0.get(segment);
        Self { live: value(self.live), earlier: value(self.earlier), ours: set(self.ours), others: set(self.others) }
    }

    fn owned_children(self) -> impl Iterator<Item = &'a Segment> {
        self.ours.into_iter().chain(self.others).flat_map(|set| set.0.keys())
    }

    fn is_atomic(self, path: &FieldPath) -> bool {
        (self.ours.is_some() || self.others.is_some())
            && self.owned_children().next().is_none()
            && path.0.len() > 1
            && !NEVER_ATOMIC.iter().any(|name| path.ends_with_field(name))
    }

    fn was_block_in_git(self) -> bool {
        let has_parts = |value: &Value| {
            value.as_object().is_some_and(|map| !map.is_empty()) || value.as_array().is_some_and(|all| !all.is_empty())
        };
        self.ours.is_some_and(|ours| !ours.is_leaf()) || has_parts(self.earlier)
    }

    /// Whether another tool has applied the same fields, so that the block is not ksync's to remove.
    fn is_shared(self, path: &FieldPath) -> bool {
        let (Some(ours), Some(others)) = (self.ours, self.others) else { return false };
        let is_key = |leaf: &FieldPath| FieldPath([&path.0[..], &leaf.0].concat()).names_an_item();
        ours.leaves().iter().any(|leaf| !is_key(leaf) && others.at(leaf).is_some_and(FieldSet::is_leaf))
    }
}

impl Merge {
    pub(crate) fn of(live: &Object, intent: &Object, earlier: Option<&Object>) -> Self {
        let (ours, others, mut merge) = (FieldSet::ours(&[live]), FieldSet::others(live), Self::default());
        let earlier = earlier.map_or(&Value::Null, Object::value);
        let root = Place { live: live.value(), earlier, ours: Some(&ours), others: Some(&others) };
        merge.merged = Object::new(merge.value(root, intent.value(), &FieldPath::default()));
        merge.extras.retain(|path| !is_bookkeeping(path) && !path.names_an_item());
        merge
    }

    pub(crate) fn without(&self, paths: &[FieldPath]) -> Object {
        let mut object = self.merged.clone();
        paths.iter().for_each(|path| path.remove_from(object.value_mut()));
        object
    }

    fn value(&mut self, place: Place<'_>, intent: &Value, path: &FieldPath) -> Value {
        match (place.live, intent) {
            (Value::Object(live), Value::Object(wanted)) if wanted.is_empty() || !place.is_atomic(path) => {
                self.map(place, live, wanted, path)
            }
            (Value::Array(live), Value::Array(wanted)) if place.owned_children().next().is_some() => {
                self.list(place, live, wanted, path)
            }
            _ => intent.clone(),
        }
    }

    fn map(
        &mut self,
        place: Place<'_>,
        live: &Map<String, Value>,
        wanted: &Map<String, Value>,
        path: &FieldPath,
    ) -> Value {
        let mut merged = wanted.clone();
        for name in live.keys() {
            let segment = Segment::Field(name.clone());
            let (child, path) = (place.child(&segment), path.join(segment));
            let value = match wanted.get(name) {
                Some(wanted) => Some(self.value(child, wanted, &path)),
                None => self.unwanted(child, path),
            };
            merged.extend(value.map(|value| (name.clone(), value)));
        }
        merged.into()
    }

    fn list(&mut self, place: Place<'_>, live: &[Value], wanted: &[Value], path: &FieldPath) -> Value {
        let (whole, mut merged, mut extra) = (Value::from(wanted), wanted.to_vec(), Vec::new());
        let (mut is_missing, Some(like)) = (vec![true; wanted.len()], place.owned_children().next()) else {
            return whole;
        };
        for item in live {
            let segment = like.for_item(item);
            let (child, path) = (place.child(&segment), path.join(segment.clone()));
            match segment.position(&whole) {
                Some(at) => (merged[at], is_missing[at]) = (self.value(child, &wanted[at], &path), false),
                None => extra.extend(self.unwanted(child, path.clone()).map(|item| (path, item))),
            }
        }
        for (path, item) in extra {
            let Segment::Keyed(keys) = like else {
                merged.push(item);
                continue;
            };
            let is_alike = |missing: &Value| {
                let mut fields = missing.as_object().into_iter().flatten();
                fields.all(|(name, value)| keys.contains_key(name) || is_part_of(value, &item[name]))
                    || image_name(missing).is_some_and(|name| image_name(&item) == Some(name))
            };
            if wanted.iter().zip(&is_missing).any(|(one, is_missing)| *is_missing && is_alike(one)) {
                self.edited_keys.push(path);
            }
            merged.push(item);
        }
        merged.into()
    }

    /// What stays of a live value that the manifest lacks.
    fn unwanted(&mut self, place: Place<'_>, path: FieldPath) -> Option<Value> {
        match (place.ours, place.others) {
            (Some(_), None) => return None,
            // The top-level blocks, such as a Secret's data and the labels, are where controllers keep things of their own.
            (_, Some(_))
                if path.0.len() > 1
                    && !is_bookkeeping(&path)
                    && place.was_block_in_git()
                    && !place.is_shared(&path) =>
            {
                self.removed_blocks.push(path);
                return Some(place.live.clone());
            }
            (Some(_), Some(_)) if place.live.is_object() => return Some(self.value(place, &Map::new().into(), &path)),
            _ => {}
        }
        self.extras.push(path);
        Some(place.live.clone())
    }
}

/// Whether `live` is `wanted` with the server's defaults.
fn is_part_of(wanted: &Value, live: &Value) -> bool {
    match (wanted, live) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().all(|(name, value)| is_part_of(value, &live[name])),
        (Value::Array(wanted), Value::Array(live)) => {
            wanted.len() == live.len() && wanted.iter().zip(live).all(|(wanted, live)| is_part_of(wanted, live))
        }
        _ => wanted == live,
    }
}

/// A container's image, without its tag and its digest.
fn image_name(container: &Value) -> Option<&str> {
    Some(ImageRef::split(container["image"].as_str()?).name)
}

fn is_bookkeeping(path: &FieldPath) -> bool {
    path.starts_with_field("metadata") || path.starts_with_field("status")
}

/// The JSON merge patch that turns `from` into `to`.
pub(crate) fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    let removed = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    removed.chain(changed.map(|(name, value)| (name.clone(), merge_patch(&from[name], value)))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merge(spec: Value, ours: Value, others: Value, intent: Value) -> Merge {
        let managed = json!([
            {"manager": "kuvryn-sync", "operation": "Apply", "fieldsV1": {"f:spec": ours}},
            {"manager": "other", "operation": "Update", "fieldsV1": {"f:spec": others}},
        ]);
        let live = Object::new(json!({"metadata": {"managedFields": managed}, "spec": spec}));
        Merge::of(&live, &Object::new(json!({"metadata": {}, "spec": intent})), None)
    }

    fn shown(paths: &[FieldPath]) -> Vec<String> {
        paths.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_default_stays_and_what_only_ksync_owns_goes() {
        let live = json!({"old": 1, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}});
        let merge =
            merge(live, json!({"f:old": {}, "f:strategy": {}}), json!({}), json!({"strategy": {"type": "Recreate"}}));
        assert_eq!(shown(&merge.extras), ["spec.strategy.rollingUpdate"]);
        assert_eq!(merge.without(&merge.extras)["spec"], json!({"strategy": {"type": "Recreate"}}));
    }

    #[test]
    fn an_item_with_an_edited_key_is_told_from_an_added_one() {
        let live = json!({"ports": [{"name": "http", "port": 8080}, {"name": "debug", "port": 9}]});
        let item = json!({"f:name": {}, "f:port": {}});
        let others = json!({"f:ports": {r#"k:{"port":8080}"#: item, r#"k:{"port":9}"#: item}});
        let merge = merge(live, json!({}), others, json!({"ports": [{"name": "http", "port": 80}]}));
        assert_eq!(shown(&merge.extras), ["spec.ports[port=8080]", "spec.ports[port=9]"]);
        assert_eq!(shown(&merge.edited_keys), ["spec.ports[port=8080]"]);
    }

    #[test]
    fn a_container_with_the_image_of_a_missing_one_is_that_one_renamed() {
        let live = json!({"containers": [{"name": "old", "image": "host:5000/web:1"}, {"name": "proxy", "image": "host:5000/proxy"}]});
        let item = json!({"f:name": {}, "f:image": {}});
        let others = json!({"f:containers": {r#"k:{"name":"old"}"#: item, r#"k:{"name":"proxy"}"#: item}});
        let wanted = json!({"containers": [{"name": "new", "image": "host:5000/web:2", "tty": true}]});
        assert_eq!(shown(&merge(live, json!({}), others, wanted).edited_keys), ["spec.containers[name=old]"]);
    }

    #[test]
    fn a_block_that_git_removes_takes_additions_along_unless_another_tool_has_applied_it_too() {
        let blocks = |others| {
            let (live, ours) = (json!({"probe": {"path": "/", "timeout": 5}}), json!({"f:probe": {"f:path": {}}}));
            shown(&merge(live, ours, json!({"f:probe": others}), json!({})).removed_blocks)
        };
        assert_eq!(blocks(json!({"f:timeout": {}})), ["spec.probe"]);
        assert_eq!(blocks(json!({"f:timeout": {}, "f:path": {}})), [""; 0]);
    }

    #[test]
    fn a_patch_removes_and_changes_only_what_differs() {
        let (from, to) = (json!({"a": {"b": 1, "c": 1}, "d": [1], "e": 1}), json!({"a": {"b": 1}, "d": [2], "e": 1}));
        assert_eq!(merge_patch(&from, &to), json!({"a": {"c": null}, "d": [2]}));
    }
}
