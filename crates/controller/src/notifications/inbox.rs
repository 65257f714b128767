//! What the subscribers of one sink have for it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use ksync_api::{Application, IncidentMember, NotificationEvent, Time};
use ksync_rollout::Message;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::runtime::counters;

const MOST_WAITING: usize = 5000;

#[derive(Clone, PartialEq)]
pub(super) struct Subscriber {
    pub(super) uid: Option<String>,
    pub(super) account: Option<String>,
    pub(super) wants_healthy: bool,
    /// Those that it has reported, and that are not over.
    faults: Vec<NotificationEvent>,
}

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    pub(super) changed: Notify,
}

#[derive(Default)]
struct State {
    subscribers: BTreeMap<String, Subscriber>,
    /// Known to subscribe no longer. Of any other, nothing is known before its first reconcile.
    departed: BTreeSet<String>,
    waiting: VecDeque<Message>,
    /// When each message was made that has been queued, by its ID.
    seen: HashMap<String, Time>,
    is_sending: bool,
    problem: Option<Option<String>>,
}

impl Inbox {
    pub(super) fn observe(&self, sink: &str, name: &str, application: Option<&Application>) {
        let state = &mut *self.state.lock();
        let subscriptions =
            || application.iter().flat_map(|own| &own.spec.notifications).filter(|one| one.sink_ref.name == sink);
        let Some(application) = application.filter(|_| subscriptions().next().is_some()) else {
            if state.subscribers.remove(name).is_some() {
                state.departed.insert(name.to_owned());
                self.changed.notify_one();
            }
            return;
        };
        let (status, now, before) = (application.status.as_ref(), Time::now(), state.waiting.len());
        for outgoing in
            status.iter().flat_map(|status| &status.outbox).filter(|one| one.sinks.iter().any(|own| own == sink))
        {
            let is_new = outgoing.message["id"].as_str().is_some_and(|id| !state.seen.contains_key(id));
            let message = is_new.then(|| serde_json::from_value::<Message>(outgoing.message.clone()).ok()).flatten();
            let Some(message) = message.filter(|message| now.since(message.time) < Message::LIFETIME) else { continue };
            state.seen.retain(|_, made| now.since(*made) < 2 * Message::LIFETIME);
            state.seen.insert(message.id.clone(), message.time);
            match state.waiting.len() < MOST_WAITING {
                true => state.waiting.push_back(message),
                false => counters::count_notification("dropped"),
            }
        }
        let subscriber = Subscriber {
            uid: application.uid(),
            account: status.and_then(|status| status.service_account_name.clone()),
            wants_healthy: subscriptions()
                .any(|one| one.events.is_empty() || one.events.contains(&NotificationEvent::Healthy)),
            faults: status
                .iter()
                .flat_map(|status| &status.notified)
                .map(|one| one.event)
                .filter(|event| event.is_fault())
                .collect(),
        };
        state.departed.remove(name);
        if state.subscribers.insert(name.to_owned(), subscriber.clone()) != Some(subscriber)
            || state.waiting.len() > before
        {
            self.changed.notify_one();
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.state.lock().waiting.len()
    }

    /// The inbox counts as busy until [`Self::rest`].
    pub(super) fn take_messages(&self) -> Vec<Message> {
        let mut state = self.state.lock();
        state.is_sending = true;
        state.waiting.drain(..).collect()
    }

    pub(super) fn rest(&self) {
        self.state.lock().is_sending = false;
    }

    pub(super) fn is_busy(&self) -> bool {
        let state = self.state.lock();
        state.is_sending || !state.waiting.is_empty()
    }

    pub(super) fn is_abandoned(&self) -> bool {
        let state = self.state.lock();
        state.subscribers.is_empty() && state.waiting.is_empty()
    }

    pub(super) fn subscribers(&self) -> BTreeMap<String, Subscriber> {
        self.state.lock().subscribers.clone()
    }

    pub(super) fn depart(&self, name: &str) {
        let mut state = self.state.lock();
        if !state.subscribers.contains_key(name) {
            state.departed.insert(name.to_owned());
        }
    }

    /// Not while a message of that Application waits, which may belong to the incident.
    pub(super) fn is_over(&self, member: &IncidentMember) -> bool {
        let state = self.state.lock();
        let has_ended = |subscriber: &Subscriber| !subscriber.faults.contains(&member.event);
        (state.departed.contains(&member.application)
            || state.subscribers.get(&member.application).is_some_and(has_ended))
            && state.waiting.iter().all(|message| message.application != member.application)
    }

    /// `None` until the sink has been checked.
    pub(super) fn problem(&self) -> Option<Option<String>> {
        self.state.lock().problem.clone()
    }

    /// Says whether that is news.
    pub(super) fn set_problem(&self, problem: Option<String>) -> bool {
        self.state.lock().problem.replace(problem.clone()) != Some(problem)
    }
}
