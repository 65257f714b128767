//! What makes an object ours, and what keeps it from being deleted.

use std::fmt;

use ksync_api::{ProtectedKind, keys};
use ksync_manifest::Object;
use serde_json::json;

use crate::options::{self, Marker};
use crate::ownership::{entries, is_ours};

/// Kinds whose deletion loses data, or takes other objects along.
pub const PROTECTED: [(&str, &str); 5] = [
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("", "Secret"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

const KEEP_MARKERS: [Marker; 9] = [
    (keys::PRUNE, "disabled"),
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("argocd.argoproj.io/sync-options", "Prune=confirm"),
    ("argocd.argoproj.io/sync-options", "Delete=confirm"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    options::NO_RECONCILE,
    options::IGNORE,
];

/// An Application, as the labels of its objects name it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
}

impl Owner {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The Application that the labels name. Controllers copy labels, so this alone proves nothing.
    pub fn labelled_on(object: &Object) -> Option<Self> {
        Some(Self::new(object.label(keys::APPLICATION_NAMESPACE)?, object.label(keys::APPLICATION)?))
    }

    /// The Application that has applied `object`.
    pub fn of(object: &Object) -> Option<Self> {
        Self::labelled_on(object).filter(|_| entries(object).iter().any(is_ours))
    }

    pub fn selector(&self) -> String {
        format!("{}={},{}={}", keys::APPLICATION, self.name, keys::APPLICATION_NAMESPACE, self.namespace)
    }

    pub fn mark(&self, object: &mut Object) {
        object.set(&["metadata", "labels", keys::APPLICATION], &*self.name);
        object.set(&["metadata", "labels", keys::APPLICATION_NAMESPACE], &*self.namespace);
    }

    pub fn unmark(object: &mut Object) {
        object.remove(&["metadata", "labels", keys::APPLICATION]);
        object.remove(&["metadata", "labels", keys::APPLICATION_NAMESPACE]);
        if object["metadata"]["labels"].as_object().is_some_and(|labels| labels.is_empty()) {
            object.remove(&["metadata", "labels"]);
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

pub(crate) fn is_own_label(key: &str) -> bool {
    key == keys::APPLICATION || key == keys::APPLICATION_NAMESPACE
}

/// Why `object` must not be deleted, if it must not. Every path that deletes asks here.
pub fn why_kept(object: &Object) -> Option<String> {
    why_not_pruned(object, &[])
}

/// The same for pruning, for which an Application may give up the protection of some kinds.
pub(crate) fn why_not_pruned(object: &Object, unprotected: &[ProtectedKind]) -> Option<String> {
    if let Some(why) = options::marked(object, &KEEP_MARKERS) {
        return Some(why);
    }
    if PROTECTED.iter().any(|(group, kind)| object.is(group, kind))
        && !unprotected.iter().any(|kind| json!(kind) == object.kind())
    {
        return Some(format!("ksync never deletes a {}", object.kind()));
    }
    let controller = object.controller()?;
    let text = |key: &str| controller[key].as_str().unwrap_or_default();
    Some(format!("{}/{} controls it", text("kind"), text("name")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_alone_make_no_owner() {
        let owner = Owner::new("team", "shop");
        let mut object = Object::default();
        owner.mark(&mut object);
        object.set(&["metadata", "managedFields"], json!([{"manager": "kuvryn-sync", "operation": "Update"}]));
        assert_eq!(Owner::of(&object), None);
        object.set(&["metadata", "managedFields"], json!([{"manager": "kuvryn-sync", "operation": "Apply"}]));
        assert_eq!(Owner::of(&object), Some(owner));
    }

    #[test]
    fn a_marker_is_found_among_other_options() {
        let mut object = Object::default();
        let path = ["metadata", "annotations", "argocd.argoproj.io/sync-options"];
        object.set(&path, "Validate=false");
        assert_eq!(why_kept(&object), None);
        object.set(&path, "Validate=false, Prune=false");
        assert!(why_kept(&object).unwrap().contains("Prune=false"));
    }
}
