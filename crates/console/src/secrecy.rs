//! Keeps secret values out of the manifests and Events that the browser gets.
//!
//! A template can copy a secret into any field, in any form. The Revisions say which fields those are, and they are
//! masked. Where the caller can read all of an Application's secrets, they are
//! blanked wherever they occur. Where not, nothing tells them from other values, so all free text is masked.

use std::borrow::Cow;
use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures::{StreamExt, stream};
use ksync_api::{Application, History, SecretFieldsOf, ValuesKind};
use ksync_cluster::{Cluster, Result};
use ksync_manifest::{GroupKind, Object, ObjectId, REDACTED, Redactor, read_documents};
use ksync_plan::{paths_for, visit_secret_field};
use ksync_view::words::without_password;
use ksync_view::{Node, ObjectGraph};
use serde_json::Value;

const PARALLEL_READS: usize = 8;
/// As for the [`Redactor`], a shorter value is no secret.
const SHORTEST_SECRET: usize = 4;
/// The fields, and the endings of fields, that say how objects fit together. Masking skips a single value in them.
const STRUCTURE: &[&str] =
    &["apiVersion", "kind", "name", "namespace", "image", "type", "protocol", "port", "number", "operator"];
const STRUCTURE_ENDINGS: &[&str] = &["Policy", "Port", "Path", "ClassName", "AccountName", "secretName", "claimName"];
/// The fields that masking skips entirely.
const WHOLE_STRUCTURES: &[&str] =
    &["labels", "matchLabels", "matchExpressions", "selector", "tolerations", "accessModes"];
const POD_TEMPLATE: &str = "/spec/template";
/// Where a Repository or an Application may have a password in an address.
const REMOTES: [&str; 2] = ["/spec/git/url", "/spec/source/render/helm/chart/repository"];

/// Where an Application's secret values are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SecretSources {
    /// The Secrets of its graph.
    secrets: BTreeSet<ObjectId>,
    /// The Secrets that hold Helm values.
    values: BTreeSet<ObjectId>,
    /// Whether it has others, which the caller cannot read.
    has_more: bool,
    fields: Vec<SecretFieldsOf>,
}

#[derive(Default)]
pub(crate) struct Secrecy {
    known: Redactor,
    /// Masked only because it might be secret. It is blanked in messages, but it must not garble a name.
    suspected: Redactor,
    fields: Vec<SecretFieldsOf>,
    has_more: bool,
}

impl SecretSources {
    /// `history` is `None` if the caller may not read it.
    pub(crate) fn of(application: &Application, history: Option<&History>, graph: &ObjectGraph) -> Self {
        let kind = GroupKind::new("", "Secret");
        let present = graph.nodes.iter().filter(|node| node.state != Node::MISSING);
        let secrets = present.map(|node| ObjectId::from(&node.resource)).filter(|id| id.kind == kind).collect();
        let namespace = application.metadata.namespace.as_deref().unwrap_or_default();
        let values = application.spec.each_source().flat_map(|source| source.render.objects_read(namespace));
        let values: Vec<_> = values.filter(|(kind, ..)| *kind == ValuesKind::Secret).collect();
        // A chain through a dependency brings in objects that have other secrets.
        let leaves = graph.nodes.iter().any(|node| node.on_chain && node.resource.kind == "Application");
        // Copies outlive a managed Secret that was deleted.
        let is_lost = |node: &Node| node.resource.kind == "Secret" && node.state == Node::MISSING;
        let mut managed = application.status.iter().flat_map(|status| &status.managed_kinds);
        let has_lost = managed.any(|managed| managed.kind == "Secret")
            && graph.nodes.iter().any(|node| is_lost(node) && node.root_of.is_some());
        // Old ReplicaSets hold the values of any earlier Revision.
        let snapshots = history.into_iter().flat_map(History::revisions).filter_map(|one| one.spec.snapshot.as_ref());
        let fields: BTreeSet<_> = snapshots.flat_map(|snapshot| &snapshot.secret_fields).cloned().collect();
        let are_fields_known =
            history.is_some_and(|history| history.in_cluster().all(|one| one.spec.snapshot.is_some()));
        // Until the rollout has ended, objects hold the old value of a Secret that already has the new one.
        let changes_secret =
            |one: &ksync_api::PlannedResource| one.resource.kind == "Secret" && one.action == ksync_api::Action::Update;
        let unfinished = history.and_then(History::newest).filter(|newest| newest.has_begun() && !newest.is_good());
        let rotates = unfinished
            .and_then(|newest| newest.status.as_ref()?.plan.as_ref())
            .is_some_and(|plan| plan.resources.iter().any(changes_secret));
        Self {
            fields: fields.into_iter().collect(),
            secrets,
            values: values.iter().map(|(_, namespace, name)| ObjectId::new(kind.clone(), namespace, name)).collect(),
            has_more: leaves
                || rotates
                || has_lost
                || (!are_fields_known && !values.is_empty())
                || application.spec.decryption.is_some()
                || graph.not_visible.iter().any(|read| read.is_list_of("Secret")),
        }
    }

