//! Wakes each Application when something that its last pass depended on changes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ksync_api::keys;
use ksync_cluster::{Cluster, Selector, WatchEvent};
use ksync_manifest::GroupKind;
use ksync_plan::Owner;
use ksync_sync::Interest;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::Name;
use crate::queue::Queue;
use crate::supervisor::Supervisor;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Application(Name),
    Repository(Name),
    /// The Application's own objects of a kind.
    Managed(GroupKind),
    Objects(Interest),
}

impl Topic {
    /// What to watch for it, unless the watches that always run tell of it.
    pub(crate) fn interest(&self) -> Option<Interest> {
        match self {
            Self::Application(_) | Self::Repository(_) => None,
            Self::Managed(kind) => Some(Interest {
                kind: kind.clone(),
                namespace: String::new(),
                selector: Selector::labels(keys::APPLICATION),
            }),
            Self::Objects(interest) => Some(interest.clone()),
        }
    }
}

#[derive(Default)]
struct Subscription {
    applications: HashSet<Name>,
    watch: Option<AbortHandle>,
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

    /// Replaces the Application's topics. A new one earns another pass, for what changed since it was read.
    pub(crate) fn subscribe(&self, application: &Name, topics: HashSet<Topic>) {
        let mut state = self.state.lock();
        let before = state.applications.remove(application).unwrap_or_default();
        for topic in before.difference(&topics) {
            let Some(subscription) = state.topics.get_mut(topic) else { continue };
            subscription.applications.remove(application);
            if subscription.applications.is_empty()
                && let Some(watch) = state.topics.remove(topic).and_then(|ended| ended.watch)
            {
                watch.abort();
            }
        }
        for topic in topics.difference(&before) {
            self.join(&mut state, application, topic);
            self.queue.wake(application);
        }
        if !topics.is_empty() {
            state.applications.insert(application.clone(), topics);
        }
    }

    /// Adds a topic before it is read, so that it earns no other pass.
    pub(crate) fn subscribe_ahead(&self, application: &Name, topic: Topic) {
        let mut state = self.state.lock();
        self.join(&mut state, application, &topic);
        state.applications.entry(application.clone()).or_default().insert(topic);
    }

    fn join(&self, state: &mut State, application: &Name, topic: &Topic) {
        let start = || Subscription { watch: self.start(topic), ..Subscription::default() };
        state.topics.entry(topic.clone()).or_insert_with(start).applications.insert(application.clone());
    }

    pub(crate) fn notify(&self, topic: &Topic) {
        self.wake(topic, None);
    }

    pub(crate) fn subscribers(&self, topic: &Topic) -> Vec<Name> {
        self.state.lock().topics.get(topic).into_iter().flat_map(|topic| topic.applications.iter().cloned()).collect()
    }

    fn wake(&self, topic: &Topic, only: Option<Name>) {
        let state = self.state.lock();
        let Some(Subscription { applications, .. }) = state.topics.get(topic) else { return };
        match only {
            Some(name) => applications.get(&name).into_iter().for_each(|name| self.queue.wake(name)),
            None => applications.iter().for_each(|name| self.queue.wake(name)),
        }
    }

    fn start(&self, topic: &Topic) -> Option<AbortHandle> {
        let what = topic.interest()?;
        let (watches, topic) = (self.clone(), topic.clone());
        let watch = tokio::spawn(async move {
            let report = |event| match (&topic, event) {
                (Topic::Managed(_), WatchEvent::Changed(object) | WatchEvent::Deleted(object)) => {
                    watches.wake(&topic, Owner::labelled_on(&object));
                }
                _ => watches.notify(&topic),
            };
            let checked = |has_turned| {
                if has_turned {
                    watches.notify(&topic);
                }
            };
            watches.supervisor.watch(&watches.cluster, what, report, checked).await;
        });
        Some(watch.abort_handle())
    }
}
