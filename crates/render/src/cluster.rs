//! What a chart may ask the cluster. The answers are inputs of the render.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ksync_api::Failure;
use ksync_manifest::{GroupKind, Object, ObjectId, fingerprint, settings_of};
use parking_lot::Mutex;
use serde_json::Value;

use crate::key::Key;
use crate::{Result, render_failed};

const MAX_LOOKUPS: usize = 200;
/// The kinds that the cluster itself keeps rewriting, by group.
const FREQUENTLY_UPDATED: [(&str, &str); 7] = [
    ("", "Node"),
    ("", "Pod"),
    ("", "Endpoints"),
    ("", "Event"),
    ("events.k8s.io", "Event"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("coordination.k8s.io", "Lease"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApiKind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

/// The cluster, with the permissions of the Application.
pub trait ClusterReader: Sync {
    fn version(&self) -> Result<String>;
    /// Unless `fresh` is set, the answer may be some seconds old.
    fn kinds(&self, fresh: bool) -> Result<Arc<Vec<ApiKind>>>;
    /// The object, if it exists. An empty name lists, and an empty namespace means all.
    fn read(&self, kind: &ApiKind, namespace: &str, name: &str) -> Result<Vec<Object>>;
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lookup {
    pub(crate) kind: ApiKind,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Lookup {
    pub(crate) fn id(&self) -> ObjectId {
        let kind = GroupKind::from_api_version(&self.kind.api_version, &self.kind.kind);
        ObjectId::new(kind, &self.namespace, &self.name)
    }
}

/// Caches each read, so that all runs of one render see the same cluster.
pub(crate) struct Recorder<'a> {
    cluster: Option<&'a dyn ClusterReader>,
    version: OnceLock<String>,
    kinds: OnceLock<Arc<Vec<ApiKind>>>,
    lookups: Mutex<BTreeMap<Lookup, Vec<Object>>>,
    failure: OnceLock<Failure>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(cluster: Option<&'a dyn ClusterReader>) -> Self {
        Self {
            cluster,
            version: OnceLock::new(),
            kinds: OnceLock::new(),
            lookups: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.cluster.is_some()
    }

    pub(crate) fn version(&self) -> Result<&str> {
        if let Some(version) = self.version.get() {
            return Ok(version);
        }
        let version = self.ask(|cluster| cluster.version())?;
        Ok(self.version.get_or_init(|| version))
    }

    pub(crate) fn kinds(&self) -> Result<&[ApiKind]> {
        if let Some(kinds) = self.kinds.get() {
            return Ok(kinds);
        }
        let kinds = self.ask(|cluster| cluster.kinds(true))?;
        Ok(self.kinds.get_or_init(|| kinds))
    }

    pub(crate) fn look_up(&self, lookup: Lookup) -> Result<Vec<Object>> {
        let mut lookups = self.lookups.lock();
        if let Some(found) = lookups.get(&lookup) {
            return Ok(found.clone());
        }
        let found = self.ask(|cluster| match lookups.len() {
            MAX_LOOKUPS.. => {
                Err(render_failed(format!("the chart makes more than {MAX_LOOKUPS} lookups. Look up lists")))
            }
            _ => cluster.read(&lookup.kind, &lookup.namespace, &lookup.name),
        })?;
        Ok(lookups.entry(lookup).or_insert(found).clone())
    }

    /// What an earlier run has found. The cluster is not asked, and nothing is recorded.
    pub(crate) fn recorded(&self, lookup: &Lookup) -> Vec<Object> {
        self.lookups.lock().get(lookup).cloned().unwrap_or_default()
    }

    pub(crate) fn lookups(&self) -> Vec<ObjectId> {
        self.lookups.lock().keys().map(Lookup::id).collect()
    }

    pub(crate) fn found(&self) -> Vec<Object> {
        self.lookups.lock().values().flatten().cloned().collect()
    }

    /// A hash of the objects that were looked up by name, except `own`. `None` if there are none.
    ///
    /// When it changes, random passwords are replaced. So it omits the fields that controllers change by themselves.
    pub(crate) fn settings_digest(&self, own: &[Object]) -> Option<String> {
        let lookups = self.lookups.lock();
        let named = lookups.iter().filter(|(lookup, _)| !lookup.name.is_empty()).flat_map(|(_, found)| found);
        let foreign = named.filter(|object| !own.iter().any(|own| own.id() == object.id()));
        let settings: Vec<_> =
            foreign.filter(|object| !is_frequently_updated(&object.group_kind())).map(settings_of).collect();
        (!settings.is_empty()).then(|| Key::default().add(Value::from(settings).to_string()).finish())
    }

    /// The fingerprints of the objects that were looked up by name, without those for which `is_own` holds.
    pub(crate) fn fingerprints(&self, is_own: impl Fn(&ObjectId) -> bool) -> BTreeMap<ObjectId, Option<String>> {
        let lookups = self.lookups.lock();
        let named = lookups.iter().filter(|(lookup, _)| !lookup.name.is_empty());
        let all = named.map(|(lookup, found)| (lookup.id(), found.first().map(fingerprint)));
        all.filter(|(id, _)| !is_frequently_updated(&id.kind) && !is_own(id)).collect()
    }

    fn ask<T>(&self, question: impl FnOnce(&dyn ClusterReader) -> Result<T>) -> Result<T> {
        let answer = self.cluster.map_or_else(|| Err(render_failed("there is no cluster to ask")), question);
        answer.inspect_err(|failure| drop(self.failure.set(failure.clone())))
    }

    /// Fails if any read failed, even if the chart ignored the error.
    pub(crate) fn finish(self) -> Result<Answers> {
        let lookups = self.lookups.lock().iter().map(|(lookup, found)| (lookup.clone(), digest(found))).collect();
        let kinds = self.kinds.get().map(|kinds| kinds_digest(kinds));
        self.failure.into_inner().map_or(Ok(Answers { version: self.version.into_inner(), kinds, lookups }), Err)
    }
}

pub(crate) struct Answers {
    version: Option<String>,
    kinds: Option<String>,
    lookups: Vec<(Lookup, String)>,
}

impl Answers {
    pub(crate) fn are_current(&self, cluster: Option<&dyn ClusterReader>) -> Result<bool> {
        let (Some(cluster), Some(version)) = (cluster, &self.version) else { return Ok(self.version.is_none()) };
        if *version != cluster.version()? {
            return Ok(false);
        }
        if let Some(kinds) = &self.kinds
            && *kinds != kinds_digest(&cluster.kinds(false)?)
        {
            return Ok(false);
        }
        // A failed read only causes a new render, because the chart may no longer need that object.
        Ok(self.lookups.iter().all(|(Lookup { kind, namespace, name }, before)| {
            cluster.read(kind, namespace, name).is_ok_and(|found| digest(&found) == *before)
        }))
    }
}

fn kinds_digest(kinds: &[ApiKind]) -> String {
    kinds.iter().fold(&mut Key::default(), |key, kind| key.add(&kind.api_version).add(&kind.kind)).finish()
}

fn digest(objects: &[Object]) -> String {
    let mut key = Key::default();
    for object in objects {
        key.add(object.uid()).add(object.resource_version());
        // Aggregated APIs may keep no versions.
        if object.resource_version().is_empty() {
            key.add(object.value().to_string());
        }
    }
    key.finish()
}

fn is_frequently_updated(kind: &GroupKind) -> bool {
    FREQUENTLY_UPDATED.iter().any(|(group, name)| kind.is(group, name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn digest_after(name: &str, found: &Value, own: &[Object]) -> Option<String> {
        let kind = ApiKind { api_version: "v1".into(), kind: "Any".into(), plural: "any".into(), namespaced: true };
        let (recorder, lookup) = (Recorder::new(None), Lookup { kind, namespace: "a".into(), name: name.into() });
        recorder.lookups.lock().insert(lookup, vec![Object::new(found.clone())]);
        recorder.settings_digest(own)
    }

    #[test]
    fn only_the_settings_of_foreign_objects_that_were_asked_for_by_name_count() {
        let mut found =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}, "data": {"a": "1"}});
        let first = digest_after("db", &found, &[]);
        found["metadata"] = json!({"name": "db", "resourceVersion": "2", "annotations": {"seen": "today"}});
        found["status"] = json!({"ready": true});
        assert_eq!(digest_after("db", &found, &[]), first);
        found["data"]["a"] = "2".into();
        assert_ne!(digest_after("db", &found, &[]), first);

        assert_eq!(digest_after("", &found, &[]), None);
        assert_eq!(digest_after("db", &found, &[Object::new(found.clone())]), None);
        found["kind"] = "Node".into();
        assert_eq!(digest_after("db", &found, &[]), None);
    }
}
