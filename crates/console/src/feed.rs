//! Reads of the cluster that watches keep fresh, shared by all the pages that show them.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::{BoxFuture, pending, select_all};
use ksync_cluster::{Cluster, Error, Result, Watch, WatchEvent};
use ksync_manifest::Object;
use ksync_sync::Interest;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

/// How long a feed outlives its last page, so that the next page finds it ready.
const LINGER: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(3);
const WATCH_CHECK: Duration = Duration::from_secs(60);
/// For one feed. Changes beyond them show with the next read.
const MAX_WATCHES: usize = 40;
/// Changes are gathered for twice as long as the last read took, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Names one read.
pub(crate) trait Source: Clone + Ord + Send + Sync + 'static {
    type Value: Send + Sync;

    /// How often to read although no watch has asked for it.
    const INTERVAL: Duration = Duration::from_secs(30);

    fn read(&self, cluster: &Cluster) -> impl Future<Output = Result<Self::Value>> + Send;

    /// The cluster that is read, if that may be another than the one with ksync's own kinds.
    fn target(&self, home: &Cluster) -> impl Future<Output = Result<Cluster>> + Send {
        std::future::ready(Ok(home.clone()))
    }

    /// What can change the value.
    fn interests(&self, value: &Self::Value) -> BTreeSet<Interest>;

    /// The value after these objects have changed or gone, or `None` if it stays. They have only their metadata.
    fn update(
        &self,
        cluster: &Cluster,
        _last: &Self::Value,
        _changed: &[Object],
    ) -> impl Future<Output = Result<Option<Self::Value>>> + Send {
        async { self.read(cluster).await.map(Some) }
    }

    /// The value from what a new watch has listed and reported since, or `None` if that is not enough.
    fn relisted(&self, _cluster: &Cluster, _listed: &[Object]) -> impl Future<Output = Option<Self::Value>> + Send {
        async { None }
    }
}

enum Notice {
    Listed(Vec<Object>),
    Changed(Object),
    /// Anything may have changed.
    Unknown,
}

/// The objects that the notices name, and whether they begin with a whole list.
fn gathered(notices: impl IntoIterator<Item = Notice>) -> Option<(Vec<Object>, bool)> {
    notices.into_iter().try_fold((Vec::new(), false), |(mut objects, is_whole), notice| match notice {
        Notice::Listed(listed) => Some((listed, true)),
        Notice::Changed(object) => {
            objects.push(object);
            Some((objects, is_whole))
        }
        Notice::Unknown => None,
    })
}

/// Empty until the first read has ended.
type Publisher<S> = watch::Sender<Option<Result<Arc<<S as Source>::Value>>>>;

type Running<S> = BTreeMap<S, Weak<Publisher<S>>>;

/// The running feeds of one identity.
pub(crate) struct Feeds {
    cluster: Cluster,
    /// A [`Running`] for each kind of source.
    running: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
}

impl Feeds {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), running: Mutex::default() }
    }

    fn subscribe<S: Source>(&self, source: S) -> watch::Receiver<Option<Result<Arc<S::Value>>>> {
        let mut all = self.running.lock();
        let own = all.entry(TypeId::of::<S>()).or_insert_with(|| Box::new(Running::<S>::new()));
        let Some(running) = own.downcast_mut::<Running<S>>() else { return watch::channel(None).1 };
        if let Some(publisher) = running.get(&source).and_then(Weak::upgrade) {
            return publisher.subscribe();
        }
        let (publisher, receiver) = watch::channel(None);
        let (publisher, cluster) = (Arc::new(publisher), self.cluster.clone());
        running.retain(|_, publisher| publisher.strong_count() > 0);
        running.insert(source.clone(), Arc::downgrade(&publisher));
        tokio::spawn(async move {
            let abandoned = async {
                while !publisher.is_closed() {
                    publisher.closed().await;
                    sleep(LINGER).await;
                }
            };
            tokio::select! {
                () = follow(&cluster, &source, &publisher) => {}
                () = abandoned => {}
            }
        });
        receiver
    }
}

