//! The typos in a custom resource that its CRD shows without the API server: unknown fields and wrong types.

use ksync_manifest::Object;
use serde_json::Value;

pub(super) fn violation(definition: &Object, object: &Object) -> Option<String> {
    let spec = &definition["spec"];
    if spec["group"] != object.group() || spec["names"]["kind"] != object.kind() {
        return None;
    }
    let wanted = object.api_version().rsplit('/').next().unwrap_or_default();
    let Some(version) = definition.items("/spec/versions").iter().find(|version| version["name"] == wanted) else {
        return Some(format!("{definition} has no version {wanted}. Correct apiVersion"));
    };
    let mut own = object.clone();
    ["apiVersion", "kind", "metadata", "status"].into_iter().for_each(|name| drop(own.remove(&[name])));
    let problem = check(&version["schema"]["openAPIV3Schema"], own.value(), "")?;
    Some(format!("{problem}, according to {definition}. Correct it"))
}

fn check(schema: &Value, value: &Value, path: &str) -> Option<String> {
    let fits = match schema["type"].as_str() {
        _ if value.is_null() || schema["x-kubernetes-embedded-resource"] == true => return None,
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("boolean") => value.is_boolean(),
        Some("integer" | "number") => value.is_number(),
        _ => return None,
    };
    if !fits {
        return Some(format!("{path} must be of type {}", schema["type"].as_str()?));
    }
    let takes_any = schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
    let in_items = value.as_array().into_iter().flatten().zip(0..);
    let in_entries =
        value.as_object().into_iter().flatten().filter(|(_, entry)| !entry.is_null()).find_map(|(name, entry)| {
            let path = format!("{path}.{name}");
            match [&schema["properties"][name], &schema["additionalProperties"]].into_iter().find(|own| own.is_object())
            {
                Some(own) => check(own, entry, &path),
                None => (!takes_any).then(|| format!("{path} is no field of this kind")),
            }
        });
    in_entries
        .or_else(|| in_items.into_iter().find_map(|(item, at)| check(&schema["items"], item, &format!("{path}[{at}]"))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_field_and_a_wrong_type_are_found() {
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let properties = json!({"sizes": {"type": "array", "items": {"type": "integer"}}, "open": open});
        let problem = |value| check(&json!({"type": "object", "properties": properties}), &value, ".spec");
        assert_eq!(problem(json!({"sizes": [1], "open": {"any": 1}, "gone": null})), None);
        assert_eq!(problem(json!({"sizes": [1, "2"]})).unwrap(), ".spec.sizes[1] must be of type integer");
        assert_eq!(problem(json!({"size": 1})).unwrap(), ".spec.size is no field of this kind");
    }
}
