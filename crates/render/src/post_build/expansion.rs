//! Replaces `${NAME}` in a text as `flux envsubst` does, which is not quite as a shell does.

use serde_json::{Map, Value};

use crate::patterns::glob;

const MAX_DEPTH: usize = 32;
const MAX_BYTES: usize = 4 << 20;
/// Matching a pattern against each prefix takes time that grows with the square of the length.
const MAX_TRIMMED_BYTES: usize = 4096;
/// The longer ones first.
const OPERATORS: [&str; 18] =
    [":=", ":-", ":?", ":+", "=", ":", ",,", ",", "^^", "^", "//", "/#", "/%", "/", "##", "#", "%%", "%"];

pub(super) struct Variables<'a> {
    pub(super) values: &'a Map<String, Value>,
    pub(super) allows_unset: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    Unset(String),
    /// With the variable's name, as far as it was read.
    Malformed(String),
    TooLong(String),
}

type Result<T> = std::result::Result<T, Fault>;

impl Variables<'_> {
    pub(super) fn expand<'a>(&'a self, mut text: &'a str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('$') {
            expanded.push_str(before);
            text = after.strip_prefix('$').unwrap_or(after);
            if let Some(inside) = after.strip_prefix('{') {
                let mut reader = Reader { variables: self, rest: inside, depth: 0 };
                let (name, value) = reader.variable()?;
                if expanded.len() + value.len() > MAX_BYTES {
                    return Err(Fault::TooLong(name.to_owned()));
                }
                expanded.push_str(&value);
                text = reader.rest;
            } else {
                expanded.push('$');
            }
        }
        Ok(expanded + text)
    }
}

struct Reader<'a> {
    variables: &'a Variables<'a>,
    rest: &'a str,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn take_all(&mut self, separator: &str) -> bool {
        std::iter::from_fn(|| self.take(separator).then_some(())).count() > 0
    }

    /// Reads what follows a `${`, up to its `}`. Gives the name and the result.
    fn variable(&mut self) -> Result<(&'a str, String)> {
        let wants_length = self.take("#");
        let name;
        (name, self.rest) =
            self.rest.split_at(self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len()));
        let malformed = || Fault::Malformed(name.to_owned());
        let operator =
            OPERATORS.into_iter().filter(|_| !wants_length).find(|operator| self.take(operator)).unwrap_or_default();
        let is_default = matches!(operator, ":=" | ":-" | ":?" | ":+" | "=");
        let mut arguments = Vec::new();
        match operator {
            _ if name.is_empty() || self.depth > MAX_DEPTH => return Err(malformed()),
            _ if is_default => {
                while !self.rest.starts_with('}') {
                    arguments.push(self.argument("}", false)?.ok_or_else(malformed)?);
                }
            }
            ":" => {
                arguments.push(self.argument(":}", false)?.ok_or_else(malformed)?);
                if self.take_all(":") {
                    arguments.push(self.argument("}", false)?.ok_or_else(malformed)?);
                }
            }
            "/" | "//" | "/#" | "/%" => {
                arguments.push(self.argument("/", true)?.filter(|_| self.take_all("/")).ok_or_else(malformed)?);
                arguments.extend(self.argument("}", true)?);
            }
            "#" | "##" | "%" | "%%" => arguments.push(self.argument("}", false)?.ok_or_else(malformed)?),
            _ => {}
        }
        if !self.take("}") {
            return Err(malformed());
        }
        let value = match self.variables.values.get(name).and_then(Value::as_str) {
            None if !is_default && !self.variables.allows_unset => return Err(Fault::Unset(name.to_owned())),
            value => value.unwrap_or_default(),
        };
        let result = match value {
            _ if wants_length => Some(value.len().to_string()),
            "" if is_default => Some(arguments.concat()),
            _ => apply(operator, value, &arguments),
        };
        Ok((name, result.filter(|result| result.len() <= MAX_BYTES).ok_or_else(|| Fault::TooLong(name.to_owned()))?))
    }

    /// One nested variable, or the text up to the next one or to one of `ends`. `None` if there is neither.
    fn argument(&mut self, ends: &str, has_escapes: bool) -> Result<Option<String>> {
        if self.take("${") {
            self.depth += 1;
            let (_, value) = self.variable()?;
            self.depth -= 1;
            return Ok(Some(value));
        }
        let mut text = String::new();
        while let Some(character) =
            self.rest.chars().next().filter(|next| !ends.contains(*next) && !self.rest.starts_with("${"))
        {
            let escape = ["$$", r"\/", r"\\"].into_iter().find(|escape| has_escapes && self.rest.starts_with(escape));
            text.extend(escape.map_or(Some(character), |escape| escape.chars().last()));
            self.rest = &self.rest[escape.map_or(character.len_utf8(), str::len)..];
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }
}

