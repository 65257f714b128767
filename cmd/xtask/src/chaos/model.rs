//! The objects that a run deploys.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    ConfigMap,
    Secret,
    Deployment,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::Deployment];

    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmaps",
            Self::Secret => "secrets",
            Self::Deployment => "deployments",
        }
    }

    pub(super) fn collection(self, namespace: &str) -> String {
        let prefix = if self == Self::Deployment { "/apis/apps/v1" } else { "/api/v1" };
        format!("{prefix}/namespaces/{namespace}/{}", self.plural())
    }

    /// A merge patch that sets the one field that a run varies.
    pub(super) fn setting(self, value: u32) -> Value {
        match self {
            Self::ConfigMap => json!({"data": {"value": value.to_string()}}),
            // Eight digits are valid base64.
            Self::Secret => json!({"data": {"value": format!("{value:08}")}}),
            Self::Deployment => json!({"spec": {"progressDeadlineSeconds": 600 + value}}),
        }
    }

    /// The field that [`Self::setting`] sets.
    pub(super) fn field(self, object: &Value) -> &Value {
        match self {
            Self::ConfigMap | Self::Secret => &object["data"]["value"],
            Self::Deployment => &object["spec"]["progressDeadlineSeconds"],
        }
    }

    pub(super) fn manifest(self, name: &str, value: u32) -> Value {
        let mut object = self.setting(value);
        object["apiVersion"] = json!(if self == Self::Deployment { "apps/v1" } else { "v1" });
        object["kind"] = json!(format!("{self:?}"));
        object["metadata"] = json!({"name": name});
        if self == Self::Deployment {
            let (labels, containers) = (json!({"app": name}), json!([{"name": "main", "image": "busybox:1.36"}]));
            object["spec"]["replicas"] = json!(0);
            object["spec"]["selector"] = json!({"matchLabels": labels});
            object["spec"]["template"] = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        }
        object
    }
}

/// An object that is in git, or once was. Names are unique across kinds, and never used again.
pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) app: usize,
    pub(super) value: u32,
    pub(super) in_git: bool,
    /// Stays in its Application, since a prune that keeps nothing waits for approval.
    pub(super) is_anchor: bool,
    /// How often the run has edited or deleted the live object.
    pub(super) disturbances: u32,
    /// The values that the run has set on the live object.
    pub(super) edits: Vec<u32>,
    /// The UID that it must keep; unknown after the run has deleted it.
    pub(super) uid: Option<String>,
}

impl Object {
    pub(super) fn file(&self) -> String {
        format!("{}/{}.yaml", app_name(self.app), self.name)
    }
}

pub(super) fn app_name(app: usize) -> String {
    format!("app-{app:02}")
}

pub(super) fn anchor_name(app: usize) -> String {
    format!("anchor-{app:02}")
}
