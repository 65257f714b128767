//! What the Applications deploy. Each object's name begins with its Application's.

use ksync_testkit::GitRepo;
use serde_json::{Value, json};

/// Writes an object into its Application's folder.
pub(super) fn write(git: &GitRepo, object: &Value) {
    git.write(file(super::text(&object["metadata"]["name"])), format!("---\n{object:#}\n"));
}

pub(super) fn file(name: &str) -> String {
    format!("{}/{name}.yaml", name.split('-').next().unwrap_or(name))
}

pub(super) fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

pub(super) fn secret(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": value}})
}

fn pod(name: &str, script: &str) -> Value {
    let container = json!({"name": "main", "image": "busybox:1.36", "command": ["sh", "-c", script]});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"terminationGracePeriodSeconds": 0, "containers": [container]}})
}

pub(super) fn deployment(name: &str, replicas: u32) -> Value {
    let selector = json!({"matchLabels": {"app": name}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": pod(name, "sleep 86400")});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// A Job that runs a shell script once.
pub(super) fn job(name: &str, script: &str) -> Value {
    let mut template = pod(name, script);
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"backoffLimit": 0, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

/// A workload whose Pod starts only when the test lets it.
pub(super) fn gated(mut workload: Value) -> Value {
    workload["spec"]["template"]["spec"]["schedulingGates"] = json!([{"name": "example.com/hold"}]);
    workload
}

pub(super) fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = json!(value);
    object
}

/// The chart of `healthy`: a password that is new on each render, a Pod that uses it, and two hooks.
pub(super) fn write_chart(git: &GitRepo) {
    let mut server = deployment("healthy-server", 1);
    server["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "healthy-password"}}]);
    let objects = [
        secret("healthy-password", "{{ randAlphaNum 24 }}"),
        config_map("healthy-settings", "{{ .Values.value }}"),
        annotated(job("healthy-hook", "true"), "helm.sh/hook", "pre-install,pre-upgrade"),
        annotated(job("healthy-setup", "true"), "helm.sh/hook", "post-install"),
        server,
    ];
    git.write("healthy/templates/all.yaml", objects.map(|object| format!("---\n{object:#}\n")).concat());
    git.write("healthy/Chart.yaml", "{apiVersion: v2, name: healthy, version: 1.0.0}\n");
    write_chart_value(git, "one");
}

pub(super) fn write_chart_value(git: &GitRepo, value: &str) {
    git.write("healthy/values.yaml", format!("value: {value}\n"));
}

/// The `.ksync.yaml` that defines `discovered`.
pub(super) fn write_definition(git: &GitRepo, history_limit: u32) {
    let sync = json!({"automatic": true, "prune": true});
    let spec = json!({"source": {"path": "discovered"}, "sync": sync, "history": {"limit": history_limit}});
    git.write(
        ".ksync.yaml",
        format!("{:#}\n", json!({"applications": [{"metadata": {"name": "discovered"}, "spec": spec}]})),
    );
}
