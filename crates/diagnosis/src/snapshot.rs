//! What has been read from a cluster, stored by the query that it answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ksync_manifest::{GroupKind, Object, ObjectId};
use serde_json::Value;

use crate::Labels;

/// One read of the API server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: GroupKind,
    /// Empty for the whole cluster.
    pub namespace: String,
    pub filter: Filter,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filter {
    Name(String),
    Labels(Labels),
    /// A field selector.
    Fields(String),
    /// The metadata of some objects of the kind, to suggest a name from.
    Names,
    /// Some whole objects of the kind, to compare with.
    Sample,
    /// The last lines of a container's log, as the `text` of one object.
    Log {
        pod: String,
        container: String,
        previous: bool,
    },
    /// The kinds of the query's API group, each as an object with the `spec` fields `namespaced` and `hasStatus`.
    Kinds,
}

impl Query {
    pub(crate) fn new((group, kind): (&str, &str), namespace: &str, filter: Filter) -> Self {
        Self { kind: GroupKind::new(group, kind), namespace: namespace.to_owned(), filter }
    }

    pub(crate) fn all(kind: (&str, &str), namespace: &str) -> Self {
        Self::new(kind, namespace, Filter::Labels(Labels::default()))
    }

    pub(crate) fn named(id: &ObjectId) -> Self {
        Self { kind: id.kind.clone(), namespace: id.namespace.clone(), filter: Filter::Name(id.name.clone()) }
    }

    /// The read of the whole namespace, which also answers this one, if there is such a read.
    pub fn widened(&self) -> Option<Self> {
        let wide = || Self { filter: Filter::Labels(Labels::default()), ..self.clone() };
        matches!(self.filter, Filter::Labels(_)).then(wide)
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    /// An empty list means that the server confirmed there is none.
    Found(Vec<Object>),
    /// The server has no such kind.
    NotServed,
    /// Nothing is known, and why: `forbidden`.
    Hidden(String),
}

/// Everything that the engine knows beyond its subject, at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) now: Timestamp,
    answers: BTreeMap<Query, Answer>,
}

impl Snapshot {
    pub fn new(now: Timestamp) -> Self {
        Self { now, answers: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.answers.is_empty()
    }

    /// Records an answer. Of Secrets only the key names are kept.
    pub fn record(&mut self, query: Query, mut answer: Answer) {
        if let Answer::Found(objects) = &mut answer {
            objects.iter_mut().for_each(drop_values);
            objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
        }
        self.answers.insert(query, answer);
    }

    /// The answer may hold more than was asked for: see [`Query::widened`].
    pub(crate) fn answer(&self, query: &Query) -> Option<&Answer> {
        self.answers.get(query).or_else(|| self.answers.get(&query.widened()?))
    }
}

fn drop_values(object: &mut Object) {
    if !object.is("", "Secret") {
        return;
    }
    // `kubectl apply` keeps a copy of the values in an annotation.
    object.remove(&["metadata", "annotations"]);
    for field in ["data", "stringData", "binaryData"] {
        if let Some(Value::Object(entries)) = object.value_mut().get_mut(field) {
            entries.values_mut().for_each(|value| *value = Value::from(""));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_kept_without_its_values() {
        let metadata = json!({"name": "db", "annotations": {"last-applied": "aHVudGVyMg=="}});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"pin": "aHVudGVyMg=="}});
        let secret = Object::new(secret);
        let query = Query::named(&secret.id());
        let mut snapshot = Snapshot::new(Timestamp::UNIX_EPOCH);
        snapshot.record(query.clone(), Answer::Found(vec![secret]));
        let Some(Answer::Found(kept)) = snapshot.answer(&query) else { panic!("the answer was lost") };
        let text = kept[0].value().to_string();
        assert!(text.contains("pin") && !text.contains("aHVudGVyMg"), "{text}");
    }
}
