//! Reads the YAML that a template has printed, unless a value from git has written some of its structure.

use ksync_manifest::read_documents;
use serde_json::Value;

use crate::element::Element;

const SIGNIFICANT: &str = "\"'\\{}[]#&*!|>%@`,";

/// The parameters, with nothing that YAML acts on in those that are not trusted.
pub(crate) fn harmless(element: &Element) -> Value {
    fn clear(value: &Value, trusted: &Value) -> Value {
        match value {
            _ if value == trusted => value.clone(),
            Value::String(text) => clear_text(text).into(),
            Value::Array(items) => items.iter().map(|item| clear(item, &Value::Null)).collect(),
            Value::Object(entries) => {
                let key_for = |key: &String| if trusted.get(key).is_some() { key.clone() } else { clear_text(key) };
                Value::Object(entries.iter().map(|(key, inner)| (key_for(key), clear(inner, &trusted[key]))).collect())
            }
            other => other.clone(),
        }
    }
    clear(&element.parameters, &element.trusted)
}

fn clear_text(text: &str) -> String {
    let following = text.chars().skip(1).chain([' ']);
    let clear = |(character, next): (char, char)| {
        let breaks_line = character.is_control() || matches!(character, '\u{2028}' | '\u{2029}');
        let is_indicator = matches!(character, ':' | '-' | '?') && next.is_whitespace();
        if breaks_line || is_indicator || SIGNIFICANT.contains(character) { '_' } else { character }
    };
    text.chars().zip(following).map(clear).collect()
}

/// `harmless` is what the template prints for [`harmless`] parameters. Both must say the same, punctuation aside.
pub(crate) fn read(printed: &str, harmless: &str) -> Result<Value, String> {
    let parse = |text: &str| {
        let documents = read_documents("", text.as_bytes());
        let documents = documents
            .map_err(|error| format!("line {} of its result is not valid YAML: {}", error.line, error.message))?;
        match &documents[..] {
            [_, _, ..] => Err("its result has several YAML documents. Print one".to_owned()),
            documents => Ok(documents.first().map(|document| document.value.clone()).unwrap_or_default()),
        }
    };
    let expected = parse(harmless)?;
    let found = parse(printed).ok().filter(|found| is_alike(found, &expected));
    found
        .ok_or_else(|| "a value from git or from a pull request would be read as YAML. Print it with toJson".to_owned())
}

fn is_alike(one: &Value, other: &Value) -> bool {
    let words = |text: &str| text.chars().filter(|character| character.is_alphanumeric()).collect::<String>();
    match (one, other) {
        (Value::String(one), Value::String(other)) => words(one) == words(other),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_alike(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            let has_twin = |(key, value): (&String, &Value)| {
                other.get(key).or_else(|| other.get(&clear_text(key))).is_some_and(|twin| is_alike(value, twin))
            };
            one.len() == other.len() && one.iter().all(has_twin)
        }
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn printed(title: &str, print: impl Fn(&Value) -> String) -> Result<Value, String> {
        let element = Element { parameters: json!({"title": title}), ..Element::default() };
        let patch = |parameters: &Value| format!("path: safe\nnote: {}\n", print(&parameters["title"]));
        read(&patch(&element.parameters), &patch(&harmless(&element)))
    }

    #[test]
    fn a_value_is_either_text_or_refused() {
        let bare = |title: &Value| title.as_str().unwrap().to_owned();
        for title in
            ["a\nsuspend: true", "a\npath: other", "{a: b}", "a # b", "\"a\"\n---\nb: c", "*alias", "a\u{2028}b: c"]
        {
            assert!(printed(title, bare).unwrap_err().contains("toJson"), "{title:?}");
        }
        for title in ["a\nsuspend: true", "fix: say \"hi\" #12", "[WIP] 50%"] {
            assert_eq!(printed(title, Value::to_string).unwrap(), json!({"path": "safe", "note": title}));
        }
        assert!(printed("a\"\npath: \"other", |title| format!("\"{}\"", bare(title))).is_err());
        assert_eq!(printed("registry:5000/api, v1", bare).unwrap()["note"], "registry:5000/api, v1");
    }
}
