//! The monorepo, and the objects that it renders to.

use anyhow::Result;
use ksync_testkit::GitRepo;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Yaml,
    Kustomize,
    Helm,
}

pub(super) struct Workload {
    pub(super) format: Format,
    pub(super) apps: usize,
    /// Each Application is only that many ConfigMaps.
    config_maps: Option<usize>,
}

pub(super) fn app_name(app: usize) -> String {
    format!("app-{app:05}")
}

pub(super) fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

pub(super) fn deployment(name: &str, replicas: u32) -> Value {
    let labels = json!({"app": name});
    let container = json!({
        "name": "main",
        "image": "busybox:1.36",
        "command": ["sleep", "86400"],
        "envFrom": [{"configMapRef": {"name": name}}],
        "ports": [{"name": "http", "containerPort": 8080}],
    });
    let pod = json!({"serviceAccountName": name, "terminationGracePeriodSeconds": 0, "containers": [container]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

pub(super) fn service_with_all_it_needs(name: &str) -> Vec<Value> {
    let spec = json!({"selector": {"app": name}, "ports": [{"port": 80, "targetPort": "http"}]});
    vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        config_map(name, "0"),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}),
        deployment(name, 0),
    ]
}

/// Where the API server has the object.
pub(super) fn address(namespace: &str, object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
    let root = if object["apiVersion"] == "v1" { "api" } else { "apis" };
    let (version, kind, name) = (text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["name"]));
    format!("/{root}/{version}/namespaces/{namespace}/{kind}s/{name}")
}

/// Writes the object into the folder, in a file that is named after its kind.
pub(super) fn write_object(git: &GitRepo, folder: &str, object: &Value) -> Result<String> {
    let file = format!("{}.yaml", object["kind"].as_str().unwrap_or_default().to_lowercase());
    git.write(format!("{folder}/{file}"), serde_saphyr::to_string(object)?);
    Ok(file)
}

impl Workload {
    /// Each Application is a ServiceAccount, a ConfigMap, a Service and a Deployment with no replicas.
    pub(super) fn services(format: Format, apps: usize) -> Self {
        Self { format, apps, config_maps: None }
    }

    pub(super) fn config_maps(apps: usize, each: usize) -> Self {
        Self { format: Format::Yaml, apps, config_maps: Some(each) }
    }

    fn objects_of(&self, app: usize) -> Vec<Value> {
        match self.config_maps {
            Some(count) => (0..count).map(|number| config_map(&format!("{}-{number}", app_name(app)), "0")).collect(),
            None => service_with_all_it_needs(&app_name(app)),
        }
    }

    pub(super) fn objects(&self) -> Vec<Value> {
        (0..self.apps).flat_map(|app| self.objects_of(app)).collect()
    }

    /// The Application's `spec.source.path`.
    pub(super) fn folder(&self, app: usize) -> String {
        if self.format == Format::Helm { "chart".to_owned() } else { format!("apps/{}", app_name(app)) }
    }

    pub(super) fn write(&self, git: &GitRepo) -> Result<()> {
        let write_all = |folder: &str, objects: &[Value]| -> Result<Vec<String>> {
            objects.iter().map(|object| write_object(git, folder, object)).collect()
        };
        match self.format {
            Format::Yaml if self.config_maps.is_some() => {
                for app in 0..self.apps {
                    let documents: Result<Vec<_>, _> =
                        self.objects_of(app).iter().map(serde_saphyr::to_string).collect();
                    git.write(format!("{}/all.yaml", self.folder(app)), documents?.join("---\n"));
                }
            }
            Format::Yaml => {
                (0..self.apps).try_for_each(|app| write_all(&self.folder(app), &self.objects_of(app)).map(drop))?;
            }
            Format::Kustomize => {
                let resources = write_all("base", &service_with_all_it_needs("app"))?;
                git.write("base/kustomization.yaml", json!({"resources": resources}).to_string());
                for app in 0..self.apps {
                    let name = app_name(app);
                    let labels = json!([{"pairs": {"app": name}, "includeSelectors": true}]);
                    let overlay =
                        json!({"resources": ["../../base"], "nameSuffix": &name["app".len()..], "labels": labels});
                    git.write(format!("{}/kustomization.yaml", self.folder(app)), serde_saphyr::to_string(&overlay)?);
                }
            }
            Format::Helm => {
                git.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
                write_all("chart/templates", &service_with_all_it_needs("{{ .Release.Name }}"))?;
            }
        }
        Ok(())
    }
}
