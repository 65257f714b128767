//! What a scalar means in the YAML 1.1 dialect of kubectl.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use granit_parser::Tag;
use serde_json::Value;

pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    pub(super) fn resolve(text: &str, is_plain: bool, tag: Option<&Tag>) -> Result<Self, String> {
        let Some(tag) = tag else {
            return Ok(if is_plain { Self::from_plain(text) } else { Self::Text(text.to_owned()) });
        };
        match (tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref(), Self::from_plain(text)) {
            (Some("null"), found @ Self::Null)
            | (Some("bool"), found @ Self::Bool(_))
            | (Some("int"), found @ Self::Integer(_))
            | (Some("float"), found @ (Self::Float(_) | Self::Integer(_))) => Ok(found),
            (Some("timestamp"), _) if starts_with_date(text) => Ok(Self::Text(text.to_owned())),
            (Some(name @ ("null" | "bool" | "int" | "float" | "timestamp")), _) => {
                Err(format!("the value is not the !!{name} that its tag says. Remove the tag"))
            }
            (Some("binary"), _) => match BASE64.decode(text.replace(['\n', '\r'], "")) {
                Ok(bytes) => Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned())),
                Err(_) => Err("the !!binary value is not base64. Encode it, or remove the tag".to_owned()),
            },
            _ => Ok(Self::Text(text.to_owned())),
        }
    }

    fn from_plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or_else(|| Self::Text(text.to_owned())),
        }
    }

    pub(super) fn into_value(self) -> Result<Value, String> {
        // JSON has one kind of number, so `1.0` reaches the server as `1`.
        const EXACT: f64 = (1u64 << 53) as f64;
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(boolean) => boolean.into(),
            Self::Integer(whole) => i64::try_from(whole).map_or_else(|_| (whole as f64).into(), Value::from),
            Self::Float(float) if !float.is_finite() => {
                return Err("JSON has no infinity and no NaN. Put the value in quotes".to_owned());
            }
            Self::Float(float) if float.fract() == 0.0 && float.abs() < EXACT => (float as i64).into(),
            Self::Float(float) => float.to_string().parse::<i64>().map_or_else(|_| float.into(), Value::from),
            Self::Text(text) => text.into(),
        })
    }

    pub(super) fn into_key(self) -> Result<String, String> {
        Ok(match self {
            Self::Null => return Err("a key is empty or null. Put it in quotes".to_owned()),
            Self::Bool(boolean) => boolean.to_string(),
            Self::Integer(whole) => whole.to_string(),
            Self::Float(float) => float_key(float as f32),
            Self::Text(text) => text,
        })
    }
}

fn starts_with_date(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', b'0'..=b'9', ..])
}

fn number(text: &str) -> Option<Scalar> {
    match text.as_bytes() {
        [b'0'..=b'9' | b'+' | b'-', ..] => {
            let digits = text.replace('_', "");
            integer(&digits).map(Scalar::Integer).or_else(|| float(&digits))
        }
        [b'.', ..] => {
            let between_digits = |(at, _): (usize, &str)| {
                text[..at].ends_with(|c: char| c.is_ascii_digit())
                    && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
            };
            text.match_indices('_').all(between_digits).then(|| float(&text.replace('_', "")))?
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let whole = if text.starts_with('-') { -size } else { size };
    (i64::try_from(whole).is_ok() || unsigned.len() == text.len()).then_some(whole)
}

fn float(text: &str) -> Option<Scalar> {
    let is_decimal = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'));
    text.parse().ok().filter(|float: &f64| is_decimal && float.is_finite()).map(Scalar::Float)
}

/// Go's shortest `%g` of a 32-bit float.
fn float_key(float: f32) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        Some(_) => float.to_string(),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
