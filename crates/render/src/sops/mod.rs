//! Decrypts files that SOPS has encrypted: by itself for age keys, and with the real program for all others.

mod cipher;
mod files;
mod program;
mod verbatim;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::{Failure, Tool, reason};
use ksync_manifest::{Document, Layout, Object, decode_text, pointer_step};

use serde_json::Value;

use crate::programs::Runner;
use crate::transform::compare::Pointers;
use crate::{Request, Result};
use cipher::{Decryptor, MARK};
pub(crate) use files::DecryptedFile;
use program::{Sops, Stored};
use verbatim::Comments;

/// What was encrypted in one file.
pub(crate) struct Decrypted {
    pub(crate) values: Vec<Value>,
    /// Where they are, for each document.
    pub(crate) pointers: Vec<Pointers>,
    comments: Vec<Comments>,
}

pub(crate) struct Keys {
    secret: String,
    identities: Vec<Box<dyn age::Identity + Send + Sync>>,
    /// For the files that none of `identities` opens.
    program: Option<Sops>,
    ignores_mac: bool,
    /// Whether a file is written as SOPS would. For other Applications, that would rename their generated Secrets.
    is_verbatim: bool,
}

impl Keys {
    pub(crate) fn of(request: &Request, runner: &Runner) -> Result<Option<Self>> {
        let Some(secret) = &request.decryption else { return Ok(None) };
        let unusable = |problem: &str| {
            let message =
                format!("Secret {} {problem}. Store the output of `age-keygen` as NAME.agekey", secret.name());
            Failure::new(reason::DECRYPTION_FAILED, message)
        };
        let mut identities = Vec::new();
        for (name, text) in secret.iter().filter(|(name, _)| name.ends_with(".agekey")) {
            identities.extend(
                age_keys(text)
                    .ok_or_else(|| unusable(&format!("has no age key or unencrypted SSH key in its entry {name}")))?,
            );
        }
        let program = Sops::allowed_for(request, runner);
        if identities.is_empty() && program.is_none() {
            return Err(match secret.name() {
                "" => Failure::new(
                    reason::DECRYPTION_FAILED,
                    "set spec.decryption.secretRef, since --programs allows no sops",
                ),
                _ => unusable("has no age key, and for other keys --programs allows no sops"),
            });
        }
        let (ignores_mac, is_verbatim) = (request.ignores_mac, request.render.is_converted_from(Tool::Flux));
        Ok(Some(Self { secret: secret.name().to_owned(), identities, program, ignores_mac, is_verbatim }))
    }

    /// Decrypts in place the documents that were read from `bytes`. Those may be several files, joined into one.
    pub(crate) fn decrypt(&self, path: &str, bytes: &[u8], documents: &mut Vec<Document>) -> Result<Decrypted> {
        if !documents.iter().all(is_only_metadata) {
            documents.retain(|document| !is_only_metadata(document));
        }
        let take_metadata = |document: &mut Document| document.value.as_object_mut()?.remove("sops");
        let metadata: Vec<_> = documents.iter_mut().map(take_metadata).collect();
        // By its first document, with its metadata.
        let mut parts: Vec<(usize, &Value)> = Vec::new();
        for (index, own) in metadata.iter().enumerate().filter_map(|(index, own)| Some((index, own.as_ref()?))) {
            if parts.last().is_none_or(|(_, last)| last["mac"] != own["mac"]) {
                parts.push((if parts.is_empty() { 0 } else { index }, own));
            }
        }
        let mut decrypted = Decrypted { values: Vec::new(), pointers: Vec::new(), comments: Vec::new() };
        let whole = if self.is_verbatim { decode_text(path, bytes).unwrap_or_default() } else { "".into() };
        let lines = Vec::from_iter(whole.lines());
        for (number, (first, metadata)) in parts.iter().enumerate() {
            let end = parts.get(number + 1).map_or(documents.len(), |(next, _)| *next);
            let text = || {
                yaml_between(
                    bytes,
                    if number == 0 { 1 } else { documents[*first].line },
                    documents.get(end).map(|next| next.line),
                )
            };
            let mut decryptor = Decryptor::new(self, path, metadata, (Stored::Yaml, &text))?;
            for document in &mut documents[*first..end] {
                let (layout, (found, comments)) = (document.layout().clone(), Default::default());
                let mut walk = Walk { decryptor: &mut decryptor, lines: &lines, found, comments };
                walk.decrypt(&mut document.value, &layout, "", "")?;
                decrypted.pointers.push(walk.found);
                decrypted.comments.push(walk.comments);
            }
            decrypted.values.extend(decryptor.finish()?);
        }
        Ok(decrypted)
    }
}

