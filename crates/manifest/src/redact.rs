//! Keeps secret values out of text that is stored or shown.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use crate::Object;

/// The replacement for a secret value.
pub const REDACTED: &str = "[redacted]";

/// Shorter values, such as `1` or `yes`, occur in any text by chance, and redacting them would reveal them.
const SHORTEST_SECRET: usize = 4;
/// From this length on, a value is redacted inside a longer word too.
const SHORTEST_INSIDE_WORD: usize = 8;

/// A set of secret values, each in all the encodings in which a server or a parser may return it.
#[derive(Clone, Default)]
pub struct Redactor {
    values: BTreeSet<String>,
    secrets: BTreeSet<String>,
}

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        if secret.trim().len() < SHORTEST_SECRET || matches!(secret, "true" | "false" | "null") {
            return;
        }
        self.values.insert(secret.to_owned());
        let quoted = Value::from(secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let as_go_escapes = escaped.replace('&', r"\u0026").replace('<', r"\u003c").replace('>', r"\u003e");
        let in_query = form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>();
        let in_query = in_query.replace('*', "%2A").replace("%7E", "~");
        self.secrets.extend([
            secret.trim().to_owned(),
            BASE64.encode(secret),
            escaped.to_owned(),
            as_go_escapes,
            in_query,
        ]);
        // A template that indents a value breaks it into lines.
        let lines = secret.lines().map(|line| line.trim().to_owned());
        self.secrets.extend(lines.chain(inside_base64(secret)).filter(|part| part.len() >= SHORTEST_INSIDE_WORD));
    }

    /// Adds every string and number inside `value`.
    pub fn add_all(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_all(item)),
            Value::Object(entries) => entries.values().for_each(|entry| self.add_all(entry)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Adds the values of `object` if it is a Secret.
    pub fn add_secret(&mut self, object: &Object) {
        if !object.is("", "Secret") {
            return;
        }
        self.add_all(&object["stringData"]);
        self.add_all(&object["data"]);
        let encoded = object["data"].as_object().into_iter().flat_map(|data| data.values()).filter_map(Value::as_str);
        for decoded in encoded.filter_map(|text| String::from_utf8(BASE64.decode(text).ok()?).ok()) {
            self.add(&decoded);
        }
    }

    /// The values that were added and not allowed. Adding them to an empty Redactor rebuilds this one.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(String::as_str)
    }

    pub fn merge(&mut self, other: &Self) {
        self.values.extend(other.values.iter().cloned());
        self.secrets.extend(other.secrets.iter().cloned());
    }

    /// Forgets a value that is public anyway, such as an object's name that is also a user name.
    pub fn allow(&mut self, public: &str) {
        self.values.remove(public);
        self.secrets.remove(public);
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans: Vec<(usize, usize)> = Vec::new();
        for secret in self.secrets.iter().filter(|secret| secret.len() <= text.len()) {
            let found = text.match_indices(secret.as_str()).map(|(start, _)| (start, start + secret.len()));
            spans.extend(
                found.filter(|&(start, end)| secret.len() >= SHORTEST_INSIDE_WORD || is_whole_word(text, start, end)),
            );
        }
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        spans.sort_unstable();
        let (mut clean, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start >= done {
                clean.push_str(&text[done..start]);
                clean.push_str(REDACTED);
            }
            done = done.max(end);
        }
        clean.push_str(&text[done..]);
        Cow::Owned(clean)
    }
}

/// The base64 of `secret` inside a longer text, for each of its three possible offsets.
fn inside_base64(secret: &str) -> impl Iterator<Item = String> {
    (0..3).map(move |skipped| {
        let rest = &secret.as_bytes()[skipped..];
        BASE64.encode(&rest[..rest.len() / 3 * 3])
    })
}

fn is_whole_word(text: &str, start: usize, end: usize) -> bool {
    !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Redactor({} values)", self.secrets.len())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn redactor(secret: Value) -> Redactor {
        let mut object = Object::new(secret);
        object.set(&["apiVersion"], "v1");
        object.set(&["kind"], "Secret");
        let mut redactor = Redactor::default();
        redactor.add_secret(&object);
        redactor
    }

    #[test]
    fn a_value_is_redacted_plain_encoded_and_escaped() {
        let redactor = redactor(json!({"data": {"password": BASE64.encode("hunter\"2\"x")}}));
        let text = r#"got hunter"2"x, aHVudGVyIjIieA== and "hunter\"2\"x""#;
        assert_eq!(redactor.redact(text), r#"got [redacted], [redacted] and "[redacted]""#);
    }

    #[test]
    fn a_number_that_the_server_quotes_is_redacted() {
        let redactor = redactor(json!({"stringData": {"pin": 123_456_789}}));
        assert_eq!(
            redactor.redact("expected string, got {Value:123456789}"),
            "expected string, got {Value:[redacted]}"
        );
    }

    #[test]
    fn a_value_is_recognised_after_what_templates_commonly_do_to_it() {
        let redactor =
            redactor(json!({"stringData": {"password": "Tr0ub4dor&3-horse", "key": "FIRST-LINE\nSECOND-LINE\n"}}));
        let embedded = ["", "u", "u:"].map(|before| BASE64.encode(format!("{before}Tr0ub4dor&3-horse@host")));
        let others = [
            r#"{"password":"Tr0ub4dor\u00263-horse"}"#,
            "pg://u:Tr0ub4dor%263-horse@h",
            "key: |\n  FIRST-LINE\n  SECOND-LINE",
        ];
        for text in embedded.iter().map(String::as_str).chain(others) {
            assert_ne!(redactor.redact(text), text);
        }
    }

    #[test]
    fn a_short_value_is_redacted_only_as_a_word() {
        let redactor = redactor(json!({"stringData": {"user": "admin"}}));
        assert_eq!(redactor.redact("admin, not administrator"), "[redacted], not administrator");
    }

    #[test]
    fn overlapping_values_leave_nothing_of_either() {
        let redactor = redactor(json!({"stringData": {"a": "aaaabbbbcccc", "b": "bbbbccccdddd"}}));
        assert_eq!(redactor.redact("<aaaabbbbccccdddd>"), "<[redacted]>");
    }
}
