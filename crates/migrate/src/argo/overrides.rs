//! `.argocd-source.yaml`. Argo CD merges it into the source as that was written, and ksync into what that has become.

use ksync_manifest::{Manifest, Object, Origin, read_documents, with_patch};
use serde_json::{Value, json};

use super::render::{self, Context};
use crate::draft::put;
use crate::input::Input;
use crate::leftovers;
use crate::report::Severity::Essential;

/// Argo CD's settings that a file replaces as a whole, even by an empty value, each with ksync's.
const REPLACED: [(&str, &str); 18] = [
    ("helm.releaseName", "helm.releaseName"),
    ("helm.valueFiles", "helm.valuesFiles"),
    ("helm.parameters", "helm.parameters"),
    ("helm.skipCrds", "helm.skipCrds"),
    ("helm.ignoreMissingValueFiles", "helm.ignoreMissingValuesFiles"),
    ("kustomize.namespace", "kustomize.namespace"),
    ("kustomize.namePrefix", "kustomize.namePrefix"),
    ("kustomize.nameSuffix", "kustomize.nameSuffix"),
    ("kustomize.images", "kustomize.images"),
    ("kustomize.replicas", "kustomize.replicas"),
    ("kustomize.patches", "kustomize.patches"),
    ("kustomize.components", "kustomize.components"),
    ("directory.recurse", "directory.recurse"),
    ("directory.include", "directory.include"),
    ("directory.exclude", "directory.exclude"),
    ("directory.jsonnet.extVars", "jsonnet.extVars"),
    ("directory.jsonnet.tlas", "jsonnet.tlas"),
    ("directory.jsonnet.libs", "jsonnet.libs"),
];

/// Changes `render`, the settings for `folder`, as the file at `path` says.
pub fn override_source(
    (path, content): (&str, &[u8]),
    (render, folder): (Value, &str),
    (name, namespace): (&str, &str),
) -> Result<Value, String> {
    let Some(document) = read_documents(path, content).map_err(|error| error.to_string())?.into_iter().next() else {
        return Ok(render);
    };
    let (mut render, mut file) = (Object::new(render), document.value.clone());
    for (theirs, ours) in REPLACED {
        if file.pointer(&format!("/{}", theirs.replace('.', "/"))).is_some() {
            render.remove(&Vec::from_iter(ours.split('.')));
        }
    }
    if file["kustomize"].is_object() {
        file["kustomize"] = with_patch(&take_labels(&mut render), &file["kustomize"]);
    }
    let spec = json!({"source": file, "destination": {"namespace": namespace}});
    let object = Object::new(json!({"metadata": {"name": name}, "spec": spec}));
    let input = Input::of(&Manifest { object, origin: Origin { path: path.to_owned(), line: None } }, "");
    let context = Context { input: &input, folder: Some(folder), roots: Vec::new(), drops_empty_blocks: false };
    let converted = render::convert(&input.spec().get("source"), &context);
    // Argo CD ignores these there too.
    input.spec().take_all(&["destination", "source.repoURL", "source.path", "source.targetRevision", "source.chart"]);
    leftovers::list(&input, super::ADVICE);
    let loss = input.notes.take().into_iter().find(|note| note.severity == Essential);
    let mut settings =
        converted.and_then(|settings| loss.map_or(Ok(settings), Err)).map(Object::new).map_err(|note| {
            let line = document.line_of(note.pointer.trim_start_matches("/spec/source"));
            format!("{path}:{line}: {}: {}", note.field.trim_start_matches("spec.source."), note.message)
        })?;

    // `values` is one text, and counts only while there is no `valuesObject`, which is merged.
    let had_object = render["helm"]["values"].is_object() && render["convertedFrom"]["hasValuesText"] != true;
    let (has_text, has_object) = (file["helm"]["values"].is_string(), file["helm"]["valuesObject"].is_object());
    if had_object && !has_object {
        settings.remove(&["helm", "values"]);
    } else if !had_object && (has_text || has_object) {
        render.set(&["helm", "values"], settings.remove(&["helm", "values"]).unwrap_or_else(|| json!({})));
        render.set(&["convertedFrom", "hasValuesText"], !has_object);
    }
    Ok(with_patch(render.value(), settings.value()))
}

/// Removes the labels, and gives them as Argo CD had them.
fn take_labels(render: &mut Object) -> Value {
    let labels = render.remove(&["kustomize", "labels"]).unwrap_or_default()[0].clone();
    let escaped = |(key, text): (&String, &Value)| (key.clone(), text.as_str().unwrap_or_default().replace('$', "$$"));
    let mut settings = json!({});
    put(
        &mut settings,
        "commonLabels",
        Value::from_iter(labels["pairs"].as_object().into_iter().flatten().map(escaped)),
    );
    put(&mut settings, "labelWithoutSelector", labels.is_object() && labels["includeSelectors"] != true);
    put(&mut settings, "labelIncludeTemplates", labels["includeTemplates"] == true);
    settings
}
