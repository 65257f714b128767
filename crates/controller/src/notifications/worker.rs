//! The task of one sink: it sends, checks the sink, and stores what it has sent in the sink's status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Application, Ledger, NotificationSink, SinkType, Time, reason};
use ksync_cluster::{Cluster, Selector};
use ksync_notify::{ALERT_REFRESH, Notice, incidents};
use ksync_rollout::{Conditions, Event, Message, Name};
use tokio::time::{sleep, timeout};

use super::inbox::Inbox;
use super::sink::{self, Undelivered};
use crate::options::Options;
use crate::runtime::queue::Queue;
use crate::runtime::{counters, events};

/// Long enough for a sink that is applied together with its Application. No longer, because the fault may be that
/// of one Application's account, and the others' messages wait behind.
const PATIENCE_WITH_SETUP: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The attempt after which people hear of a sink that is down.
const WARN_AFTER: u32 = 3;
/// A new root cause waits until no message has come for this long, up to this many times.
const GATHERING: (Duration, usize) = (Duration::from_secs(2), 5);

pub(super) struct Worker {
    cluster: Cluster,
    options: Arc<Options>,
    applications: Queue,
    sink: Name,
    inbox: Arc<Inbox>,
    /// `None` until the sink has been read.
    kind: Option<SinkType>,
    ledger: Ledger,
    /// The ledger and the problem that the sink's status has.
    stored: Option<(Ledger, Option<String>)>,
    /// The version of the sink with which the last message has failed, if that is known.
    failed_version: Option<String>,
}

impl Worker {
    pub(super) fn new(
        cluster: Cluster,
        options: Arc<Options>,
        applications: Queue,
        sink: Name,
        inbox: Arc<Inbox>,
    ) -> Self {
        Self {
            cluster,
            options,
            applications,
            sink,
            inbox,
            kind: None,
            ledger: Ledger::default(),
            stored: None,
            failed_version: None,
        }
    }

    /// Ends once `retire` agrees.
    pub(super) async fn run(mut self, retire: impl Fn(&Inbox) -> bool) {
        let (mut setbacks, mut refreshed) = (0, None::<Instant>);
        loop {
            let mut is_done = self.load().await;
            if is_done {
                self.send_messages().await;
                let is_refresh = refreshed.is_none_or(|time| time.elapsed() >= ALERT_REFRESH);
                is_done = self.send_incidents(is_refresh).await;
                refreshed = if is_refresh && is_done { Some(Instant::now()) } else { refreshed };
                self.check().await;
                is_done &= self.store().await;
            }
            self.inbox.rest();
            if is_done && retire(&self.inbox) {
                return;
            }
            setbacks = if is_done && self.inbox.problem() == Some(None) { 0 } else { setbacks + 1 };
            let has_alerts = self.kind == Some(SinkType::Alertmanager) && !self.ledger.incidents.is_empty();
            let idle = if has_alerts { ALERT_REFRESH } else { self.options.drift_resync_interval };
            let _ = timeout(if setbacks > 0 { backoff(setbacks) } else { idle }, self.inbox.changed.notified()).await;
        }
    }

    /// False while the API server does not say what has been sent.
    async fn load(&mut self) -> bool {
        let NotificationSink { spec, status, .. } = match sink::read(&self.cluster, &self.sink).await {
            Ok(sink) => sink,
            Err(fault) => return !matches!(fault, Undelivered::Unavailable(..)),
        };
        if self.kind.replace(spec.kind).is_some() {
            return true;
        }
        let mut status = status.unwrap_or_default();
        let broken = status.conditions.pop().filter(|ready| !ready.is_true()).map(|ready| ready.message);
        self.ledger = status.ledgers.remove(sink::ledger_name(&self.options)).unwrap_or_default();
        self.stored = Some((self.ledger.clone(), broken.clone()))
            .filter(|_| broken.is_some() || self.ledger != Ledger::default());

        // No reconcile tells of an Application that has left while no controller ran.
        if !self.ledger.incidents.is_empty()
            && let Ok(mut all) =
                self.cluster.typed::<Application>(&self.sink.namespace).list(&Selector::default()).await
        {
            all.retain(|one| one.spec.notifications.iter().any(|own| own.sink_ref.name == self.sink.name));
            let members = self.ledger.incidents.iter().flat_map(|incident| &incident.members);
            members
                .filter(|one| all.iter().all(|subscriber| subscriber.metadata.name.as_ref() != Some(&one.application)))
                .for_each(|one| self.inbox.depart(&one.application));
        }
        true
    }

