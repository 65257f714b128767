//! Whole files, decrypted into the format that they had, for Kustomize to read.

use ksync_manifest::{Document, Layout, Redactor, read_documents};
use serde_json::{Value, json};

use super::cipher::{Decryptor, MARK};
use super::{Keys, is_encrypted, is_for_an_operator};
use crate::Result;
use crate::helm::yaml_safe_json;

const DOTENV_PREFIX: &str = "sops_";

impl Keys {
    /// `None` for a file that is not encrypted.
    pub(crate) fn decrypt_file(&self, path: &str, content: &[u8], secrets: &mut Redactor) -> Result<Option<Vec<u8>>> {
        let Some(text) = ksync_manifest::decode_text(path, content).ok().filter(|text| text.contains(MARK)) else {
            return Ok(None);
        };
        if text.lines().any(|line| line.starts_with("sops_mac=")) {
            return self.decrypt_dotenv(path, &text, secrets).map(Some);
        }
        let mut documents = read_documents(path, content).unwrap_or_default();
        if !documents.iter().any(is_encrypted) || documents.iter().any(is_for_an_operator) {
            return Ok(None);
        }
        let is_json = text.trim_start().starts_with('{');
        if let Some((metadata, data)) = as_binary(&documents).filter(|_| is_json && !path.ends_with(".json")) {
            let mut decryptor = Decryptor::new(self, path, metadata)?;
            let plain = decryptor.bytes(data, "data:")?;
            secrets.add(&String::from_utf8_lossy(&plain));
            return decryptor.finish().map(|_| Some(plain));
        }
        secrets.add_all(&self.decrypt(path, &mut documents)?.into());
        let written = documents.iter().map(|document| match is_json {
            true => format!("{:#}\n", document.value),
            false => as_yaml(&document.value, document.layout(), "").trim_start().to_owned() + "\n",
        });
        Ok(Some(written.collect::<Vec<_>>().join("---\n").into_bytes()))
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

/// SOPS keeps any other kind of file as JSON with the one entry `data`.
fn as_binary(documents: &[Document]) -> Option<(&Value, &str)> {
    let [Document { value, .. }] = documents else { return None };
    Some((&value["sops"], value["data"].as_str().filter(|_| value.as_object().is_some_and(|all| all.len() == 2))?))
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
