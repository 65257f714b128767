//! The end of a container's log.

use std::collections::BTreeSet;
use std::time::Duration;

use ksync_cluster::{Cluster, Result};
use ksync_manifest::ObjectId;
use ksync_sync::Interest;

use crate::feed::Source;
use crate::route::AppName;

const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogsOf {
    pub(crate) app: AppName,
    pub(crate) pod: ObjectId,
    pub(crate) container: String,
    pub(crate) is_previous: bool,
}

impl LogsOf {
    pub(crate) const LINES: u32 = 500;
}

impl Source for LogsOf {
    type Value = String;

    const INTERVAL: Duration = Duration::from_secs(2);

    async fn target(&self, home: &Cluster) -> Result<Cluster> {
        super::application::target_of(home, &self.app).await
    }

    async fn read(&self, cluster: &Cluster) -> Result<String> {
        cluster
            .logs(&self.pod.namespace, &self.pod.name, &self.container, self.is_previous, (Self::LINES, MOST_BYTES))
            .await
    }

    fn interests(&self, _: &String) -> BTreeSet<Interest> {
        BTreeSet::new()
    }
}
