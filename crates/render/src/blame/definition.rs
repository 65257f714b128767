//! The settings of an Application that put values into its objects, as a `.ksync.yaml` has them.

use std::ops::RangeInclusive;

use ksync_api::Render;
use ksync_manifest::read_documents;
use serde_json::json;

use super::written::extent;
use crate::Request;

/// Stands for the Application itself, if no file defines it.
pub(super) const SPEC: &str = "the Application's render settings";

/// `render`, with the values, patches and variables of `other`.
pub(super) fn with_values_of(render: &Render, other: Render) -> Render {
    let Render { kustomize, substitute, jsonnet, plugin, helm, .. } = other;
    let helm = render.helm.clone().zip(helm).map(|(own, other)| ksync_api::Helm {
        values: other.values,
        parameters: other.parameters,
        ..own
    });
    Render { kustomize, substitute, jsonnet, plugin, helm: helm.or_else(|| render.helm.clone()), ..render.clone() }
}

/// The settings that `text` gives the source that `request` renders, and their lines.
pub(super) fn settings(text: &str, request: &Request) -> Option<(Render, RangeInclusive<usize>)> {
    let name = &request.application.1;
    read_documents("", text.as_bytes()).ok()?.iter().find_map(|document| {
        let source =
            request.additional_source.map_or("source".to_owned(), |index| format!("additionalSources/{index}"));
        let pointer = match document.value["applications"].as_array() {
            _ if document.value["render"].is_object() => "/render".to_owned(),
            Some(list) => {
                let index = list.iter().position(|each| each["metadata"]["name"] == *name)?;
                format!("/applications/{index}/spec/{source}/render")
            }
            None => (document.value["metadata"]["name"] == *name).then(|| format!("/spec/{source}/render"))?,
        };
        Some((
            serde_json::from_value(document.value.pointer(&pointer)?.clone()).ok()?,
            extent(document, text, &pointer)?,
        ))
    })
}

/// The settings as if they were a file.
pub(super) fn text_of(render: &Render) -> Option<String> {
    serde_saphyr::to_string(&json!({"render": render})).ok()
}
