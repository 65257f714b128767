//! The typos in a custom resource that its CRD shows without the API server: unknown fields, wrong types and values out of bounds.

use ksync_manifest::Object;
use serde_json::Value;

pub(super) fn violation(definition: &Object, object: &Object, live: Option<&Object>) -> Option<String> {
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
    let problem =
        check(&version["schema"]["openAPIV3Schema"], (own.value(), live.map_or(&Value::Null, Object::value)), "")?;
    Some(format!("{problem}, according to {definition}. Correct it"))
}

fn check(schema: &Value, (value, live): (&Value, &Value), path: &str) -> Option<String> {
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
    // The server lets a value stay that was stored before its rule.
    if let Some(rule) = broken_rule(schema, value).filter(|_| value != live) {
        return Some(format!("{path} must {rule}"));
    }
    let takes_any = schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
    let in_items = value.as_array().into_iter().flatten().zip(0usize..);
    let in_entries =
        value.as_object().into_iter().flatten().filter(|(_, entry)| !entry.is_null()).find_map(|(name, entry)| {
            let path = format!("{path}.{name}");
            match [&schema["properties"][name], &schema["additionalProperties"]].into_iter().find(|own| own.is_object())
            {
                Some(own) => check(own, (entry, &live[name]), &path),
                None => (!takes_any).then(|| format!("{path} is no field of this kind")),
            }
        });
    in_entries.or_else(|| {
        in_items.into_iter().find_map(|(item, at)| check(&schema["items"], (item, &live[at]), &format!("{path}[{at}]")))
    })
}

/// It never quotes the value, which may be secret.
fn broken_rule(schema: &Value, value: &Value) -> Option<String> {
    let allowed = schema["enum"].as_array().filter(|allowed| value.is_string() && !allowed.contains(value));
    let misses = |pattern: &&str| {
        value.as_str().is_some_and(|text| regex::Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text)))
    };
    let bound = |name: &str| value.as_f64().zip(schema[name].as_f64());
    if let Some(allowed) = allowed {
        Some(format!("be one of {}", allowed.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")))
    } else if let Some(pattern) = schema["pattern"].as_str().filter(misses) {
        Some(format!("match {pattern}"))
    } else if bound("minimum").is_some_and(|(number, least)| number < least) {
        Some(format!("be at least {}", schema["minimum"]))
    } else {
        bound("maximum").filter(|(number, most)| number > most).map(|_| format!("be at most {}", schema["maximum"]))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_field_and_a_wrong_type_are_found() {
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let properties = json!({"sizes": {"type": "array", "items": {"type": "integer"}}, "open": open});
        let problem =
            |value| check(&json!({"type": "object", "properties": properties}), (&value, &Value::Null), ".spec");
        assert_eq!(problem(json!({"sizes": [1], "open": {"any": 1}, "gone": null})), None);
        assert_eq!(problem(json!({"sizes": [1, "2"]})).unwrap(), ".spec.sizes[1] must be of type integer");
        assert_eq!(problem(json!({"size": 1})).unwrap(), ".spec.size is no field of this kind");
    }

    #[test]
    fn a_value_must_keep_to_its_rules_unless_it_is_stored_already() {
        for (schema, good, bad, rule) in [
            (json!({"type": "string", "enum": ["a", "b"]}), json!("b"), json!("c"), r#"be one of "a", "b""#),
            (json!({"type": "string", "pattern": "^[0-9]+s$"}), json!("5s"), json!("5"), "match ^[0-9]+s$"),
            (json!({"type": "integer", "minimum": 1}), json!(1), json!(0), "be at least 1"),
            (json!({"type": "integer", "maximum": 9}), json!(9), json!(10), "be at most 9"),
        ] {
            assert_eq!(check(&schema, (&bad, &good), ".a"), Some(format!(".a must {rule}")));
            assert_eq!([check(&schema, (&good, &bad), ".a"), check(&schema, (&bad, &bad), ".a")], [None, None]);
        }
    }
}
