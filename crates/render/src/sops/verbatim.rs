//! The bytes that SOPS writes for a decrypted document. Flux puts them into a Secret, whose generated name is in Pods.

use std::collections::HashMap;
use std::sync::LazyLock;

use ksync_manifest::{Layout, escape_json, pointer_step, read_documents};
use regex::Regex;
use serde_json::Value;

const INDENT: usize = 4;

/// The comment lines above the entries of a document's maps, by the entry's pointer.
pub(super) type Comments = HashMap<String, Vec<String>>;

/// The entries of a map or the items of a list, in the order of the file.
pub(super) fn parts<'a>(
    value: &'a Value,
    layout: Option<&'a Layout>,
) -> Vec<(Option<&'a str>, &'a Value, Option<&'a Layout>)> {
    let known = Vec::from_iter(layout.into_iter().flat_map(Layout::parts));
    match value {
        Value::Object(entries) => {
            let places: HashMap<_, _> = known.iter().zip(0..).map(|((key, part), at)| (*key, (at, *part))).collect();
            let mut all = Vec::from_iter(entries.iter().map(|(key, entry)| (places.get(&**key), &**key, entry)));
            all.sort_by_key(|(place, ..)| place.map(|(at, _)| *at));
            all.into_iter().map(|(place, key, entry)| (Some(key), entry, place.map(|(_, part)| *part))).collect()
        }
        Value::Array(items) => {
            // A comment in a list was an item, and has been dropped.
            let part = |at: usize| (known.len() == items.len()).then(|| known[at].1);
            items.iter().enumerate().map(|(at, item)| (None, item, part(at))).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn json(value: &Value, layout: Option<&Layout>, indent: &str) -> String {
    let escaped =
        |value: &Value| escape_json(&value.to_string(), |character| "<>&\u{2028}\u{2029}".contains(character));
    let (all, inner) = (parts(value, layout), format!("{indent}\t"));
    if all.is_empty() {
        return escaped(value);
    }
    let lines = all.into_iter().map(|(key, part, layout)| {
        let key = key.map(|key| format!("{}: ", escaped(&key.into()))).unwrap_or_default();
        format!("{inner}{key}{}", json(part, layout, &inner))
    });
    let (open, close) = if value.is_object() { ('{', '}') } else { ('[', ']') };
    format!("{open}\n{}\n{indent}{close}", Vec::from_iter(lines).join(",\n"))
}

/// Whole lines for a map or a list that is not empty, which is at `pointer`.
pub(super) fn yaml(
    value: &Value,
    layout: Option<&Layout>,
    (comments, pointer): (&Comments, &str),
    indent: usize,
) -> String {
    let (mut text, margin) = (String::new(), " ".repeat(indent));
    for (at, (key, part, layout)) in parts(value, layout).into_iter().enumerate() {
        let pointer = format!("{pointer}/{}", key.map_or(at.to_string(), pointer_step));
        text.extend(comments.get(&pointer).into_iter().flatten().map(|comment| format!("{margin}#{comment}\n")));
        let inner = if key.is_some() { (indent / INDENT + 1) * INDENT } else { indent + 2 };
        let start = key.map_or("-".to_owned(), |key| format!("{}:", on_one_line(key)));
        let rest = match (part, yaml(part, layout, (comments, &pointer), inner)) {
            (Value::String(own), _) => format!(" {}", block(own, inner).unwrap_or_else(|| on_one_line(own) + "\n")),
            (_, lines) if lines.is_empty() => format!(" {part}\n"),
            (_, lines) if key.is_some() => format!("\n{lines}"),
            (_, lines) => format!(" {}", lines.trim_start()),
        };
        text.extend([&*margin, &start, &rest]);
    }
    text
}

fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{2027}' | '\u{202a}'..='\u{fefe}' | '\u{ff00}'..='\u{fffd}')
}

fn block(text: &str, indent: usize) -> Option<String> {
    let is_fit = text.chars().all(|character| is_printable(character) || "\n\t".contains(character));
    // After leading space, SOPS states an indentation that is not always the true one.
    let has_loose_space = text.starts_with([' ', '\n', '\t']) || text.contains(" \n") || text.ends_with(' ');
    if !text.contains('\n') || !is_fit || has_loose_space {
        return None;
    }
    let body = text.strip_suffix('\n');
    let chomping = body.map_or("-", |body| if body.ends_with('\n') { "+" } else { "" });
    let line = |line: &str| format!("{:1$}{line}\n", "", if line.is_empty() { 0 } else { indent });
    Some(format!("|{chomping}\n{}", String::from_iter(body.unwrap_or(text).split('\n').map(line))))
}

fn on_one_line(text: &str) -> String {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let syntax = r#"^(---|\.\.\.|[ #,\[\]{}&*!|>'"%@`]|[-?]( |$))|:( |$)| (#|$)"#;
        let time = r"^\d{4}-\d\d?-\d\d?([Tt ]\d\d?:\d\d?:\d\d?.*)?$|^[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?$|^<<$";
        Vec::from_iter([syntax, time].into_iter().flat_map(Regex::new)).try_into().ok()
    });
    let has = |at: usize| PATTERNS.as_ref().is_none_or(|all| all[at].is_match(text));
    let reads_back = || read_documents("", format!("- {text}").as_bytes()).is_ok_and(|all| all[0].value[0] == text);
    let escaped = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' | '\r' | '\t' => character.escape_default().to_string(),
        _ if is_printable(character) => character.to_string(),
        '\u{10000}'.. => format!("\\U{:08X}", u32::from(character)),
        _ => format!("\\u{:04X}", u32::from(character)),
    };
    match text.chars().all(is_printable) {
        true if has(0) => format!("'{}'", text.replace('\'', "''")),
        true if !has(1) && reads_back() => text.to_owned(),
        _ => format!("\"{}\"", String::from_iter(text.chars().map(escaped))),
    }
}
