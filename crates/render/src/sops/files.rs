//! Whole files, decrypted into the format that they had, for Kustomize to read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_manifest::{Budget, Document, Layout, Redactor, decode_text};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::cipher::{Decryptor, MARK};
use super::program::Stored;
use super::verbatim::{self, Comments};
use super::{Keys, is_encrypted, is_encrypted_value, is_for_sops_operator};
use crate::helm::yaml_safe_json;
use crate::transform::{IDENTITY, SecretInput};
use crate::{Result, files};

const DOTENV_PREFIX: &str = "sops_";

/// The formats in which SOPS stores a file, and how the decrypted content is held.
enum Format {
    /// A list of `[key, value]`. With it, the comments that stand before each entry, by its index.
    Dotenv(Vec<(usize, String)>),
    /// Any other file, in base64. SOPS stores it as the one entry `data` of a JSON object.
    Binary,
    /// A list of documents.
    Json,
    Yaml(Vec<Layout>),
    /// The same two, as SOPS writes them.
    VerbatimJson(Vec<Layout>),
    VerbatimYaml(Vec<Layout>, Vec<Comments>),
}

/// How to write a decrypted file from its content, which may be altered first.
pub(crate) struct DecryptedFile {
    format: Format,
    /// What was encrypted, with pointers into the content.
    pub(crate) secrets: Vec<SecretInput>,
}

impl DecryptedFile {
    pub(crate) fn write(&self, content: &Value) -> Vec<u8> {
        let parts = content.as_array().into_iter().flatten();
        let documents: Vec<_> = match &self.format {
            Format::Binary => return BASE64.decode(content[0].as_str().unwrap_or_default()).unwrap_or_default(),
            Format::Dotenv(comments) => {
                let text =
                    |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\n', "\\n"));
                let entries = parts.map(|entry| format!("{}={}\n", text(&entry[0]), text(&entry[1])));
                let comments = comments.iter().map(|(at, comment)| (*at, format!("#{comment}\n")));
                let mut lines = Vec::from_iter(comments.chain(entries.enumerate()));
                lines.sort_by_key(|(at, _)| *at);
                return lines.into_iter().flat_map(|(_, line)| line.into_bytes()).collect();
            }
            Format::Json => parts.map(|document| format!("{document:#}\n")).collect(),
            Format::Yaml(layouts) => {
                let write = |(document, layout)| format!("{}\n", as_yaml(document, Some(layout), "").trim_start());
                parts.zip(layouts).map(write).collect()
            }
            Format::VerbatimJson(layouts) => {
                parts.zip(layouts).map(|(document, layout)| verbatim::json(document, Some(layout), "") + "\n").collect()
            }
            Format::VerbatimYaml(layouts, comments) => {
                let write = |((document, layout), comments)| verbatim::yaml(document, Some(layout), (comments, ""), 0);
                let or_empty = |text: String| if text.is_empty() { "{}\n".to_owned() } else { text };
                parts.zip(layouts).zip(comments).map(write).map(or_empty).collect()
            }
        };
        documents.join("---\n").into_bytes()
    }
}

impl Keys {
    /// The file and its content. `None` for a file that is not encrypted, or that ksync should not decrypt.
    ///
    /// The file name cannot decide the format: `sops --input-type` stores any format under any name.
    pub(crate) fn decrypt_file(
        &self,
        path: &str,
        bytes: &[u8],
        budget: &Budget,
        secrets: &mut Redactor,
    ) -> Result<Option<(DecryptedFile, Value)>> {
        let Some(text) = decode_text(path, bytes).ok().filter(|text| text.contains(MARK)) else { return Ok(None) };
        files::take(budget, path, text.len() * Redactor::GROWTH)?;
        if text.lines().any(|line| line.starts_with("sops_mac=")) {
            return self.decrypt_dotenv(path, &text, secrets).map(Some);
        }
        let documents = files::documents_if_valid(path, text.as_bytes(), budget)?;
        if !documents.iter().any(is_encrypted) || documents.iter().any(is_for_sops_operator) {
            return Ok(None);
        }
        // The search for secret fields works on copies.
        files::take(budget, path, documents.iter().map(|document| 2 * document.value_bytes()).sum())?;
        let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
        // A JSON file with only `data` is stored in the same way, so here the name decides, as it does in SOPS.
        let is_binary = |value: &&Value| {
            is_json
                && value["data"].is_string()
                && value.as_object().is_some_and(|all| all.len() == 2)
                && !path.ends_with(".json")
        };
        match documents.first().map(|document| &document.value).filter(is_binary) {
            Some(file) => self.decrypt_binary(path, bytes, file, secrets).map(Some),
            None => self.decrypt_documents(path, bytes, documents, is_json, secrets).map(Some),
        }
    }

