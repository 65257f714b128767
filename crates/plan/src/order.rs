//! The order in which objects are applied and deleted.

use std::cmp::Reverse;
use std::fmt;

use ksync_api::keys;
use ksync_manifest::Object;
use serde_json::Value;

use crate::hook::HookPhase;

const WAVE_ANNOTATIONS: [&str; 3] = [keys::SYNC_WAVE, "argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"];

/// Within a stage, what is referred to comes before what refers to it. Kinds that are not listed stand at `*`.
const KIND_ORDER: [&[&str]; 9] = [
    &["Namespace", "CustomResourceDefinition"],
    &["ResourceQuota", "LimitRange", "PriorityClass", "StorageClass", "IngressClass", "RuntimeClass", "NetworkPolicy"],
    &["ServiceAccount", "Role", "ClusterRole"],
    &["RoleBinding", "ClusterRoleBinding", "Secret", "ConfigMap", "PersistentVolume"],
    &["PersistentVolumeClaim", "Service"],
    &["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod", "Job", "CronJob"],
    &["*"],
    &["APIService", "ValidatingAdmissionPolicy"],
    // Last, or they would refuse the rest of the stage until their own Pods run.
    &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicyBinding"],
];

pub(crate) fn is_built_in(object: &Object) -> bool {
    !object.group().contains('.') || object.group().ends_with(".k8s.io")
}

/// Whether a label selector is certain to match.
pub(crate) fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |expression: &Value| {
        let value = &labels[expression["key"].as_str().unwrap_or_default()];
        let is_listed = expression["values"].as_array().is_some_and(|values| values.contains(value));
        match expression["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            operator => value.is_null() == (operator == Some("DoesNotExist")),
        }
    };
    selector.is_object()
        && selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && selector["matchExpressions"].as_array().into_iter().flatten().all(holds)
}

pub fn kind_rank(object: &Object) -> usize {
    let rank = |kind: &str| KIND_ORDER.iter().position(|kinds| kinds.contains(&kind));
    rank(object.kind()).filter(|_| is_built_in(object)).or_else(|| rank("*")).unwrap_or_default()
}

pub(crate) fn wave(object: &Object) -> Result<i32, String> {
    // Helm reads a weight only on a hook.
    let known = WAVE_ANNOTATIONS.iter().take(if object.annotation("helm.sh/hook").is_some() { 3 } else { 2 });
    let Some((key, value)) = known
        .filter(|key| crate::dialect::counts(object, key))
        .find_map(|key| Some((key, object.annotation(key).filter(|text| !text.is_empty())?)))
    else {
        return Ok(0);
    };
    value.trim().parse().map_err(|_| format!("the annotation {key} is {value:?}; use a whole number, such as \"-1\""))
}

/// Objects are deleted in ascending order of this: the reverse of how they were applied.
pub fn deletion_rank(object: &Object) -> Reverse<(i32, usize)> {
    Reverse((wave(object).unwrap_or_default(), kind_rank(object)))
}

/// A group of objects that are applied together, and must be Healthy before the next group starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Namespaces and CRDs.
    Foundation,
    Wave {
        phase: HookPhase,
        wave: i32,
        /// A Helm hook has a stage to itself; they run by name, then by kind.
        alone: Option<(String, usize)>,
    },
}

impl Stage {
    pub fn phase(&self) -> Option<HookPhase> {
        match self {
            Self::Foundation => None,
            Self::Wave { phase, .. } => Some(*phase),
        }
    }

    pub fn is_helms(&self) -> bool {
        matches!(self, Self::Wave { alone: Some(_), .. })
    }

    /// Whether objects with no annotation land here.
    pub(crate) fn is_default(&self) -> bool {
        matches!(self, Self::Foundation | Self::Wave { phase: HookPhase::Sync, wave: 0, .. })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Wave { phase, wave, .. } = self else { return formatter.write_str("namespaces and CRDs") };
        let hook = match phase {
            HookPhase::Sync => return write!(formatter, "wave {wave}"),
            HookPhase::PreSync => "pre-sync hook",
            HookPhase::PostSync => "post-sync hook",
            HookPhase::SyncFail => "failure hook",
            HookPhase::PreDelete => "pre-delete hook",
            HookPhase::PostDelete => "post-delete hook",
        };
        if *wave == 0 { formatter.write_str(hook) } else { write!(formatter, "{hook}, wave {wave}") }
    }
}
