//! Delivers the messages in Applications' outboxes. Each sink has a task of its own, so one that is down holds up nothing else.

mod inbox;
mod sink;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Application, NotificationSink};
use ksync_cluster::{Cluster, Selector};
use ksync_rollout::Name;
use kube::ResourceExt;
use parking_lot::Mutex;

use self::inbox::Inbox;
use self::sink::ledger_name;
use self::worker::Worker;
use crate::options::Options;
use crate::runtime::queue::Queue;

const DRAIN: Duration = Duration::from_secs(2);
const LIST_AGAIN: Duration = Duration::from_secs(15);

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
            self.start(&mut all, &name.namespace, sink);
        }
        for (sink, inbox) in all.get(&name.namespace).into_iter().flatten() {
            inbox.observe(sink, &name.name, application);
        }
    }

    /// Starts the sinks that have open incidents, because no Application may name them any more.
    pub(crate) async fn resume(&self) {
        let sinks = loop {
            match self.cluster.typed::<NotificationSink>("").list(&Selector::default()).await {
                Ok(sinks) => break sinks,
                Err(error) if error.is_outage() => tokio::time::sleep(LIST_AGAIN).await,
                Err(error) => return tracing::warn!("cannot look for incidents to resolve: {error}"),
            }
        };
        for sink in sinks {
            let ledger = sink.status.as_ref().and_then(|status| status.ledgers.get(ledger_name(&self.options)));
            if ledger.is_some_and(|ledger| !ledger.incidents.is_empty()) {
                self.start(&mut self.inboxes.lock(), &sink.namespace().unwrap_or_default(), &sink.name_any());
            }
        }
    }

    /// Does nothing if the sink's task runs already.
    fn start(&self, all: &mut HashMap<String, Inboxes>, namespace: &str, sink: &str) {
        all.entry(namespace.to_owned()).or_default().entry(sink.to_owned()).or_insert_with(|| {
            let (inbox, sink, notifier) = (Arc::<Inbox>::default(), Name::new(namespace, sink), self.clone());
            let Self { cluster, options, applications, .. } = self.clone();
            let worker = Worker::new(cluster, options, applications, sink.clone(), inbox.clone());
            tokio::spawn(worker.run(move |inbox| notifier.retire(&sink, inbox)));
            inbox
        });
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
