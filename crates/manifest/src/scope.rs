//! Names for a cluster, and for a set of objects in it.

use std::sync::Arc;

use crate::GroupKind;

/// Tells one cluster from another. Whatever is kept by object or by kind is kept by this too.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterId(Option<Arc<str>>);

impl ClusterId {
    /// The cluster that holds the Applications.
    pub const HOME: Self = Self(None);

    pub fn remote(identity: &str) -> Self {
        Self(Some(identity.into()))
    }

    /// `None` for [`Self::HOME`].
    pub fn identity(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

/// Narrows a list or a watch. Empty parts select everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector {
    /// As in `kubectl get --selector`.
    pub labels: String,
    /// As in `kubectl get --field-selector`.
    pub fields: String,
}

impl Selector {
    pub fn labels(labels: impl Into<String>) -> Self {
        Self { labels: labels.into(), ..Self::default() }
    }

    pub fn name(name: &str) -> Self {
        let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self { fields: format!("metadata.name={name}"), ..Self::default() }
    }

    /// Whether [`Self::name`] has made it.
    pub fn is_name(&self) -> bool {
        self.fields.starts_with("metadata.name=")
    }
}

/// Objects whose changes someone wants to hear of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Interest {
    pub kind: GroupKind,
    /// Empty for the whole cluster.
    pub namespace: String,
    pub selector: Selector,
}
