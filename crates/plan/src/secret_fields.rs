//! The fields whose values are never shown, whatever they hold.
//!
//! A path is a JSON pointer that names a list item as `name=NAME`, or as `*`. Positions would not do, because they
//! differ between two Revisions and the live object.

use std::collections::BTreeSet;

use ksync_api::SecretFieldsOf;
use ksync_manifest::{Object, ObjectId, pointer_step};
use serde_json::Value;

use crate::desired::Desired;
use crate::path::{FieldPath, Segment};

/// Beyond this, a Revision stores that everything is secret.
const MOST_STORED_BYTES: usize = 32 * 1024;
const ANY_ITEM: &str = "*";

/// The paths for `pointers`, which lead into `object`.
pub(crate) fn paths_of<'a>(object: &Object, pointers: impl Iterator<Item = &'a String>) -> Vec<String> {
    let pointers: BTreeSet<&str> = pointers.map(String::as_str).collect();
    let path_of = |pointer: &&str| {
        let (mut path, mut walked) = (String::new(), String::new());
        for step in pointer.split('/').skip(1) {
            let is_item = object.value().pointer(&walked).is_some_and(Value::is_array);
            walked = format!("{walked}/{step}");
            let name = format!("{walked}/name");
            match object.value().pointer(&name).and_then(Value::as_str) {
                _ if !is_item => path = format!("{path}/{step}"),
                // An item's name would be a part of the path.
                _ if pointers.contains(&*name) || walked == *pointer => return path,
                Some(name) => path = format!("{path}/{}", item_step(name)),
                None => path = format!("{path}/{ANY_ITEM}"),
            }
        }
        path
    };
    // A Secret's data is hidden in any case.
    let is_data = |path: &String| object.is("", "Secret") && path.split('/').nth(1) == Some("data");
    let paths: BTreeSet<_> = pointers.iter().map(path_of).filter(|path| !is_data(path)).collect();
    paths.into_iter().collect()
}

fn item_step(name: &str) -> String {
    format!("name={}", pointer_step(name))
}

impl Desired {
    /// As a Revision stores them.
    pub fn secret_fields(&self) -> Vec<SecretFieldsOf> {
        let objects = self.objects.iter().filter(|desired| !desired.secret_fields.is_empty());
        let all: Vec<_> = objects
            .map(|one| SecretFieldsOf { resource: Some(one.object.reference()), paths: one.secret_fields.clone() })
            .collect();
        if serde_json::to_vec(&all).is_ok_and(|json| json.len() <= MOST_STORED_BYTES) {
            return all;
        }
        vec![SecretFieldsOf { resource: None, paths: vec![String::new()] }]
    }
}

pub fn paths_for<'a>(stored: &'a [SecretFieldsOf], id: &'a ObjectId) -> impl Iterator<Item = &'a String> {
    let applies = move |one: &&SecretFieldsOf| one.resource.as_ref().is_none_or(|own| ObjectId::from(own) == *id);
    stored.iter().filter(applies).flat_map(|one| &one.paths)
}

/// If `field` lies in a secret field or holds one: how many of its segments may be shown.
pub(crate) fn overlap(paths: &[String], field: &FieldPath) -> Option<usize> {
    let matches = |(step, segment): (&str, &Segment)| match segment {
        Segment::Field(name) => step == pointer_step(name),
        Segment::Keyed(keys) if step != ANY_ITEM => keys
            .get("name")
            .and_then(|json| serde_json::from_str::<String>(json).ok())
            .is_none_or(|name| step == item_step(&name)),
        _ => true,
    };
    let overlapping = paths.iter().filter(|path| path.split('/').skip(1).zip(&field.0).all(matches));
    // What is secret in a whole object is its values. Its top-level fields are those of its kind.
    overlapping.map(|path| path.matches('/').count().clamp(1, field.0.len().max(1))).min()
}

/// Calls `visit` for each value in `value` that the path leads to.
pub fn visit_secret_field(value: &mut Value, path: &str, visit: &mut dyn FnMut(&mut Value)) {
    let Some(rest) = path.strip_prefix('/') else { return visit(value) };
    let (step, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let inner: Vec<_> = match value {
        Value::Object(entries) => {
            entries.iter_mut().filter(|(name, _)| step == pointer_step(name)).map(|(_, entry)| entry).collect()
        }
        Value::Array(items) => {
            let is_meant =
                |item: &Value| step == ANY_ITEM || item["name"].as_str().is_none_or(|name| step == item_step(name));
            items.iter_mut().filter(|item| is_meant(item)).collect()
        }
        _ => Vec::new(),
    };
    inner.into_iter().for_each(|inner| visit_secret_field(inner, rest, visit));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(pointers: &[&str]) -> Vec<String> {
        let object =
            Object::new(json!({"env": [{"name": "a/b", "value": "1"}], "args": ["x"], "rules": [{"to": "y"}]}));
        paths_of(&object, pointers.iter().map(|pointer| (*pointer).to_owned()).collect::<Vec<_>>().iter())
    }

    #[test]
    fn a_path_names_an_item_unless_that_name_is_secret_too() {
        assert_eq!(
            paths(&["/env/0/value", "/args/0", "/rules/0/to"]),
            ["/args", "/env/name=a~1b/value", "/rules/*/to"]
        );
        assert_eq!(paths(&["/env/0/value", "/env/0/name"]), ["/env"]);
    }

    #[test]
    fn a_field_is_hidden_wherever_its_item_stands_and_keys_inside_it_are_not_shown() {
        let field = |name: &str| Segment::Field(name.to_owned());
        let item = |name: &str| Segment::Keyed([("name".to_owned(), json!(name).to_string())].into());
        let shown = |pointer, segments: &[Segment]| overlap(&paths(&[pointer]), &FieldPath(segments.to_vec()));
        assert_eq!(shown("/env/0/value", &[field("env"), item("a/b"), field("value")]), Some(3));
        assert_eq!(shown("/env/0/value", &[field("env"), Segment::Index(7), field("value")]), Some(3));
        assert_eq!(shown("/env/0/value", &[field("env")]), Some(1));
        assert_eq!(shown("/env/0/value", &[field("env"), item("other"), field("value")]), None);
        assert_eq!(shown("/env/0/name", &[field("env"), item("hunter2"), field("value")]), Some(1));
        assert_eq!(shown("", &[field("data"), field("key")]), Some(1));
    }

    #[test]
    fn a_path_leads_to_its_value_in_a_live_object() {
        let mut live = json!({"env": [{"name": "first", "value": "1"}, {"name": "a/b", "value": "2"}]});
        visit_secret_field(&mut live, &paths(&["/env/0/value"])[0], &mut |value| *value = Value::Null);
        assert_eq!(live["env"], json!([{"name": "first", "value": "1"}, {"name": "a/b", "value": null}]));
    }
}
