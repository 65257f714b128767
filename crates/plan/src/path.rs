//! The address of one field, in the terms of server-side apply.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

/// The default of a port's protocol, as JSON.
const TCP: &str = "\"TCP\"";

/// Knows how the items of a list are told apart.
pub(crate) trait Keys {
    fn child(&self, segment: &Segment) -> Option<&Self>;
    fn any_child(&self) -> Option<&Segment>;
}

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

    pub(crate) fn to_fields_v1(&self) -> String {
        match self {
            Self::Field(name) => format!("f:{name}"),
            Self::Keyed(keys) => {
                let pairs: Vec<_> =
                    keys.iter().map(|(name, json)| format!("{}:{json}", Value::from(&**name))).collect();
                format!("k:{{{}}}", pairs.join(","))
            }
            Self::Member(json) => format!("v:{json}"),
            Self::Index(index) => format!("i:{index}"),
        }
    }

    /// The segment for another item of the same list.
    pub(crate) fn for_item(&self, item: &Value) -> Self {
        let Self::Keyed(keys) = self else { return Self::Member(item.to_string()) };
        let value = |name: &str| item.get(name).map(Value::to_string).or((name == "protocol").then(|| TCP.to_owned()));
        Self::Keyed(keys.keys().filter_map(|name| Some((name.clone(), value(name)?))).collect())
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
                    let fits_default =
                        !item["protocol"].is_null() || keys.get("protocol").is_none_or(|json| json == TCP);
                    fits_default && given.peek().is_some() && given.all(|(name, json)| is_json(&item[name], json))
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

    pub(crate) fn ends_with_field(&self, name: &str) -> bool {
        matches!(self.0.last(), Some(Segment::Field(last)) if last == name)
    }

    pub(crate) fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// Whether it is a part or a sibling of a field as the server names it, such as `spec.ports[1].name`.
    pub(crate) fn is_beside(&self, field: &str) -> bool {
        let named: Vec<_> = field.split('.').filter_map(|part| part.split('[').next()).collect();
        let parent = self.parent();
        let own =
            parent.0.iter().filter_map(|segment| if let Segment::Field(name) = segment { Some(&**name) } else { None });
        let own: Vec<_> = own.collect();
        own == named || own == named[..named.len().saturating_sub(1)]
    }

    /// The path of a JSON pointer into `root`, with list items named as `keys` names them.
    pub(crate) fn at_pointer(pointer: &str, root: &Value, keys: &impl Keys) -> Self {
        let (mut path, mut place, mut keys) = (Self::default(), root, Some(keys));
        for step in pointer.split('/').skip(1) {
            let name = step.replace("~1", "/").replace("~0", "~");
            let (segment, child) = match name.parse().ok().filter(|_| place.is_array()) {
                Some(index) => {
                    let keyed = keys.and_then(Keys::any_child).map(|like| like.for_item(&place[index]));
                    (keyed.unwrap_or(Segment::Index(index)), &place[index])
                }
                None => (Segment::Field(name.clone()), &place[&name]),
            };
            (place, keys) = (child, keys.and_then(|keys| keys.child(&segment)));
            path.0.push(segment);
        }
        path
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
