//! That no setting is dropped silently, shown by changing each one.

use ksync_manifest::{pointer_step, read_documents};
use serde_json::json;

use super::*;

fn list_of(text: &str) -> Value {
    let items: Vec<_> =
        read_documents("", text.as_bytes()).unwrap().into_iter().map(|document| document.value).collect();
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// The pointer of every value in every spec, with its path as notes write it.
fn fields(list: &Value) -> Vec<(usize, String, String)> {
    fn collect(value: &Value, at: usize, pointer: String, path: String, found: &mut Vec<(usize, String, String)>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            collect(inner, at, format!("{pointer}/{}", pointer_step(key)), format!("{path}.{key}"), found);
        }
        for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
            collect(inner, at, format!("{pointer}/{index}"), format!("{path}[{index}]"), found);
        }
        found.push((at, pointer, path));
    }
    let mut found = Vec::new();
    for (at, item) in list["items"].as_array().unwrap().iter().enumerate() {
        collect(&item["spec"], at, format!("/items/{at}/spec"), "spec".to_owned(), &mut found);
    }
    found
}

/// Whether a note is about the field, or about one that holds it.
fn is_listed(migration: &Migration, at: usize, path: &str) -> bool {
    let inside = |rest: &str| rest.is_empty() || rest.starts_with(['.', '[']);
    migration.reports[at].notes.iter().any(|note| path.strip_prefix(&note.field).is_some_and(inside))
}

#[test]
fn another_value_or_a_new_field_either_shows_in_the_objects_or_is_listed() {
    for list in [ARGO, FLUX].map(list_of) {
        let (before, mut dropped) = (migrate(&list.to_string()), Vec::new());
        for (at, pointer, mut path) in fields(&list) {
            let mut changed = list.clone();
            match changed.pointer_mut(&pointer).unwrap() {
                Value::Object(entries) => {
                    entries.insert("novelty".to_owned(), json!(1));
                    path += ".novelty";
                }
                Value::Array(_) => continue,
                Value::Bool(flag) => *flag = !*flag,
                Value::String(text) => text.push('x'),
                number => *number = json!(77),
            }
            let after = migrate(&changed.to_string());
            let shows =
                after.objects != before.objects || is_listed(&after, at, &path) || is_listed(&before, at, &path);
            dropped.extend((!shows).then_some(pointer));
        }
        assert_eq!(dropped, [""; 0], "these are dropped silently");
    }
}

#[test]
fn a_value_of_any_type_anywhere_causes_no_panic_and_no_automatic_sync() {
    for list in [ARGO, FLUX].map(list_of) {
        for (_, pointer, _) in fields(&list) {
            for odd in [json!(null), json!("é".repeat(70)), json!(i64::MAX), json!([[], {}])] {
                let mut changed = list.clone();
                *changed.pointer_mut(&pointer).unwrap() = odd;
                let migration = migrate(&changed.to_string());
                assert_eq!(migration.reports.len(), list["items"].as_array().unwrap().len());
                assert!(migration.objects.iter().all(|object| object["spec"]["sync"]["automatic"].is_null()));
            }
        }
    }
}

#[test]
fn the_items_of_a_list_keep_their_lines() {
    let indented: String =
        FLUX.split("---\n").map(|item| format!("- {}\n", item.trim_end().replace('\n', "\n  "))).collect();
    let migration = migrate(&format!("apiVersion: v1\nkind: List\nitems:\n{indented}"));
    assert_eq!(migration.objects, migrate(FLUX).objects);
    assert_eq!(
        (migration.reports[1].origin.to_string(), &*notes(&migration, 1)[0]),
        ("in.yaml:18".to_owned(), "22 spec.interval")
    );
}