    async fn send_messages(&mut self) {
        let mut messages = self.inbox.take_messages();
        if self.kind.is_some_and(|kind| messages.iter().any(|one| incidents::may_be_shared(kind, &self.ledger, one))) {
            for _ in 0..GATHERING.1 {
                sleep(GATHERING.0).await;
                if self.inbox.waiting() == 0 {
                    break;
                }
                messages.extend(self.inbox.take_messages());
            }
        }
        let all = Vec::from_iter(&messages);
        for (at, message) in all.iter().enumerate() {
            // It may be applied a moment after its Application.
            let started = Instant::now();
            while self.kind.is_none() && at == 0 && started.elapsed() < PATIENCE_WITH_SETUP {
                sleep(PATIENCE_WITH_SETUP / 5).await;
                self.load().await;
            }
            let Some(notice) =
                incidents::admit(self.kind.unwrap_or_default(), &mut self.ledger, message, &all[at + 1..])
            else {
                continue;
            };
            let delivered = self.deliver(&notice).await;
            counters::count_notification(if delivered.is_ok() { "delivered" } else { "failed" });
            if let Err(why) = delivered {
                self.warn(
                    message,
                    format!("{} was not sent to NotificationSink {}: {why}", message.event, self.sink.name),
                )
                .await;
            }
            self.store().await;
        }
    }

    async fn deliver(&mut self, notice: &Notice) -> Result<(), String> {
        let (message, started, mut attempts) = (&notice.message, Instant::now(), 0);
        let age = || Time::now().since(message.time);
        if age() > Message::LIFETIME {
            return Err("it was too long busy with earlier messages".to_owned());
        }
        while let Err(fault) = self.attempt(notice).await {
            attempts += 1;
            let waited = if matches!(fault, Undelivered::Incomplete(_)) { started.elapsed() } else { age() };
            let pause = pause_after(&fault, attempts, waited).filter(|_| self.kind.is_some());
            let Some(pause) = pause else { return Err(fault.why().to_owned()) };
            counters::count_notification("retried");
            if attempts == WARN_AFTER {
                let text = format!(
                    "still trying to send {} to NotificationSink {}: {}",
                    message.event,
                    self.sink.name,
                    fault.why()
                );
                self.warn(message, text).await;
                self.check().await;
            }
            sleep(pause).await;
        }
        Ok(())
    }

    /// Says whether nothing is left to try again.
    async fn send_incidents(&mut self, is_refresh: bool) -> bool {
        let Some(kind) = self.kind else { return true };
        let (inbox, mut is_done) = (self.inbox.clone(), true);
        let wants_healthy = inbox.subscribers().values().any(|one| one.wants_healthy);
        for notice in incidents::due(kind, &mut self.ledger, |member| inbox.is_over(member), is_refresh) {
            if incidents::is_wanted(kind, &notice, wants_healthy) {
                let sent = self.attempt(&notice).await;
                counters::count_notification(if sent.is_ok() { "delivered" } else { "retried" });
                match sent {
                    Ok(()) => {}
                    Err(Undelivered::Unavailable(_, asked)) => {
                        sleep(asked.min(Message::LIFETIME)).await;
                        return false;
                    }
                    Err(_) => {
                        is_done = false;
                        continue;
                    }
                }
            }
            incidents::told(&mut self.ledger, &notice);
        }
        is_done || self.inbox.is_abandoned()
    }

    async fn attempt(&mut self, notice: &Notice) -> Result<(), Undelivered> {
        let subscribers = self.inbox.subscribers();
        let account = notice.applications.iter().find_map(|name| subscribers.get(name)?.account.as_deref());
        let last = self.ledger.service_account_name.as_deref().filter(|_| notice.is_resolved);
        let account = account.or(last).map(str::to_owned);
        let sink = sink::open(&self.cluster, &self.sink, account.as_deref()).await?;
        if account.is_some() && !self.ledger.incidents.is_empty() {
            self.ledger.service_account_name = account;
        }
        let version = sink.version.clone();
        let sent = sink::send(sink, &self.options, notice).await;
        self.ledger.failure =
            sent.as_ref().err().map(|fault| format!("the last message did not arrive: {}", fault.why()));
        self.failed_version = Some(version);
        sent
    }

