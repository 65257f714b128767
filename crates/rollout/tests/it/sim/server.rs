//! As much of an API server as `decide` can tell from a real one: versions, field ownership and watch events.
//!
//! Each managed object has one field of interest, `value`.

use std::collections::BTreeMap;

use ksync_api::{Application, Revision, keys};
use ksync_manifest::{Object, ObjectId};
use ksync_plan::Owner;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

/// What a watch of that kind will report.
pub(super) struct WatchEvent {
    pub(super) kind: String,
    pub(super) owner: Owner,
    pub(super) name: String,
    pub(super) version: Option<String>,
}

#[derive(Default)]
pub(crate) struct Server {
    version: u64,
    pub(crate) applications: Vec<Application>,
    pub(crate) revisions: BTreeMap<String, Revision>,
    pub(crate) objects: BTreeMap<ObjectId, Object>,
    pub(super) undelivered: Vec<WatchEvent>,
}

pub(crate) fn value_of(object: &Object) -> i64 {
    object["value"].as_i64().unwrap()
}

fn managed_fields(is_edited: bool, api_version: &str) -> Value {
    let entry = |manager, operation, fields| json!({"manager": manager, "operation": operation, "apiVersion": api_version, "fieldsV1": fields});
    match is_edited {
        false => json!([entry(
            keys::FIELD_MANAGER,
            "Apply",
            json!({"f:metadata": {"f:labels": {}, "f:annotations": {}}, "f:value": {}})
        )]),
        true => json!([
            entry(keys::FIELD_MANAGER, "Apply", json!({"f:metadata": {"f:labels": {}, "f:annotations": {}}})),
            entry("kubectl-edit", "Update", json!({"f:value": {}})),
        ]),
    }
}

impl Server {
    pub(super) fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    /// What a forced apply would store.
    pub(super) fn applied(&self, intent: &Object) -> Object {
        let mut result = intent.clone();
        result.set(&["metadata", "managedFields"], managed_fields(false, intent.api_version()));
        let live = self.objects.get(&intent.id());
        let generation = live.and_then(|live| live["metadata"]["generation"].as_i64()).unwrap_or_default();
        result.set(&["metadata", "generation"], generation + 1);
        if let Some(live) = live {
            result.set(&["metadata", "uid"], live.uid());
            result.set(&["metadata", "resourceVersion"], live.resource_version());
            result.set(&["status"], live["status"].clone());
        }
        result
    }

    /// Whether an apply without force is rejected.
    pub(super) fn conflicts(&self, intent: &Object) -> bool {
        self.objects.get(&intent.id()).is_some_and(|live| live.items("/metadata/managedFields").len() > 1)
    }

    pub(super) fn edit(&mut self, id: &ObjectId, value: i64) {
        let mut live = self.objects[id].clone();
        live.set(&["value"], value);
        live.set(&["metadata", "managedFields"], managed_fields(true, live.api_version()));
        self.put(live);
    }

    pub(super) fn put(&mut self, mut object: Object) -> Object {
        let version = self.next_version();
        if object.uid().is_empty() {
            object.set(&["metadata", "uid"], &*version);
        }
        object.set(&["metadata", "resourceVersion"], &*version);
        let before = self.objects.insert(object.id(), object.clone());
        if let Some(before) = before.filter(|before| Owner::labelled_on(before) != Owner::labelled_on(&object)) {
            self.report(&before, None);
        }
        self.report(&object, Some(version));
        object
    }

    pub(super) fn remove(&mut self, id: &ObjectId) {
        let gone = self.objects.remove(id).unwrap();
        self.report(&gone, None);
    }

    fn report(&mut self, object: &Object, version: Option<String>) {
        let owner = Owner::labelled_on(object).unwrap();
        self.undelivered.push(WatchEvent {
            kind: object.kind().to_owned(),
            owner,
            name: object.name().to_owned(),
            version,
        });
    }

    pub(super) fn update_application(&mut self, index: usize, change: impl FnOnce(&mut Application)) -> Application {
        let version = Some(self.next_version());
        let application = &mut self.applications[index];
        change(application);
        application.metadata.resource_version.clone_from(&version);
        let owner = owner_of(&application.metadata);
        self.undelivered.push(WatchEvent { kind: "Application".to_owned(), name: owner.name.clone(), owner, version });
        application.clone()
    }

    pub(super) fn put_revision(&mut self, mut revision: Revision) -> Revision {
        let version = self.next_version();
        revision.metadata.uid.get_or_insert_with(|| version.clone());
        revision.metadata.resource_version = Some(version.clone());
        self.report_revision(&revision, Some(version));
        self.revisions.insert(revision.metadata.name.clone().unwrap(), revision.clone());
        revision
    }

    /// The stored Revision after a JSON merge patch.
    pub(super) fn patched(&self, revision: &Revision, patch: &Value) -> Revision {
        fn merge(base: &mut Value, patch: &Value) {
            match patch.as_object() {
                Some(entries) => entries.iter().for_each(|(name, entry)| merge(&mut base[name], entry)),
                None => *base = patch.clone(),
            }
            base.as_object_mut().into_iter().for_each(|entries| entries.retain(|_, entry| !entry.is_null()));
        }
        let mut stored = json!(self.revisions[revision.metadata.name.as_ref().unwrap()]);
        merge(&mut stored, patch);
        serde_json::from_value(stored).unwrap()
    }

    pub(super) fn remove_revision(&mut self, name: &str) {
        let gone = self.revisions.remove(name).unwrap();
        self.report_revision(&gone, None);
    }

    fn report_revision(&mut self, revision: &Revision, version: Option<String>) {
        let Owner { namespace, name, .. } = owner_of(&revision.metadata);
        let owner = Owner::new(&namespace, &revision.spec.application_ref.name);
        self.undelivered.push(WatchEvent { kind: "Revision".to_owned(), owner, name, version });
    }

    /// Has the watches start again, with a list.
    pub(super) fn list_everything(&mut self) {
        self.undelivered.clear();
        for object in self.objects.values().cloned().collect::<Vec<_>>() {
            self.report(&object, Some(object.resource_version().to_owned()));
        }
        let revisions = std::mem::take(&mut self.revisions);
        revisions
            .values()
            .for_each(|revision| self.report_revision(revision, revision.metadata.resource_version.clone()));
        self.revisions = revisions;
        for Application { metadata, .. } in &self.applications {
            let (owner, version) = (owner_of(metadata), metadata.resource_version.clone());
            self.undelivered.push(WatchEvent {
                kind: "Application".to_owned(),
                name: owner.name.clone(),
                owner,
                version,
            });
        }
    }
}

pub(super) fn owner_of(metadata: &ObjectMeta) -> Owner {
    Owner::new(metadata.namespace.as_ref().unwrap(), metadata.name.as_ref().unwrap())
}
