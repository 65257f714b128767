//! Small manifests. Each is one YAML document, so that they can be joined with `+`.

use serde_json::{Value, json};

use super::fixture::merged;

const IMAGE: &str = "busybox:1.36";

fn document(object: &Value) -> String {
    format!("---\n{}", serde_saphyr::to_string(object).unwrap())
}

/// A ConfigMap with the one entry `value`.
pub(crate) fn config_map(name: &str, value: &str) -> String {
    document(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}}))
}

/// A Secret with the one entry `value`.
pub(crate) fn secret(name: &str, value: &str) -> String {
    document(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": value}}))
}

/// A Deployment of one idle Pod, which ends at once when it is deleted.
pub(crate) fn deployment(name: &str) -> String {
    deployment_with(name, json!({}), json!({}))
}

/// [`deployment`], with `object` merged over the whole and `container` over its container, `main`.
pub(crate) fn deployment_with(name: &str, object: Value, container: Value) -> String {
    let container = merged(json!({"name": "main", "image": IMAGE, "command": ["sleep", "86400"]}), container);
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 0, "containers": [container]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
    document(&merged(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}),
        object,
    ))
}

/// A Job that runs a shell script once, with `object` merged over it.
pub(crate) fn job(name: &str, script: &str, object: Value) -> String {
    let container = json!({"name": "main", "image": IMAGE, "command": ["sh", "-c", script]});
    let pod = json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]});
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
    document(&merged(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}),
        object,
    ))
}

pub(crate) fn service(name: &str, spec: Value) -> String {
    document(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}))
}

/// A webhook that cannot be reached, for the ConfigMaps of one namespace that have the label `checked`.
pub(crate) fn dead_webhook(namespace: &str, client: Value) -> String {
    let webhook = json!({
        "name": "check.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1,
        "clientConfig": merged(json!({"service": {"name": "hook", "namespace": namespace}}), client),
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchExpressions": [{"key": "checked", "operator": "Exists"}]},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]}],
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    document(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": namespace}, "webhooks": [webhook]}))
}

/// The definition of the kind Widget, which takes any fields, `status` too. Give each test a group of its own.
pub(crate) fn widget_definition(group: &str) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema, "subresources": {"status": {}}});
    document(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version("v1"), version("v2")]},
    }))
}

pub(crate) fn widget(api_version: &str, name: &str) -> String {
    document(&json!({"apiVersion": api_version, "kind": "Widget", "metadata": {"name": name}, "spec": {"size": 1}}))
}

/// One of these documents with `patch` merged over it.
pub(crate) fn patched(manifest: &str, patch: Value) -> String {
    document(&merged(serde_saphyr::from_str(manifest).unwrap(), patch))
}

pub(crate) fn annotated(manifest: &str, annotations: Value) -> String {
    patched(manifest, json!({"metadata": {"annotations": annotations}}))
}