    /// A sink is broken if no subscriber can use it, or if the last message has failed and nothing was corrected since.
    async fn check(&mut self) {
        let (subscribers, mut problem) = (self.inbox.subscribers(), None);
        let mut accounts = BTreeSet::from_iter(subscribers.values().map(|one| one.account.clone()));
        if accounts.is_empty() && !self.ledger.incidents.is_empty() {
            accounts.insert(self.ledger.service_account_name.clone());
        }
        for account in accounts {
            match sink::open(&self.cluster, &self.sink, account.as_deref()).await {
                Ok(sink) => {
                    let is_corrected = *self.failed_version.get_or_insert_with(|| sink.version.clone()) != sink.version;
                    self.ledger.failure.take_if(|_| is_corrected);
                    problem = self.ledger.failure.clone();
                    break;
                }
                Err(Undelivered::Unavailable(..)) => return,
                Err(fault) => problem = Some(fault.why().to_owned()),
            }
        }
        if self.inbox.set_problem(problem) {
            subscribers
                .keys()
                .for_each(|name| self.applications.wake_with_low_priority(&Name::new(&self.sink.namespace, name)));
        }
    }

    /// Says whether the status is up to date.
    async fn store(&mut self) -> bool {
        let wanted = (self.ledger.clone(), self.inbox.problem().flatten());
        if self.kind.is_none() || self.stored.as_ref() == Some(&wanted) {
            return true;
        }
        let sink = match sink::read(&self.cluster, &self.sink).await {
            Ok(sink) => sink,
            Err(fault) => return !matches!(fault, Undelivered::Unavailable(..)),
        };
        incidents::trim(&mut self.ledger, Time::now());
        let mut status = sink.status.clone().unwrap_or_default();
        let conditions =
            Conditions { stored: &status.conditions, generation: sink.metadata.generation, now: Time::now() };
        status.conditions = vec![match &wanted.1 {
            Some(why) => conditions.make(ksync_api::Condition::READY, false, reason::NOTIFICATION_FAILED, why),
            None => {
                conditions.make(ksync_api::Condition::READY, true, reason::SINKS_READY, "it is not known to be broken")
            }
        }];
        status.ledgers.insert(sink::ledger_name(&self.options).to_owned(), self.ledger.clone());
        if sink.status.as_ref() != Some(&status)
            && let Err(error) = self.cluster.typed(&self.sink.namespace).write_status(&sink, &status).await
        {
            tracing::debug!(sink = %self.sink, "cannot store what was sent: {error}");
            return false;
        }
        self.stored = Some((self.ledger.clone(), wanted.1));
        true
    }

    async fn warn(&self, message: &Message, text: String) {
        let mut about = Application::new(&message.application, Default::default());
        about.metadata.namespace = Some(message.namespace.clone());
        about.metadata.uid = self.inbox.subscribers().get(&message.application).and_then(|one| one.uid.clone());
        events::publish(&self.cluster, &about, vec![Event::warning(reason::NOTIFICATION_FAILED, text)]).await;
    }
}

/// 1 s, doubling.
fn backoff(attempts: u32) -> Duration {
    Duration::from_secs(1 << (attempts.clamp(1, 7) - 1)).min(LONGEST_PAUSE)
}

/// `None` to give up.
fn pause_after(fault: &Undelivered, attempts: u32, age: Duration) -> Option<Duration> {
    let (pause, patience) = match fault {
        Undelivered::Refused(_) => return None,
        Undelivered::Incomplete(_) => (backoff(attempts), PATIENCE_WITH_SETUP),
        Undelivered::Unavailable(_, asked) => (backoff(attempts).max(*asked), Message::LIFETIME),
    };
    Some(pause).filter(|pause| age.saturating_add(*pause) <= patience)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(fault: &Undelivered) -> Vec<u64> {
        let mut pauses: Vec<u64> = Vec::new();
        while let Some(pause) = pause_after(fault, pauses.len() as u32 + 1, Duration::from_secs(pauses.iter().sum())) {
            pauses.push(pause.as_secs());
        }
        pauses
    }

    #[test]
    fn pauses_double_heed_the_sink_and_end() {
        let down = |asked| pauses(&Undelivered::Unavailable(String::new(), Duration::from_secs(asked)));
        assert_eq!(down(0), [1, 2, 4, 8, 16, 32, 60, 60, 60, 60, 60, 60, 60, 60]);
        assert_eq!((down(250), down(u64::MAX)), (vec![250, 250], vec![]));
        assert_eq!(pauses(&Undelivered::Incomplete(String::new())), [1, 2]);
        assert_eq!(pauses(&Undelivered::Refused(String::new())), [0; 0]);
    }
}
