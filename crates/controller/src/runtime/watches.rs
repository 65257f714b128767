//! Wakes each Application when something changes that its last reconcile depended on.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ksync_cluster::{Cluster, WatchEvent};
use ksync_manifest::{Interest, Selector};
use ksync_rollout::{Name, Topic};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::index::Index;
use super::queue::Queue;
use super::supervisor::{Check, Role, Supervisor};
use crate::remotes::Remotes;

struct Subscription {
    applications: HashSet<Name>,
    /// Differs after each change that the watch reports.
    stamp: u64,
}

/// One watch, which may serve many topics.
struct Running {
    topics: HashSet<Topic>,
    task: AbortHandle,
    /// It has names only for [`Topic::Managed`].
    index: Arc<Index>,
}

#[derive(Default)]
struct State {
    topics: HashMap<Topic, Subscription>,
    applications: HashMap<Name, HashSet<Topic>>,
    /// By [`Topic::widened`].
    running: HashMap<Topic, Running>,
    last_stamp: u64,
}

/// A watch runs only while some Application subscribes to one of its topics.
#[derive(Clone)]
pub(crate) struct Watches {
    cluster: Cluster,
    remotes: Remotes,
    queue: Queue,
    supervisor: Supervisor,
    state: Arc<Mutex<State>>,
}

impl State {
    fn leave(&mut self, application: &Name, topic: &Topic) {
        let Some(subscription) = self.topics.get_mut(topic) else { return };
        subscription.applications.remove(application);
        if !subscription.applications.is_empty() {
            return;
        }
        self.topics.remove(topic);
        let widened = topic.widened();
        let Some(running) = self.running.get_mut(&widened) else { return };
        running.topics.remove(topic);
        if running.topics.is_empty() {
            running.task.abort();
            self.running.remove(&widened);
        }
    }
}

impl Watches {
    pub(crate) fn new(cluster: Cluster, remotes: Remotes, queue: Queue, supervisor: Supervisor) -> Self {
        Self { cluster, remotes, queue, supervisor, state: Arc::default() }
    }

    /// Replaces the Application's topics.
    pub(crate) fn replace(&self, application: &Name, topics: HashSet<Topic>) {
        // First, so that a watch which serves an old topic and a new one keeps running.
        self.add(application, topics.clone());
        let mut state = self.state.lock();
        let all = state.applications.remove(application).unwrap_or_default();
        all.difference(&topics).for_each(|dropped| state.leave(application, dropped));
        if !topics.is_empty() {
            state.applications.insert(application.clone(), topics);
        }
    }

    /// Adds topics that were read already. A new one earns another reconcile, for what has changed since.
    pub(crate) fn add(&self, application: &Name, topics: HashSet<Topic>) {
        let mut state = self.state.lock();
        for topic in topics {
            // A watch that is only starting wakes the Application with its first list.
            let is_starting = |index: Option<Arc<Index>>| {
                matches!(topic, Topic::Objects(..))
                    && topic.widened() == topic
                    && index.is_some_and(|index| index.works().is_none())
            };
            let (index, is_new) = self.join(&mut state, application, &topic);
            if is_new && !is_starting(index) {
                self.queue.wake(application);
            }
        }
    }

    /// Adds a topic before it is read, so that it earns no other reconcile. Gives the index of its watch, if it has one.
    pub(crate) fn add_ahead(&self, application: &Name, topic: &Topic) -> Option<Arc<Index>> {
        self.join(&mut self.state.lock(), application, topic).0
    }

    /// `None` unless a working watch reports the topic.
    pub(crate) fn stamp(&self, topic: &Topic) -> Option<u64> {
        let state = self.state.lock();
        let works = state.running.get(&topic.widened())?.index.works()?;
        state.topics.get(topic).filter(|_| works).map(|subscription| subscription.stamp)
    }

    /// Also says whether the topic is new to the Application.
    fn join(&self, state: &mut State, application: &Name, topic: &Topic) -> (Option<Arc<Index>>, bool) {
        state.last_stamp += 1;
        let new = || Subscription { applications: HashSet::new(), stamp: state.last_stamp };
        let is_new = state.topics.entry(topic.clone()).or_insert_with(new).applications.insert(application.clone());
        state.applications.entry(application.clone()).or_default().insert(topic.clone());
        let widened = topic.widened();
        let index = widened.interest().and_then(|(id, what)| {
            let running = match state.running.entry(widened.clone()) {
                Entry::Occupied(running) => running.into_mut(),
                Entry::Vacant(place) => {
                    let cluster = if id.is_remote() { self.remotes.cluster(id).ok()? } else { self.cluster.clone() };
                    place.insert(self.start(cluster, widened.clone(), what))
                }
            };
            running.topics.insert(topic.clone());
            Some(running.index.clone())
        });
        (index, is_new)
    }

    pub(crate) fn notify(&self, topic: &Topic) {
        let state = &mut *self.state.lock();
        let Some(subscription) = state.topics.get_mut(topic) else { return };
        state.last_stamp += 1;
        subscription.stamp = state.last_stamp;
        subscription.applications.iter().for_each(|name| self.queue.wake(name));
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

    fn notify_all_of(&self, watched: &Topic) {
        let topics = self.state.lock().running.get(watched).map(|running| running.topics.clone());
        topics.iter().flatten().for_each(|topic| self.notify(topic));
    }

    fn report(&self, watched: &Topic, index: &Index, event: &WatchEvent) {
        let Topic::Objects(cluster, Interest { kind, .. }) = watched else {
            let Topic::Managed(cluster, _) = watched else { return };
            return self
                .notify_only(watched, &index.report(event, |object| Name::labelled_on(object)?.at_home(cluster)));
        };
        self.notify(watched);
        for object in event.objects() {
            let (namespace, selector) = (object.namespace().to_owned(), Selector::name(object.name()));
            self.notify(&Topic::Objects(cluster.clone(), Interest { kind: kind.clone(), namespace, selector }));
        }
        if matches!(event, WatchEvent::Listed(_)) {
            index.checked(true);
        }
    }

    fn start(&self, cluster: Cluster, topic: Topic, what: Interest) -> Running {
        let (watches, index) = (self.clone(), Arc::<Index>::default());
        let own = index.clone();
        let task = tokio::spawn(async move {
            let role = if matches!(topic, Topic::Managed(..)) { Role::Metadata } else { Role::Hints };
            let checked = |Check { is_ok, has_turned }| {
                let is_first_failure = !is_ok && own.works().is_none();
                watches.notify_only(&topic, &own.checked(is_ok));
                if has_turned || (is_first_failure && role == Role::Hints) {
                    watches.notify_all_of(&topic);
                }
            };
            let report = |event| watches.report(&topic, &own, &event);
            watches.supervisor.watch(&cluster, what, role, report, checked).await;
        });
        Running { topics: HashSet::new(), task: task.abort_handle(), index }
    }
}
