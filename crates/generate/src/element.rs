//! One set of parameters, and how much of it someone who can only push may have chosen.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Element {
    /// A map. Without Go templates it is flat, and holds only strings.
    pub(crate) parameters: Value,
    /// Those that come neither from git nor from a pull request.
    pub(crate) trusted: Value,
    /// What messages call it.
    pub(crate) label: String,
    /// The Repository that the other parameters come from.
    pub(crate) repository: Option<String>,
    /// Its host and number.
    pub(crate) pull_request: Option<String>,
}

impl Default for Element {
    fn default() -> Self {
        Self::trusted(String::new(), json!({}))
    }
}

impl Element {
    pub(crate) fn trusted(label: String, parameters: Value) -> Self {
        Self { trusted: parameters.clone(), parameters, label, repository: None, pull_request: None }
    }

    pub(crate) fn is_trusted(&self) -> bool {
        self.parameters == self.trusted
    }

    /// With the parameters of `other` too, which lose against its own.
    #[must_use]
    pub(crate) fn over(&self, other: &Self) -> Self {
        let labels: Vec<_> = [&*self.label, &*other.label].into_iter().filter(|label| !label.is_empty()).collect();
        Self {
            parameters: merged(&other.parameters, &self.parameters),
            trusted: merged(&other.trusted, &self.trusted),
            label: labels.join(" with "),
            repository: self.repository.clone().or_else(|| other.repository.clone()),
            pull_request: self.pull_request.clone().or_else(|| other.pull_request.clone()),
        }
    }

    /// As a selector sees the parameters.
    pub(crate) fn labels(&self) -> BTreeMap<String, String> {
        serde_json::from_value(flattened(&self.parameters)).unwrap_or_default()
    }
}

/// Maps are merged, and all else is replaced.
pub(crate) fn merged(base: &Value, winner: &Value) -> Value {
    let (Some(base), Some(winner)) = (base.as_object(), winner.as_object()) else { return winner.clone() };
    let mut all = base.clone();
    all.extend(winner.iter().map(|(key, value)| (key.clone(), merged(base.get(key).unwrap_or(&Value::Null), value))));
    all.into()
}

/// With keys such as `cluster.ports.0`, and only strings.
pub(crate) fn flattened(value: &Value) -> Value {
    fn add(value: &Value, path: &str, all: &mut Map<String, Value>) {
        let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
        match value {
            Value::Object(entries) => entries.iter().for_each(|(key, inner)| add(inner, &below(key), all)),
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(at, item)| add(item, &below(&at.to_string()), all))
            }
            Value::String(_) => drop(all.insert(path.to_owned(), value.clone())),
            other => drop(all.insert(path.to_owned(), other.to_string().into())),
        }
    }
    let mut all = Map::new();
    add(value, "", &mut all);
    all.into()
}

/// As a DNS name may have it.
pub(crate) fn normalized(name: &str) -> String {
    let allowed = |character: char| if character.is_ascii_alphanumeric() || character == '.' { character } else { '-' };
    name.to_lowercase().chars().map(allowed).take(253).collect::<String>().trim_matches(['-', '.']).to_owned()
}
