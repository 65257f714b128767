//! JSON merge patches, as RFC 7386 defines them.

use serde_json::Value;

pub fn with_patch(base: &Value, patch: &Value) -> Value {
    let Some(patch) = patch.as_object() else { return patch.clone() };
    let mut all = base.as_object().cloned().unwrap_or_default();
    for (key, value) in patch {
        let old = all.remove(key).unwrap_or_default();
        all.extend((!value.is_null()).then(|| (key.clone(), with_patch(&old, value))));
    }
    all.into()
}
