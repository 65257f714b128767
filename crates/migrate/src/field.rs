//! A view of an input's fields that remembers which were used.

use std::fmt;
use std::time::Duration;

use ksync_manifest::pointer_step;
use serde_json::{Map, Value};

use crate::input::Input;
use crate::report::{Note, Severity};

/// A field, which may be absent. Its accessors mark it as used, and looking at `value` does not.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    input: &'a Input,
    pointer: String,
    pub(crate) path: String,
    pub(crate) value: &'a Value,
}

impl<'a> Field<'a> {
    pub(crate) fn root_of(input: &'a Input) -> Self {
        Self { input, pointer: String::new(), path: String::new(), value: input.object.value() }
    }

    /// The field at a path of plain keys with dots between them.
    pub(crate) fn get(&self, keys: &str) -> Self {
        keys.split('.').fold(self.clone(), |field, key| field.entry(key))
    }

    pub(crate) fn entry(&self, key: &str) -> Self {
        let path = match &*self.path {
            parent if !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) => {
                format!("{parent}[{key:?}]")
            }
            "" => key.to_owned(),
            parent => format!("{parent}.{key}"),
        };
        Self {
            input: self.input,
            pointer: format!("{}/{}", self.pointer, pointer_step(key)),
            path,
            value: &self.value[key],
        }
    }

    pub(crate) fn entries(&self) -> Vec<(&'a str, Self)> {
        self.value.as_object().into_iter().flatten().map(|(key, _)| (key.as_str(), self.entry(key))).collect()
    }

    pub(crate) fn items(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        let item = |(at, value)| Self {
            input: self.input,
            pointer: format!("{}/{at}", self.pointer),
            path: format!("{}[{at}]", self.path),
            value,
        };
        items.map(item).collect()
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null() && self.value != ""
    }

    /// Whether it is text with a `${NAME}` that Flux would fill in.
    pub(crate) fn has_variable(&self) -> bool {
        self.value.as_str().is_some_and(|text| text.replace("$$", "").contains("${"))
    }

    /// Marks the field, and all inside it, as used.
    pub(crate) fn take(&self) -> &'a Value {
        self.input.used.borrow_mut().insert(self.pointer.clone());
        self.value
    }

    /// The field is used only if `convert` makes something of it.
    pub(crate) fn take_with<T>(&self, convert: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let converted = convert(self.value)?;
        self.take();
        Some(converted)
    }

    pub(crate) fn text(&self) -> Option<&'a str> {
        if self.value.is_number() || self.value.is_boolean() {
            self.leave_out(Severity::Essential, "it is not text; put it in quotes");
        }
        self.take_with(Value::as_str).filter(|text| !text.is_empty())
    }

    /// The name of an object, which is safe in a command.
    pub(crate) fn name(&self) -> Option<&'a str> {
        self.take_with(|value| value.as_str().filter(|name| is_name(name)))
    }

    /// Those of these entries that are text.
    pub(crate) fn texts(&self, keys: &[&str]) -> Value {
        keys.iter().filter_map(|key| Some((*key, self.entry(key).text()?))).collect()
    }

    /// A list of texts.
    pub(crate) fn list(&self) -> Vec<&'a str> {
        self.items().iter().filter_map(Self::text).collect()
    }

    /// As text, whatever type YAML has given it.
    pub(crate) fn scalar(&self) -> Option<Value> {
        self.take_with(|value| match value {
            Value::Array(_) | Value::Object(_) => None,
            Value::Null => Some("".into()),
            Value::String(_) => Some(value.clone()),
            other => Some(other.to_string().into()),
        })
    }

    /// A map of texts.
    pub(crate) fn map(&self) -> Map<String, Value> {
        self.entries().into_iter().filter_map(|(key, entry)| Some((key.to_owned(), entry.scalar()?))).collect()
    }

    pub(crate) fn flag(&self) -> bool {
        self.take_with(Value::as_bool).unwrap_or(false)
    }

    /// A number from 1 to 100 after `offset` is added, as ksync's limits and attempts are.
    pub(crate) fn count(&self, offset: i64) -> Option<i64> {
        self.take_with(|value| value.as_i64()?.checked_add(offset).filter(|count| (1..=100).contains(count)))
    }

    /// A duration of at least a second.
    pub(crate) fn duration(&self) -> Option<&'a str> {
        self.take_with(|value| {
            let parsed: ksync_api::Duration = serde_json::from_value(value.clone()).ok()?;
            let is_plain = |text: &&str| text.chars().all(|c| c.is_ascii_digit() || ".hms".contains(c));
            value.as_str().filter(is_plain).filter(|_| Duration::from(parsed) >= Duration::from_secs(1))
        })
    }

    /// Uses the field if it asks for what ksync does anyway.
    pub(crate) fn accept(&self, value: impl Into<Value>) -> bool {
        self.take_with(|own| (*own == value.into()).then_some(())).is_some()
    }

    /// Uses these fields, whatever they say.
    pub(crate) fn take_all(&self, keys: &[&str]) {
        for key in keys {
            self.get(key).take();
        }
    }

    /// Uses those of these switches that are off.
    pub(crate) fn accept_off(&self, keys: &[&str]) {
        for key in keys {
            self.get(key).accept(false);
        }
    }

    /// Lists the field, if it is set, as not carried over.
    pub(crate) fn leave_out(&self, severity: Severity, why: impl fmt::Display) {
        if self.is_set() {
            self.take();
            self.note(severity, format_args!("not carried over: {why}"));
        }
    }

    /// Says something about the field, set or not, without using it.
    pub(crate) fn note(&self, severity: Severity, message: impl fmt::Display) {
        self.input.notes.borrow_mut().insert(Note { severity, ..self.refuse(message) });
    }

    /// The reason for which the whole object is not converted.
    pub(crate) fn refuse(&self, why: impl fmt::Display) -> Note {
        let (line, field, pointer) = (self.input.line_of(&self.pointer), self.path.clone(), self.pointer.clone());
        Note { line, field, pointer, severity: Severity::Essential, message: why.to_string() }
    }

    pub(crate) fn is_used(&self) -> bool {
        self.input.used.borrow().contains(&self.pointer)
    }

    pub(crate) fn has_used_parts(&self) -> bool {
        let prefix = format!("{}/", self.pointer);
        self.input.used.borrow().range(prefix.clone()..).next().is_some_and(|pointer| pointer.starts_with(&prefix))
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    is_plain && (1..=253).contains(&text.len()) && text.trim_matches(['-', '.']) == text
}
