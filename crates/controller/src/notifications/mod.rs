//! Delivers the messages in Applications' outboxes. Each sink has a task of its own, so one that is down holds up nothing else.

mod inbox;
mod sink;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::Application;
use ksync_cluster::Cluster;
use ksync_rollout::Name;
use parking_lot::Mutex;

use self::inbox::Inbox;
use self::worker::Worker;
use crate::options::Options;
use crate::runtime::queue::Queue;

const DRAIN: Duration = Duration::from_secs(2);

/// By the sink's name.
type Inboxes = BTreeMap<String, Arc<Inbox>>;

#[derive(Clone)]
pub(crate) struct Notifier {
    cluster: Cluster,
    options: Arc<Options>,
    applications: Queue,
    /// By namespace. A sink has one for exactly as long as its task runs.
    inboxes: Arc<Mutex<HashMap<String, Inboxes>>>,
}

impl Notifier {
    pub(crate) fn new(cluster: Cluster, options: Options, applications: Queue) -> Self {
        Self { cluster, options: options.into(), applications, inboxes: Arc::default() }
    }

    /// Takes note of an Application as it is stored, or that it is gone. It never waits.
    pub(crate) fn observe(&self, name: &Name, application: Option<&Application>) {
        let mut all = self.inboxes.lock();
        for sink in application.iter().flat_map(|own| &own.spec.notifications).map(|one| &one.sink_ref.name) {
            all.entry(name.namespace.clone()).or_default().entry(sink.clone()).or_insert_with(|| {
                let (inbox, sink) = (Arc::<Inbox>::default(), Name::new(&name.namespace, sink));
                let (worker, notifier) = (
                    Worker::new(
                        self.cluster.clone(),
                        self.options.clone(),
                        self.applications.clone(),
                        sink.clone(),
                        inbox.clone(),
                    ),
                    self.clone(),
                );
                tokio::spawn(worker.run(move |inbox| notifier.retire(&sink, inbox)));
                inbox
            });
        }
        for (sink, inbox) in all.get(&name.namespace).into_iter().flatten() {
            inbox.observe(sink, &name.name, application);
        }
    }

    /// Says whether the task is no longer needed.
    fn retire(&self, sink: &Name, inbox: &Inbox) -> bool {
        let mut all = self.inboxes.lock();
        inbox.is_abandoned() && all.get_mut(&sink.namespace).is_none_or(|sinks| sinks.remove(&sink.name).is_some())
    }

    /// Those that have been checked, each with why it is broken, if it is.
    pub(crate) fn sinks_in(&self, namespace: &str) -> BTreeMap<String, Option<String>> {
        let all = self.inboxes.lock();
        all.get(namespace)
            .into_iter()
            .flatten()
            .filter_map(|(sink, inbox)| Some((sink.clone(), inbox.problem()?)))
            .collect()
    }

    /// Gives the messages that are under way a moment before the process ends, so that the next need not repeat them.
    pub(crate) async fn drain(&self) {
        let is_busy = || self.inboxes.lock().values().flat_map(BTreeMap::values).any(|inbox| inbox.is_busy());
        let started = Instant::now();
        while is_busy() && started.elapsed() < DRAIN {
            tokio::time::sleep(DRAIN / 100).await;
        }
    }
}
