//! Answers a read from an earlier one, for as long as a watch has reported no change to what it has read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use ksync_manifest::{ClusterId, Interest, Object, Packed};
use parking_lot::Mutex;

use crate::{Cluster, Kind, Result, Selector};

/// Knows what the watches have reported.
pub trait Changes: Send + Sync {
    /// A number that differs after each change of these objects. `None` if no working watch covers them.
    fn stamp<'a>(&'a self, cluster: &'a ClusterId, what: &'a Interest) -> BoxFuture<'a, Option<u64>>;
}

/// Who has read what, at which API version.
type Key = ((ClusterId, Option<Arc<str>>), String, Interest);

struct Entry {
    stamp: u64,
    objects: Vec<Packed>,
    was_used: bool,
}

#[derive(Default)]
pub struct Memo(Mutex<HashMap<Key, Entry>>);

impl Memo {
    /// For writes to objects of these names, which the watches report only later.
    pub fn forget<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let written: HashSet<_> = names.map(Selector::name).collect();
        self.0.lock().retain(|(_, _, what), _| what.selector.is_name() && !written.contains(&what.selector));
    }

    /// Drops the answers that were not asked for since the last call.
    pub fn drop_unused(&self) {
        self.0.lock().retain(|_, entry| std::mem::take(&mut entry.was_used));
    }
}

#[derive(Clone)]
pub(crate) struct Recall {
    memo: Arc<Memo>,
    changes: Arc<dyn Changes>,
}

impl Cluster {
    /// The same cluster, but [`Self::get`] and [`Self::list`] may be answered from `memo`.
    pub fn remembering(&self, memo: Arc<Memo>, changes: Arc<dyn Changes>) -> Self {
        Self { recall: Some(Recall { memo, changes }), ..self.clone() }
    }

    pub(crate) async fn recall_or(
        &self,
        (kind, namespace, selector): (&Kind, &str, Selector),
        read: impl Future<Output = Result<Vec<Object>>>,
    ) -> Result<Vec<Object>> {
        let Some(Recall { memo, changes }) = &self.recall else { return read.await };
        let namespace = if kind.namespaced { namespace } else { "" }.to_owned();
        let what = Interest { kind: kind.group_kind(), namespace, selector };
        // Taken first, so that a change during the read makes the answer out of date.
        let Some(stamp) = changes.stamp(&self.id, &what).await else { return read.await };
        let key = ((self.id.clone(), self.acting_as.clone()), kind.api_version.clone(), what);
        if let Some(entry) = memo.0.lock().get_mut(&key).filter(|entry| entry.stamp == stamp) {
            entry.was_used = true;
            return Ok(entry.objects.iter().map(Packed::unpack).collect());
        }
        let objects = read.await?;
        memo.0.lock().insert(key, Entry { stamp, objects: objects.iter().map(Packed::of).collect(), was_used: true });
        Ok(objects)
    }
}
