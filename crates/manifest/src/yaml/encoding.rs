//! From the bytes that an editor saved to text.

use std::borrow::Cow;

use super::{MAX_BYTES, ReadError};

/// Decodes UTF-8, or UTF-16 with a byte order mark, and drops the marks and the CR of each CRLF.
pub fn decode_text<'a>(path: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, ReadError> {
    if bytes.len() > MAX_BYTES {
        return Err(ReadError::new(path, 1, format!("the file is larger than {} MiB. Split it", MAX_BYTES >> 20)));
    }
    let not_text = |line| ReadError::new(path, line, "this is not UTF-8 text. Save the file as UTF-8");
    let mut text = match bytes {
        [0xff, 0xfe, rest @ ..] => Cow::Owned(utf16(rest, u16::from_le_bytes).ok_or_else(|| not_text(1))?),
        [0xfe, 0xff, rest @ ..] => Cow::Owned(utf16(rest, u16::from_be_bytes).ok_or_else(|| not_text(1))?),
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            Cow::Borrowed(str::from_utf8(bytes).map_err(|error| not_text(line_at(bytes, error.valid_up_to())))?)
        }
    };
    if let Some(at) = text.find('\0') {
        return Err(not_text(line_at(text.as_bytes(), at)));
    }
    // A mark at the start of a line is what `cat` leaves of the files that it joined.
    for noise in ["\r\n", "\n\u{feff}"] {
        if text.contains(noise) {
            text = Cow::Owned(text.replace(noise, "\n"));
        }
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes[..offset].iter().filter(|&&byte| byte == b'\n').count()
}
