//! Delivers notifications. Each sink has a queue and a task of its own, so one that is down holds up nothing else.

mod queues;
mod sink;
mod slack;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Application, reason};
use ksync_cluster::Cluster;
use ksync_rollout::{Event, Message, Name};
use ksync_source::AllowedHosts;
use kube::ResourceExt;
use parking_lot::Mutex;

use self::queues::{MOST_WAITING, Pushed, Queues};
use self::sink::{Parcel, Undelivered};
use crate::runtime::{counters, events};

/// How old a message may get while its sink is down.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// Long enough for a sink that is applied together with its Application. No longer, because the fault may be that
/// of one Application's account, and the others' messages wait behind.
const PATIENCE_WITH_SETUP: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The attempt after which people hear of a sink that is down.
const WARN_AFTER: u32 = 3;
const DRAIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Notifier {
    cluster: Cluster,
    hosts: AllowedHosts,
    queues: Arc<Mutex<Queues<Parcel>>>,
}

impl Notifier {
    pub(crate) fn new(cluster: Cluster, hosts: AllowedHosts) -> Self {
        Self { cluster, hosts, queues: Arc::new(Mutex::new(Queues::new())) }
    }

    /// Queues the message for each sink that wants it, and never waits. Gives an Event for each whose queue is full.
    pub(crate) fn send(&self, application: &Application, message: &Message) -> Vec<Event> {
        let wanted = application.spec.notifications.iter();
        let wanted = wanted.filter(|wanted| wanted.events.is_empty() || wanted.events.contains(&message.event));
        let mut sinks: Vec<_> = wanted.map(|wanted| Name::new(&message.namespace, &wanted.sink_ref.name)).collect();
        sinks.sort();
        sinks.dedup();
        let mut identity = Application::new(&message.application, Default::default());
        (identity.metadata.namespace, identity.metadata.uid) = (application.namespace(), application.uid());
        let account = application.status.as_ref().and_then(|status| status.service_account_name.clone());
        let mut events = Vec::new();
        for sink in sinks {
            let (application, account) = (identity.clone(), account.clone());
            let parcel = Parcel { message: message.clone(), application, account, made: Instant::now() };
            let pushed = self.queues.lock().push(&sink, parcel);
            match pushed {
                Pushed::First => drop(tokio::spawn(self.clone().work(sink))),
                Pushed::Behind => {}
                Pushed::Dropped => {
                    counters::count_notification("dropped");
                    events.push(lost(&sink, message, &format!("{MOST_WAITING} messages wait for it already")));
                }
            }
        }
        events
    }

    /// Gives the messages that are under way a moment before the process ends.
    pub(crate) async fn drain(&self) {
        let (started, busy) = (Instant::now(), || self.queues.lock().busy_sinks());
        while busy() > 0 {
            if started.elapsed() > DRAIN {
                return tracing::warn!(sinks = busy(), "notifications that are still undelivered are lost");
            }
            tokio::time::sleep(DRAIN / 100).await;
        }
    }

    async fn work(self, sink: Name) {
        let next = || self.queues.lock().pop(&sink);
        while let Some(parcel) = next() {
            let delivered = self.deliver(&sink, &parcel).await;
            counters::count_notification(if delivered.is_ok() { "delivered" } else { "failed" });
            if let Err(why) = delivered {
                events::publish(&self.cluster, &parcel.application, vec![lost(&sink, &parcel.message, &why)]).await;
            }
        }
    }

    async fn deliver(&self, sink: &Name, parcel: &Parcel) -> Result<(), String> {
        if parcel.made.elapsed() > PATIENCE {
            return Err("it was too long busy with earlier messages".to_owned());
        }
        let mut attempts = 0;
        while let Err(fault) = sink::attempt(&self.cluster, &self.hosts, sink, parcel).await {
            attempts += 1;
            let pause = pause_after(&fault, attempts, parcel.made.elapsed());
            let (Undelivered::Refused(why) | Undelivered::Incomplete(why) | Undelivered::Unavailable(why, _)) = fault;
            let Some(pause) = pause else { return Err(why) };
            counters::count_notification("retried");
            if attempts == WARN_AFTER {
                let event = parcel.message.event;
                let text = format!("still trying to send {event} to NotificationSink {}: {why}", sink.name);
                let warning = Event::warning(reason::NOTIFICATION_FAILED, text);
                events::publish(&self.cluster, &parcel.application, vec![warning]).await;
            }
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }
}

/// 1 s, doubling, or `None` to give up.
fn pause_after(fault: &Undelivered, attempts: u32, age: Duration) -> Option<Duration> {
    let pause = Duration::from_secs(1 << (attempts.clamp(1, 7) - 1)).min(LONGEST_PAUSE);
    let (pause, patience) = match fault {
        Undelivered::Refused(_) => return None,
        Undelivered::Incomplete(_) => (pause, PATIENCE_WITH_SETUP),
        Undelivered::Unavailable(_, asked) => (pause.max(*asked), PATIENCE),
    };
    Some(pause).filter(|pause| age.saturating_add(*pause) <= patience)
}

fn lost(sink: &Name, message: &Message, why: &str) -> Event {
    let text = format!("{} was not sent to NotificationSink {}: {why}", message.event, sink.name);
    Event::warning(reason::NOTIFICATION_FAILED, text)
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
