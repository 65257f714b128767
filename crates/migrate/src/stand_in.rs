//! What takes the place of a child that cannot be converted at all. Without it, one that could be converted before
//! would be pruned.

use ksync_api::Tool;
use ksync_manifest::Manifest;
use serde_json::{Value, json};

use crate::batch::{Batch, Converter};
use crate::field::is_name;
use crate::input::{Input, Kind};
use crate::report::Outcome;
use crate::{names, schema};

/// The fields of a spec that say where the files are, and what their objects are called.
const LOCATING_FIELDS: [&str; 16] = [
    "project",
    "destination",
    "source",
    "sources",
    "sourceRef",
    "path",
    "chart",
    "chartRef",
    "values",
    "releaseName",
    "targetNamespace",
    "namePrefix",
    "nameSuffix",
    "postBuild",
    "kubeConfig",
    "serviceAccountName",
];

pub(crate) fn add(batch: &mut Batch, index: usize, convert: Converter) {
    let inputs = batch.inputs;
    let input = &inputs[index];
    let is_first =
        batch.find(input.kind, &input.namespace, &input.name).is_some_and(|first| std::ptr::eq(first, input));
    if !is_first || !is_name(&input.name) || !is_name(&input.namespace) || add_with_files(batch, index, convert) {
        return;
    }
    let home = batch.home_of(input);
    let name = batch.name_for(input.kind, &input.namespace, &input.name);
    let draft = match input.kind {
        kind if kind.is_application() || kind == Kind::OtherOfTheTools => {
            let tool = if kind == Kind::ArgoApplication { Tool::Argocd } else { Tool::Flux };
            let mut draft = batch.start_application(input, tool);
            draft.set("source.repositoryRef.name", "none");
            draft
        }
        Kind::ApplicationSet => {
            let mut draft = batch.start("ApplicationSet", &home, &name);
            draft.0.set(&["spec", "template"], json!({}));
            draft
        }
        Kind::GitRepository | Kind::OciRepository | Kind::HelmRepository | Kind::Bucket => {
            let mut draft = batch.start("Repository", &home, &name);
            draft.set("git.url", format!("https://{}.invalid", names::plain(&name)));
            draft
        }
        _ => return,
    };
    batch.add_copy(input, draft);
}

/// An Application that names the child's files keeps its siblings from pruning what has moved there.
fn add_with_files(batch: &mut Batch, index: usize, convert: Converter) -> bool {
    let (input, before) = (&batch.inputs[index], batch.made.len());
    if !input.kind.is_application() {
        return false;
    }
    let mut object = input.object.clone();
    if let Some(spec) = object.value_mut().get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|key, _| LOCATING_FIELDS.contains(&key.as_str()));
        for value in spec.values_mut() {
            match value {
                Value::Array(sources) => sources.iter_mut().for_each(drop_values_text),
                source => drop_values_text(source),
            }
        }
    }
    let reduced = Input::of(&Manifest { object, origin: input.origin.clone() }, &input.namespace);
    let is_added = matches!(batch.convert_as(index, &reduced, convert), Ok(Outcome::Converted(_)))
        && batch.made[before..].iter().all(|made| schema::violation(&made.object).is_none());
    if !is_added {
        batch.made.truncate(before);
    }
    is_added
}

/// Argo CD has values as a text, which may not be YAML.
fn drop_values_text(source: &mut Value) {
    if let Some(helm) = source.get_mut("helm").and_then(Value::as_object_mut) {
        helm.remove("values");
    }
}
