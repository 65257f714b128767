//! Merges values files, `valuesFrom` and inline values, as `helm --values` would.

use std::collections::HashSet;

use ksync_api::{Failure, HelmParameter, Tool, reason};
use ksync_manifest::{ReadError, Redactor, escape_json, read_documents_within};
use ksync_source::join_path;
use serde_json::{Map, Value};

use super::scan::{Features, with_shifted_clock};
use super::target_path;
use crate::load::Loader;
use crate::sops::{self, Keys};
use crate::transform::SecretInput;
use crate::{Result, files, render_failed};

/// Values are copied for each run, and Helm makes several copies of its own.
const COPIES: usize = 3;

pub(super) struct Values {
    pub(super) merged: Value,
    /// A list of those that came from a Secret or were encrypted.
    pub(super) secret: Value,
    /// Those of them that are still in `merged`, with pointers into it.
    pub(super) secret_inputs: Vec<SecretInput>,
    /// Where `valuesFiles` lead in the repository.
    pub(super) files: Vec<String>,
    /// The values that Helm must be given as arguments: in a file, every number is a float to it.
    pub(super) flags: Vec<String>,
    pub(super) skips_crds: bool,
    pub(super) skips_crd_updates: bool,
}

impl Values {
    pub(super) fn merge(Loader { request, renderer, budget }: Loader<'_>) -> Result<Self> {
        let helm = request.render.helm.clone().unwrap_or_default();
        let (mut merged, mut secret, mut inputs) = (Map::new(), Vec::new(), Vec::new());
        let mut add = |name: &str, text: &[u8], is_secret: bool| {
            let mut documents = read_documents_within(name, text, budget).map_err(render_failed)?;
            files::take(budget, name, documents.iter().map(|document| COPIES * document.value_bytes()).sum())?;
            let mut encrypted = Vec::new().into_iter();
            if documents.iter().any(sops::is_encrypted) {
                let keys = Keys::of(request, &renderer.sandbox)?.ok_or_else(|| sops::needs_keys(name))?;
                files::take(budget, name, text.len() * Redactor::GROWTH)?;
                let decrypted = keys.decrypt(name, text, &mut documents)?;
                secret.extend(decrypted.values);
                encrypted = decrypted.pointers.into_iter();
            }
            for document in documents {
                secret.extend(is_secret.then(|| document.value.clone()));
                let pointers = match is_secret {
                    true => SecretInput::pointers_in(&document.value),
                    false => encrypted.next().into_iter().flatten().collect(),
                };
                for pointer in pointers {
                    files::take(budget, name, COPIES * 2 * (pointer.len() + name.len()))?;
                    // A switch holds no secret, and another setting of it would add and remove whole objects.
                    let value = document.value.pointer(&pointer).filter(|value| !value.is_boolean());
                    inputs.extend(value.map(|value| (SecretInput::new(name, "", &pointer), value.clone())));
                }
                let Value::Object(values) = document.value else {
                    return Err(render_failed(ReadError::new(
                        name,
                        document.line,
                        "values must be a map. Write key: value",
                    )));
                };
                merge_into(&mut merged, values);
            }
            Ok(())
        };
        let mut files = Vec::new();
        for path in &helm.values_files {
            if let Some((chart, inside)) = request.chart.as_ref().zip(path.strip_prefix(ksync_api::IN_CHART)) {
                renderer.charts.features_of(chart)?;
                match super::archive::own_file(&chart.read()?, inside).map_err(render_failed)? {
                    Some(content) => add(&format!("{}/{inside}", chart.name), &content, false)?,
                    None if helm.ignore_missing_values_files => {}
                    None => {
                        let message = format!("{} has no file {inside}. Correct render.helm.valuesFiles", chart.name);
                        return Err(Failure::new(reason::PATH_NOT_FOUND, message));
                    }
                }
                continue;
            }
            let no_repository =
                || Failure::new(reason::INVALID_SPEC, "render.helm.valuesFiles needs spec.source.repositoryRef");
            let tree = request.tree.as_ref().ok_or_else(no_repository)?;
            let file = match tree.file(&join_path("", path.trim_start_matches('/'))) {
                Err(failure) if failure.reason == reason::PATH_NOT_FOUND && helm.ignore_missing_values_files => {
                    continue;
                }
                file => file?,
            };
            add(&file.path, &tree.read(&file)?, false)?;
            files.push(file.path);
        }
        for values in request.values_from.iter().filter(|values| values.target_path.is_none()) {
            add(&values.name, &values.text, values.is_secret)?;
        }
        merge_into(&mut merged, helm.values);
        let (mut merged, mut seen, mut numbers) = (Value::from(merged), HashSet::new(), Vec::new());
        for (from, path) in request.values_from.iter().filter_map(|from| Some((from, from.target_path.as_ref()?))) {
            let invalid = || {
                Failure::new(
                    reason::INVALID_SPEC,
                    format!("targetPath {path:?} is not a path. Write it like db.hosts[0].name"),
                )
            };
            files::take(budget, &from.name, COPIES * from.text.len())?;
            let ((place, pointer), text) =
                (target_path::place(&mut merged, path).ok_or_else(invalid)?, String::from_utf8_lossy(&from.text));
            let is_fluxs = request.render.is_converted_from(Tool::Flux);
            *place = if is_fluxs { target_path::as_in_flux(&text) } else { target_path::typed(&text) };
            // The value itself, or each item of its list.
            for inner in SecretInput::pointers_in(place) {
                let Some(value) = place.pointer_mut(&inner) else { continue };
                let index = inner.strip_prefix('/').map(|index| format!("[{index}]")).unwrap_or_default();
                let pointer = format!("{pointer}{inner}");
                if from.is_secret && !value.is_boolean() {
                    // A template would print this float with an exponent.
                    if value.as_i64().is_some_and(|number| number.unsigned_abs() >= 1_000_000) {
                        *value = value.to_string().into();
                    }
                    secret.push(value.clone());
                    inputs.push((SecretInput::new(&from.name, "", &pointer), value.clone()));
                } else if value.is_number() {
                    numbers.push((pointer, value.clone(), format!("--set={path}{index}={value}")));
                }
            }
        }
        numbers.retain(|(pointer, number, _)| merged.pointer(pointer) == Some(number));
        let flags = numbers.into_iter().map(|(.., flag)| flag).chain(helm.parameters.iter().map(flag_of)).collect();
        inputs.retain(|(input, value)| {
            merged.pointer(&input.pointer) == Some(value) && seen.insert(input.pointer.clone())
        });
        let secret_inputs = inputs.into_iter().map(|(input, _)| input).collect();
        Ok(Self {
            merged,
            secret: secret.into(),
            secret_inputs,
            files,
            flags,
            skips_crds: helm.skip_crds,
            skips_crd_updates: helm.skip_crd_updates,
        })
    }

