//! The work queue: changes before bookkeeping, else first come, first served, and never two reconciles over one object at once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ksync_rollout::Name;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

/// The pause before an object that was woken during its own reconcile runs again, so that a burst of changes costs one reconcile.
const SETTLE: Duration = Duration::from_millis(50);
const RECONCILE_DEADLINE: Duration = Duration::from_secs(15 * 60);
const AFTER_CRASH: Duration = Duration::from_secs(30);
/// Bookkeeping gets one turn in this many, however much else waits.
const FAIR_SHARE: usize = 8;
/// A timer this long is a resync or a long backoff, which is in no hurry.
const LONG_DELAY: Duration = Duration::from_secs(60);
/// Such timers fire in groups this far apart: a reconcile that has to wake the process and fill its caches costs far more.
const TICK: Duration = Duration::from_secs(5);

/// Why a reconcile runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trigger {
    /// Something that it depends on has changed.
    Event,
    /// The last reconcile took a step, or waits for something at short notice.
    Progress,
    /// A poll, a resync, a timeout or a backoff is due.
    Timer,
}

#[derive(Clone, Default)]
pub(crate) struct Queue {
    state: Arc<Mutex<State>>,
    arrived: Arc<Notify>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Prompt,
    Bookkeeping,
}

#[derive(Default)]
struct State {
    /// By [`Lane`]. An object that has moved up leaves an entry behind, which is skipped.
    lanes: [VecDeque<Name>; 2],
    waiting: HashMap<Name, (Lane, Trigger)>,
    turns: usize,
    /// For each running object, what has woken it meanwhile.
    running: HashMap<Name, Option<Trigger>>,
    timers: HashMap<Name, AbortHandle>,
    /// These go to the front when they are next woken.
    urgent: HashSet<Name>,
}

impl State {
    fn first_in(&mut self, lane: Lane) -> Option<(Name, Trigger)> {
        let is_here = |name: &Name| self.waiting.get(name).is_some_and(|(present, _)| *present == lane);
        let name = std::iter::from_fn(|| self.lanes[lane as usize].pop_front()).find(is_here)?;
        self.waiting.remove_entry(&name).map(|(name, (_, trigger))| (name, trigger))
    }
}

impl Queue {
    pub(crate) fn wake(&self, name: &Name) {
        self.enqueue(name, Lane::Prompt, Trigger::Event);
    }

    /// For an object that has most likely nothing to do but to update its status.
    pub(crate) fn wake_with_low_priority(&self, name: &Name) {
        self.enqueue(name, Lane::Bookkeeping, Trigger::Event);
    }

    /// Acts as if the object's timer were due.
    pub(crate) fn wake_early(&self, name: &Name) {
        self.enqueue(name, Lane::Prompt, Trigger::Timer);
    }

    /// Has the object's next reconcile come before all that wait.
    pub(crate) fn put_first_next_time(&self, name: &Name) {
        self.state.lock().urgent.insert(name.clone());
    }

    pub(crate) fn depth(&self) -> usize {
        self.state.lock().waiting.len()
    }

    pub(crate) fn running(&self) -> usize {
        self.state.lock().running.len()
    }

    fn enqueue(&self, name: &Name, lane: Lane, trigger: Trigger) {
        let mut state = self.state.lock();
        // An event asks for more than a timer does, so it must not get lost behind one.
        let merged = |earlier: Option<Trigger>| earlier.filter(|one| *one == Trigger::Event).unwrap_or(trigger);
        let (present, earlier) = state.waiting.get(name).copied().unzip();
        if let Some(woken) = state.running.get_mut(name) {
            *woken = Some(merged(*woken));
        } else if let Some(present) = present.filter(|present| *present == lane || lane != Lane::Prompt) {
            state.waiting.insert(name.clone(), (present, merged(earlier)));
        } else {
            state.waiting.insert(name.clone(), (lane, merged(earlier)));
            match state.urgent.contains(name) {
                true => state.lanes[lane as usize].push_front(name.clone()),
                false => state.lanes[lane as usize].push_back(name.clone()),
            }
            self.arrived.notify_one();
        }
    }

    /// Runs reconciles forever. A reconcile says when it wants the next, or `None` if its object is gone.
    pub(crate) async fn work<Reconcile>(&self, workers: usize, reconcile: impl Fn(Name, Trigger) -> Reconcile)
    where
        Reconcile: Future<Output = Option<Duration>> + Send + 'static,
    {
        let holding = |name, trigger, worker| {
            let running = reconcile(name, trigger);
            async move {
                let _held: OwnedSemaphorePermit = worker;
                running.await
            }
        };
        self.work_with(workers, holding).await;
    }

