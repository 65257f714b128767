//! Reads YAML and JSON as kubectl does, and remembers the line of every field.

mod builder;
mod encoding;
mod scalar;

use std::fmt;

use serde_json::Value;

use crate::Budget;
use builder::{Builder, Memory};
pub use encoding::decode_text;

/// The largest file, or renderer output, that is read.
const MAX_BYTES: usize = 64 << 20;

/// One document of a file.
#[derive(Clone)]
pub struct Document {
    pub value: Value,
    /// Where its content starts, counted from 1.
    pub line: usize,
    layout: Layout,
    memory: Memory,
}

/// Where a value and its parts were written, in the order of the file.
#[derive(Clone, Default)]
pub struct Layout {
    line: usize,
    /// The items of a list have empty keys.
    parts: Box<[(Box<str>, Layout)]>,
}

impl Layout {
    /// Counted from 1. For an entry of a map, it is that of the key.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The entries of a map with their keys, or the items of a list with empty ones.
    pub fn parts(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.parts.iter().map(|(key, part)| (&**key, part))
    }
}

impl Document {
    /// The line of the field at a JSON pointer or, if there is none, of the nearest field around it.
    pub fn line_of(&self, pointer: &str) -> usize {
        let (mut value, mut layout) = (&self.value, &self.layout);
        for step in pointer.split('/').skip(1) {
            let key = step.replace("~1", "/").replace("~0", "~");
            let next = match value {
                Value::Array(items) => key.parse().ok().and_then(|at: usize| items.get(at).zip(layout.parts.get(at))),
                _ => value.get(&key).zip(layout.parts.iter().rfind(|(own, _)| **own == key)),
            };
            let Some((inner, (_, part))) = next else { break };
            (value, layout) = (inner, part);
        }
        layout.line
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// What its value has taken from the budget.
    pub fn value_bytes(&self) -> usize {
        self.memory.value
    }

    /// What the lines of its fields have taken from the budget.
    pub fn layout_bytes(&self) -> usize {
        self.memory.layout
    }
}

/// Omits the content, because it may be secret.
impl fmt::Debug for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Document(line {})", self.line)
    }
}

/// What is wrong with a file. It never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}:{line}: {message}")]
pub struct ReadError {
    pub path: String,
    pub line: usize,
    /// The cause, and what to do.
    pub message: String,
}

impl ReadError {
    pub fn new(path: &str, line: usize, message: impl fmt::Display) -> Self {
        Self { path: path.to_owned(), line, message: message.to_string() }
    }
}

/// The documents of a YAML or JSON file, without the empty ones. `path` is only for messages.
pub fn read_documents(path: &str, bytes: &[u8]) -> Result<Vec<Document>, ReadError> {
    read_documents_within(path, bytes, &Budget::default())
}

/// Like [`read_documents`], with a budget that other files share. A file that fails takes nothing from it.
pub fn read_documents_within(path: &str, bytes: &[u8], budget: &Budget) -> Result<Vec<Document>, ReadError> {
    let (mut documents, before) = (Vec::new(), budget.used());
    let read = each_document(path, bytes, budget, |document| {
        documents.push(document);
        Ok(())
    });
    read.inspect_err(|_| budget.give_back(budget.used().saturating_sub(before))).map(|()| documents)
}

/// Hands over each document as soon as it is read, so that the caller can drop it and give its memory back.
pub fn each_document(
    path: &str,
    bytes: &[u8],
    budget: &Budget,
    mut visit: impl FnMut(Document) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let (text, mut line) = (decode_text(path, bytes)?, 1);
    for part in split_json_objects(&text) {
        let mut builder = Builder::new(path, part, &[], budget).starting_at(line);
        while let Some(document) = builder.next_document()? {
            visit(document)?;
        }
        line += part.matches('\n').count();
    }
    Ok(())
}

/// The value under `keys` in a file's first document, or null. The rest of a large file takes no memory.
pub fn read_subtree(path: &str, bytes: &[u8], keys: &[&str]) -> Result<Value, ReadError> {
    let (text, budget) = (decode_text(path, bytes)?, Budget::default());
    let first = Builder::new(path, &text, keys, &budget).next_document()?;
    let mut whole = first.map(|document| document.value).unwrap_or_default();
    Ok(keys.iter().try_fold(&mut whole, |value, key| value.get_mut(key)).map(Value::take).unwrap_or_default())
}

/// JSON is YAML, except that JSON objects can follow each other without `---`. This cuts the text between those.
fn split_json_objects(text: &str) -> impl Iterator<Item = &str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let mut next_start = Some(0);
    std::iter::from_fn(move || {
        let start = next_start?;
        next_start = matches!(values.next(), Some(Ok(_)))
            .then(|| values.byte_offset())
            .filter(|&end| text[..end].ends_with('}') && text[end..].trim_start().starts_with('{'));
        Some(&text[start..next_start.unwrap_or(text.len())])
    })
}
