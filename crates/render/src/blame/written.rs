//! The lines of a field in plain YAML.

use std::ops::RangeInclusive;

use ksync_manifest::{Document, Manifest, decode_text, read_documents};
use ksync_source::{Lines, Tree};
use serde_json::Value;

use super::field::leaves;

/// With the value that is written there.
pub(super) fn lines(tree: &Tree, manifest: &Manifest, pointer: &str) -> Option<(Lines, Value)> {
    let (path, line) = (manifest.origin.path.clone(), manifest.origin.line?);
    let bytes = tree.read(&tree.file(&path).ok()?).ok()?;
    let documents = read_documents(&path, &bytes).ok()?;
    let mut objects = Vec::new();
    for document in &documents {
        starting_on(line, document, &document.value, String::new(), &mut objects);
    }
    // Only in JSON do several objects start on one line, and SOPS may have encrypted their names.
    let is_it = |(.., value): &&(_, _, &Value)| *value == manifest.object.value();
    let (document, prefix, object) = objects.iter().find(is_it).or(objects.last())?;
    let range = extent(document, &decode_text(&path, &bytes).ok()?, &format!("{prefix}{pointer}"))?;
    Some((Lines { path, range }, object.pointer(pointer)?.clone()))
}

/// From the line that names the field to the last line of its value. `text` is the document's file.
pub(super) fn extent(document: &Document, text: &str, pointer: &str) -> Option<RangeInclusive<usize>> {
    let first = document.line_of(pointer);
    let inside = leaves(document.value.pointer(pointer)?, pointer);
    let last_key = inside.iter().map(|leaf| document.line_of(&leaf.pointer)).max()?.max(first);
    let mut rest = text.lines().skip(last_key.saturating_sub(1));
    let key_line = rest.next()?;
    let indent = |line: &str, filler: &[char]| line.len() - line.trim_start_matches(filler).len();
    // In `- key: value`, the lines under the key are its siblings; in `- |`, they are the text.
    let depth = indent(key_line, if key_line.contains(':') { &[' ', '-'] } else { &[' '] });
    let continued = rest.take_while(|line| line.trim().is_empty() || indent(line, &[' ']) > depth).count();
    Some(first..=last_key + continued)
}

/// A document, or the items of a `List`, that start on `line`.
fn starting_on<'a>(
    line: usize,
    document: &'a Document,
    value: &'a Value,
    pointer: String,
    found: &mut Vec<(&'a Document, String, &'a Value)>,
) {
    match value["items"].as_array().filter(|_| value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))) {
        Some(items) => {
            for (index, item) in items.iter().enumerate() {
                starting_on(line, document, item, format!("{pointer}/items/{index}"), found);
            }
        }
        None if document.line_of(&pointer) == line => found.push((document, pointer, value)),
        None => {}
    }
}
