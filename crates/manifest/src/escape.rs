//! Escapes more characters than JSON requires, for YAML parsers and terminals.

use std::fmt::Write;

/// Writes the characters that `needs_escape` selects as `\u` escapes. It must select only characters inside strings.
pub fn escape_json(json: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        if needs_escape(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(text, "\\u{unit:04x}");
            }
        } else {
            text.push(character);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn escaped_json_means_the_same() {
        let value = json!({"é": "a\u{85}😀"});
        let escaped = escape_json(&value.to_string(), |character| !character.is_ascii());
        assert_eq!(escaped, r#"{"\u00e9":"a\u0085\ud83d\ude00"}"#);
        assert_eq!(serde_json::from_str::<Value>(&escaped).unwrap(), value);
    }
}
