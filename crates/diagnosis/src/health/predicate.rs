//! The tests in the operators' rules, such as `status.conditions[type=Ready] = False`.

use std::borrow::Cow;

use ksync_manifest::Object;
use serde_json::Value;

use super::conditions::{describe, is_stale, with_message};
use crate::json::{Json, at};

pub(super) struct Predicate {
    path: Path,
    test: Test,
}

enum Test {
    Is(String),
    IsNot(String),
    IsBelow(Path),
}

pub(super) struct Path {
    source: String,
    steps: Vec<Step>,
}

enum Step {
    Key(String),
    /// Every value of a map.
    Values,
    /// The items of a list whose fields match these patterns.
    Items(Vec<(String, String)>),
    /// The item whose number is at this path of the object.
    ItemAt(String),
}

impl Predicate {
    pub(super) fn parse(source: &str) -> Result<Self, String> {
        let parts: Vec<&str> = source.splitn(3, ' ').collect();
        let [path, operator, operand] = parts[..] else { return Err(format!("{source:?} is not a test")) };
        let test = match operator {
            _ if operand.split('|').any(|one| one.is_empty() || one.trim() != one || one.contains(['=', '<'])) => {
                return Err(format!("{source:?} has a malformed value"));
            }
            "=" => Test::Is(operand.to_owned()),
            "!=" => Test::IsNot(operand.to_owned()),
            "<" => Test::IsBelow(Path::parse(operand)?),
            _ => return Err(format!("{source:?} has an unknown operator")),
        };
        Ok(Self { path: Path::parse(path)?, test })
    }

    pub(super) fn reads_status(&self) -> bool {
        self.path.reads_status()
    }

    /// The value that makes the test true, which is null if its absence does.
    pub(super) fn witness<'a>(&self, object: &'a Object) -> Option<&'a Value> {
        let found = self.path.find(object);
        let first = found.first().copied().unwrap_or(&Value::Null);
        let matching = |patterns| found.iter().copied().find(|value| is_match(value, patterns));
        match &self.test {
            Test::Is(patterns) => matching(patterns),
            Test::IsNot(patterns) => matching(patterns).is_none().then_some(first),
            Test::IsBelow(limit) => (first.int() < limit.number(object)).then_some(first),
        }
    }

    /// What the test found, with the operator's own message.
    pub(super) fn explain(&self, object: &Object, witness: &Value, message: &str) -> String {
        let path = &self.path.source;
        let summary = match (&self.test, scalar(witness)) {
            _ if is_condition(witness) => return describe(witness),
            (Test::IsBelow(limit), _) => format!("{path} is {} of {}", witness.int(), limit.number(object)),
            (_, value) if !value.is_empty() => format!("{path} is {value}"),
            _ if witness.is_null() || witness.is_string() => format!("{path} is not reported yet"),
            _ => format!("{path} is set"),
        };
        with_message(summary, message)
    }
}

impl Path {
    pub(super) fn parse(source: &str) -> Result<Self, String> {
        let malformed = || format!("{source:?} is not a path");
        let (mut steps, mut rest) = (Vec::new(), source);
        while !rest.is_empty() {
            let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            steps.push(match key {
                "*" => Step::Values,
                _ if !key.is_empty() && key.chars().all(char::is_alphanumeric) => Step::Key(key.to_owned()),
                _ => return Err(malformed()),
            });
            rest = after;
            if let Some(inside) = rest.strip_prefix('[') {
                let (filters, after) = inside.split_once(']').ok_or_else(malformed)?;
                steps.push(Step::parse(filters).ok_or_else(malformed)?);
                rest = after;
            }
            rest = rest.strip_prefix('.').unwrap_or(rest);
        }
        if !source.starts_with("spec.") && !source.starts_with("status.") {
            return Err(malformed());
        }
        Ok(Self { source: source.to_owned(), steps })
    }

    pub(super) fn reads_status(&self) -> bool {
        self.source.starts_with("status.")
    }

    /// The first string at the path.
    pub(super) fn text<'a>(&self, object: &'a Object) -> Option<&'a str> {
        self.find(object).into_iter().map(Json::text).find(|text| !text.is_empty())
    }

    fn number(&self, object: &Object) -> i64 {
        self.find(object).first().map_or(0, |value| value.int())
    }

    fn find<'a>(&self, object: &'a Object) -> Vec<&'a Value> {
        let mut found = vec![object.value()];
        for step in &self.steps {
            let holders = found.into_iter();
            found = match step {
                Step::Key(key) => holders.filter_map(|holder| holder.get(key)).collect(),
                Step::Values => holders.flat_map(Json::entries).map(|(_, value)| value).collect(),
                Step::ItemAt(path) => {
                    let index = usize::try_from(at(object.value(), path).int()).unwrap_or(usize::MAX);
                    holders.filter_map(|holder| holder.get(index)).collect()
                }
                Step::Items(filters) => holders
                    .flat_map(Json::list)
                    .filter(|item| filters.iter().all(|(key, patterns)| is_match(&item[key], patterns)))
                    .filter(|item| !is_stale(item, object))
                    .collect(),
            };
        }
        found
    }
}

impl Step {
    fn parse(source: &str) -> Option<Self> {
        if source.starts_with("status.") {
            return Some(Self::ItemAt(source.to_owned()));
        }
        let filter = |one: &str| one.split_once('=').map(|(key, patterns)| (key.to_owned(), patterns.to_owned()));
        source.split_terminator(',').map(filter).collect::<Option<_>>().map(Self::Items)
    }
}

fn is_condition(value: &Value) -> bool {
    value["type"].is_string() && !value["status"].is_null()
}

fn scalar(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        _ => value.text().into(),
    }
}

/// A condition stands for its status. A lone `*` also matches a list or a map that is not empty.
fn is_match(value: &Value, patterns: &str) -> bool {
    let text = scalar(if is_condition(value) { &value["status"] } else { value });
    if text.is_empty() {
        return patterns == "*" && (!value.list().is_empty() || value.entries().next().is_some());
    }
    patterns.split('|').any(|pattern| fits(&text, pattern))
}

/// Without regard to case. A `*` at either end of the pattern stands for any text.
pub(super) fn fits(text: &str, pattern: &str) -> bool {
    let (text, core) = (text.as_bytes(), pattern.trim_matches('*').as_bytes());
    let Some(spare) = text.len().checked_sub(core.len()) else { return false };
    let is_at = |start: usize| text[start..start + core.len()].eq_ignore_ascii_case(core);
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => (0..=spare).any(is_at),
        (true, false) => is_at(spare),
        (false, true) => is_at(0),
        (false, false) => spare == 0 && is_at(0),
    }
}
