//! Reads that were refused.

use std::fmt;

use crate::words::plural;
use crate::{Filter, Query};

pub(crate) const NOT_DUMPED: &str = "not in the dump";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HiddenRead {
    verb: Verb,
    kind: String,
    why: String,
    /// The namespace, where a report covers several. Empty for the whole cluster.
    place: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Get(String),
    List,
}

impl HiddenRead {
    pub fn list(kind: &str, why: &str) -> Self {
        Self { verb: Verb::List, kind: kind.to_owned(), why: why.to_owned(), place: None }
    }

    pub fn get(kind: &str, name: &str, why: &str) -> Self {
        Self { verb: Verb::Get(name.to_owned()), ..Self::list(kind, why) }
    }

    pub(crate) fn of(query: &Query, why: &str) -> Self {
        match &query.filter {
            Filter::Name(name) => Self::get(&query.kind.kind, name, why),
            _ => Self::list(&query.kind.kind, why),
        }
    }

    pub(crate) fn within(self, namespace: &str) -> Self {
        Self { place: Some(namespace.to_owned()), ..self }
    }

    pub(crate) fn is_of_dump(&self) -> bool {
        self.why == NOT_DUMPED
    }

    pub fn is_list_of(&self, kind: &str) -> bool {
        self.verb == Verb::List && self.kind == kind
    }
}

impl fmt::Display for HiddenRead {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, kind, why, place } = self;
        match verb {
            Verb::Get(name) => write!(formatter, "could not get {kind} {name}: {why}")?,
            Verb::List => write!(formatter, "could not list {}: {why}", plural(kind))?,
        }
        match place.as_deref() {
            None => Ok(()),
            Some("") => formatter.write_str(" (in the whole cluster)"),
            Some(namespace) => write!(formatter, " (in {namespace})"),
        }
    }
}

/// `notVisible` in JSON is a list of sentences.
impl serde::Serialize for HiddenRead {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
