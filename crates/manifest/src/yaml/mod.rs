//! Reads YAML and JSON as kubectl does, and remembers the line of every field.

mod builder;
mod encoding;
mod scalar;

use std::fmt;

use serde_json::Value;

use builder::Builder;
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
}

/// Where a value and its parts were written, in the order of the file.
#[derive(Clone, Default)]
pub struct Layout {
    line: usize,
    /// The items of a list have empty keys.
    parts: Vec<(Box<str>, Layout)>,
}

impl Layout {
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
    let text = decode_text(path, bytes)?;
    let (mut documents, mut line) = (Vec::new(), 1);
    for part in split_json_objects(&text) {
        documents.extend(Builder::new(path, part, &[]).starting_at(line).documents()?);
        line += part.matches('\n').count();
    }
    Ok(documents)
}

/// The value under `keys` in a file's first document, or null. The rest of a large file takes no memory.
pub fn read_subtree(path: &str, bytes: &[u8], keys: &[&str]) -> Result<Value, ReadError> {
    let text = decode_text(path, bytes)?;
    let first = Builder::new(path, &text, keys).documents()?.into_iter().next();
    let whole = first.map(|document| document.value).unwrap_or_default();
    Ok(keys.iter().fold(&whole, |value, key| &value[key]).clone())
}

/// JSON is YAML, except that JSON objects can follow each other without `---`. This cuts the text between those.
fn split_json_objects(text: &str) -> Vec<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(Ok(_)) = values.next() {
        let (before, after) = text.split_at(values.byte_offset());
        if !before.ends_with('}') || !after.trim_start().starts_with('{') {
            break;
        }
        parts.push(&before[start..]);
        start = before.len();
    }
    parts.push(&text[start..]);
    parts
}
