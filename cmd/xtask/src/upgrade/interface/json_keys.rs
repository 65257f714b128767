//! The keys of JSON documents, and the types of their values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Loss;
use crate::upgrade::text;

/// By the document's name and the key's path, as in `ksync plan -o json .plan.digest`.
#[derive(Default)]
pub(super) struct Keys(BTreeMap<String, BTreeSet<&'static str>>);

impl Keys {
    pub(super) fn add(&mut self, name: &str, document: &Value) {
        self.0.entry(name.to_owned()).or_default();
        self.add_below(&format!("{name} "), document);
    }

    fn add_below(&mut self, path: &str, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_below(&format!("{path}[]"), item)),
            Value::Object(fields) => {
                // What is in metadata, or in a manifest of another kind, is Kubernetes' interface.
                let is_foreign = fields.contains_key("metadata")
                    && value["kind"] != "List"
                    && !text(&value["apiVersion"]).starts_with("sync.kuvryn.io/");
                for (key, value) in fields {
                    if is_foreign && !["apiVersion", "kind", "metadata"].contains(&&**key) {
                        continue;
                    }
                    let path = format!("{path}.{key}");
                    self.0.entry(path.clone()).or_default().extend(type_of(value));
                    if key != "metadata" {
                        self.add_below(&path, value);
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.keys().filter(|path| path.contains('.')).count()
    }

    /// Whether a key of this name is anywhere in a document whose name begins with `document`.
    pub(super) fn has(&self, document: &str, key: &str) -> bool {
        self.0.keys().any(|path| path.starts_with(document) && path.ends_with(&format!(".{key}")))
    }

    pub(super) fn losses(&self, now: &Self) -> Vec<Loss> {
        let loss = |(path, types): (&String, &BTreeSet<_>)| match now.0.get(path) {
            None => Some(Loss::new(path, "it is missing")),
            Some(found) if types.is_subset(found) => None,
            Some(found) => Some(Loss::new(path, format!("its type was {types:?}, and is {found:?}"))),
        };
        self.0.iter().filter_map(loss).collect()
    }
}

fn type_of(value: &Value) -> Option<&'static str> {
    match value {
        Value::Null => None,
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Array(_) => Some("array"),
        Value::Object(_) => Some("object"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_is_lost_when_it_is_missing_empty_or_of_another_type() {
        let keys = |document| {
            let mut keys = Keys::default();
            keys.add("plan", &document);
            keys
        };
        let before = keys(json!({"a": [{"b": 1, "c": 1}], "d": "x", "e": "x", "f": null}));
        let now = keys(json!({"a": [{"b": 2}], "d": 1, "e": null, "f": 1, "new": 1}));
        let lost: Vec<_> = before.losses(&now).into_iter().map(|loss| loss.name).collect();
        assert_eq!(lost, ["plan .a[].c", "plan .d", "plan .e"]);
    }
}
