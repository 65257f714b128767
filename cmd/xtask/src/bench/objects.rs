//! The objects of the benchmark's Applications.

use serde_json::{Value, json};

/// The number of objects in [`service`].
pub(super) const PER_SERVICE: usize = 8;

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    let labels = json!({"app": name, "app.kubernetes.io/part-of": "shop", "app.kubernetes.io/component": "backend"});
    (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
    body["metadata"] = json!({"name": name, "labels": labels, "annotations": {"example.com/owner": "team-shop"}});
    body
}

pub(super) fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

pub(super) fn settings(name: &str, value: &str) -> Value {
    let file: String = (0..30).map(|line| format!("feature.number-{line}.enabled = {}\n", line % 3 == 0)).collect();
    object("v1", "ConfigMap", name, json!({"data": {"value": value, "LOG_LEVEL": "info", "app.properties": file}}))
}

/// `version` and `tier` are the values of two variables, which the benchmark changes.
pub(super) fn deployment(name: &str, replicas: u32, version: &str, tier: &str) -> Value {
    let probe =
        |path: &str| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 10, "timeoutSeconds": 2});
    let container = json!({
        "name": "main",
        "image": "busybox:1.36",
        "command": ["sleep", "86400"],
        "env": [
            {"name": "VERSION", "value": version},
            {"name": "TIER", "value": tier},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": "token"}}},
        ],
        "envFrom": [{"configMapRef": {"name": name}}],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "readinessProbe": probe("/ready"),
        "livenessProbe": probe("/live"),
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "128Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "tmp", "mountPath": "/tmp"}],
    });
    let volumes = json!([{"name": "config", "configMap": {"name": name}}, {"name": "tmp", "emptyDir": {}}]);
    let pod = json!({
        "serviceAccountName": name, "terminationGracePeriodSeconds": 0, "containers": [container], "volumes": volumes,
    });
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

/// A Deployment without replicas, and all that usually comes with one.
pub(super) fn service(name: &str, version: &str, tier: &str) -> [Value; PER_SERVICE] {
    let with_spec = |api_version, kind, spec: Value| object(api_version, kind, name, json!({"spec": spec}));
    let selector = json!({"matchLabels": {"app": name}});
    let ports = json!([{"name": "http", "port": 80, "targetPort": "http"}, {"name": "metrics", "port": 9090}]);
    let callers =
        json!([{"from": [{"podSelector": {"matchLabels": {"role": "frontend"}}}], "ports": [{"port": 8080}]}]);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}});
    [
        object("v1", "ServiceAccount", name, json!({"automountServiceAccountToken": false})),
        settings(name, "0"),
        object("v1", "Secret", name, json!({"stringData": {"token": "not-a-real-token-0123456789"}})),
        with_spec("v1", "Service", json!({"selector": {"app": name}, "ports": ports})),
        deployment(name, 0, version, tier),
        with_spec("networking.k8s.io/v1", "NetworkPolicy", json!({"podSelector": selector, "ingress": callers})),
        with_spec("policy/v1", "PodDisruptionBudget", json!({"selector": selector, "maxUnavailable": 1})),
        with_spec(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 5, "metrics": [cpu]}),
        ),
    ]
}

/// About 450 kB of JSON, as the larger CRDs of common operators have.
pub(super) fn definition(group: &str, number: usize) -> Value {
    let description = "What this field does, and what happens if it is absent, in a sentence or two. ".repeat(2);
    let fields = |count: usize, each: Value| -> Value {
        let properties: serde_json::Map<_, _> = (0..count).map(|at| (format!("field{at}"), each.clone())).collect();
        json!({"type": "object", "description": description, "properties": properties})
    };
    let spec = fields(22, fields(10, fields(9, json!({"type": "string", "description": description}))));
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let names = json!({"kind": format!("Thing{number}"), "plural": format!("thing{number}s")});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("thing{number}s.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
    })
}

/// Where the API server has the object.
pub(super) fn address(namespace: &str, object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
    let root = if object["apiVersion"] == "v1" { "api" } else { "apis" };
    let (version, kind, name) = (text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["name"]));
    let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    format!("/{root}/{version}/namespaces/{namespace}/{plural}/{name}")
}