    /// A chart may run values as templates, through `tpl`.
    pub(super) fn features(&self) -> Features {
        self.texts().iter().fold(Features::default(), |features, text| features | Features::of(text))
    }

    pub(super) fn texts(&self) -> Vec<Vec<u8>> {
        let mut texts: Vec<_> = self.flags.iter().map(|flag| flag.replace('\\', "").into_bytes()).collect();
        each_text(&mut self.merged.clone(), &mut |text| texts.push(std::mem::take(text).into_bytes()));
        texts
    }

    pub(super) fn with_shifted_clock(&self) -> Value {
        let mut values = self.merged.clone();
        each_text(&mut values, &mut |text| {
            if let Some(shifted) = with_shifted_clock(text.as_bytes()) {
                *text = shifted;
            }
        });
        values
    }
}

/// As in Argo CD, a comma separates only inside a list.
fn flag_of(HelmParameter { name, value, force_string }: &HelmParameter) -> String {
    let is_list = value.starts_with('{') && value.ends_with('}');
    let value = if is_list { value.clone() } else { value.replace(r"\,", ",").replace(',', r"\,") };
    format!("--set{}={name}={value}", if *force_string { "-string" } else { "" })
}

fn each_text(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(entries) => entries.values_mut().for_each(|entry| each_text(entry, visit)),
        _ => {}
    }
}

/// A null stays, because Helm takes it as "remove the chart's default".
fn merge_into(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge_into(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// JSON for a YAML parser, which refuses some characters that JSON does not escape, and reads others as line breaks.
pub(crate) fn yaml_safe_json(value: &Value) -> String {
    escape_json(&value.to_string(), |character| matches!(character, '\u{7f}'..='\u{ffff}'))
}
