//! Distinguishes manifests from other YAML, and checks that each names an object.

use serde_json::Value;

use crate::{Document, Manifest, Object, Origin, ReadError};

/// The API groups of tools whose settings look like objects.
const TOOL_GROUPS: [&str; 5] = ["kustomize.config.k8s.io", "skaffold", "kind.x-k8s.io", "backstage.io", "k3d.io"];
/// Where objects keep their content.
const BODY_FIELDS: [&str; 9] =
    ["spec", "data", "stringData", "binaryData", "rules", "aggregationRule", "subjects", "roleRef", "webhooks"];
/// No real kind or apiVersion is longer, and copies of a huge one would take memory that no budget has counted.
const MAX_TYPE_NAME: usize = 320;

/// Whether a document is clearly something else, such as a values file or a workflow.
///
/// This is false for a broken manifest, because skipping it would prune its object.
pub fn is_clearly_not_a_manifest(document: &Document) -> bool {
    match &document.value {
        Value::Array(items) => !items.iter().any(resembles_manifest),
        value @ Value::Object(_) => !resembles_manifest(value),
        _ => false,
    }
}

fn resembles_manifest(value: &Value) -> bool {
    let Some(fields) = value.as_object() else { return false };
    let has = |wanted: &str| fields.keys().any(|key| key.trim().eq_ignore_ascii_case(wanted));
    let has_body = BODY_FIELDS.into_iter().any(has);
    match value["apiVersion"].as_str() {
        Some(version) if TOOL_GROUPS.contains(&crate::id::group_of(version)) => false,
        _ if value["items"].as_array().is_some_and(|items| items.iter().any(resembles_manifest)) => true,
        // Chart.yaml, and Grafana's provisioning files, have an apiVersion of their own.
        _ if has("apiVersion") => {
            has("kind") || has("metadata") || has_body || !(has("version") || value["apiVersion"].is_number())
        }
        _ if has("kind") => has("metadata") || has_body || fields.len() == 1,
        _ => value["metadata"]["name"].is_string() && (has_body || fields.len() == 1),
    }
}

/// The object that a document describes, or the items of a `List`.
pub fn manifests_of(path: &str, document: Document) -> Result<Vec<Manifest>, ReadError> {
    Ok(manifests_with_pointers(path, document)?.into_iter().map(|(manifest, _)| manifest).collect())
}

/// Like [`manifests_of`], with the JSON pointer of each object in the document.
pub fn manifests_with_pointers(path: &str, mut document: Document) -> Result<Vec<(Manifest, String)>, ReadError> {
    let mut pointers = Vec::new();
    find_objects(&mut document.value, String::new(), &mut pointers)
        .map_err(|(pointer, message)| ReadError::new(path, document.line_of(&pointer), message))?;
    let lines: Vec<_> = pointers.iter().map(|pointer| document.line_of(pointer)).collect();
    let manifests = pointers.into_iter().zip(lines).filter_map(|(pointer, line)| {
        let object = Object::new(document.value.pointer_mut(&pointer)?.take());
        Some((Manifest { object, origin: Origin { path: path.to_owned(), line: Some(line) } }, pointer))
    });
    Ok(manifests.collect())
}

/// Stops at the first problem, so that a list of junk is not filled with kinds first.
fn find_objects(value: &mut Value, pointer: String, found: &mut Vec<String>) -> Result<(), (String, String)> {
    let item_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let api_version = value["apiVersion"].clone();
    let is_short = |text: Option<&str>| text.is_some_and(|text| text.len() <= MAX_TYPE_NAME);
    let can_copy_type = is_short(item_kind.as_deref()) && is_short(api_version.as_str());
    match (item_kind.filter(|_| api_version.is_string()), value.get_mut("items")) {
        (Some(item_kind), Some(Value::Array(items))) => {
            for (index, item) in items.iter_mut().enumerate() {
                // The items of a typed list, such as a RoleList, may leave their kind out.
                if can_copy_type && item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
                    item["kind"] = item_kind.as_str().into();
                    item["apiVersion"] = api_version.clone();
                }
                find_objects(item, format!("{pointer}/items/{index}"), found)?;
            }
        }
        (Some(_), Some(Value::Null)) => {}
        _ => match first_problem(value) {
            Some((field, message)) => return Err((format!("{pointer}{field}"), message)),
            None => found.push(pointer),
        },
    }
    Ok(())
}

/// The pointer of the first field that makes `value` an invalid object, and the message for it.
fn first_problem(value: &Value) -> Option<(String, String)> {
    if !value.is_object() {
        let advice = "Start each object with apiVersion and kind, and separate objects with ---";
        return Some((String::new(), format!("this is not a Kubernetes object. {advice}")));
    }
    let generated = value["metadata"]["name"].is_null() && !value["metadata"]["generateName"].is_null();
    let name = if generated { "/metadata/generateName" } else { "/metadata/name" };
    for (pointer, required) in [("/apiVersion", true), ("/kind", true), (name, true), ("/metadata/namespace", false)] {
        let field = pointer[1..].replace('/', ".");
        let message = match value.pointer(pointer).filter(|found| !found.is_null() && *found != "") {
            None if required => format!("the object has no {field}. Add it, or check its spelling and indentation"),
            None | Some(Value::String(_)) => continue,
            Some(_) => format!("{field} is not text. Put it in quotes"),
        };
        return Some((pointer.to_owned(), message));
    }
    ["labels", "annotations"].into_iter().find_map(|field| {
        let entries = match &value["metadata"][field] {
            Value::Null => return None,
            Value::Object(entries) => entries,
            _ => {
                return Some((
                    format!("/metadata/{field}"),
                    format!("metadata.{field} is not a map. Write key: value"),
                ));
            }
        };
        let (key, _) = entries.iter().find(|(_, entry)| !entry.is_string() && !entry.is_null())?;
        let message = format!("{key:?} in metadata.{field} is not text. Put its value in quotes");
        Some((format!("/metadata/{field}/{}", pointer_step(key)), message))
    })
}

/// A key as one segment of a JSON pointer.
pub fn pointer_step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
