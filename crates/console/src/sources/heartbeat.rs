//! Whether the controller runs.

use std::collections::BTreeSet;
use std::time::Duration;

use ksync_client::heartbeat::Liveness;
use ksync_cluster::{Cluster, Result};
use ksync_sync::Interest;

use crate::feed::Source;

/// A Lease, as `NAMESPACE/NAME`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HeartbeatOf(pub(crate) String);

impl Source for HeartbeatOf {
    type Value = Liveness;

    const INTERVAL: Duration = Duration::from_secs(5);

    async fn read(&self, cluster: &Cluster) -> Result<Liveness> {
        Liveness::read(cluster, Some(&self.0)).await
    }

    /// It is silence that matters, and no watch reports that.
    fn interests(&self, _: &Liveness) -> BTreeSet<Interest> {
        BTreeSet::new()
    }
}