    fn decrypt_documents(
        &self,
        path: &str,
        bytes: &[u8],
        mut documents: Vec<Document>,
        is_json: bool,
        secrets: &mut Redactor,
    ) -> Result<(DecryptedFile, Value)> {
        let (decrypted, mut inputs) = (self.decrypt(path, bytes, &mut documents)?, Vec::new());
        secrets.add_all(&decrypted.values.into());
        for (at, (pointers, Document { value, .. })) in decrypted.pointers.iter().zip(&documents).enumerate() {
            // Kustomize finds objects by their identity.
            let is_object = value["apiVersion"].is_string() && value["metadata"]["name"].is_string();
            let pointers = pointers.iter().filter(|pointer| !(is_object && IDENTITY.contains(&pointer.as_str())));
            inputs.extend(pointers.map(|pointer| SecretInput::new(path, &format!("/{at}"), pointer)));
        }
        let layouts = documents.iter().map(|document| document.layout().clone()).collect();
        let format = match (is_json, self.is_verbatim) {
            (true, false) => Format::Json,
            (false, false) => Format::Yaml(layouts),
            (true, true) => Format::VerbatimJson(layouts),
            (false, true) => Format::VerbatimYaml(layouts, decrypted.comments),
        };
        Ok((DecryptedFile { format, secrets: inputs }, documents.into_iter().map(|document| document.value).collect()))
    }

    fn decrypt_binary(
        &self,
        path: &str,
        bytes: &[u8],
        file: &Value,
        secrets: &mut Redactor,
    ) -> Result<(DecryptedFile, Value)> {
        let mut decryptor = Decryptor::new(self, path, &file["sops"], (Stored::Binary, &|| bytes.to_vec()))?;
        let plain = decryptor.bytes(file["data"].as_str().unwrap_or_default(), "data:")?;
        secrets.add(&String::from_utf8_lossy(&plain));
        decryptor.finish()?;
        let whole = SecretInput { is_base64: true, ..SecretInput::new(path, "/0", "") };
        Ok((DecryptedFile { format: Format::Binary, secrets: vec![whole] }, json!([BASE64.encode(plain)])))
    }

    fn decrypt_dotenv(&self, path: &str, text: &str, secrets: &mut Redactor) -> Result<(DecryptedFile, Value)> {
        let (flat, entries): (Vec<_>, Vec<_>) =
            dotenv_entries(text).partition(|(key, _)| key.starts_with(DOTENV_PREFIX));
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

        let (mut decryptor, mut plain, mut inputs) = (
            Decryptor::new(
                self,
                path,
                &metadata,
                (Stored::Dotenv, &|| text.lines().collect::<Vec<_>>().join("\n").into()),
            )?,
            Vec::new(),
            Vec::new(),
        );
        for (at, (key, mut value)) in entries.into_iter().enumerate() {
            if is_encrypted_value(&value) {
                let input = SecretInput::new(&format!("{key} in {path}"), &format!("/{at}/1"), "");
                inputs.push(SecretInput { holder: Some(format!("/{at}")), ..input });
            }
            decryptor.leaf(&mut value, &format!("{key}:"))?;
            plain.push(json!([key, value]));
        }
        let (mut comments, mut entries_before) = (Vec::new(), 0);
        for line in text.lines().filter(|_| self.is_verbatim) {
            match line.strip_prefix('#') {
                Some(comment) => comments.extend(decryptor.comment(comment, "").map(|plain| (entries_before, plain))),
                None => entries_before += usize::from(line.contains('=')),
            }
        }
        secrets.add_all(&decryptor.finish()?.into());
        Ok((DecryptedFile { format: Format::Dotenv(comments), secrets: inputs }, plain.into()))
    }
}

pub(super) fn dotenv_entries(text: &str) -> impl Iterator<Item = (&str, Value)> {
    let entries = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    entries.map(|(key, value)| (key, Value::from(value.replace("\\n", "\n"))))
}

/// Block style with quoted scalars. It starts with the space or line break that follows a key.
fn as_yaml(value: &Value, layout: Option<&Layout>, indent: &str) -> String {
    let inner = format!("{indent}  ");
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            let write = |(key, entry, part): (Option<&str>, _, _)| {
                format!("\n{indent}{}:{}", yaml_safe_json(&key.into()), as_yaml(entry, part, &inner))
            };
            verbatim::parts(value, layout).into_iter().map(write).collect()
        }
        // Comments have been dropped from lists, so their layout no longer fits.
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("\n{indent}-{}", as_yaml(item, None, &inner))).collect()
        }
        _ => format!(" {}", yaml_safe_json(value)),
    }
}
