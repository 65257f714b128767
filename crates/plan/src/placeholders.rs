//! Nulls and empty values in a manifest, and what injectors and managed clusters put in their place.

use ksync_manifest::{Object, pointer_step};
use serde_json::Value;

use crate::ownership::{FieldSet, controllers_fields};
use crate::path::{FieldPath, Segment};

/// A line break in base64. Old API servers refused an empty bundle, so many manifests still have this.
const EMPTY_BUNDLE: &str = "Cg==";
/// AKS adds an expression for each of these labels to the namespace selector of every webhook.
const PLATFORM_LABELS: [&str; 2] = ["control-plane", "kubernetes.azure.com/"];

/// To `kubectl apply`, a null means that the field is absent, or that one of the object's own annotations is empty.
///
/// In Helm values, a null removes a default, so those stay. So does a null that the live object already reflects.
pub(crate) fn drop_nulls(intent: &mut Object, live: Option<&Object>) {
    keep_secret_values(intent, live);
    let mut nulls = Vec::new();
    find(intent.value(), &mut String::new(), &|value| value.is_null(), &mut nulls);
    let ours = live.filter(|_| !nulls.is_empty()).map(|live| (live, FieldSet::ours(&[live])));
    for pointer in nulls {
        let is_reflected = ours.as_ref().is_some_and(|(live, ours)| {
            let path = FieldPath::at_pointer(&pointer, intent.value(), ours);
            path.get(live.value())
                .is_some_and(|value| value.is_null() || ((value == "" || value == "0") && ours.covers(&path)))
        });
        let Some((parent, name)) = pointer.rsplit_once('/').filter(|_| !is_reflected && !pointer.contains("/values/"))
        else {
            continue;
        };
        match intent.value_mut().pointer_mut(parent) {
            Some(Value::Object(entries)) if parent == "/metadata/annotations" => {
                entries.values_mut().filter(|value| value.is_null()).for_each(|value| *value = "".into());
            }
            Some(Value::Object(entries)) => entries.retain(|own, _| pointer_step(own) != name),
            _ => {}
        }
    }
}

/// A null in `stringData` leaves the live value as it is.
pub(crate) fn keep_secret_values(intent: &mut Object, live: Option<&Object>) {
    let nulls = if intent.is("", "Secret") { intent.remove(&["stringData"]) } else { None };
    let (Some(Value::Object(nulls)), Some(live)) = (nulls, live) else { return };
    let others = FieldSet::others(live);
    for (key, value) in nulls.keys().filter_map(|key| Some((key, live["data"].get(key)?))) {
        let path = FieldPath(["data", key].map(|name| Segment::Field(name.to_owned())).into());
        // To send another manager's value would undo a change that it makes in the meantime.
        if others.covers(&path) {
            intent.remove(&["data", key]);
        } else {
            intent.set(&["data", key], value.clone());
        }
    }
}

/// The pointers of the empty values in `intent` that a controller has filled in.
pub(crate) fn filled(intent: &Object, live: &Object) -> Vec<String> {
    let is_empty = |value: &Value| match value {
        Value::String(text) => text.is_empty() || text == EMPTY_BUNDLE,
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    };
    let mut empty = Vec::new();
    find(intent.value(), &mut String::new(), &is_empty, &mut empty);
    if empty.is_empty() {
        return empty;
    }
    let (everyones, others, controllers) =
        (FieldSet::everyones(live), FieldSet::others(live), controllers_fields(live));
    empty.retain(|pointer| {
        let path = FieldPath::at_pointer(pointer, intent.value(), &everyones);
        // Nobody wants a bundle emptied, whoever has put it there.
        let fillers = if pointer.ends_with("/caBundle") { &others } else { &controllers };
        // A map or a list with an owner for each entry is merged, so an empty one removes nothing.
        let is_merged = fillers.at(&path).is_some_and(|set| !set.is_leaf());
        path.get(live.value()).is_some_and(|value| !is_empty(value)) && fillers.covers(&path) && !is_merged
    });
    empty
}

