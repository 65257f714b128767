//! The cluster as a plan would leave it: live, plus desired, minus pruned.

mod trial;

use std::collections::{BTreeMap, BTreeSet};

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

pub(crate) use trial::{Trial, pod_count};

use crate::edges::table::{POD, REPLICATION_CONTROLLER};
use crate::edges::{is_kind, pod_template};
use crate::json::{Json, is_owned_by};
use crate::{Filter, Labels, Query, Subject};

/// What a plan does. It is laid over every answer of a [`crate::Snapshot`], so that the rules read the future.
#[derive(Default)]
pub struct Proposal {
    /// The desired objects, each as it will be.
    pub(crate) subject: Subject,
    /// Each one's place in the subject, and its stage.
    places: BTreeMap<ObjectId, (usize, usize)>,
    /// Those that are written, each as it is now.
    changed: BTreeMap<ObjectId, Option<Object>>,
    pruned: BTreeMap<ObjectId, Object>,
    abandoned: BTreeSet<ObjectId>,
    trials: BTreeMap<ObjectId, Trial>,
}

impl Proposal {
    /// Adds a desired object that stays as it is.
    pub fn keep(&mut self, live: Object, stage: usize) {
        let objects = &mut self.subject.objects;
        // A hook may run both before and after.
        self.places.entry(live.id()).or_insert_with(|| {
            objects.push(live);
            (objects.len() - 1, stage)
        });
    }

    /// Adds an object that is written. `before` is `None` if it is created.
    pub fn change(&mut self, after: Object, before: Option<Object>, stage: usize) {
        self.changed.insert(after.id(), before);
        self.keep(after, stage);
    }

    pub fn prune(&mut self, live: Object) {
        self.pruned.insert(live.id(), live);
    }

    /// Notes an object that has left git, but is not deleted.
    pub fn abandon(&mut self, id: ObjectId) {
        self.abandoned.insert(id);
    }

    pub(crate) fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.places.get(id).map(|(place, _)| &self.subject.objects[*place])
    }

    pub(crate) fn stage(&self, id: &ObjectId) -> Option<usize> {
        self.places.get(id).map(|(_, stage)| *stage)
    }

    pub(crate) fn changes(&self, id: &ObjectId) -> bool {
        self.changed.contains_key(id)
    }

    pub(crate) fn creates(&self, id: &ObjectId) -> bool {
        matches!(self.changed.get(id), Some(None))
    }

    pub(crate) fn prunes(&self, id: &ObjectId) -> bool {
        self.pruned.contains_key(id)
    }

    pub(crate) fn abandons(&self, id: &ObjectId) -> bool {
        self.abandoned.contains(id)
    }

    /// The present state of an object that is updated.
    pub(crate) fn before(&self, id: &ObjectId) -> Option<&Object> {
        self.changed.get(id)?.as_ref()
    }

    /// The objects that are written, as they will be.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &Object> {
        self.changed.keys().filter_map(|id| self.get(id))
    }

    pub(crate) fn pruned(&self) -> impl Iterator<Item = &Object> {
        self.pruned.values()
    }

    /// The objects that are updated or pruned, as they are now and as they will be.
    pub(crate) fn transitions(&self) -> impl Iterator<Item = (&Object, Option<&Object>)> {
        let updated = self.changed.iter().filter_map(|(id, before)| Some((before.as_ref()?, self.get(id))));
        updated.chain(self.pruned().map(|live| (live, None)))
    }

    /// Whether the live object is pruned, or collected as garbage once its owners are.
    pub(crate) fn removes(&self, live: &Object) -> bool {
        let owners = live.items("/metadata/ownerReferences").len();
        self.prunes(&live.id())
            || owners > 0 && self.pruned().filter(|owner| is_owned_by(live, owner)).count() == owners
    }

    /// The workload of a live Pod, if that is updated or pruned, as in [`Self::transitions`].
    pub(crate) fn workload_of(&self, pod: &Object) -> Option<(&Object, Option<&Object>)> {
        pod.controller().filter(|_| is_kind(pod, POD))?;
        self.transitions().find(|(workload, _)| {
            let read = if is_kind(workload, REPLICATION_CONTROLLER) { Labels::from_map } else { Labels::from_selector };
            let selector = read(&workload["spec"]["selector"]);
            pod_template(workload).is_object()
                && workload.namespace() == pod.namespace()
                && !selector.is_empty()
                && selector.matches(&pod["metadata"]["labels"])
        })
    }

    /// What the query will find, given what it finds now.
    pub(crate) fn overlay<'a>(&'a self, query: &Query, mut live: Vec<&'a Object>) -> Vec<&'a Object> {
        let is_selected = |labels: &Value| match &query.filter {
            Filter::Labels(selector) => selector.matches(labels),
            _ => true,
        };
        live.retain(|object| match self.workload_of(object) {
            Some((before, after)) => after.is_some_and(|after| is_selected(&relabelled(object, before, after))),
            None => !self.removes(object) && self.get(&object.id()).is_none(),
        });
        live.extend(self.subject.objects.iter().filter(|object| {
            let is_named = match &query.filter {
                Filter::Name(name) => name == object.name(),
                Filter::Fields(_) | Filter::Log { .. } | Filter::Kinds => false,
                _ => true,
            };
            object.is(&query.kind.group, &query.kind.kind)
                && (query.namespace.is_empty() || query.namespace == object.namespace())
                && is_named
                && is_selected(&object["metadata"]["labels"])
        }));
        live
    }
}

/// The labels of a Pod's successor: the new template's, and those that the Pod got while it ran, such as its role.
fn relabelled(pod: &Object, before: &Object, after: &Object) -> Value {
    let [old, new] = [before, after].map(|workload| &pod_template(workload)["metadata"]["labels"]);
    let gained = pod["metadata"]["labels"].entries().filter(|(key, _)| old[key].is_null());
    Value::Object(gained.chain(new.entries()).map(|(key, value)| (key.to_owned(), value.clone())).collect())
}
