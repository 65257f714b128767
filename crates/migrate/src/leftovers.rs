//! Lists every field that no converter has used.

use serde_json::Value;

use crate::field::Field;
use crate::input::Input;
use crate::report::Severity;

/// What to say of a field that is left over. The path has no indices. At its end, `.*` stands for each entry, and
/// `/*` for each key with that prefix.
pub(crate) type Advice = (&'static str, Severity, &'static str);

const UNKNOWN: Advice = ("", Severity::Essential, "ksync has no such setting, or not with this value");
const METADATA: &[Advice] = &[
    ("metadata.labels.*", Severity::Info, "it belongs to the old tool"),
    ("metadata.annotations.*", Severity::Info, "it belongs to the old tool"),
    ("metadata.ownerReferences", Severity::ActionNeeded, "its owner recreates it; remove the owner first"),
    ("metadata.finalizers", Severity::Info, "it belongs to the old tool"),
];
/// Fields that are not settings: the object's identity, and what the cluster writes.
const NO_SETTINGS: [&str; 11] = [
    "apiVersion",
    "kind",
    "status",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.managedFields",
    "metadata.selfLink",
];

pub(crate) fn list(input: &Input, advice: &[Advice]) {
    let root = input.root();
    for path in NO_SETTINGS {
        root.get(path).take();
    }
    root.get("metadata.annotations").entry("kubectl.kubernetes.io/last-applied-configuration").take();
    for finalizer in root.get("metadata.finalizers").items() {
        finalizer.accept("finalizers.fluxcd.io");
    }
    let advice = [advice, METADATA].concat();
    for (key, field) in root.entries() {
        walk(&field, "", key, &advice, UNKNOWN);
    }
}

/// `parent` and `shape` are paths as the advice writes them. Advice applies to everything inside a field.
fn walk(field: &Field, parent: &str, shape: &str, advice: &[Advice], inherited: Advice) {
    let shape = if shape == "spec.sources" { "spec.source" } else { shape };
    let has_prefix = |path: &str| path.ends_with("/*") && shape.starts_with(path.trim_end_matches('*'));
    let exact = advice.iter().find(|(path, ..)| *path == shape || has_prefix(path));
    let own = exact.or_else(|| advice.iter().find(|(path, ..)| path.strip_suffix(".*") == Some(parent))).copied();
    let (_, severity, why) = own.unwrap_or(inherited);
    let is_split = field.has_used_parts();
    match field.value {
        _ if field.is_used() => {}
        Value::Object(entries) if entries.is_empty() && own.is_none() => {}
        Value::Object(_) if is_split || own.is_none() => {
            for (key, entry) in field.entries() {
                walk(&entry, shape, &format!("{shape}.{key}"), advice, own.unwrap_or(inherited));
            }
        }
        Value::Array(items) if is_split || items.is_empty() => {
            for item in field.items() {
                walk(&item, parent, shape, advice, inherited);
            }
        }
        _ if own.unwrap_or(inherited) == UNKNOWN && field.has_variable() => {
            field.leave_out(severity, "it has a variable that no parent has filled in");
        }
        _ => field.leave_out(severity, why),
    }
}