fn age_keys(text: &[u8]) -> Option<Vec<Box<dyn age::Identity + Send + Sync>>> {
    let lines = String::from_utf8_lossy(text).trim().replace("\r\n", "\n") + "\n";
    match age::ssh::Identity::from_buffer(lines.as_bytes(), None) {
        Ok(key @ age::ssh::Identity::Unencrypted(_)) => Some(vec![Box::new(key)]),
        _ => age::IdentityFile::from_buffer(text).ok()?.into_identities().ok(),
    }
}

/// From the line `first` to the separator before the line `next`.
fn yaml_between(bytes: &[u8], first: usize, next: Option<usize>) -> Vec<u8> {
    let text = decode_text("", bytes).unwrap_or_default();
    let lines: Vec<_> = text.split_inclusive('\n').take(next.unwrap_or(usize::MAX)).skip(first - 1).collect();
    let end = next.and_then(|_| lines.iter().rposition(|line| line.starts_with("---")));
    lines[..end.unwrap_or(lines.len())].concat().into_bytes()
}

struct Walk<'a, 'b> {
    decryptor: &'a mut Decryptor<'b>,
    /// Those of the file, if its comments are wanted.
    lines: &'a [&'a str],
    found: Pointers,
    comments: Comments,
}

impl Walk<'_, '_> {
    fn note_comments(&mut self, entry: &Layout, keys: &str, pointer: &str) {
        let Some((own, above)) = self.lines.get(..entry.line()).and_then(<[_]>::split_last) else { return };
        let above = above.iter().rev().map_while(|line| line.trim_start().strip_prefix('#'));
        let mut all = Vec::from_iter(above.filter_map(|text| self.decryptor.comment(text, keys)));
        all.reverse();
        // Above the first entry of a list's item, they are the list's.
        if !all.is_empty() && !own.trim_start().starts_with("- ") {
            self.comments.insert(pointer.to_owned(), all);
        }
    }

    /// Walks in the order of the file, on which the MAC depends. False if `value` was only a comment.
    fn decrypt(&mut self, value: &mut Value, layout: &Layout, keys: &str, pointer: &str) -> Result<bool> {
        match value {
            Value::Object(entries) => {
                // A duplicate key must not be decrypted, or counted, twice.
                let mut rest = std::mem::take(entries);
                for (key, part) in layout.parts() {
                    let Some(mut entry) = rest.remove(key) else { continue };
                    let pointer = format!("{pointer}/{}", pointer_step(key));
                    self.note_comments(part, keys, &pointer);
                    self.decrypt(&mut entry, part, &format!("{keys}{key}:"), &pointer)?;
                    entries.insert(key.to_owned(), entry);
                }
            }
            Value::Array(items) => {
                for (mut item, (_, part)) in std::mem::take(items).into_iter().zip(layout.parts()) {
                    if self.decrypt(&mut item, part, keys, &format!("{pointer}/{}", items.len()))? {
                        items.push(item);
                    }
                }
            }
            _ => {
                let was_encrypted = is_encrypted_value(value);
                let is_value = self.decryptor.leaf(value, keys)?;
                self.found.extend((was_encrypted && is_value).then(|| pointer.to_owned()));
                return Ok(is_value);
            }
        }
        Ok(true)
    }
}

fn is_encrypted_value(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with(MARK))
}

pub(crate) fn is_encrypted(document: &Document) -> bool {
    has_metadata(&document.value)
}

/// What SOPS makes of an empty document, such as the one after a last `---`.
pub(crate) fn is_only_metadata(document: &Document) -> bool {
    is_encrypted(document) && document.value.as_object().is_some_and(|fields| fields.len() == 1)
}

/// The SOPS operator's own kind is decrypted in the cluster.
pub(crate) fn is_for_sops_operator(document: &Document) -> bool {
    document.value["kind"] == "SopsSecret"
}

fn has_metadata(value: &Value) -> bool {
    value["sops"]["mac"].is_string()
}

pub(crate) fn is_still_encrypted(object: &Object) -> bool {
    let texts =
        |field: &str| object[field].as_object().into_iter().flat_map(|data| data.values()).filter_map(Value::as_str);
    // Kustomize breaks long values into lines.
    let holds_mark = |encoded: &str| {
        BASE64
            .decode(encoded.replace(['\r', '\n'], ""))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(MARK))
    };
    match object.kind() {
        "SopsSecret" => false,
        _ if has_metadata(object.value()) => true,
        // The kind itself may be encrypted.
        kind if kind.contains(MARK) || texts("stringData").any(|text| text.contains(MARK)) => true,
        _ if object.is("", "Secret") => texts("data").any(|text| text.contains(MARK) || holds_mark(text)),
        _ => false,
    }
}

pub(crate) fn needs_keys(what: &str) -> Failure {
    let advice = "Set spec.decryption; it reads YAML, JSON, dotenv and binary files that still have their sops section, but no INI";
    Failure::new(reason::DECRYPTION_FAILED, format!("{what} is still encrypted with SOPS. {advice}"))
}