/// What one rendering of a page has read. It keeps those feeds running.
#[derive(Default)]
pub(crate) struct Reader {
    changes: Vec<BoxFuture<'static, ()>>,
}

impl Reader {
    pub(crate) async fn read<S: Source>(&mut self, feeds: &Feeds, source: S) -> Result<Arc<S::Value>> {
        let mut receiver = feeds.subscribe(source);
        let value = receiver.wait_for(Option::is_some).await.ok().and_then(|value| value.clone());
        let value =
            value.ok_or_else(|| Error::Malformed("ksync crashed while reading this. Please report it".into()))?;
        self.changes.push(Box::pin(async move { drop(receiver.changed().await) }));
        value
    }

    /// Waits until any of it has been read again.
    pub(crate) async fn changed(&mut self) {
        if self.changes.is_empty() { pending().await } else { drop(select_all(self.changes.drain(..)).await) }
    }
}

async fn follow<S: Source>(home: &Cluster, source: &S, publisher: &Publisher<S>) {
    let (notify, mut notices) = mpsc::unbounded_channel();
    let mut watches: BTreeMap<Interest, Watching> = BTreeMap::new();
    let mut watched = home.id().clone();
    loop {
        let mut started = Instant::now();
        let target = source.target(home).await;
        let cluster = target.as_ref().unwrap_or(home);
        let mut value = async { source.read(&target.clone()?).await.map(Arc::new) }.await;
        if std::mem::replace(&mut watched, cluster.id().clone()) != watched {
            watches.clear();
        }
        publisher.send_replace(Some(value.clone()));
        let due = Instant::now() + S::INTERVAL;
        while let Ok(last) = value.clone() {
            let wanted: BTreeSet<_> = source.interests(&last).into_iter().take(MAX_WATCHES).collect();
            watches.retain(|interest, _| wanted.contains(interest));
            for interest in wanted {
                watches.entry(interest).or_insert_with_key(|interest| Watching::start(cluster, interest, &notify));
            }
            let pause = (started.elapsed() * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            let Ok(Some(first)) = timeout_at(due, notices.recv()).await else { break };
            sleep(pause).await;
            let all: Vec<_> = [first].into_iter().chain(std::iter::from_fn(|| notices.try_recv().ok())).collect();
            let Some((objects, is_whole)) = gathered(all).filter(|_| Instant::now() < due) else { break };
            started = Instant::now();
            let updated = if is_whole {
                let Some(relisted) = source.relisted(cluster, &objects).await else { break };
                Some(Ok(relisted))
            } else {
                source.update(cluster, &last, &objects).await.transpose()
            };
            if let Some(updated) = updated {
                value = updated.map(Arc::new);
                publisher.send_replace(Some(value.clone()));
            }
        }
        if value.is_err() {
            watches.clear();
            sleep(RETRY).await;
        }
    }
}

/// A watch that ends with this value.
struct Watching(JoinHandle<()>);

impl Watching {
    fn start(cluster: &Cluster, interest: &Interest, notify: &mpsc::UnboundedSender<Notice>) -> Self {
        let cluster = if interest.kind.group == ksync_api::GROUP { cluster.home() } else { cluster };
        let (cluster, notify, Interest { kind, namespace, selector }) =
            (cluster.clone(), notify.clone(), interest.clone());
        Self(tokio::spawn(async move {
            let report = |event| match event {
                WatchEvent::Listed(objects) => drop(notify.send(Notice::Listed(objects))),
                WatchEvent::Changed(object) | WatchEvent::Deleted(object) => drop(notify.send(Notice::Changed(object))),
            };
            // A watch that is refused goes on listing, so only a new failure calls for a read.
            let mut failure = None;
            let confirm = |result: Result<()>| {
                let now = result.err().map(|error| error.to_string());
                if std::mem::replace(&mut failure, now) != failure {
                    let _ = notify.send(Notice::Unknown);
                }
            };
            // Each person has their own watches, and a list a minute for each would add up.
            let watch = Watch { spares_lists: true, ..Watch::new(Interest { kind, namespace, selector }, WATCH_CHECK) };
            cluster.watch(&watch, report, confirm).await;
        }))
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.abort();
    }
}
