//! Names for a cluster, and for a set of objects in it.

use std::sync::Arc;

use crate::GroupKind;

/// One cluster, as one set of credentials reaches it. Whatever is kept by object or by kind is kept by this too.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterId(Option<Arc<Remote>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Remote {
    connection: String,
    identity: Option<String>,
    installation: String,
}

impl ClusterId {
    /// The cluster that holds the Applications, reached with the controller's or the caller's own credentials.
    pub const HOME: Self = Self(None);

    /// `connection` tells the credentials apart. A RemoteCluster that leads home has no `installation`.
    pub fn remote(connection: &str, identity: &str, installation: &str) -> Self {
        let identity = (!installation.is_empty()).then(|| identity.to_owned());
        Self(Some(Remote { connection: connection.to_owned(), identity, installation: installation.to_owned() }.into()))
    }

    pub fn is_remote(&self) -> bool {
        self.0.is_some()
    }

    /// The same for all ways to one cluster. `None` for the one that holds the Applications.
    pub fn identity(&self) -> Option<&str> {
        self.0.as_ref()?.identity.as_deref()
    }

    /// What tells this ksync's objects there from those of another. Empty at home.
    pub fn installation(&self) -> &str {
        self.0.as_ref().map_or("", |remote| &remote.installation)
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
