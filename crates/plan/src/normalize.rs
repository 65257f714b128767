//! Turns one manifest into what the API server takes in an apply.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_manifest::{GroupKind, Object};
use serde_json::Value;

/// What `kubectl get -o yaml` leaves in a manifest, and the server would refuse or misread.
const SERVER_METADATA: [&str; 7] =
    ["resourceVersion", "uid", "creationTimestamp", "deletionTimestamp", "generation", "managedFields", "selfLink"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) fn defined_scope(object: &Object) -> Option<(GroupKind, bool)> {
    let spec = object.is("apiextensions.k8s.io", "CustomResourceDefinition").then(|| &object["spec"])?;
    Some((GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?), spec["scope"] != "Cluster"))
}

/// Gives the object its name and namespace. `namespace` is `None` for a cluster-scoped kind.
pub(crate) fn place(object: &mut Object, namespace: Option<&str>, is_hook: bool) -> Result<(), String> {
    match namespace {
        Some(namespace) if object.namespace().is_empty() => object.set(&["metadata", "namespace"], namespace),
        Some(_) => {}
        None => drop(object.remove(&["metadata", "namespace"])),
    }
    if object.name().is_empty() {
        let prefix = object.remove(&["metadata", "generateName"]).filter(|_| is_hook);
        let prefix =
            prefix.as_ref().and_then(Value::as_str).ok_or("set metadata.name; only a hook may use generateName")?;
        object.set(&["metadata", "name"], prefix.trim_end_matches(['-', '.']));
    }
    Ok(())
}

pub(crate) fn tidy(object: &mut Object) {
    for field in SERVER_METADATA {
        object.remove(&["metadata", field]);
    }
    object.remove(&["metadata", "annotations", LAST_APPLIED]);
    // Applying an empty value would claim a field that others fill.
    let is_empty =
        |value: &Value| value.is_null() || *value == serde_json::json!({}) || *value == serde_json::json!([]);
    if is_empty(&object["metadata"]["annotations"]) {
        object.remove(&["metadata", "annotations"]);
    }
    if object.is("rbac.authorization.k8s.io", "ClusterRole") && !object["aggregationRule"].is_null() {
        object.remove(&["rules"]);
    }
}

/// The server forgets which keys came from `stringData`, so one that git drops from there would stay for good.
/// Only a null stays there, because what it means depends on the live object.
pub(crate) fn fold_string_data(object: &mut Object) -> Result<(), String> {
    if !object.is("", "Secret") {
        return Ok(());
    }
    let entries = match object.remove(&["stringData"]) {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::Object(entries)) => entries,
        Some(_) => return Err("stringData must map keys to strings".to_owned()),
    };
    for (key, value) in entries {
        match value {
            Value::String(text) => object.set(&["data", &key], BASE64.encode(text)),
            Value::Null if object["data"][&key].is_null() => object.set(&["stringData", &key], Value::Null),
            Value::Null => {}
            _ => return Err(format!("stringData.{key} is not a string; put its value in quotes")),
        }
    }
    Ok(())
}

pub(crate) fn folded_pointer(object: &Object, pointer: &str) -> String {
    match pointer.strip_prefix("/stringData").filter(|_| object.is("", "Secret")) {
        Some(rest) => format!("/data{rest}"),
        None => pointer.to_owned(),
    }
}

pub(crate) fn folded_sample(object: &Object, (pointer, text): (&String, &String)) -> (String, String) {
    let folded = folded_pointer(object, pointer);
    let text = if folded == *pointer { text.clone() } else { BASE64.encode(text) };
    (folded, text)
}

/// Helm sends a null as it is, and in a map of strings the server stores that as an empty one.
pub(crate) fn fill_null_strings(object: &mut Object) {
    const MAPS: [&str; 5] = [
        "/data",
        "/metadata/labels",
        "/metadata/annotations",
        "/spec/template/metadata/labels",
        "/spec/template/metadata/annotations",
    ];
    let nulls = object["stringData"].as_object().filter(|_| object.is("", "Secret")).cloned();
    nulls.iter().flat_map(|nulls| nulls.keys()).for_each(|key| object.set(&["data", key], ""));
    for pointer in
        MAPS.into_iter().filter(|pointer| *pointer != "/data" || object.group().is_empty()).collect::<Vec<_>>()
    {
        let has_null = |map: &Value| map.as_object().is_some_and(|entries| entries.values().any(Value::is_null));
        if object.value().pointer(pointer).is_some_and(has_null)
            && let Some(Value::Object(entries)) = object.value_mut().pointer_mut(pointer)
        {
            entries.values_mut().filter(|value| value.is_null()).for_each(|value| *value = "".into());
        }
    }
}
