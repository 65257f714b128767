//! Has watches follow what a reconcile reads by name, so that the next reconcile need not read it again.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use ksync_cluster::{Changes, Cluster, Memo};
use ksync_manifest::{ClusterId, Interest};
use ksync_rollout::{Name, Topic};
use parking_lot::Mutex;

use crate::runtime::watches::Watches;

pub(super) struct Reads {
    watches: Watches,
    application: Name,
    topics: Mutex<HashSet<Topic>>,
}

impl Reads {
    pub(super) fn new(watches: Watches, application: Name) -> Arc<Self> {
        Arc::new(Self { watches, application, topics: Mutex::default() })
    }

    pub(super) fn through(self: &Arc<Self>, memo: &Arc<Memo>, cluster: &Cluster) -> Cluster {
        cluster.remembering(memo.clone(), self.clone())
    }

    /// The Application must stay subscribed to these.
    pub(super) fn topics(&self) -> HashSet<Topic> {
        self.topics.lock().clone()
    }
}

impl Changes for Reads {
    fn stamp<'a>(&'a self, cluster: &'a ClusterId, what: &'a Interest) -> BoxFuture<'a, Option<u64>> {
        Box::pin(async move {
            let topic = Topic::Objects(cluster.clone(), what.clone());
            // A list has a watch of its own, which is worth its cost only if the decision asks for it.
            if what.selector.is_name() {
                self.topics.lock().insert(topic.clone());
                self.watches.add_ahead(&self.application, &topic)?.started().await;
            }
            self.watches.stamp(&topic)
        })
    }
}
