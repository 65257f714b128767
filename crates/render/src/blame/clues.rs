//! The words in a renderer's files that a field may have been made from. Nothing here is more than a guess.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use ksync_source::without_comment;

use super::Layer;
use super::field::{Leaf, last_key};

const MAX_CLUES: usize = 256;
/// Of one field. A container has fewer.
const MAX_LEAVES: usize = 200;

/// A file that a render reads.
pub(super) struct File {
    pub(super) path: String,
    pub(super) text: String,
    pub(super) layer: Layer,
    /// Set when it is a `.ksync.yaml`: the lines of the Application's own settings.
    pub(super) values: Option<RangeInclusive<usize>>,
}

pub(super) enum Sought {
    /// The parts of a field's value.
    Values(Vec<Leaf>),
    /// The name of the field at this pointer.
    Key(String),
}

pub(super) struct Clue<'a> {
    pub(super) file: &'a File,
    pub(super) line: usize,
    /// In the file's text.
    pub(super) bytes: Range<usize>,
    /// A slightly different word of the same type.
    pub(super) altered: String,
}

impl Clue<'_> {
    pub(super) fn word(&self) -> &str {
        &self.file.text[self.bytes.clone()]
    }
}

/// How unlikely a clue is. Each field breaks the ties of those above it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Doubt {
    is_only_a_part: bool,
    /// A patch goes before the resource that it patches; a template before its helpers and those of other objects.
    file: (Layer, bool),
    has_another_key: bool,
    /// The end of a value is its most particular part, as a tag is in an image.
    is_not_the_end: bool,
    length: Reverse<usize>,
}

/// The likeliest first. `home` is the resource file or the template of the field's object.
pub(super) fn find<'a>(files: impl Iterator<Item = &'a File>, home: &str, sought: &Sought) -> Vec<Clue<'a>> {
    let (texts, wants_keys): (Vec<_>, _) = match sought {
        Sought::Values(leaves) => {
            (leaves.iter().take(MAX_LEAVES).map(|leaf| (leaf.text.clone(), leaf.key())).collect(), false)
        }
        Sought::Key(pointer) => (vec![(last_key(pointer), String::new())], true),
    };
    // Kustomize renames an object and the references to it alike, so that breaks none of them.
    let is_name =
        matches!(sought, Sought::Values(leaves) if leaves.iter().any(|leaf| leaf.pointer == "/metadata/name"));
    let is_harmless = |key: &str| !is_name && !wants_keys && matches!(key, "namePrefix" | "nameSuffix");
    let mut found = Vec::new();
    for file in files {
        let (rank, mut start) = ((file.layer, (file.path == home) == (file.layer == Layer::Settings)), 0);
        for (line, number) in file.text.split_inclusive('\n').zip(1..) {
            let (mut key, counts) = ("", file.values.as_ref().is_none_or(|lines| lines.contains(&number)));
            for (at, word, is_key) in words(if counts { without_comment(line) } else { "" }) {
                // A JSON patch spells a field's name at the end of its path.
                let (at, word, is_key) = match word.rfind('/').filter(|_| wants_keys && key == "path") {
                    Some(slash) => (at + slash + 1, &word[slash + 1..], true),
                    None => (at, word, is_key),
                };
                let fits = |text: &str| is_key == wants_keys && if is_key { text == word } else { is_part(word, text) };
                let doubts =
                    texts.iter().filter(|(text, _)| fits(text) && !is_harmless(key)).map(|(text, own_key)| Doubt {
                        is_only_a_part: text != word,
                        file: rank,
                        has_another_key: own_key != key,
                        is_not_the_end: !text.ends_with(word),
                        length: Reverse(word.len()),
                    });
                if let Some((doubt, altered)) = doubts.min().and_then(|doubt| Some((doubt, altered(word)?))) {
                    let bytes = start + at..start + at + word.len();
                    found.push((doubt, Clue { file, line: number, bytes, altered }));
                }
                key = if is_key { word } else { key };
            }
            start += line.len();
        }
    }
    found.sort_by_key(|(doubt, _)| *doubt);
    found.into_iter().take(MAX_CLUES).map(|(_, clue)| clue).collect()
}

/// The scalars of a line of YAML or of a template, each with its offset and whether it is a key.
fn words(line: &str) -> Vec<(usize, &str, bool)> {
    let (mut words, mut start) = (Vec::new(), 0);
    let ends_key =
        |at: usize| line[at..].strip_prefix(':').is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    let ends = line.char_indices().filter(|(at, letter)| "{}[],\"'=".contains(*letter) || ends_key(*at));
    for end in ends.map(|(at, _)| at).chain([line.len()]) {
        let word = line[start..end].trim_start().trim_start_matches("- ").trim_start();
        let is_key = ends_key(end) || ["\":", "':"].iter().any(|mark| line[end..].starts_with(mark));
        words.extend((!word.is_empty()).then(|| (end - word.len(), word.trim_end(), is_key)));
        start = end + 1;
    }
    words
}

/// Whether `text` holds `word`, and not just as a part of a longer one.
fn is_part(word: &str, text: &str) -> bool {
    let joins =
        |left: &str, right: &str| left.ends_with(char::is_alphanumeric) && right.starts_with(char::is_alphanumeric);
    text.contains(word)
        && text.match_indices(word).any(|(at, _)| !joins(&text[..at], word) && !joins(word, &text[at + word.len()..]))
}

/// One letter or digit is changed, so that a number stays a number and a name stays as long.
fn altered(word: &str) -> Option<String> {
    if let Ok(truth) = word.parse::<bool>() {
        return Some((!truth).to_string());
    }
    let at = word.rfind(|letter: char| letter.is_ascii_alphanumeric())?;
    let other = match word.as_bytes()[at] {
        b'7' => "8",
        b'0'..=b'9' => "7",
        b'q' => "j",
        b'Q' => "J",
        b'A'..=b'Z' => "Q",
        _ => "q",
    };
    Some(format!("{}{other}{}", &word[..at], &word[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_falls_into_keys_and_values() {
        let shown = |line: &str| {
            let words = words(line).into_iter().inspect(|(at, word, _)| assert!(line[*at..].starts_with(word)));
            words.map(|(_, word, is_key)| format!("{word}{}", if is_key { ":" } else { "" })).collect::<Vec<_>>()
        };
        assert_eq!(shown("  - image: é/app:1.2"), ["image:", "é/app:1.2"]);
        assert_eq!(shown(r#"{"name": "db", port: 80}"#), ["name:", "db", "port:", "80"]);
        assert_eq!(shown("name: {{ .Release.Name }}-db"), ["name:", ".Release.Name", "-db"]);
        assert_eq!(shown("- MODE=fast"), ["MODE", "fast"]);
    }
}
