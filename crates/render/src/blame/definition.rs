//! The Helm values of an Application that a `.ksync.yaml` defines.

use std::ops::RangeInclusive;

use ksync_manifest::read_documents;
use serde_json::{Map, Value};

use super::written::extent;

/// The values that `text` gives the Application `name`, and their lines.
pub(super) fn values(text: &str, name: &str) -> Option<(Map<String, Value>, RangeInclusive<usize>)> {
    read_documents("", text.as_bytes()).ok()?.iter().find_map(|document| {
        let entry = match document.value["applications"].as_array() {
            Some(list) => format!("/applications/{}", list.iter().position(|each| each["metadata"]["name"] == name)?),
            None => (document.value["metadata"]["name"] == name).then(String::new)?,
        };
        let pointer = format!("{entry}/spec/source/render/helm/values");
        Some((document.value.pointer(&pointer)?.as_object()?.clone(), extent(document, text, &pointer)?))
    })
}
