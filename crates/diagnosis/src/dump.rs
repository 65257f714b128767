//! Objects from files, in place of a cluster. What the files lack is unknown, and not missing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ksync_manifest::{GroupKind, Object, ObjectId};
use serde_json::{Value, json};

use crate::hidden::NOT_DUMPED;
use crate::json::{Json, at};
use crate::{Answer, Depth, Filter, Query, Report, Snapshot, Subject, diagnose};

#[derive(Default)]
pub struct Dump {
    objects: BTreeMap<ObjectId, Object>,
    /// The kinds that were listed, each with the namespace, or with `None` for every namespace in the dump.
    listed: BTreeSet<(GroupKind, Option<String>)>,
    /// By namespace, Pod and container.
    logs: BTreeMap<(String, String, String), String>,
}

impl Dump {
    /// Adds an object or a list. Anything else is left out.
    pub fn add(&mut self, mut document: Value) {
        let (api_version, kind) = (document["apiVersion"].text().to_owned(), document["kind"].text().to_owned());
        let Some(item_kind) = kind.strip_suffix("List").filter(|_| document.get("items").is_some()) else {
            return self.insert(Object::new(document));
        };
        let Value::Array(items) = document["items"].take() else { return self.note_list(&api_version, item_kind) };
        self.note_list(&api_version, item_kind);
        for mut object in items.into_iter().filter(Value::is_object).map(Object::new) {
            // The items of a typed list leave these out.
            if object.kind().is_empty() {
                object.set(&["apiVersion"], &*api_version);
                object.set(&["kind"], item_kind);
            }
            self.listed.insert((object.group_kind(), Some(object.namespace().to_owned())));
            self.insert(object);
        }
    }

    pub fn add_log(&mut self, namespace: &str, pod: &str, container: &str, text: String) {
        self.logs.insert((namespace.to_owned(), pod.to_owned(), container.to_owned()), text);
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    pub fn log(&self, namespace: &str, pod: &str, container: &str) -> Option<&str> {
        self.logs.get(&(namespace.to_owned(), pod.to_owned(), container.to_owned())).map(String::as_str)
    }

    /// `taken` is when the dump was made, as far as that is known.
    pub fn diagnose(&self, subject: &Subject, taken: Timestamp) -> Report {
        let newest = self
            .objects()
            .flat_map(|object| [crate::json::created(object), crate::case::last_seen(object)])
            .flatten()
            .max();
        let mut snapshot = Snapshot::new(newest.map_or(taken, |newest| newest.max(taken)));
        loop {
            let report = diagnose(subject, &snapshot, Depth::Searching);
            if report.wanted.is_empty() {
                return report;
            }
            report
                .wanted
                .into_iter()
                .map(|query| (self.answer(&query), query))
                .for_each(|(answer, query)| snapshot.record(query, answer));
        }
    }

    fn insert(&mut self, object: Object) {
        if !object.kind().is_empty() && !object.name().is_empty() {
            self.objects.insert(object.id(), object);
        }
    }

    fn note_list(&mut self, api_version: &str, kind: &str) {
        self.listed.extend((!kind.is_empty()).then(|| (GroupKind::from_api_version(api_version, kind), None)));
    }

    fn answer(&self, Query { kind, namespace, filter }: &Query) -> Answer {
        let is_meant = |object: &&Object| match filter {
            Filter::Name(name) => object.name() == name,
            Filter::Labels(labels) => labels.matches(&object["metadata"]["labels"]),
            Filter::Fields(fields) => {
                fields.split_once('=').is_some_and(|(path, value)| *at(object.value(), path) == value)
            }
            _ => true,
        };
        let of_kind = self.objects().filter(|object| object.is(&kind.group, &kind.kind));
        let here = of_kind
            .filter(|object| namespace.is_empty() || object.namespace().is_empty() || object.namespace() == namespace);
        let (found, is_complete): (Vec<_>, _) = match filter {
            Filter::Log { pod, container, .. } => (
                self.log(namespace, pod, container)
                    .map(|text| Object::new(json!({"text": text})))
                    .into_iter()
                    .collect(),
                false,
            ),
            Filter::Kinds => {
                let kinds: BTreeMap<_, _> = self
                    .objects()
                    .filter(|object| kind.group.is_empty() || object.group() == kind.group)
                    .map(|object| ((object.group(), object.kind()), !object.namespace().is_empty()))
                    .collect();
                let entry = |((group, name), namespaced)| {
                    Object::new(json!({"metadata": {"name": name}, "spec": {"group": group, "namespaced": namespaced}}))
                };
                (kinds.into_iter().map(entry).collect(), true)
            }
            _ => {
                let is_dumped = || namespace.is_empty() || self.objects().any(|object| object.namespace() == namespace);
                let is_listed = self.listed.contains(&(kind.clone(), Some(namespace.clone())))
                    || self.listed.contains(&(kind.clone(), None)) && is_dumped();
                // A few loose objects do not show that there are no others.
                (
                    here.filter(is_meant)
                        .filter(|_| is_listed || !matches!(filter, Filter::Labels(labels) if labels.is_empty()))
                        .cloned()
                        .collect(),
                    is_listed,
                )
            }
        };
        if found.is_empty() && !is_complete { Answer::Hidden(NOT_DUMPED.to_owned()) } else { Answer::Found(found) }
    }
}
