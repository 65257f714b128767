//! The read-only Kubernetes API that Helm calls in place of the real API server.
//!
//! Helm gets no credentials: ksync makes each `lookup` with the Application's permissions, and records it.

use axum::http::StatusCode;
use ksync_manifest::{GroupKind, Object};
use serde_json::{Value, json};

use super::server::Response;
use crate::Result;
use crate::cluster::{ApiKind, Lookup, Recorder};

pub(super) struct Api<'a> {
    pub(super) cluster: &'a Recorder<'a>,
    /// Objects that Helm is told do not exist.
    pub(super) hidden: &'a [Object],
    /// If set, Helm sees these in place of the real Secrets, and nothing that an earlier run has not looked up.
    pub(super) secrets: Option<&'a [Value]>,
}

pub(super) fn kubeconfig(server_url: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "ksync", "cluster": {"server": server_url}}],
        "contexts": [{"name": "ksync", "context": {"cluster": "ksync"}}],
        "current-context": "ksync",
    })
}

impl Api<'_> {
    pub(super) fn get(&self, segments: &[&str]) -> Response {
        let failure = |status: StatusCode, reason: &str| {
            let code = status.as_u16();
            (status, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason}))
        };
        match self.document(segments) {
            Ok(Some(document)) => (StatusCode::OK, document),
            Ok(None) => failure(StatusCode::NOT_FOUND, "NotFound"),
            // The recorder keeps the real cause, and fails the render with it.
            Err(_) => failure(StatusCode::FORBIDDEN, "Forbidden"),
        }
    }

    fn document(&self, segments: &[&str]) -> Result<Option<Value>> {
        let (api_version, rest) = match segments {
            ["version"] => return Ok(Some(version_document(self.cluster.version()?))),
            ["api"] => return Ok(Some(json!({"kind": "APIVersions", "versions": ["v1"]}))),
            ["apis"] => return Ok(Some(groups_document(self.cluster.kinds()?))),
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Ok(None),
        };
        let mut kinds = self.cluster.kinds()?.iter().filter(|kind| kind.api_version == api_version);
        let (namespace, plural, name) = match *rest {
            [] => return Ok(resources_document(&api_version, kinds)),
            [plural] => ("", plural, ""),
            [plural, name] => ("", plural, name),
            ["namespaces", namespace, plural] => (namespace, plural, ""),
            ["namespaces", namespace, plural, name] => (namespace, plural, name),
            _ => return Ok(None),
        };
        let Some(kind) = kinds.find(|kind| kind.plural == plural) else { return Ok(None) };
        if kind.namespaced && namespace.is_empty() && !name.is_empty() {
            return Ok(None);
        }
        let lookup = Lookup { kind: kind.clone(), namespace: namespace.to_owned(), name: name.to_owned() };
        let mut found = match self.secrets {
            Some(secrets) => {
                self.cluster.recorded(&lookup).into_iter().filter_map(|real| stand_in(real, secrets)).collect()
            }
            None => self.cluster.look_up(lookup)?,
        };
        found.retain(|object| !self.hidden.iter().any(|hidden| hidden.id() == object.id()));
        Ok(match name {
            "" => Some(
                json!({"apiVersion": api_version, "kind": format!("{}List", kind.kind), "metadata": {}, "items": found}),
            ),
            _ => found.pop().map(Object::into_value),
        })
    }
}

fn stand_in(real: Object, secrets: &[Value]) -> Option<Object> {
    if !real.is("", "Secret") {
        return Some(real);
    }
    let is_same =
        |other: &&Value| ["namespace", "name"].iter().all(|key| other["metadata"][key] == real["metadata"][key]);
    secrets.iter().find(is_same).cloned().map(Object::new)
}

fn version_document(version: &str) -> Value {
    let mut numbers = version.trim_start_matches('v').split('.');
    json!({"gitVersion": version, "major": numbers.next(), "minor": numbers.next()})
}

fn groups_document(kinds: &[ApiKind]) -> Value {
    let mut groups: Vec<(String, Vec<Value>)> = Vec::new();
    for ApiKind { api_version, .. } in kinds {
        let group = GroupKind::from_api_version(api_version, "").group;
        let version = json!({"groupVersion": api_version, "version": api_version.rsplit('/').next()});
        match groups.iter_mut().find(|(name, _)| *name == group) {
            Some((_, versions)) if versions.contains(&version) => {}
            Some((_, versions)) => versions.push(version),
            None if group.is_empty() => {}
            None => groups.push((group, vec![version])),
        }
    }
    let groups =
        groups.iter().map(|(name, all)| json!({"name": name, "versions": all, "preferredVersion": all.first()}));
    json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups.collect::<Vec<_>>()})
}

fn resources_document<'a>(api_version: &str, kinds: impl Iterator<Item = &'a ApiKind>) -> Option<Value> {
    let describe = |kind: &ApiKind| json!({"name": kind.plural, "singularName": "", "kind": kind.kind, "namespaced": kind.namespaced, "verbs": ["get", "list"]});
    let resources: Vec<_> = kinds.map(describe).collect();
    (!resources.is_empty()).then(
        || json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}),
    )
}
