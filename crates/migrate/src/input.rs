//! One object to convert, and a view of its fields that remembers which were used.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use ksync_manifest::{
    Document, Origin, ReadError, is_clearly_not_a_manifest, manifests_of, pointer_step, read_documents,
};
use serde_json::Value;

use crate::{Note, Severity};

/// In the order of conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    GitRepository,
    ArgoApplication,
    Kustomization,
    HelmRelease,
    HelmRepository,
    ApplicationSet,
    OtherOfTheTools,
    Foreign,
}

impl Kind {
    fn of(object: &Value) -> Self {
        let group = object["apiVersion"].as_str().and_then(|version| version.split('/').next()).unwrap_or_default();
        match (group, object["kind"].as_str().unwrap_or_default()) {
            ("argoproj.io", "Application") => Self::ArgoApplication,
            ("argoproj.io", "ApplicationSet") => Self::ApplicationSet,
            ("argoproj.io", "AppProject") => Self::OtherOfTheTools,
            ("source.toolkit.fluxcd.io", "GitRepository") => Self::GitRepository,
            ("source.toolkit.fluxcd.io", "HelmRepository") => Self::HelmRepository,
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Self::Kustomization,
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Self::HelmRelease,
            _ if group.ends_with("fluxcd.io") => Self::OtherOfTheTools,
            _ => Self::Foreign,
        }
    }
}

pub(crate) struct Input {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// Empty if neither the object nor the options name one.
    pub(crate) namespace: String,
    file: String,
    document: Rc<Document>,
    /// Where the object is in the document, which may be a List.
    pointer: String,
    used: RefCell<BTreeSet<String>>,
    notes: RefCell<BTreeSet<Note>>,
}

impl Input {
    pub(crate) fn read(file: &str, content: &[u8], default_namespace: &str) -> Result<Vec<Self>, ReadError> {
        let mut inputs = Vec::new();
        for document in read_documents(file, content)? {
            if !is_clearly_not_a_manifest(&document) {
                // For its errors, which say what keeps a document from being an object.
                manifests_of(file, document.clone())?;
            }
            let document = Rc::new(document);
            for (pointer, object) in objects_in(&document.value, String::new()) {
                let text = |key: &str| object["metadata"][key].as_str().filter(|text| !text.is_empty());
                inputs.push(Self {
                    kind: Kind::of(object),
                    name: text("name").unwrap_or_default().to_owned(),
                    namespace: text("namespace").unwrap_or(default_namespace).to_owned(),
                    file: file.to_owned(),
                    document: document.clone(),
                    pointer,
                    used: RefCell::default(),
                    notes: RefCell::default(),
                });
            }
        }
        Ok(inputs)
    }

    pub(crate) fn root(&self) -> Field<'_> {
        let value = self.document.value.pointer(&self.pointer).unwrap_or(&Value::Null);
        Field { input: self, pointer: self.pointer.clone(), path: String::new(), value }
    }

    pub(crate) fn spec(&self) -> Field<'_> {
        self.root().get("spec")
    }

    pub(crate) fn status(&self) -> &Value {
        &self.root().value["status"]
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin { path: self.file.clone(), line: Some(self.document.line_of(&self.pointer)) }
    }

    pub(crate) fn notes(&self) -> Vec<Note> {
        self.notes.borrow().iter().cloned().collect()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.root().value["kind"].as_str().unwrap_or("Document");
        formatter.write_str(&titled(kind, &self.namespace, &self.name))
    }
}

pub(crate) fn titled(kind: &str, namespace: &str, name: &str) -> String {
    match (namespace, name) {
        (_, "") => kind.to_owned(),
        ("", _) => format!("{kind} {name}"),
        _ => format!("{kind} {namespace}/{name}"),
    }
}

fn objects_in(value: &Value, pointer: String) -> Vec<(String, &Value)> {
    match value["items"].as_array().filter(|_| value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))) {
        Some(items) => {
            items.iter().enumerate().flat_map(|(at, item)| objects_in(item, format!("{pointer}/items/{at}"))).collect()
        }
        None => vec![(pointer, value)],
    }
}

/// A field, which may be absent. Its accessors mark it as used, and looking at `value` does not.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    input: &'a Input,
    pointer: String,
    pub(crate) path: String,
    pub(crate) value: &'a Value,
}

impl<'a> Field<'a> {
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
            self.leave_out(Severity::ActionNeeded, "it is not text; put it in quotes");
        }
        self.take_with(Value::as_str).filter(|text| !text.is_empty())
    }

    /// The name of an object, which is safe in a command.
    pub(crate) fn name(&self) -> Option<&'a str> {
        self.take_with(|value| value.as_str().filter(|name| is_name(name)))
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
        let line = self.input.document.line_of(&self.pointer);
        Note { line, field: self.path.clone(), severity: Severity::ActionNeeded, message: why.to_string() }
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