    pub(crate) async fn learn(&self, cluster: &Cluster) -> Result<Secrecy> {
        let Some(kind) = &cluster.kind("v1", "Secret").await? else {
            return Ok(Secrecy { has_more: true, fields: self.fields.clone(), ..Secrecy::default() });
        };
        let is_elsewhere = |id: &&ObjectId| cluster.id().is_remote() || !self.values.contains(id);
        let values = self.values.iter().map(|id| (cluster.home().clone(), id.clone()));
        let all: Vec<_> =
            self.secrets.iter().filter(is_elsewhere).map(|id| (cluster.clone(), id.clone())).chain(values).collect();
        let read =
            |(cluster, id): (Cluster, ObjectId)| async move { (cluster.get(kind, &id.namespace, &id.name).await, id) };
        let mut reads = stream::iter(all).map(read).buffer_unordered(PARALLEL_READS);
        let mut secrecy = Secrecy { has_more: self.has_more, fields: self.fields.clone(), ..Secrecy::default() };
        while let Some((found, id)) = reads.next().await {
            match found {
                Ok(Some(secret)) => secrecy.add(&secret, self.values.contains(&id)),
                Err(error) if error.is_outage() => return Err(error),
                _ => secrecy.has_more = true,
            }
        }
        // As in plans: to blank a public name would give away that it is a secret too.
        self.secrets.iter().for_each(|id| secrecy.known.allow(&id.name));
        Ok(secrecy)
    }
}

impl Secrecy {
    pub(crate) fn knowing_nothing() -> Self {
        Self { has_more: true, ..Self::default() }
    }

    fn add(&mut self, secret: &Object, holds_values: bool) {
        self.known.add_secret(secret);
        let entries = secret["data"].as_object().filter(|_| holds_values).into_iter().flat_map(|data| data.values());
        for text in entries.filter_map(|entry| BASE64.decode(entry.as_str()?).ok()) {
            for document in read_documents("", &text).unwrap_or_default() {
                self.known.add_all(&document.value);
            }
        }
    }

    pub(crate) fn masks(&self) -> bool {
        self.has_more
    }