/// `None` if the result would be too long.
fn apply(operator: &str, value: &str, arguments: &[String]) -> Option<String> {
    let (first, second) = (arguments.first().map_or("", String::as_str), arguments.get(1).map(String::as_str));
    let (head, tail) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    Some(match (operator, second) {
        (",", _) => head.to_lowercase() + tail,
        ("^", _) => head.to_uppercase() + tail,
        (",,", _) => value.to_lowercase(),
        ("^^", _) => value.to_uppercase(),
        (":", _) => part(value, first, second).unwrap_or_else(|| value.to_owned()),
        ("/", _) => value.replacen(first, second.unwrap_or_default(), 1),
        ("//", Some(new)) if value.matches(first).count().saturating_mul(new.len()) > MAX_BYTES => return None,
        ("//", _) => value.replace(first, second.unwrap_or_default()),
        ("/#", Some(new)) => value.strip_prefix(first).map_or_else(|| value.to_owned(), |rest| format!("{new}{rest}")),
        ("/%", Some(new)) => value.strip_suffix(first).map_or_else(|| value.to_owned(), |rest| format!("{rest}{new}")),
        ("#" | "##" | "%" | "%%", _) if value.len() > MAX_TRIMMED_BYTES => return None,
        ("#" | "##", _) => without_prefix(value, first, operator == "##").to_owned(),
        ("%" | "%%", _) => reversed(without_prefix(&reversed(value), &reversed(first), operator == "%%")),
        _ => value.to_owned(),
    })
}

/// Counts bytes. `None` if an argument is no number.
fn part(value: &str, start: &str, length: Option<&str>) -> Option<String> {
    let (start, size) = (start.parse::<isize>().ok()?, value.len());
    let start = if start < 0 { size.saturating_add_signed(start) } else { start.unsigned_abs().min(size) };
    let end = length
        .map_or(Some(size), |length| Some(start.saturating_add_signed(length.parse().ok()?).clamp(start, size)))?;
    Some(String::from_utf8_lossy(&value.as_bytes()[start..end]).into_owned())
}

fn without_prefix<'a>(value: &'a str, pattern: &str, is_greedy: bool) -> &'a str {
    let Some(pattern) = glob(&pattern.replace("[^", "[!")) else { return value };
    let mut ends = value
        .char_indices()
        .map(|(at, character)| at + character.len_utf8())
        .filter(|end| pattern.matches(&value[..*end]));
    &value[if is_greedy { ends.next_back() } else { ends.next() }.unwrap_or(0)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_would_grow_without_bound_is_refused() {
        let values = Map::from_iter([("A".to_owned(), "a".repeat(5000).into())]);
        let variables = Variables { values: &values, allows_unset: false };
        for text in ["${A//a/${A}}", "${A#*b}", &"${A}".repeat(1000)] {
            assert_eq!(variables.expand(text), Err(Fault::TooLong("A".into())));
        }
        assert_eq!(variables.expand(&"${A:=".repeat(100_000)), Err(Fault::Malformed("A".into())));
    }
}
