//! Reading untyped objects, where any field may be absent or of another type.

use jiff::Timestamp;
use ksync_manifest::Object;
use serde_json::Value;

pub(crate) trait Json {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    /// Kept within 32 bits, as Kubernetes' counts are, so that sums and products cannot overflow.
    fn int(&self) -> i64;
    fn time(&self) -> Option<Timestamp>;
    /// A string or a number, as a port may be.
    fn scalar(&self) -> String;
    fn entries(&self) -> impl Iterator<Item = (&str, &Value)>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn int(&self) -> i64 {
        self.as_i64().unwrap_or_default().clamp(i32::MIN.into(), i32::MAX.into())
    }

    fn time(&self) -> Option<Timestamp> {
        self.as_str()?.parse().ok()
    }

    fn scalar(&self) -> String {
        self.as_i64().map_or_else(|| self.text().to_owned(), |number| number.to_string())
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }
}

/// The condition of that type, or null.
pub(crate) fn condition<'a>(object: &'a Object, kind: &str) -> &'a Value {
    object["status"]["conditions"].list().iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub(crate) fn holds(object: &Object, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub(crate) fn created(object: &Object) -> Option<Timestamp> {
    object["metadata"]["creationTimestamp"].time()
}

/// When the spec was last written, according to managedFields.
pub(crate) fn last_changed(object: &Object) -> Option<Timestamp> {
    let entries = object["metadata"]["managedFields"].list().iter();
    let writes = entries.filter(|entry| !entry["fieldsV1"]["f:spec"].is_null()).map(|entry| entry["time"].time());
    writes.max().flatten().max(created(object))
}

pub(crate) fn is_owned_by(object: &Object, owner: &Object) -> bool {
    object["metadata"]["ownerReferences"].list().iter().any(|reference| reference["uid"] == owner.uid())
}

/// The value at a dotted path, or null.
pub(crate) fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split('.').filter(|key| !key.is_empty()).fold(value, |value, key| &value[key])
}
