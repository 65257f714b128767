//! What a conversion is told of its surroundings.

use ksync_api::{Inherited, Render, Repository, keys};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The namespace for inputs that do not set one.
    pub namespace: Option<String>,
    /// The namespace of all new objects. By default, each stays in the namespace of its input.
    pub into: Option<String>,
    /// The service account of Applications whose input does not set one.
    pub service_account: Option<String>,
    pub shard: Option<String>,
    /// Whether automatic sync, self-heal and the deletion of objects with their Application are carried over.
    pub is_in_charge: bool,
    /// Those that `into` has already.
    pub repositories: Vec<Repository>,
    /// Those of other namespaces, if a tenant may need one.
    pub repositories_elsewhere: Vec<Repository>,
    pub clusters: Vec<KnownCluster>,
    pub family: Option<Family>,
    /// The set whose Applications are converted.
    pub set: Option<String>,
}

/// For resources that are converted apart from those that they refer to. Each name then follows from the old one alone.
#[derive(Clone, Debug, Default)]
pub struct Family {
    pub inherited: Inherited,
    /// `None` for a switch, which converts all that a cluster has at once.
    pub parent: Option<Parent>,
}

/// The Application whose output is converted.
#[derive(Clone, Debug, Default)]
pub struct Parent {
    pub name: String,
    pub repository: Option<String>,
    pub path: String,
    pub render: Render,
}

/// A RemoteCluster.
#[derive(Clone, Debug, Default)]
pub struct KnownCluster {
    pub name: String,
    /// The name that Argo CD had for it.
    pub old_name: String,
    pub server: String,
    /// Whether the parent has made it.
    pub is_parents: bool,
}

impl Options {
    pub(crate) fn parent(&self) -> Option<&Parent> {
        self.family.as_ref()?.parent.as_ref()
    }

    /// One that stands for a source of the old tool in another namespace than `into`.
    pub(crate) fn converted_in(&self, namespace: &str, name: &str) -> Option<&Repository> {
        self.repositories_elsewhere.iter().find(|Repository { metadata, .. }| {
            (metadata.namespace.as_deref(), metadata.name.as_deref()) == (Some(namespace), Some(name))
                && metadata.annotations.iter().any(|all| all.contains_key(keys::CONVERTED_FROM))
        })
    }

    /// The same in the namespace of the topmost parent.
    pub(crate) fn shared(&self, name: &str) -> Option<&Repository> {
        self.converted_in(&self.family.as_ref()?.inherited.namespace, name)
    }

    pub fn repository(&self, name: &str) -> Option<&Repository> {
        self.repositories.iter().find(|known| known.metadata.name.as_deref() == Some(name))
    }
}
