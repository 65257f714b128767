//! Merges values files, `valuesFrom` and inline values, as `helm --values` would.

use ksync_api::{Failure, reason};
use ksync_manifest::{ReadError, escape_json, read_documents};
use ksync_source::join_path;
use serde_json::{Map, Value};

use super::scan::{Features, with_shifted_clock};
use crate::sops::{self, Keys};
use crate::{Request, Result, render_failed};

pub(super) struct Values {
    pub(super) merged: Value,
    /// A list of those that came from a Secret or were encrypted.
    pub(super) secret: Value,
    /// Where `valuesFiles` lead in the repository.
    pub(super) files: Vec<String>,
}

impl Values {
    pub(super) fn merge(request: &Request) -> Result<Self> {
        let helm = request.render.helm.clone().unwrap_or_default();
        let (mut merged, mut secret) = (Map::new(), Vec::new());
        let mut add = |name: &str, text: &[u8], is_secret: bool| {
            let mut documents = read_documents(name, text).map_err(render_failed)?;
            if documents.iter().any(sops::is_encrypted) {
                let keys = Keys::of(request.decryption.as_ref())?.ok_or_else(|| sops::needs_keys(name))?;
                secret.extend(keys.decrypt(name, &mut documents)?);
            }
            for document in documents {
                secret.extend(is_secret.then(|| document.value.clone()));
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
            let no_repository =
                || Failure::new(reason::INVALID_SPEC, "render.helm.valuesFiles needs spec.source.repositoryRef");
            let tree = request.tree.as_ref().ok_or_else(no_repository)?;
            let file = tree.file(&join_path("", path.trim_start_matches('/')))?;
            add(&file.path, &tree.read(&file)?, false)?;
            files.push(file.path);
        }
        for values in &request.values_from {
            add(&values.name, &values.text, values.is_secret)?;
        }
        merge_into(&mut merged, helm.values);
        Ok(Self { merged: merged.into(), secret: secret.into(), files })
    }

    /// A chart may run values as templates, through `tpl`.
    pub(super) fn features(&self) -> Features {
        self.texts().iter().fold(Features::default(), |features, text| features | Features::of(text))
    }

    pub(super) fn texts(&self) -> Vec<Vec<u8>> {
        let mut texts = Vec::new();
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
