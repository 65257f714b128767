//! An object that is being made.

use ksync_api::{GROUP, keys};
use ksync_manifest::{Object, pointer_step};
use ksync_plan::{is_hands_off_marker, is_keep_marker};
use serde_json::{Value, json};

use crate::input::Input;

/// With one of these on it, the old tool could take the new object for its own, and prune it.
const TOOL_MARKS: [&str; 5] =
    ["argoproj.io/", "fluxcd.io/", "helm.sh/", "kubectl.kubernetes.io/", "app.kubernetes.io/instance"];

pub(crate) struct Draft(pub(crate) Object);

/// Sets the field at a path with dots, unless the value is null, false or empty.
pub(crate) fn put(target: &mut Value, path: &str, value: impl Into<Value>) {
    let value = value.into();
    if !is_blank(&value) {
        let mut object = Object::new(target.take());
        object.set(&Vec::from_iter(path.split('.')), value);
        *target = object.into_value();
    }
}

pub(crate) fn is_blank(value: &Value) -> bool {
    [json!(null), json!(false), json!(""), json!([]), json!({})].contains(value)
}

/// A map of those of the fields that [`put`] would set.
pub(crate) fn compact<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let mut map = json!({});
    fields.into_iter().for_each(|(path, value)| put(&mut map, path, value));
    map
}

impl Draft {
    /// As [`put`], below the spec.
    pub(crate) fn set(&mut self, path: &str, value: impl Into<Value>) {
        put(&mut self.0.value_mut()["spec"], path, value);
    }

    pub(crate) fn name(&self) -> &str {
        self.0.name()
    }

    /// Empty if it has none.
    pub(crate) fn namespace(&self) -> &str {
        self.0.namespace()
    }

    pub(crate) fn copy_metadata(&mut self, input: &Input) {
        for part in ["labels", "annotations"] {
            for (key, field) in input.root().get("metadata").get(part).entries() {
                let text = field.value.as_str().unwrap_or_default();
                if is_keep_marker(key, text) {
                    field.take();
                    self.0.set(&["metadata", "annotations", keys::PRUNE], "disabled");
                }
                // A parent with `force` has put it on all its objects.
                if key == keys::REPLACE {
                    field.take();
                }
                let is_reserved = TOOL_MARKS.iter().any(|mark| key.contains(mark)) || key.starts_with(GROUP);
                // The parent must hold back from the new object as it did from the old one.
                if (!is_reserved || is_hands_off_marker(key, text))
                    && let Some(value) = field.take_with(Value::as_str)
                {
                    self.0.set(&["metadata", part, key], value);
                }
            }
        }
    }
}

/// A patch that gives all objects, or those that `selector` selects by their annotations, these annotations.
/// A strategic merge would also drop their blank values. While Kustomize patches an object, that has annotations.
pub(crate) fn annotating(annotations: Value, selector: Option<&str>) -> Value {
    let add = |(key, value): (&String, _)| json!({"op": "add", "path": format!("/metadata/annotations/{}", pointer_step(key)), "value": value});
    let patch: Value = annotations.as_object().into_iter().flatten().map(add).collect();
    json!({"patch": patch.to_string(), "target": compact([("name", ".*".into()), ("annotationSelector", selector.into())])})
}
