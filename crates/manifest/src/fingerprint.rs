//! Tells a change of an object's settings from what controllers write by themselves.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Object;

/// An object without what controllers write: its status, its annotations and a workload's scale.
pub fn settings_of(object: &Object) -> Value {
    let mut settings = object.clone();
    settings.remove(&["status"]);
    if object.group() == "apps" {
        settings.remove(&["spec", "replicas"]);
    }
    settings.set(&["metadata"], json!([object.namespace(), object.name(), object["metadata"]["labels"]]));
    settings.into_value()
}

/// The SHA-256 of [`settings_of`], in hex. It has no key, so that of a Secret must be kept as secret as its data.
pub fn fingerprint(object: &Object) -> String {
    hex::encode(Sha256::digest(settings_of(object).to_string()))
}
