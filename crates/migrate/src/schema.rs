//! Checks a new object against the schema of its kind.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use ksync_manifest::Object;
use regex::Regex;
use serde_json::{Value, json};

static SCHEMAS: LazyLock<HashMap<String, Value>> = LazyLock::new(|| {
    let definitions = ksync_api::definitions().into_iter();
    definitions
        .map(|one| {
            (one.spec.names.kind, json!(one.spec.versions[0].schema)["openAPIV3Schema"]["properties"]["spec"].take())
        })
        .collect()
});

/// The first field that the API server would refuse, and why. The rules in CEL are not checked.
pub(crate) fn violation(object: &Object) -> Option<String> {
    check(&object["spec"], SCHEMAS.get(object.kind())?, "spec")
}

fn check(value: &Value, schema: &Value, path: &str) -> Option<String> {
    let size = match value {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        Value::Object(entries) => entries.len(),
        _ => 0,
    };
    let bound = |keys: [&str; 3]| keys.iter().find_map(|key| usize::try_from(schema[key].as_u64()?).ok());
    let is_within = |key, fits: fn(f64, f64) -> bool| {
        schema[key].as_f64().zip(value.as_f64()).is_none_or(|(own, limit)| fits(limit, own))
    };
    if let Some(most) = bound(["maxLength", "maxItems", "maxProperties"]).filter(|most| size > *most) {
        return Some(format!("{path} would be longer than {most}"));
    }
    let missing =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).find(|key| value[key].is_null());
    if let Some(key) = missing {
        return Some(format!("{path}.{key} would be missing"));
    }
    let is_valid = bound(["minLength", "minItems", "minProperties"]).is_none_or(|least| size >= least)
        && is_within("minimum", |number, least| number >= least)
        && is_within("maximum", |number, most| number <= most)
        && schema["enum"].as_array().is_none_or(|all| all.contains(value))
        && schema["pattern"].as_str().zip(value.as_str()).is_none_or(|(pattern, text)| matches(pattern, text));
    match value {
        _ if !is_valid => Some(format!("{path} would not be valid")),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(at, item)| check(item, schema.get("items")?, &format!("{path}[{at}]")))
        }
        Value::Object(entries) => entries.iter().find_map(|(key, entry)| {
            check(
                entry,
                schema["properties"].get(key).or(schema.get("additionalProperties"))?,
                &format!("{path}.{key}"),
            )
        }),
        _ => None,
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    static COMPILED: LazyLock<Mutex<HashMap<String, Option<Regex>>>> = LazyLock::new(Mutex::default);
    let Ok(mut compiled) = COMPILED.lock() else { return true };
    compiled
        .entry(pattern.to_owned())
        .or_insert_with(|| Regex::new(pattern).ok())
        .as_ref()
        .is_none_or(|regex| regex.is_match(text))
}
