//! ksync's own kinds, as their Rust types.

use std::marker::PhantomData;

use http::Method;
use ksync_manifest::Object;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::request::{JSON, Request};
use crate::{Cluster, Error, Kind, Mode, Result, Row, Selector};

/// The objects of one of ksync's kinds in one namespace, or in all if that is empty.
pub struct Typed<K> {
    cluster: Cluster,
    kind: Kind,
    namespace: String,
    decodes_to: PhantomData<fn() -> K>,
}

impl Cluster {
    pub fn typed<K: Resource<DynamicType = ()>>(&self, namespace: &str) -> Typed<K> {
        let kind = Kind {
            api_version: K::api_version(&()).into_owned(),
            kind: K::kind(&()).into_owned(),
            plural: K::plural(&()).into_owned(),
            namespaced: !namespace.is_empty(),
        };
        Typed { cluster: self.clone(), kind, namespace: namespace.to_owned(), decodes_to: PhantomData }
    }
}

impl<K: Resource + Serialize + DeserializeOwned> Typed<K> {
    pub async fn get(&self, name: &str) -> Result<Option<K>> {
        self.installed(self.cluster.get(&self.kind, &self.namespace, name).await)?.map(decode).transpose()
    }

    /// An object that does not decode is logged and left out, so that it hides no other.
    pub async fn list(&self, selector: &Selector) -> Result<Vec<K>> {
        let objects = self.installed(self.cluster.list(&self.kind, &self.namespace, selector).await)?;
        Ok(objects.into_iter().filter_map(decode_or_log).collect())
    }

    /// Like [`Self::list`], for one object.
    pub async fn get_if_readable(&self, name: &str) -> Result<Option<K>> {
        Ok(self.installed(self.cluster.get(&self.kind, &self.namespace, name).await)?.and_then(decode_or_log))
    }

    /// What `kubectl get` shows of each object, which the server sends much faster than the whole.
    pub async fn rows(&self, selector: &Selector) -> Result<Vec<Row>> {
        self.installed(self.cluster.rows(&self.kind, &self.namespace, selector).await)
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub async fn create(&self, object: &K) -> Result<K> {
        decode(self.installed(self.cluster.create(&self.kind, &Object::new(encode(object)?), Mode::Write).await)?)
    }

    /// A JSON merge patch. With `metadata.resourceVersion` in it, it fails if the object has changed.
    pub async fn merge_patch(&self, name: &str, patch: &Value) -> Result<K> {
        decode(self.installed(self.cluster.merge_patch(&self.kind, &self.namespace, name, patch).await)?)
    }

    /// Replaces the status, unless the object has changed since it was read.
    pub async fn write_status(&self, object: &K, status: &impl Serialize) -> Result<K> {
        // An update costs the server a fifth less than a patch. It keeps its own copy of all but the status.
        let mut whole = Object::new(encode(object)?);
        whole.remove(&["metadata", "managedFields"]);
        whole.set(&["status"], encode(status)?);
        let request = Request::to(Method::PUT, &self.kind, &self.namespace, &[whole.name(), "status"])?;
        let request = request.sending(JSON, whole.value().to_string());
        decode(self.installed(self.cluster.write(request, Mode::Write).await)?.object)
    }

    /// Deletes the object, unless it has changed since it was read.
    pub async fn delete(&self, object: &K) -> Result<()> {
        let identity = Object::new(json!({"metadata": encode(object.meta())?}));
        self.cluster.delete(&self.kind, &identity, Mode::Write).await.map(drop)
    }

    /// For an object that never changes. Gone already is fine.
    pub async fn delete_by_name(&self, name: &str) -> Result<()> {
        match self.cluster.send(&Request::to(Method::DELETE, &self.kind, &self.namespace, &[name])?).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// A 404 that names no object is about the kind.
    fn installed<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match &error {
            Error::Api(api) if api.code == 404 && api.name.is_empty() => Error::NotInstalled(self.kind.kind.clone()),
            _ => error,
        })
    }
}

fn encode(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|error| Error::Malformed(error.to_string()))
}

fn decode_or_log<K: DeserializeOwned>(object: Object) -> Option<K> {
    decode(object).inspect_err(|error| tracing::warn!("{error}")).ok()
}

fn decode<K: DeserializeOwned>(object: Object) -> Result<K> {
    K::deserialize(object.value()).map_err(|error| {
        Error::Malformed(format!("cannot read {object}: {error}. Is this ksync older than the installed CRDs?"))
    })
}
