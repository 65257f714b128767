//! A change of `managedFields` alone, after which an apply can succeed.
//!
//! An apply removes the fields that only ksync owns and that the manifest lacks. So to remove any other, ksync first
//! makes it its own. Apart from `new_values`, no value changes until the apply, so a restart in between does no harm.

use ksync_api::keys::FIELD_MANAGER;
use ksync_manifest::Object;
use serde_json::{Map, Value, json};

use crate::ownership::{entries, is_ours};
use crate::path::{FieldPath, Segment};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reclaim {
    /// The fields that the apply is to remove.
    pub(crate) paths: Vec<FieldPath>,
    /// Whether to give every entry the object's API version, because the server cannot convert between them.
    pub(crate) updates_versions: bool,
    /// A merge patch that must come first, because the live values have types that the CRD no longer allows.
    pub new_values: Option<Value>,
}

impl Reclaim {
    pub fn managed_fields(&self, live: &Object) -> Value {
        let mut all: Vec<Value> = Vec::new();
        for mut entry in entries(live).iter().cloned() {
            if self.updates_versions {
                entry["apiVersion"] = live.api_version().into();
            }
            self.paths.iter().for_each(|path| remove(&mut entry["fieldsV1"], &path.0));
            let is_same = |other: &&mut Value| {
                ["manager", "operation", "subresource", "apiVersion"].iter().all(|key| other[key] == entry[key])
            };
            match all.iter_mut().find(is_same) {
                Some(same) => unite(&mut same["fieldsV1"], &entry["fieldsV1"]),
                None => all.push(entry),
            }
        }
        if !all.iter().any(is_ours) {
            let (version, fields) = (live.api_version(), json!({}));
            all.push(json!({"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": version, "fieldsType": "FieldsV1", "fieldsV1": fields}));
        }
        for (ours, path) in all.iter_mut().filter(|entry| is_ours(entry)).map(|ours| (ours, &self.paths)) {
            path.iter().for_each(|path| insert(&mut ours["fieldsV1"], &path.0));
        }
        all.into()
    }
}

fn key_of(fields: &Map<String, Value>, segment: &Segment) -> Option<String> {
    fields.keys().find(|key| Segment::from_fields_v1(key).as_ref() == Some(segment)).cloned()
}

/// A parent that is left empty goes too, since it would count as owned.
fn remove(fields: &mut Value, path: &[Segment]) {
    let (Some(fields), Some((first, rest))) = (fields.as_object_mut(), path.split_first()) else { return };
    let Some(key) = key_of(fields, first) else { return };
    let is_empty = |value: &Value| value.as_object().is_none_or(Map::is_empty);
    let had_children = !is_empty(&fields[&key]);
    remove(&mut fields[&key], rest);
    if rest.is_empty() || (had_children && is_empty(&fields[&key])) {
        fields.remove(&key);
    }
}

fn insert(fields: &mut Value, path: &[Segment]) {
    let (Some(fields), Some((first, rest))) = (fields.as_object_mut(), path.split_first()) else { return };
    let key = key_of(fields, first).unwrap_or_else(|| first.to_fields_v1());
    insert(fields.entry(key).or_insert_with(|| json!({})), rest);
}

fn unite(fields: &mut Value, more: &Value) {
    let Some(fields) = fields.as_object_mut() else { return };
    for (key, children) in more.as_object().into_iter().flatten() {
        unite(fields.entry(key).or_insert_with(|| json!({})), children);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, version: &str, fields: Value) -> Value {
        let operation = if manager == FIELD_MANAGER { "Apply" } else { "Update" };
        json!({"manager": manager, "operation": operation, "apiVersion": version, "fieldsV1": fields})
    }

    #[test]
    fn a_field_moves_to_ksync_and_entries_of_old_versions_become_one() {
        let item = json!({"f:ports": {r#"k:{"port":1}"#: {".": {}, "f:port": {}}}});
        let before =
            [entry(FIELD_MANAGER, "v1", json!({})), entry("edit", "v1", item), entry("edit", "v2", json!({"f:a": {}}))];
        let live = Object::new(json!({"apiVersion": "v2", "metadata": {"managedFields": before}}));
        let path =
            FieldPath(vec![Segment::Field("ports".into()), Segment::Keyed([("port".into(), "1".into())].into())]);
        let after = Reclaim { paths: vec![path], updates_versions: true, new_values: None }.managed_fields(&live);
        let ours = entry(FIELD_MANAGER, "v2", json!({"f:ports": {r#"k:{"port":1}"#: {}}}));
        assert_eq!(after, json!([ours, entry("edit", "v2", json!({"f:a": {}}))]));
    }
}
