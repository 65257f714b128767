//! The audit trail of a namespace, or of all.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use ksync_api::{AuditRecord, Revision};
use ksync_cluster::{Cluster, Result, Selector};
use ksync_sync::Interest;

use super::list::LARGE_READS;
use crate::feed::Source;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AuditOf(pub(crate) String);

impl AuditOf {
    pub(crate) const MOST: usize = 200;
}

impl Source for AuditOf {
    /// Newest first.
    type Value = Vec<AuditRecord>;

    const INTERVAL: Duration = Duration::from_secs(15);

    async fn read(&self, cluster: &Cluster) -> Result<Self::Value> {
        let _turn = LARGE_READS.acquire().await;
        let mut revisions = cluster.typed::<Revision>(&self.0).list(&Selector::default()).await?;
        revisions.sort_by_key(|revision| revision.spec.sequence);
        let mut records: Vec<_> = revisions.iter().flat_map(Revision::audit_trail).rev().collect();
        records.sort_by_key(|record| Reverse(record.time));
        records.truncate(Self::MOST);
        Ok(records)
    }

    /// Revisions change too often for each change to cause a list of them all.
    fn interests(&self, _: &Self::Value) -> BTreeSet<Interest> {
        BTreeSet::new()
    }
}