    /// What this masks is blanked in Events from then on, too.
    pub(crate) fn clear(&mut self, object: &mut Object) {
        object.remove(&["metadata", "managedFields"]);
        object.remove(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
        for pointer in REMOTES {
            if let Some(Value::String(url)) = object.value_mut().pointer_mut(pointer) {
                *url = without_password(url);
            }
        }
        let is_secret = object.is("", "Secret");
        self.known.add_secret(object);
        self.mask_secret_fields(object);
        for (name, part) in object.value_mut().as_object_mut().into_iter().flatten() {
            // Tools keep copies of a Secret's data in its annotations.
            let part = if name == "metadata" { part.get_mut("annotations") } else { Some(part) };
            match (&**name, part) {
                ("data" | "stringData" | "metadata", Some(part)) if is_secret => self.mask(part, &|_, _| false, 0),
                ("data" | "binaryData" | "metadata", Some(part)) if self.has_more => {
                    self.mask(part, &|_, _| false, SHORTEST_SECRET);
                }
                (_, Some(part)) if self.has_more && name != "status" && !is_structure(name, part) => {
                    self.mask(part, &is_structure, SHORTEST_SECRET);
                }
                _ => {}
            }
        }
        for public in [object.name(), object.namespace()] {
            self.known.allow(public);
        }
        self.blank(object.value_mut());
    }

    fn mask_secret_fields(&mut self, object: &mut Object) {
        let (id, fields) = (object.id(), std::mem::take(&mut self.fields));
        // A controller copies a workload's Pod template into the objects that it makes.
        let place_of_copy = match object.kind() {
            "Pod" => Some(""),
            "ReplicaSet" | "Job" => Some(POD_TEMPLATE),
            "ControllerRevision" => Some("/data/spec/template"),
            _ => None,
        };
        let is_nearby = |one: &&SecretFieldsOf| one.resource.as_ref().is_none_or(|own| own.namespace == id.namespace);
        let copied = fields.iter().filter(is_nearby).flat_map(|one| &one.paths).filter_map(|path| {
            let inside = path.split_once(POD_TEMPLATE).map(|(_, inside)| inside).or(path.is_empty().then_some(""))?;
            Some(format!("{}{inside}", place_of_copy.filter(|_| object.controller().is_some())?))
        });
        let paths: Vec<_> = paths_for(&fields, &id).cloned().chain(copied).collect();
        let identity = [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];
        let identity = identity.map(|path| (path, object.remove(path)));
        for path in &paths {
            visit_secret_field(object.value_mut(), path, &mut |value| self.mask(value, &|_, _| false, 0));
        }
        identity
            .into_iter()
            .filter_map(|(path, value)| Some((path, value?)))
            .for_each(|(path, value)| object.set(path, value));
        self.fields = fields;
    }

    pub(crate) fn cleared_event(&self, reason: &str, message: &str) -> String {
        match message.split_once(": ") {
            // What follows is the output of a probe or a hook.
            Some((what, _)) if self.has_more && (reason == "Unhealthy" || reason.ends_with("Hook")) => {
                format!("{}: {REDACTED}", self.cleared_message(what))
            }
            _ => self.cleared_message(message),
        }
    }

    fn cleared_message(&self, message: &str) -> String {
        self.suspected.redact(&self.known.redact(message)).into_owned()
    }

    /// Without the values that the user could read in a Secret.
    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.known.redact(text)
    }

    /// So that a plan shows no more of the cluster than a manifest does. The controller has cleared what it has stored.
    pub(crate) fn clear_plan(&self, plan: &mut ksync_api::Plan) {
        for change in plan.resources.iter_mut().flat_map(|planned| &mut planned.changes) {
            change
                .before
                .iter_mut()
                .filter(|_| self.has_more && change.foreign)
                .for_each(|live| *live = REDACTED.to_owned());
            change.before.iter_mut().chain(&mut change.after).for_each(|text| *text = self.redact(text).into_owned());
        }
    }

    /// Replaces each value of at least `shortest` bytes, except under the fields that it `spares`.
    fn mask(&mut self, value: &mut Value, spares: &dyn Fn(&str, &Value) -> bool, shortest: usize) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item, spares, shortest)),
            Value::Object(entries) => {
                let masked = entries.iter_mut().filter(|(name, entry)| !spares(name, entry));
                masked.for_each(|(_, entry)| self.mask(entry, spares, shortest));
            }
            _ => {
                if let Some(text) = text_of(value).filter(|text| text.len() >= shortest) {
                    if shortest == 0 { &mut self.known } else { &mut self.suspected }.add(&text);
                    *value = REDACTED.into();
                }
            }
        }
    }

    fn blank(&self, value: &mut Value) {
        if let Some(termination_message) = value.pointer_mut("/terminated/message").filter(|_| self.has_more) {
            *termination_message = REDACTED.into();
        }
        if let Some(Value::String(message)) = value.get_mut("message") {
            *message = self.cleared_message(message);
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.blank(item)),
            Value::Object(entries) => entries.values_mut().for_each(|entry| self.blank(entry)),
            _ => {
                let Some(text) = text_of(value) else { return };
                if let Cow::Owned(cleared) = self.known.redact(&text) {
                    *value = cleared.into();
                }
            }
        }
    }
}