fn find(value: &Value, pointer: &mut String, is_meant: &impl Fn(&Value) -> bool, found: &mut Vec<String>) {
    let length = pointer.len();
    let mut visit = |step: &str, child: &Value| {
        pointer.extend(["/", step]);
        find(child, pointer, is_meant, found);
        pointer.truncate(length);
    };
    match value {
        _ if is_meant(value) => found.push(pointer.clone()),
        Value::Object(entries) => entries.iter().for_each(|(name, entry)| visit(&pointer_step(name), entry)),
        Value::Array(items) => items.iter().zip(0..).for_each(|(item, at)| visit(&usize::to_string(&at), item)),
        _ => {}
    }
}

/// Adds to each webhook the expressions that a managed cluster has added to it. Says whether there are any.
pub(crate) fn keep_platform_selectors(intent: &mut Object, live: &Object) -> bool {
    if intent.group() != "admissionregistration.k8s.io" {
        return false;
    }
    let (others, mut has_any) = (FieldSet::others(live), false);
    for index in 0..intent.items("/webhooks").len() {
        let pointer = format!("/webhooks/{index}/namespaceSelector");
        let path = FieldPath::at_pointer(&pointer, intent.value(), &others);
        let selector = path.get(live.value()).unwrap_or(&Value::Null);
        let mut wanted = intent.items(&format!("{pointer}/matchExpressions")).to_vec();
        let is_platforms = |expression: &&Value| {
            PLATFORM_LABELS.iter().any(|label| expression["key"].as_str().is_some_and(|key| key.starts_with(label)))
        };
        let added = selector["matchExpressions"].as_array().into_iter().flatten().filter(is_platforms);
        let added: Vec<_> = added.filter(|expression| !wanted.contains(expression)).cloned().collect();
        let webhook = &mut intent.value_mut()["webhooks"][index];
        let is_map = |value: &Value| value.is_object() || value.is_null();
        if !added.is_empty() && others.covers(&path) && webhook.is_object() && is_map(&webhook["namespaceSelector"]) {
            wanted.extend(added);
            (webhook["namespaceSelector"]["matchExpressions"], has_any) = (wanted.into(), true);
        }
    }
    has_any
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn live(data: Value, manager: &str) -> Object {
        let operation = if manager == "kuvryn-sync" { "Apply" } else { "Update" };
        let entry = json!({"manager": manager, "operation": operation, "fieldsV1": {"f:data": {"f:a/b": {}}}});
        Object::new(json!({"metadata": {"managedFields": [entry]}, "data": data}))
    }

    #[test]
    fn a_null_is_dropped_unless_it_is_a_helm_value_or_is_deployed_as_it_is() {
        let without_nulls = |live: Option<Object>| {
            let mut intent = Object::new(json!({"data": {"a/b": null}, "list": [{"c": null}], "values": {"d": null}}));
            drop_nulls(&mut intent, live.as_ref());
            intent.into_value()
        };
        assert_eq!(without_nulls(None), json!({"data": {}, "list": [{}], "values": {"d": null}}));
        assert_eq!(without_nulls(Some(live(json!({"a/b": ""}), "kuvryn-sync")))["data"], json!({"a/b": null}));
        assert_eq!(without_nulls(Some(live(json!({"a/b": "x"}), "kuvryn-sync")))["data"], json!({}));
    }

    #[test]
    fn a_null_in_string_data_keeps_the_live_value() {
        let sent = |live: Option<Object>| {
            let mut intent = Object::new(json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"a/b": null}}));
            crate::normalize::fold_string_data(&mut intent).unwrap();
            drop_nulls(&mut intent, live.as_ref());
            assert_eq!(intent.value().get("stringData"), None);
            intent["data"].clone()
        };
        assert_eq!([sent(None), sent(Some(live(json!({}), "kuvryn-sync")))], [Value::Null, Value::Null]);
        assert_eq!(sent(Some(live(json!({"a/b": "eA=="}), "kuvryn-sync"))), json!({"a/b": "eA=="}));
        assert_eq!(sent(Some(live(json!({"a/b": "eA=="}), "kubectl-edit"))), Value::Null);
    }

    #[test]
    fn an_empty_value_yields_to_a_controller_and_not_to_a_person_or_to_an_earlier_commit() {
        let held = |manager| filled(&Object::new(json!({"data": {"a/b": ""}})), &live(json!({"a/b": "x"}), manager));
        assert_eq!(held("injector"), ["/data/a~1b"]);
        assert!(held("kubectl-edit").is_empty() && held("kuvryn-sync").is_empty());
    }
}
