//! Keeps secret values out of text that is stored or shown.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use crate::Object;
use crate::spellings::{self, Spellings};

/// The replacement for a secret value.
pub const REDACTED: &str = "[redacted]";

/// Shorter values, such as `1` or `yes`, occur in any text by chance, and redacting them would reveal them.
const SHORTEST_SECRET: usize = spellings::SHORTEST;
/// From this length on, a value is redacted inside a longer word too.
const SHORTEST_INSIDE_WORD: usize = 8;

/// A set of secret values, each in all the encodings in which a server or a parser may return it.
/// A clone is cheap: it shares the set until one of the two is changed.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Secrets>);

#[derive(Clone, Default)]
struct Secrets {
    values: BTreeSet<Arc<str>>,
    spellings: Spellings,
}

impl Redactor {
    /// About how many bytes of memory a byte of a value takes, in all its spellings.
    pub const GROWTH: usize = 12;

    pub fn add(&mut self, secret: &str) {
        if secret.trim().len() < SHORTEST_SECRET || matches!(secret, "true" | "false" | "null") {
            return;
        }
        if self.0.values.contains(secret) {
            return;
        }
        let quoted = Value::from(secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let as_go_escapes = escaped.replace('&', r"\u0026").replace('<', r"\u003c").replace('>', r"\u003e");
        let in_query = form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>();
        let in_query = in_query.replace('*', "%2A").replace("%7E", "~");
        let Secrets { values, spellings } = Arc::make_mut(&mut self.0);
        values.insert(secret.into());
        let mut whole = vec![secret.trim(), escaped, &as_go_escapes, &in_query];
        whole.dedup();
        whole.into_iter().for_each(|spelling| spellings.insert(spelling));
        spellings.insert(&BASE64.encode(secret));
        // A template that indents a value breaks it into lines.
        let parts = secret.lines().map(|line| Cow::from(line.trim())).chain(inside_base64(secret).map(Cow::from));
        parts.filter(|part| part.len() >= SHORTEST_INSIDE_WORD).for_each(|part| spellings.insert(&part));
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
        self.0.values.iter().map(|value| &**value)
    }

    pub fn merge(&mut self, other: &Self) {
        if self.0.values.is_empty() && !other.0.values.is_empty() {
            let own = std::mem::replace(self, other.clone());
            return self.merge(&own);
        }
        if !Arc::ptr_eq(&self.0, &other.0) && !other.0.spellings.is_empty() {
            let Secrets { values, spellings } = Arc::make_mut(&mut self.0);
            values.extend(other.0.values.iter().cloned());
            spellings.merge(&other.0.spellings);
        }
    }

    /// Forgets a value that is public anyway, such as an object's name that is also a user name.
    pub fn allow(&mut self, public: &str) {
        if self.0.values.contains(public) || self.0.spellings.contains(public) {
            let Secrets { values, spellings } = Arc::make_mut(&mut self.0);
            values.remove(public);
            spellings.remove(public);
        }
    }

    /// The time grows with the length of `text`, and hardly with the number or size of the secrets.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let counts = |found: Range<usize>| found.len() >= SHORTEST_INSIDE_WORD || is_whole_word(text, found);
        let (mut clean, mut done) = (String::new(), 0);
        for Range { start, end } in self.0.spellings.find(text, counts) {
            if start >= done {
                clean.push_str(&text[done..start]);
                clean.push_str(REDACTED);
            }
            done = done.max(end);
        }
        if done == 0 { Cow::Borrowed(text) } else { Cow::Owned(clean + &text[done..]) }
    }
}

/// The base64 of `secret` inside a longer text, for each of its three possible offsets.
fn inside_base64(secret: &str) -> impl Iterator<Item = String> {
    (0..3).map(move |skipped| {
        let rest = &secret.as_bytes()[skipped..];
        BASE64.encode(&rest[..rest.len() / 3 * 3])
    })
}

fn is_whole_word(text: &str, Range { start, end }: Range<usize>) -> bool {
    !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Redactor({} values)", self.0.values.len())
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
    fn a_long_value_is_redacted_as_one() {
        let long: String = (0..1000).map(|number| format!("é{number}")).collect();
        assert_eq!(redactor(json!({"stringData": {"a": long}})).redact(&format!("<{long}>")), "<[redacted]>");
    }

    #[test]
    fn its_values_are_those_that_were_added_or_merged_and_not_allowed() {
        let original = redactor(json!({"stringData": {"user": "admin", "password": "two words\n", "pin": "12"}}));
        let mut merged = Redactor::default();
        merged.merge(&original);
        merged.merge(&redactor(json!({"stringData": {"token": "hunter22"}})));
        merged.allow("admin");
        assert_eq!(merged.values().collect::<Vec<_>>(), ["hunter22", "two words\n"]);
        assert_eq!(merged.redact("admin hunter22 two words"), "admin [redacted] [redacted]");
        assert_eq!(original.redact("admin hunter22"), "[redacted] hunter22");
    }

    #[test]
    fn overlapping_values_leave_nothing_of_either() {
        let redactor = redactor(json!({"stringData": {"a": "aaaabbbbcccc", "b": "bbbbccccdddd"}}));
        assert_eq!(redactor.redact("<aaaabbbbccccdddd>"), "<[redacted]>");
    }
}
