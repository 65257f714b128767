//! One repository with a folder for each Application.

use std::collections::BTreeMap;

use ksync_manifest::{Manifest, Object, Origin};
use ksync_plan::{Desired, DesiredState, Key, Owner, Target, state_hash};
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    ConfigMap,
    /// A ConfigMap in wave 1.
    LateConfigMap,
    Deployment,
    /// These two are in the wave that their value gives.
    ConfigMapInWave,
    DeploymentInWave,
    /// A ConfigMap that is a Helm hook, with its value as its weight.
    HelmHook,
    PreSyncHook,
    /// It is deleted once it has succeeded.
    PostSyncHook,
}

/// One object. With a negative value it never becomes Healthy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct File {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    pub(crate) value: i64,
}

impl File {
    pub(crate) fn is_hook(self) -> bool {
        matches!(self.role, Role::PreSyncHook | Role::PostSyncHook | Role::HelmHook)
    }

    fn manifest(self) -> Manifest {
        let (wave, weight) = ("sync.kuvryn.io/sync-wave", self.value.to_string());
        let (api_version, kind, annotations) = match self.role {
            Role::ConfigMapInWave => ("v1", "ConfigMap", json!({wave: weight})),
            Role::DeploymentInWave => ("apps/v1", "Deployment", json!({wave: weight})),
            Role::HelmHook => {
                ("v1", "ConfigMap", json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": weight}))
            }
            Role::ConfigMap => ("v1", "ConfigMap", json!({})),
            Role::LateConfigMap => ("v1", "ConfigMap", json!({"sync.kuvryn.io/sync-wave": "1"})),
            Role::Deployment => ("apps/v1", "Deployment", json!({})),
            Role::PreSyncHook => ("batch/v1", "Job", json!({"sync.kuvryn.io/hook": "pre-sync"})),
            Role::PostSyncHook => {
                let policy = "argocd.argoproj.io/hook-delete-policy";
                ("batch/v1", "Job", json!({"sync.kuvryn.io/hook": "post-sync", policy: "HookSucceeded"}))
            }
        };
        let metadata = json!({"name": self.name, "annotations": annotations});
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "value": self.value});
        Manifest { object: Object::new(object), origin: Origin::default() }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Folder {
    pub(crate) files: Vec<File>,
    /// `None` if the folder does not render.
    pub(super) state: Option<DesiredState>,
}

impl Folder {
    pub(super) fn new(owner: &Owner, files: Vec<File>, is_broken: bool, key: &Key) -> Self {
        let (manifests, none): (Vec<_>, _) = (files.iter().map(|file| file.manifest()).collect(), BTreeMap::new());
        let scopes = BTreeMap::new();
        let target = Target::new(owner, &owner.namespace, &scopes);
        let hash = state_hash(key, &manifests, &none, "", (&owner.namespace, Default::default()));
        let state =
            DesiredState::new(Desired::prepare(&manifests, (&none, &BTreeMap::new()), &none, &target).unwrap(), hash);
        Self { files, state: (!is_broken).then_some(state) }
    }

    pub(crate) fn renders(&self) -> bool {
        self.state.is_some()
    }
}

#[derive(Default)]
pub(crate) struct Git {
    /// For each commit, the folder of each Application. A commit's ID is its index.
    pub(crate) commits: Vec<Vec<Folder>>,
    pub(crate) is_down: bool,
}
