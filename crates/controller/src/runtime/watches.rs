//! Wakes each Application when something changes that its last reconcile depended on.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ksync_cluster::Cluster;
use ksync_rollout::{Name, Topic};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::index::Index;
use super::queue::Queue;
use super::supervisor::{Check, Supervisor};

#[derive(Default)]
struct Subscription {
    applications: HashSet<Name>,
    watch: Option<AbortHandle>,
    /// Filled only for [`Topic::Managed`].
    index: Arc<Index>,
}

#[derive(Default)]
struct State {
    topics: HashMap<Topic, Subscription>,
    applications: HashMap<Name, HashSet<Topic>>,
}

/// A watch runs only while some Application subscribes to it.
#[derive(Clone)]
pub(crate) struct Watches {
    cluster: Cluster,
    queue: Queue,
    supervisor: Supervisor,
    state: Arc<Mutex<State>>,
}

impl Watches {
    pub(crate) fn new(cluster: Cluster, queue: Queue, supervisor: Supervisor) -> Self {
        Self { cluster, queue, supervisor, state: Arc::default() }
    }

    /// Replaces the Application's topics.
    pub(crate) fn replace(&self, application: &Name, topics: HashSet<Topic>) {
        let mut state = self.state.lock();
        let before = state.applications.remove(application).unwrap_or_default();
        let (kept, dropped): (HashSet<_>, _) = before.into_iter().partition(|topic| topics.contains(topic));
        for topic in dropped {
            let Some(subscription) = state.topics.get_mut(&topic) else { continue };
            subscription.applications.remove(application);
            if subscription.applications.is_empty()
                && let Some(watch) = state.topics.remove(&topic).and_then(|ended| ended.watch)
            {
                watch.abort();
            }
        }
        if !kept.is_empty() {
            state.applications.insert(application.clone(), kept);
        }
        drop(state);
        self.add(application, topics);
    }

    /// Adds topics that were read already. A new one earns another reconcile, for what has changed since.
    pub(crate) fn add(&self, application: &Name, topics: HashSet<Topic>) {
        let mut state = self.state.lock();
        for topic in topics {
            if self.join(&mut state, application, topic).1 {
                self.queue.wake(application);
            }
        }
    }

    /// Adds a topic before it is read, so that it earns no other reconcile.
    pub(crate) fn add_ahead(&self, application: &Name, topic: Topic) -> Arc<Index> {
        self.join(&mut self.state.lock(), application, topic).0
    }

    /// Also says whether the topic is new to the Application.
    fn join(&self, state: &mut State, application: &Name, topic: Topic) -> (Arc<Index>, bool) {
        let subscription = state.topics.entry(topic.clone()).or_insert_with(|| self.start(&topic));
        let joined = (subscription.index.clone(), subscription.applications.insert(application.clone()));
        state.applications.entry(application.clone()).or_default().insert(topic);
        joined
    }

    pub(crate) fn notify(&self, topic: &Topic) {
        self.subscribers(topic).iter().for_each(|name| self.queue.wake(name));
    }

    pub(crate) fn subscribers(&self, topic: &Topic) -> Vec<Name> {
        self.state.lock().topics.get(topic).into_iter().flat_map(|topic| topic.applications.iter().cloned()).collect()
    }

    /// Wakes those of `owners` that subscribe to the topic.
    fn notify_only(&self, topic: &Topic, owners: &[Name]) {
        let state = self.state.lock();
        let Some(Subscription { applications, .. }) = state.topics.get(topic) else { return };
        owners.iter().filter(|owner| applications.contains(owner)).for_each(|owner| self.queue.wake(owner));
    }

    fn start(&self, topic: &Topic) -> Subscription {
        let subscription = Subscription::default();
        let Some((_, what)) = topic.interest().filter(|(cluster, _)| *cluster == self.cluster.id()) else {
            // Nobody must wait for a watch that never runs.
            subscription.index.checked(false);
            return subscription;
        };
        let (watches, topic, index) = (self.clone(), topic.clone(), subscription.index.clone());
        let watch = tokio::spawn(async move {
            let report = |event| match &topic {
                Topic::Managed(..) => watches.notify_only(&topic, &index.report(&event, Name::labelled_on)),
                _ => watches.notify(&topic),
            };
            let checked = |Check { is_ok, has_turned }| {
                watches.notify_only(&topic, &index.checked(is_ok));
                if has_turned {
                    watches.notify(&topic);
                }
            };
            watches.supervisor.watch(&watches.cluster, what, None, report, checked).await;
        });
        Subscription { watch: Some(watch.abort_handle()), ..subscription }
    }
}