/// A custom resource may keep anything under a familiar name: a private key in `key`, whole objects in `resources`.
fn is_structure(field: &str, value: &Value) -> bool {
    match value {
        Value::Object(entries) if field == "resources" => {
            entries.keys().all(|key| key == "requests" || key == "limits")
        }
        // The files of a volume.
        Value::Array(items) if field == "items" => items
            .iter()
            .all(|item| item["path"].is_string() && (item["key"].is_string() || item["fieldRef"].is_object())),
        Value::Object(_) | Value::Array(_) => WHOLE_STRUCTURES.contains(&field) || field.ends_with("KeyRef"),
        _ => STRUCTURE.contains(&field) || STRUCTURE_ENDINGS.iter().any(|ending| field.ends_with(ending)),
    }
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| Some(value.as_number()?.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(text: &str) -> Object {
        let metadata = json!({"name": "db", "annotations": {"copy": text}});
        Object::new(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": BASE64.encode(text)}}),
        )
    }

    fn pod() -> Object {
        let env = json!([{"name": "URL", "value": "db://hunter22@host"}, {"name": "MODE", "value": "fast"}]);
        let status = json!({"message": "bad db://hunter22@host", "state": {"terminated": {"message": "hunter22"}}});
        let spec = json!({"pin": 123_456, "containers": [{"name": "main", "image": "busybox", "env": env}]});
        Object::new(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "api"}, "spec": spec, "status": status}),
        )
    }

    fn cleared(secrecy: &mut Secrecy, mut object: Object) -> String {
        secrecy.clear(&mut object);
        object.value().to_string()
    }

    #[test]
    fn a_secret_keeps_only_its_keys_however_short_its_values_are() {
        let expected = r#""data":{"a":"[redacted]"},"kind":"Secret","metadata":{"annotations":{"copy":"[redacted]"}"#;
        let text = cleared(&mut Secrecy::default(), secret("7"));
        assert!(text.contains(expected), "{text}");
    }

    #[test]
    fn a_known_value_is_blanked_wherever_it_was_copied_and_the_rest_stays() {
        let mut secrecy = Secrecy::default();
        secrecy.add(&secret("password: hunter22\npin: 123456"), true);
        let text = cleared(&mut secrecy, pod());
        assert!(!text.contains("hunter22") && !text.contains("123456"), "{text}");
        assert!(text.contains("db://[redacted]@host") && text.contains("fast"), "{text}");
        assert_eq!(secrecy.cleared_event("Failed", "no: hunter22"), "no: [redacted]");
    }

    #[test]
    fn a_field_that_a_revision_calls_secret_is_masked_in_the_pods_of_its_workload_too() {
        let paths = vec!["/spec/template/spec/containers/name=main/env/name=URL/value".to_owned()];
        let fields = vec![SecretFieldsOf { resource: Some(ksync_api::ResourceRef::default()), paths }];
        let mut made = pod();
        made.set(&["metadata", "ownerReferences"], json!([{"kind": "ReplicaSet", "controller": true}]));
        let text = cleared(&mut Secrecy { fields, ..Secrecy::default() }, made);
        assert!(!text.contains("db://") && text.contains("fast") && text.contains(r#""name":"api""#), "{text}");
    }

    #[test]
    fn with_values_unknown_only_the_structure_stays() {
        let mut secrecy = Secrecy { has_more: true, ..Secrecy::default() };
        let mut pod = pod();
        pod.set(
            &["spec", "volumes"],
            json!([{"configMap": {"name": "kube-root-ca.crt"}, "other": {"file": "ca.crt"}}]),
        );
        let text = cleared(&mut secrecy, pod);
        assert!(!text.contains("hunter22") && !text.contains("123456"), "{text}");
        assert!(["api", "busybox", "URL", "kube-root-ca.crt"].iter().all(|word| text.contains(word)), "{text}");
        assert_eq!(secrecy.cleared_event("Failed", "bad db://hunter22@host"), "bad [redacted]");
        assert_eq!(secrecy.cleared_event("Unhealthy", "Probe failed: output"), "Probe failed: [redacted]");
    }

    #[test]
    fn a_familiar_field_name_does_not_shield_a_value_in_a_custom_resource() {
        let spec = json!({
            "tls": {"key": "canary-1"},
            "resources": [{"password": "canary-2"}],
            "authPolicy": {"token": "canary-3"},
            "image": {"pullToken": "canary-4"},
            "worker": {"resources": {"limits": {"memory": "128Mi"}}, "secretKeyRef": {"name": "db", "key": "login"}},
        });
        let object = json!({"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "a"}, "spec": spec});
        let text = cleared(&mut Secrecy { has_more: true, ..Secrecy::default() }, Object::new(object));
        assert!(!text.contains("canary") && text.contains("128Mi") && text.contains("login"), "{text}");
    }
}
