//! Whole files, decrypted into the format that they had, for Kustomize to read.

use ksync_manifest::{Document, Layout, Redactor, decode_text, read_documents};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::cipher::{Decryptor, MARK};
use super::{Keys, is_encrypted, is_for_sops_operator};
use crate::Result;
use crate::helm::yaml_safe_json;

const DOTENV_PREFIX: &str = "sops_";

/// The formats in which SOPS stores a file.
enum Format {
    Dotenv,
    /// Any other content, as the one entry `data` of a JSON object.
    Binary(Value),
    Json(Vec<Document>),
    Yaml(Vec<Document>),
}

impl Format {
    /// The format in which a file has its SOPS metadata, or `None` if ksync should not decrypt it.
    ///
    /// The file name cannot decide this: `sops --input-type` stores any format under any name.
    fn of(path: &str, text: &str) -> Option<Self> {
        if text.lines().any(|line| line.starts_with("sops_mac=")) {
            return Some(Self::Dotenv);
        }
        let mut documents = read_documents(path, text.as_bytes()).ok()?;
        if !documents.iter().any(is_encrypted) || documents.iter().any(is_for_sops_operator) {
            return None;
        }
        if serde_json::from_str::<IgnoredAny>(text).is_err() {
            return Some(Self::Yaml(documents));
        }
        let value = &mut documents.first_mut()?.value;
        // A JSON file with only `data` is stored in the same way, so here the name decides, as it does in SOPS.
        let is_binary = value["data"].is_string() && value.as_object()?.len() == 2 && !path.ends_with(".json");
        Some(if is_binary { Self::Binary(value.take()) } else { Self::Json(documents) })
    }
}

impl Keys {
    /// `None` for a file that is not encrypted.
    pub(crate) fn decrypt_file(&self, path: &str, content: &[u8], secrets: &mut Redactor) -> Result<Option<Vec<u8>>> {
        let Some(text) = decode_text(path, content).ok().filter(|text| text.contains(MARK)) else { return Ok(None) };
        let decrypted = Format::of(path, &text).map(|format| match format {
            Format::Dotenv => self.decrypt_dotenv(path, &text, secrets),
            Format::Binary(file) => self.decrypt_binary(path, &file, secrets),
            Format::Json(documents) => {
                self.decrypt_documents(path, documents, secrets, |document| format!("{:#}\n", document.value))
            }
            Format::Yaml(documents) => self.decrypt_documents(path, documents, secrets, |document| {
                format!("{}\n", as_yaml(&document.value, document.layout(), "").trim_start())
            }),
        });
        decrypted.transpose()
    }

    fn decrypt_documents(
        &self,
        path: &str,
        mut documents: Vec<Document>,
        secrets: &mut Redactor,
        write: impl Fn(&Document) -> String,
    ) -> Result<Vec<u8>> {
        secrets.add_all(&self.decrypt(path, &mut documents)?.into());
        Ok(documents.iter().map(write).collect::<Vec<_>>().join("---\n").into_bytes())
    }

    fn decrypt_binary(&self, path: &str, file: &Value, secrets: &mut Redactor) -> Result<Vec<u8>> {
        let mut decryptor = Decryptor::new(self, path, &file["sops"])?;
        let plain = decryptor.bytes(file["data"].as_str().unwrap_or_default(), "data:")?;
        secrets.add(&String::from_utf8_lossy(&plain));
        decryptor.finish().map(|_| plain)
    }

    fn decrypt_dotenv(&self, path: &str, text: &str, secrets: &mut Redactor) -> Result<Vec<u8>> {
        let entries = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
        let entries = entries.map(|(key, value)| (key, Value::from(value.replace("\\n", "\n"))));
        let (flat, entries): (Vec<_>, Vec<_>) = entries.partition(|(key, _)| key.starts_with(DOTENV_PREFIX));
        let (mut metadata, mut age) = (json!({}), std::collections::BTreeMap::<&str, Value>::new());
        for (key, value) in flat {
            let key = &key[DOTENV_PREFIX.len()..];
            match key.strip_prefix("age__list_").and_then(|rest| rest.split_once("__map_")) {
                Some((index, field)) => age.entry(index).or_default()[field] = value,
                None if value == "true" => metadata[key] = true.into(),
                None => metadata[key] = value,
            }
        }
        metadata["age"] = age.into_values().collect();

        let (mut decryptor, mut plain) = (Decryptor::new(self, path, &metadata)?, String::new());
        for (key, mut value) in entries {
            decryptor.leaf(&mut value, &format!("{key}:"))?;
            let value = value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\n', "\\n"));
            plain.extend([key, "=", &value, "\n"]);
        }
        secrets.add_all(&decryptor.finish()?.into());
        Ok(plain.into_bytes())
    }
}

/// Block style with quoted scalars. It starts with the space or line break that follows a key.
fn as_yaml(value: &Value, layout: &Layout, indent: &str) -> String {
    let inner = format!("{indent}  ");
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            let parts: std::collections::HashMap<_, _> =
                layout.parts().zip(0..).map(|((key, part), at)| (key, (at, part))).collect();
            let mut entries: Vec<_> =
                entries.iter().map(|(key, entry)| (parts.get(key.as_str()), key, entry)).collect();
            entries.sort_by_key(|(part, ..)| part.map(|(at, _)| *at));
            let write = |(part, key, entry): (Option<&(usize, &Layout)>, &String, &Value)| {
                let body = as_yaml(entry, part.map_or(&Layout::default(), |(_, part)| part), &inner);
                format!("\n{indent}{}:{body}", yaml_safe_json(&key.as_str().into()))
            };
            entries.into_iter().map(write).collect()
        }
        // Comments have been dropped from lists, so their layout no longer fits.
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("\n{indent}-{}", as_yaml(item, &Layout::default(), &inner))).collect()
        }
        _ => format!(" {}", yaml_safe_json(value)),
    }
}
