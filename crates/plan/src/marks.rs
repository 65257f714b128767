//! What makes an object ours, and what keeps it from being deleted.

use std::fmt;

use ksync_api::{ProtectedKind, keys};
use ksync_manifest::{ClusterId, Object};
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

pub(crate) const OWN_LABELS: [&str; 3] = [keys::APPLICATION, keys::APPLICATION_NAMESPACE, keys::INSTALLATION];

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

const HANDS_OFF_MARKERS: [Marker; 4] =
    [options::ONLY_CREATE, options::IGNORE, options::NO_RECONCILE, ("argocd.argoproj.io/hook", "Skip")];

fn is_among(markers: &[Marker], key: &str, value: &str) -> bool {
    markers.iter().any(|marker| key == marker.0 && options::has_word(value, marker.1))
}

/// Whether this label or annotation keeps its object from being deleted.
pub fn is_keep_marker(key: &str, value: &str) -> bool {
    is_among(&KEEP_MARKERS, key, value)
}

/// Whether this label or annotation of Argo CD or Flux keeps its object from being applied or updated.
pub fn is_hands_off_marker(key: &str, value: &str) -> bool {
    is_among(&HANDS_OFF_MARKERS, key, value)
}

/// An Application, as the labels of its objects name it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
    /// The ksync that holds the Application, if that is in another cluster than the objects.
    pub installation: String,
}

impl Owner {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), installation: String::new() }
    }

    /// The same Application, as its objects in that cluster name it.
    #[must_use]
    pub fn in_cluster(&self, cluster: &ClusterId) -> Self {
        Self { installation: cluster.installation().to_owned(), ..self.clone() }
    }

    /// The reverse. `None` if another ksync holds the Application.
    pub fn at_home(&self, cluster: &ClusterId) -> Option<Self> {
        (self.installation == cluster.installation()).then(|| Self::new(&self.namespace, &self.name))
    }

    /// The Application that the labels name. Controllers copy labels, so this alone proves nothing.
    pub fn labelled_on(object: &Object) -> Option<Self> {
        let owner = Self::new(object.label(keys::APPLICATION_NAMESPACE)?, object.label(keys::APPLICATION)?);
        Some(Self { installation: object.label(keys::INSTALLATION).unwrap_or_default().to_owned(), ..owner })
    }

    /// The Application that has applied `object`.
    pub fn of(object: &Object) -> Option<Self> {
        Self::labelled_on(object).filter(|_| entries(object).iter().any(is_ours))
    }

    pub fn selector(&self) -> String {
        let installation = match &*self.installation {
            "" => format!("!{}", keys::INSTALLATION),
            id => format!("{}={id}", keys::INSTALLATION),
        };
        format!("{}={},{}={},{installation}", keys::APPLICATION, self.name, keys::APPLICATION_NAMESPACE, self.namespace)
    }

    pub fn mark(&self, object: &mut Object) {
        object.set(&["metadata", "labels", keys::APPLICATION], &*self.name);
        object.set(&["metadata", "labels", keys::APPLICATION_NAMESPACE], &*self.namespace);
        match &*self.installation {
            "" => drop(object.remove(&["metadata", "labels", keys::INSTALLATION])),
            id => object.set(&["metadata", "labels", keys::INSTALLATION], id),
        }
    }

    pub fn unmark(object: &mut Object) {
        OWN_LABELS.iter().for_each(|label| drop(object.remove(&["metadata", "labels", label])));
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
    OWN_LABELS.contains(&key)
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
