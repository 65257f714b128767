//! The manual's page of every field, made from the schemas that `kubectl explain` reads.

use serde_json::Value;

const INTRODUCTION: &str = "# API reference\n\n\
    The kinds of `sync.kuvryn.io/v1alpha1`, as `kubectl explain` shows them. \
    [Concepts](../concepts/overview.md) says how they fit\n\
    together. `[]` marks the items of a list, and a required field is required only where its parent is present.\n";

/// `objects` are manifests, of which the CustomResourceDefinitions count.
pub(crate) fn page(objects: &[Value]) -> String {
    let mut page = INTRODUCTION.to_owned();
    let mut described = Vec::new();
    for definition in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
        let spec = &definition["spec"];
        let (kind, schema) = (text(&spec["names"]["kind"]), &spec["versions"][0]["schema"]["openAPIV3Schema"]);
        let scope = if spec["scope"] == "Cluster" { "Cluster-scoped" } else { "Namespaced" };
        page += &format!("\n## {kind}\n\n{} {scope}.\n", cell(text(&schema["description"])));
        for part in ["spec", "status"].into_iter().filter(|part| !schema["properties"][part].is_null()) {
            page += "\n| Field | Type | Meaning |\n| --- | --- | --- |\n";
            add_fields(&mut page, kind, part, &schema["properties"][part], &mut described);
        }
    }
    page
}

/// An object of several fields that has been described already, with its kind and path.
type Described<'a> = (&'a Value, &'a str, String);

fn add_fields<'a>(
    page: &mut String,
    kind: &'a str,
    parent: &str,
    schema: &'a Value,
    described: &mut Vec<Described<'a>>,
) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, suffix) = field.get("items").map_or((field, ""), |items| (items, "[]"));
        let (path, fields) = (format!("{parent}.{name}{suffix}"), &inner["properties"]);
        let required = if list(&schema["required"]).iter().any(|own| own == name) { ", required" } else { "" };
        *page += &format!("| `{path}` | {}{required} | {}", type_of(inner), cell(text(&field["description"])));
        match described.iter().find(|(earlier, ..)| *earlier == fields) {
            Some((_, kind, earlier)) => *page += &format!(" The same fields as the {kind}'s `{earlier}`. |\n"),
            None => {
                *page += " |\n";
                if fields.as_object().is_some_and(|fields| fields.len() > 1) {
                    described.push((fields, kind, path.clone()));
                }
                add_fields(page, kind, &path, inner, described);
            }
        }
    }
}

fn type_of(schema: &Value) -> String {
    let choices: Vec<_> = list(&schema["enum"]).iter().filter_map(Value::as_str).collect();
    let is_duration = text(&schema["x-kubernetes-validations"][0]["rule"]).contains("duration(self)");
    match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
        _ if !choices.is_empty() => format!("`{}`", choices.join("`, `")),
        _ if is_duration => "duration".to_owned(),
        _ if schema["format"] == "date-time" => "time".to_owned(),
        (Some(least), Some(most)) => format!("{least} to {most}"),
        _ => text(&schema["type"]).to_owned(),
    }
}

fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', r"\|").replace('*', r"\*").replace('<', "&lt;")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_field_has_a_row_and_a_repeated_object_is_described_once() {
        let pair = json!({"type": "object", "required": ["x"], "properties": {
            "x": {"type": "integer", "minimum": 1.0, "maximum": 9.0, "description": "One\nor | two."},
            "y": {"type": "string", "enum": ["on", "off", null]},
        }});
        let spec = json!({"properties": {"a": {"type": "array", "items": pair}, "b": pair}});
        let version = json!({"schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
        let names = json!({"kind": "Widget"});
        let page =
            page(&[json!({"kind": "CustomResourceDefinition", "spec": {"names": names, "versions": [version]}})]);
        let rows: Vec<_> = page.lines().filter(|line| line.starts_with("| `")).collect();
        let wanted = [
            "| `spec.a[]` | object |  |",
            r"| `spec.a[].x` | 1 to 9, required | One or \| two. |",
            "| `spec.a[].y` | `on`, `off` |  |",
            "| `spec.b` | object |  The same fields as the Widget's `spec.a[]`. |",
        ];
        assert_eq!(rows, wanted);
    }
}
