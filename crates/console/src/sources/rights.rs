//! What the user may do.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::GROUP;
use ksync_cluster::{Cluster, Result};
use ksync_sync::Interest;

use crate::feed::Source;
use crate::route::AppName;

const DEADLINE: Duration = Duration::from_secs(8);
const MOST_NAMESPACES: u32 = 200;
const PARALLEL_REVIEWS: usize = 8;

/// One right on one of ksync's kinds. Every page asks for one first. A watch would not notice for a minute that the
/// right is withdrawn, or that the API server hangs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MayOf {
    pub(crate) verb: &'static str,
    pub(crate) resource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Source for MayOf {
    type Value = bool;

    const INTERVAL: Duration = Duration::from_secs(5);

    async fn read(&self, cluster: &Cluster) -> Result<bool> {
        let asked = cluster.may(self.verb, (GROUP, &self.resource), &self.namespace, &self.name);
        tokio::time::timeout(DEADLINE, asked).await.map_err(|_| cluster.timed_out(DEADLINE))?
    }

    fn interests(&self, _: &bool) -> BTreeSet<Interest> {
        BTreeSet::new()
    }
}

/// The namespaces in which the user may list a resource, among these and those that they can list.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReadableOf(pub(crate) String, pub(crate) BTreeSet<String>);

impl Source for ReadableOf {
    type Value = BTreeSet<String>;

    async fn read(&self, cluster: &Cluster) -> Result<BTreeSet<String>> {
        let mut candidates = self.1.clone();
        if let Some(kind) = cluster.kind("v1", "Namespace").await? {
            let listed = cluster.sample_metadata(&kind, "", MOST_NAMESPACES).await.unwrap_or_default();
            candidates.extend(listed.iter().map(|namespace| namespace.name().to_owned()));
        }
        let review = |namespace: String| async move {
            cluster.may("list", (GROUP, &self.0), &namespace, "").await.map(|may| may.then_some(namespace))
        };
        let reviewed: Vec<_> =
            stream::iter(candidates).map(review).buffer_unordered(PARALLEL_REVIEWS).try_collect().await?;
        Ok(reviewed.into_iter().flatten().collect())
    }

    fn interests(&self, _: &Self::Value) -> BTreeSet<Interest> {
        BTreeSet::new()
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RightsOf(pub(crate) AppName);

#[derive(Clone, Copy, Default)]
pub(crate) struct Rights {
    pub(crate) approves: bool,
    pub(crate) edits: bool,
    pub(crate) freezes: bool,
}

impl Source for RightsOf {
    type Value = Rights;

    async fn read(&self, cluster: &Cluster) -> Result<Rights> {
        let may = |verb, resource, name| cluster.may(verb, (GROUP, resource), &self.0.namespace, name);
        let (approves, edits, freezes) = tokio::try_join!(
            may("patch", "revisions", ""),
            may("patch", "applications", &self.0.name),
            may("create", "syncwindows", "")
        )?;
        Ok(Rights { approves, edits, freezes })
    }

    fn interests(&self, _: &Rights) -> BTreeSet<Interest> {
        BTreeSet::new()
    }
}
