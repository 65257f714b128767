//! What a reconcile waits for when it ends.

use std::collections::HashSet;
use std::time::Duration;

use ksync_api::keys;
use ksync_manifest::{ClusterId, GroupKind, Interest, Selector};
use ksync_plan::Owner as Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Application(Name),
    Repository(Name),
    /// What an Application wants.
    Claim(Name),
    /// The end of a Repository's poll, whether or not it has brought anything.
    Fetch(Name),
    /// Whether this service account exists.
    Account(Name),
    /// What a RemoteCluster leads to, and whether that is in reach.
    Cluster(Name),
    /// The Application's own objects of a kind.
    Managed(ClusterId, GroupKind),
    Objects(ClusterId, Interest),
}

impl Topic {
    /// The topic whose watch reports this one. No watch is opened for one name: one serves all names of its kind.
    #[must_use]
    pub fn widened(&self) -> Self {
        match self {
            Self::Objects(cluster, Interest { kind, selector, .. }) if selector.is_name() => {
                Self::Objects(cluster.clone(), Interest { kind: kind.clone(), ..Interest::default() })
            }
            other => other.clone(),
        }
    }

    /// What to watch for it, unless the watches that always run report it.
    pub fn interest(&self) -> Option<(&ClusterId, Interest)> {
        match self {
            Self::Application(_)
            | Self::Repository(_)
            | Self::Claim(_)
            | Self::Fetch(_)
            | Self::Account(_)
            | Self::Cluster(_) => None,
            Self::Managed(cluster, kind) => {
                let selector = Selector::labels(keys::APPLICATION);
                Some((cluster, Interest { kind: kind.clone(), namespace: String::new(), selector }))
            }
            Self::Objects(cluster, interest) => Some((cluster, interest.clone())),
        }
    }
}

/// The next reconcile is due after `delay`, or when one of the topics changes.
#[derive(Clone, Debug)]
pub struct Until {
    pub delay: Duration,
    pub topics: HashSet<Topic>,
    /// False if the reconcile has ended early, so that the topics of the last one still count.
    pub is_complete: bool,
}
