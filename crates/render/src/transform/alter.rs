//! Other values for a render's secret inputs, as much like the real ones as possible, so that a chart accepts them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_manifest::pointer_step;
use serde_json::Value;

/// The secret values of one render.
#[derive(Default)]
pub(crate) struct SecretInputs {
    /// The documents that hold them, arranged as the renderer likes.
    pub(crate) content: Value,
    pub(crate) values: Vec<SecretInput>,
}

impl SecretInputs {
    /// Those of several parts, each under its name.
    pub(crate) fn of_parts(parts: impl IntoIterator<Item = (impl ToString, Self)>) -> Self {
        let mut all = Self::default();
        for (name, part) in parts {
            let name = name.to_string();
            all.values.extend(part.values.iter().map(|input| input.under(&format!("/{name}"))));
            all.content[name] = part.content;
        }
        all
    }
}

#[derive(Clone)]
pub(crate) struct SecretInput {
    /// Of a scalar in the content.
    pub(crate) pointer: String,
    /// Its key and its source, for a note.
    pub(crate) name: String,
    /// It is known to be base64, and whoever reads it decodes it.
    pub(crate) is_base64: bool,
    /// The pointer of what to remove to leave it out, if that is more than the value.
    pub(crate) holder: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    SameShape,
    InsideBase64,
    LeftOut,
}

impl SecretInput {
    /// The value at `pointer` in the document `source`, which is at `prefix` in the content.
    pub(crate) fn new(source: &str, prefix: &str, pointer: &str) -> Self {
        let keys: Vec<_> = pointer.split('/').skip(1).map(unescaped).collect();
        let name = if keys.is_empty() { source.to_owned() } else { format!("{} in {source}", keys.join(".")) };
        Self { pointer: format!("{prefix}{pointer}"), name, is_base64: false, holder: None }
    }

    /// The same value, once its content has become the part at `prefix` of a larger one.
    pub(crate) fn under(&self, prefix: &str) -> Self {
        let holder = self.holder.as_ref().map(|holder| format!("{prefix}{holder}"));
        Self { pointer: format!("{prefix}{}", self.pointer), holder, ..self.clone() }
    }

    /// The pointers of all scalars in `value`.
    pub(crate) fn pointers_in(value: &Value) -> Vec<String> {
        fn walk(value: &Value, pointer: String, found: &mut Vec<String>) {
            match value {
                Value::Object(entries) => {
                    entries
                        .iter()
                        .for_each(|(key, entry)| walk(entry, format!("{pointer}/{}", pointer_step(key)), found));
                }
                Value::Array(items) => {
                    items.iter().enumerate().for_each(|(at, item)| walk(item, format!("{pointer}/{at}"), found));
                }
                _ => found.push(pointer),
            }
        }
        let mut found = Vec::new();
        walk(value, String::new(), &mut found);
        found
    }

    /// False if `way` does not apply to this value.
    pub(super) fn alter(&self, content: &mut Value, way: Way) -> bool {
        if way == Way::LeftOut {
            return remove(content, self.holder.as_ref().unwrap_or(&self.pointer)).is_some();
        }
        let Some(value) = content.pointer_mut(&self.pointer) else { return false };
        let other = match (&*value, way) {
            (Value::String(text), Way::SameShape) if self.is_base64 => {
                inside_base64(text).or_else(|| Some(other_text(text).into()))
            }
            (Value::String(text), Way::SameShape) => Some(other_text(text).into()),
            (Value::String(text), _) if !self.is_base64 => inside_base64(text),
            (Value::Number(number), Way::SameShape) => Some(other_number(&number.to_string())),
            (Value::Bool(truth), Way::SameShape) => Some((!truth).into()),
            _ => None,
        };
        other.map(|other| *value = other).is_some()
    }
}

fn unescaped(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

fn remove(content: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, last) = pointer.rsplit_once('/')?;
    match content.pointer_mut(parent)? {
        Value::Object(entries) => entries.remove(&unescaped(last)),
        Value::Array(items) => last.parse().ok().filter(|at| *at < items.len()).map(|at| items.remove(at)),
        _ => None,
    }
}

/// Changes every letter and digit. Hex stays hex, and a number gets no leading zero.
fn other_character(character: char) -> char {
    match character {
        '9' => '1',
        'f' => 'a',
        'F' => 'A',
        'z' => 'g',
        'Z' => 'G',
        _ if character.is_ascii_alphanumeric() => char::from(character as u8 + 1),
        _ if character.is_ascii() => character,
        'ä' | 'Ä' => 'ö',
        _ => 'ä',
    }
}

fn other_text(text: &str) -> String {
    let other: String = text.chars().map(other_character).collect();
    if other != text {
        return other;
    }
    text.chars().map(|sign| if sign == '_' { '-' } else { '_' }).collect()
}

fn other_number(text: &str) -> Value {
    let (digits, exponent) = text.split_at(text.find('e').unwrap_or(text.len()));
    serde_json::from_str(&(other_text(digits) + exponent)).unwrap_or(1.into())
}

fn inside_base64(text: &str) -> Option<Value> {
    let other = match String::from_utf8(BASE64.decode(text.replace(['\r', '\n'], "")).ok()?) {
        Ok(text) => other_text(&text).into_bytes(),
        Err(binary) => binary.as_bytes().iter().map(|byte| byte ^ 1).collect(),
    };
    Some(BASE64.encode(other).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_keeps_its_shape_and_nothing_else() {
        for (value, way, expected) in [
            (json!("pg://Zed:09af@h"), Way::SameShape, json!("qh://Gfe:11ba@i")),
            (json!("!_"), Way::SameShape, json!("_-")),
            (json!("äé"), Way::SameShape, json!("öä")),
            (json!(-90), Way::SameShape, json!(-11)),
            (json!(1.5e300), Way::SameShape, json!(2.6e300)),
            (json!(BASE64.encode("a: 1")), Way::InsideBase64, json!(BASE64.encode("b: 2"))),
        ] {
            let mut content = json!({"a/b": value});
            assert!(SecretInput::new("", "", "/a~1b").alter(&mut content, way));
            assert_eq!(content["a/b"], expected);
        }
    }
}