    /// The same, but a reconcile may give its worker back before it ends.
    pub(crate) async fn work_with<Reconcile>(
        &self,
        workers: usize,
        reconcile: impl Fn(Name, Trigger, OwnedSemaphorePermit) -> Reconcile,
    ) where
        Reconcile: Future<Output = Option<Duration>> + Send + 'static,
    {
        let permits = Arc::new(Semaphore::new(workers));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let (name, trigger) = self.next().await;
            // A task of its own, so that a panic costs one reconcile and not the worker.
            let running =
                tokio::spawn(tokio::time::timeout(RECONCILE_DEADLINE, reconcile(name.clone(), trigger, permit)));
            let queue = self.clone();
            tokio::spawn(async move {
                let again = running.await.ok().and_then(Result::ok).unwrap_or_else(|| {
                    tracing::error!(object = %name, "a reconcile crashed or overran {RECONCILE_DEADLINE:?}");
                    Some(AFTER_CRASH)
                });
                queue.finish(name, again);
            });
        }
    }

    async fn next(&self) -> (Name, Trigger) {
        loop {
            if let Some(started) = self.start() {
                return started;
            }
            self.arrived.notified().await;
        }
    }

    fn start(&self) -> Option<(Name, Trigger)> {
        let mut state = self.state.lock();
        let mut lanes = [Lane::Prompt, Lane::Bookkeeping];
        if state.turns % FAIR_SHARE == FAIR_SHARE - 1 {
            lanes.reverse();
        }
        let (name, trigger) = lanes.into_iter().find_map(|lane| state.first_in(lane))?;
        state.turns += 1;
        state.urgent.remove(&name);
        state.running.insert(name.clone(), None);
        if let Some(timer) = state.timers.remove(&name) {
            timer.abort();
        }
        Some((name, trigger))
    }

    fn finish(&self, name: Name, again: Option<Duration>) {
        let mut state = self.state.lock();
        let woken = state.running.remove(&name).unwrap_or_default();
        let Some(delay) = [again, woken.map(|_| SETTLE)].into_iter().flatten().min() else { return };
        let trigger = match woken {
            Some(trigger) => trigger,
            None if delay < Duration::from_secs(1) => Trigger::Progress,
            None => Trigger::Timer,
        };
        let (lane, delay) = match delay < LONG_DELAY {
            true => (Lane::Prompt, delay),
            false => (Lane::Bookkeeping, until_tick(delay, UNIX_EPOCH.elapsed().unwrap_or_default())),
        };
        let (queue, sleeper) = (self.clone(), name.clone());
        let timer = tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            queue.enqueue(&sleeper, lane, trigger);
        });
        state.timers.insert(name, timer.abort_handle());
    }
}

/// Shortens the delay, so that it ends on a tick.
fn until_tick(delay: Duration, now: Duration) -> Duration {
    delay.saturating_sub(Duration::from_nanos_u128(now.saturating_add(delay).as_nanos() % TICK.as_nanos()))
}

#[cfg(test)]
mod tests {
    use tokio::sync::{mpsc, oneshot};

    use super::*;

    type Started = mpsc::UnboundedReceiver<(String, oneshot::Sender<Option<Duration>>)>;

    /// Each reconcile reports that it has started, and ends when it is told what to return.
    fn worked(workers: usize) -> (Queue, Started) {
        let (queue, (report, started)) = (Queue::default(), mpsc::unbounded_channel());
        let worker = queue.clone();
        tokio::spawn(async move {
            let reconcile = |name: Name, _| {
                let (end, ended) = oneshot::channel();
                report.send((name.name, end)).unwrap();
                async { ended.await.unwrap() }
            };
            worker.work(workers, reconcile).await;
        });
        (queue, started)
    }

    #[tokio::test]
    async fn wakes_during_a_reconcile_give_one_more_reconcile_and_hold_up_no_other_object() {
        let (queue, mut started) = worked(2);
        queue.wake(&Name::new("", "a"));
        let (_, first) = started.recv().await.unwrap();
        ["a", "a", "b"].into_iter().for_each(|name| queue.wake(&Name::new("", name)));
        let (name, other) = started.recv().await.unwrap();
        assert_eq!(name, "b");
        first.send(None).unwrap();
        let (name, second) = started.recv().await.unwrap();
        assert_eq!(name, "a");
        second.send(None).unwrap();
        other.send(Some(SETTLE * 2)).unwrap();
        assert_eq!(started.recv().await.unwrap().0, "b");
    }

    #[test]
    fn long_timers_end_together_and_never_late() {
        let end = |now| Duration::from_millis(now) + until_tick(LONG_DELAY, Duration::from_millis(now));
        assert_eq!([0, 1, 4999, 5000].map(end), [LONG_DELAY, LONG_DELAY, LONG_DELAY, LONG_DELAY + TICK]);
    }

    #[test]
    fn changes_come_before_bookkeeping_which_still_gets_its_share() {
        let (queue, name) = (Queue::default(), |name: &str| Name::new("", name));
        ["x", "y", "z"].into_iter().for_each(|later| queue.wake_with_low_priority(&name(later)));
        "abcxdefgh".chars().for_each(|prompt| queue.wake(&name(&prompt.to_string())));
        queue.wake_with_low_priority(&name("a"));
        queue.put_first_next_time(&name("u"));
        queue.wake(&name("u"));
        let order: String = std::iter::from_fn(|| queue.start()).map(|(name, _)| name.name).collect();
        assert_eq!(order, "uabcxdeyfghz");
    }
}
