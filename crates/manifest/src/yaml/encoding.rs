//! Decodes the bytes of a file to text.

use std::borrow::Cow;

use super::{MAX_BYTES, ReadError};

/// Decodes UTF-8, or UTF-16 with a byte order mark. In the result, lines end with LF and start with no such mark.
pub fn decode_text<'a>(path: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, ReadError> {
    if bytes.len() > MAX_BYTES {
        return Err(ReadError::new(path, 1, format!("the file is larger than {} MiB. Split it", MAX_BYTES >> 20)));
    }
    let (mut text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // The YAML parser would take a NUL for the end of the file.
    if let Some(at) = text.find(if is_malformed { char::REPLACEMENT_CHARACTER } else { '\0' }) {
        let line = 1 + text[..at].matches('\n').count();
        return Err(ReadError::new(path, line, "this is not UTF-8 text. Save the file as UTF-8"));
    }
    // Files that were joined with `cat` have byte order marks in the middle, and kubectl accepts those.
    for line_break in ["\r\n", "\n\u{feff}"] {
        if text.contains(line_break) {
            text = Cow::Owned(text.replace(line_break, "\n"));
        }
    }
    Ok(text)
}
