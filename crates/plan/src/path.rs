//! The address of one field, in the terms of server-side apply.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Segment {
    Field(String),
    /// A list item with these values, each as JSON, in its key fields.
    Keyed(BTreeMap<String, String>),
    /// A list item that is this value, as JSON.
    Member(String),
    Index(usize),
}

impl Segment {
    /// Reads a key of `managedFields[].fieldsV1`.
    pub(crate) fn from_fields_v1(key: &str) -> Option<Self> {
        let (tag, rest) = key.split_once(':')?;
        match tag {
            "f" => Some(Self::Field(rest.to_owned())),
            "k" => {
                let keys: BTreeMap<String, Value> = serde_json::from_str(rest).ok()?;
                Some(Self::Keyed(keys.into_iter().map(|(name, value)| (name, value.to_string())).collect()))
            }
            "v" => Some(Self::Member(serde_json::from_str::<Value>(rest).ok()?.to_string())),
            "i" => rest.parse().ok().map(Self::Index),
            _ => None,
        }
    }

    /// Where the item stands in `list`. A manifest may leave out a key that has a default, such as a port's protocol.
    pub(crate) fn position(&self, list: &Value) -> Option<usize> {
        let items = list.as_array()?;
        match self {
            Self::Field(_) => None,
            Self::Index(index) => (*index < items.len()).then_some(*index),
            Self::Member(json) => items.iter().position(|item| is_json(item, json)),
            Self::Keyed(keys) => {
                let exact = |item: &Value| keys.iter().all(|(name, json)| is_json(&item[name], json));
                let defaulted = |item: &Value| {
                    let mut given = keys.iter().filter(|(name, _)| !item[name].is_null()).peekable();
                    given.peek().is_some() && given.all(|(name, json)| is_json(&item[name], json))
                };
                items.iter().position(exact).or_else(|| items.iter().position(defaulted))
            }
        }
    }

    pub(crate) fn get<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Field(name) => parent.get(name),
            item => parent.get(item.position(parent)?),
        }
    }

    fn get_mut<'a>(&self, parent: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Field(name) => parent.get_mut(name),
            item => parent.get_mut(item.position(parent)?),
        }
    }
}

fn is_json(value: &Value, json: &str) -> bool {
    serde_json::to_string(value).is_ok_and(|text| text == json)
}

impl fmt::Display for Segment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = |json: &str| json.trim_matches('"').to_owned();
        match self {
            Self::Field(name) if is_plain(name) => write!(formatter, ".{name}"),
            Self::Field(name) => write!(formatter, "[{}]", Value::from(name.as_str())),
            Self::Keyed(keys) => {
                let pairs: Vec<_> = keys.iter().map(|(name, json)| format!("{name}={}", bare(json))).collect();
                write!(formatter, "[{}]", pairs.join(","))
            }
            Self::Member(json) => write!(formatter, "[={}]", bare(json)),
            Self::Index(index) => write!(formatter, "[{index}]"),
        }
    }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FieldPath(pub(crate) Vec<Segment>);

impl FieldPath {
    pub(crate) fn join(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub(crate) fn starts_with_field(&self, name: &str) -> bool {
        matches!(self.0.first(), Some(Segment::Field(first)) if first == name)
    }

    /// Whether it is a key field of a list item, which everyone owns who applies anything inside that item.
    pub(crate) fn names_an_item(&self) -> bool {
        matches!(&self.0[..], [.., Segment::Keyed(keys), Segment::Field(name)] if keys.contains_key(name))
    }

    pub(crate) fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |place, segment| segment.get(place))
    }

    pub(crate) fn remove_from(&self, root: &mut Value) {
        let Some((last, parents)) = self.0.split_last() else { return };
        let Some(parent) = parents.iter().try_fold(root, |place, segment| segment.get_mut(place)) else { return };
        match (last, last.position(parent), parent) {
            (Segment::Field(name), _, Value::Object(entries)) => drop(entries.remove(name)),
            (_, Some(position), Value::Array(items)) => drop(items.remove(position)),
            _ => {}
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text: String = self.0.iter().map(Segment::to_string).collect();
        formatter.write_str(text.strip_prefix('.').unwrap_or(&text))
    }
}
