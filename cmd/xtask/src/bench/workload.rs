//! The monorepo, and how its Applications are spread over the cluster.

use std::time::Duration;

use anyhow::Result;
use ksync_api::keys;
use ksync_testkit::GitRepo;
use serde_json::{Value, json};

use super::objects::{config_map, definition, deployment, service};

const APPS_PER_NAMESPACE: usize = 10;
const DEFINITIONS_PER_APP: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Yaml,
    Kustomize,
    Helm,
}

/// What each Application holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Service,
    ConfigMaps(usize),
    /// 200 ConfigMaps in this many waves, after this many Helm hooks.
    Waves {
        waves: usize,
        hooks: usize,
    },
    /// They await approval, because the server would need minutes to serve them all.
    Definitions,
}

#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub(super) format: Format,
    pub(super) content: Content,
    pub(super) apps: usize,
    pub(super) namespaces: usize,
    pub(super) has_own_accounts: bool,
    /// How many commits change all Applications before anything but the cold start is measured.
    pub(super) history: usize,
    /// Added to each round trip from the controller to the API server.
    pub(super) delay: Duration,
}

pub(super) fn app_name(app: usize) -> String {
    format!("app-{app:05}")
}

/// Writes the object into the folder, in a file that is named after its kind.
pub(super) fn write_object(git: &GitRepo, folder: &str, object: &Value) -> Result<String> {
    let file = format!("{}.yaml", object["kind"].as_str().unwrap_or_default().to_lowercase());
    git.write(format!("{folder}/{file}"), serde_saphyr::to_string(object)?);
    Ok(file)
}

impl Workload {
    pub(super) fn new(format: Format, content: Content, apps: usize) -> Self {
        let namespaces = apps.div_ceil(APPS_PER_NAMESPACE);
        Self { format, content, apps, namespaces, has_own_accounts: false, history: 0, delay: Duration::ZERO }
    }

    pub(super) fn objects_of(&self, app: usize) -> Vec<Value> {
        let name = app_name(app);
        match self.content {
            Content::Service => service(&name, "v0", "standard").into(),
            Content::ConfigMaps(count) => (0..count).map(|at| config_map(&format!("{name}-{at}"), "0")).collect(),
            Content::Waves { waves, hooks } => {
                let annotated = |name: String, annotations: Value| {
                    let mut object = config_map(&name, "0");
                    object["metadata"]["annotations"] = annotations;
                    object
                };
                let in_wave = |at: usize| json!({keys::SYNC_WAVE: (at % waves).to_string()});
                let as_hook = |at: usize| json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": at.to_string()});
                let objects = (0..200).map(|at| annotated(format!("{name}-{at}"), in_wave(at)));
                objects.chain((0..hooks).map(|at| annotated(format!("{name}-hook-{at}"), as_hook(at)))).collect()
            }
            Content::Definitions => {
                (0..DEFINITIONS_PER_APP).map(|at| definition(&format!("{name}.example.com"), at)).collect()
            }
        }
    }

    /// The Application's `spec.source.path`.
    pub(super) fn folder(&self, app: usize) -> String {
        if self.format == Format::Helm { "chart".to_owned() } else { format!("apps/{}", app_name(app)) }
    }

    pub(super) fn account(&self, app: usize) -> String {
        if self.has_own_accounts { format!("deployer-{app}") } else { "default".to_owned() }
    }

    pub(super) fn write(&self, git: &GitRepo) -> Result<()> {
        for app in 0..self.apps {
            let (folder, name) = (self.folder(app), app_name(app));
            match (self.format, self.content) {
                (Format::Yaml, Content::Service) => {
                    self.objects_of(app).iter().try_for_each(|object| write_object(git, &folder, object).map(drop))?;
                }
                (Format::Yaml, _) => {
                    let list = json!({"apiVersion": "v1", "kind": "List", "items": self.objects_of(app)});
                    git.write(format!("{folder}/all.yaml"), serde_saphyr::to_string(&list)?);
                }
                (Format::Kustomize, _) => {
                    let overlay = json!({
                        "resources": ["../../base"],
                        "nameSuffix": &name["app".len()..],
                        "labels": [{"pairs": {"app": name}, "includeSelectors": true}],
                        "patches": [{"path": "deployment.yaml"}],
                    });
                    git.write(format!("{folder}/kustomization.yaml"), serde_saphyr::to_string(&overlay)?);
                    self.write_patch(git, app, "standard")?;
                }
                (Format::Helm, _) => {}
            }
        }
        self.write_shared(git, 0)
    }

    /// The base or the chart. Each version changes every Application's Deployment.
    pub(super) fn write_shared(&self, git: &GitRepo, version: usize) -> Result<()> {
        let write_all = |folder: &str, name, tier| -> Result<Vec<String>> {
            service(name, &format!("v{version}"), tier).iter().map(|object| write_object(git, folder, object)).collect()
        };
        match self.format {
            Format::Yaml => {}
            Format::Kustomize => {
                let resources = write_all("base", "app", "none")?;
                git.write("base/kustomization.yaml", json!({"resources": resources}).to_string());
            }
            Format::Helm => {
                git.write("chart/Chart.yaml", format!("{{apiVersion: v2, name: app, version: 1.0.{version}}}"));
                git.write("chart/values.yaml", "tier: standard");
                write_all("chart/templates", "{{ .Release.Name }}", "{{ .Values.tier }}")?;
            }
        }
        Ok(())
    }

    /// The strategic merge patch of one overlay.
    pub(super) fn write_patch(&self, git: &GitRepo, app: usize, tier: &str) -> Result<()> {
        let mut patch = deployment("app", 0, "", "");
        let container = json!({"name": "main", "env": [{"name": "TIER", "value": tier}]});
        patch["spec"] = json!({"template": {"spec": {"containers": [container]}}});
        write_object(git, &self.folder(app), &patch).map(drop)
    }
}
