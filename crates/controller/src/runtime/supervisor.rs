//! Knows the state of every watch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{GROUP, Time};
use ksync_cluster::{Cluster, Detail, Error, Watch, WatchEvent};
use ksync_manifest::{ClusterId, Interest};
use ksync_rollout::StaleWatch;
use parking_lot::Mutex;

use super::counters;

/// A watch is stale once it has failed this often in a row. One failure, such as a 410, is routine.
const FAILURES_BEFORE_STALE: u32 = 3;
/// Or sooner, if the failures take long, as they do when requests hang.
const STALE_WHEN_LATE_BY: Duration = Duration::from_secs(30);
/// Every attempt ends by a deadline well below this, on top of the check interval. Only a bug can stop them.
const STUCK_AFTER: Duration = Duration::from_secs(10 * 60);
const LONGEST_ROUND: Duration = Duration::from_secs(5 * 60);

/// What a watch is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// ksync's own kinds, where the controller needs the objects themselves.
    Whole,
    Metadata,
    /// Objects that ksync does not manage. There can be several such watches for each failing Application, so they
    /// are checked only once in each resync.
    Hints,
}

struct State {
    cluster: ClusterId,
    /// How much longer than the check interval its rounds are.
    slack: Duration,
    last_attempt: Instant,
    last_confirmed: Instant,
    has_worked: bool,
    failures: u32,
    /// Why the watch is stale, if it is.
    problem: Option<String>,
}

struct Shared {
    watches: BTreeMap<u64, (Interest, State)>,
    next_id: u64,
    is_expected: bool,
    connected_since: Time,
}

impl Shared {
    /// A tenant's cluster or credentials say nothing about the controller's own health.
    fn at_home(&self) -> impl Iterator<Item = &(Interest, State)> {
        self.watches.values().filter(|(_, state)| !state.cluster.is_remote())
    }
}

#[derive(Clone)]
pub(crate) struct Supervisor {
    check_interval: Duration,
    list_interval: Duration,
    shared: Arc<Mutex<Shared>>,
}

/// How an attempt of a watch has gone.
#[derive(Clone, Copy)]
pub(crate) struct Check {
    pub(crate) is_ok: bool,
    /// Whether the watch has just become stale, or has recovered.
    pub(crate) has_turned: bool,
}

/// Takes a watch off the list when its future is dropped.
struct Registration<'a>(&'a Supervisor, u64);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        // A watch that has panicked stays on the list, where it soon counts as stuck.
        if !std::thread::panicking() {
            self.0.shared.lock().watches.remove(&self.1);
        }
    }
}

impl Supervisor {
    /// No watch goes longer than `list_interval` without being checked against a list.
    pub(crate) fn new(check_interval: Duration, list_interval: Duration) -> Self {
        let shared = Shared { watches: BTreeMap::new(), next_id: 0, is_expected: false, connected_since: Time::now() };
        Self { check_interval, list_interval, shared: Arc::new(Mutex::new(shared)) }
    }

    /// Watches until the future is dropped. After each attempt, `checked` is told how it went.
    pub(crate) async fn watch(
        &self,
        cluster: &Cluster,
        what: Interest,
        role: Role,
        mut report: impl FnMut(WatchEvent),
        mut checked: impl FnMut(Check),
    ) {
        let (detail, check_interval) = match role {
            Role::Whole => (Detail::Whole, self.check_interval),
            Role::Metadata => (Detail::Metadata, self.check_interval),
            Role::Hints => (Detail::Changes, self.list_interval.min(LONGEST_ROUND).max(self.check_interval)),
        };
        let watch = Watch { list_interval: self.list_interval, detail, ..Watch::new(what.clone(), check_interval) };
        let label = kind_name(&what);
        let report = |event| {
            counters::count_watch_event(&label);
            report(event);
        };
        let registration = {
            let mut shared = self.shared.lock();
            shared.next_id += 1;
            let id = shared.next_id;
            shared.watches.insert(
                id,
                (
                    what,
                    State {
                        cluster: cluster.id().clone(),
                        slack: check_interval - self.check_interval,
                        last_attempt: Instant::now(),
                        last_confirmed: Instant::now(),
                        has_worked: false,
                        failures: 0,
                        problem: None,
                    },
                ),
            );
            Registration(self, id)
        };
        cluster.watch(&watch, report, |outcome| checked(self.note(registration.1, outcome))).await;
    }

    fn note(&self, id: u64, outcome: Result<(), Error>) -> Check {
        let mut shared = self.shared.lock();
        let Some((what, state)) = shared.watches.get_mut(&id) else { return Check { is_ok: false, has_turned: false } };
        let is_own = what.kind.group == GROUP && !state.cluster.is_remote();
        // Of a kind that the cluster does not have, there is nothing to miss.
        let error = outcome.err().filter(|error| is_own || !matches!(error, Error::NotInstalled(_)));
        let was_stale = state.problem.is_some();
        state.last_attempt = Instant::now();
        match error {
            Some(_) => counters::count_watch_restart(&kind_name(what)),
            None => (state.has_worked, state.last_confirmed) = (true, state.last_attempt),
        }
        state.failures = if error.is_some() { state.failures + 1 } else { 0 };
        let is_overdue = state.last_confirmed.elapsed() > self.check_interval + state.slack + STALE_WHEN_LATE_BY;
        match error.as_ref().filter(|_| was_stale || is_overdue || state.failures >= FAILURES_BEFORE_STALE) {
            Some(error) if !was_stale => {
                let problem = state.problem.insert(format!("the watch of {} is stale: {error}", describe(what)));
                tracing::warn!("{problem}");
            }
            None if was_stale => {
                tracing::info!("the watch of {} has recovered", describe(what));
                state.problem = None;
            }
            _ => {}
        }
        let has_turned = was_stale != state.problem.is_some();
        if is_own && matches!(error, Some(Error::Unreachable { .. })) {
            shared.connected_since = Time::now();
        }
        Check { is_ok: error.is_none(), has_turned }
    }

    /// From now on, having no watch is a blind spot. Before, the controller only stands by.
    pub(crate) fn expect_watches(&self) {
        self.shared.lock().is_expected = true;
    }

    /// Since when the API server has been in reach. Time before that counts against no rollout.
    pub(crate) fn connected_since(&self) -> Time {
        self.shared.lock().connected_since
    }

    pub(crate) fn stale(&self) -> Vec<StaleWatch> {
        let stale = |(what, state): &(Interest, State)| {
            let problem = state.problem.clone()?;
            Some(StaleWatch { cluster: state.cluster.clone(), what: what.clone(), problem })
        };
        self.shared.lock().watches.values().filter_map(stale).collect()
    }

    pub(crate) fn stale_count(&self) -> usize {
        self.shared.lock().at_home().filter(|(_, state)| state.problem.is_some()).count()
    }

    /// What keeps the controller from seeing everything.
    pub(crate) fn blind_spots(&self) -> Vec<String> {
        let problem = |(what, state): &(Interest, State)| {
            let is_starting = what.kind.group == GROUP && !state.has_worked;
            state
                .problem
                .clone()
                .or_else(|| is_starting.then(|| format!("the watch of {} has not started yet", describe(what))))
        };
        let shared = self.shared.lock();
        // The watch for push webhooks runs before the controller has started.
        let has_started = shared.watches.values().any(|(what, _)| what.kind.kind == "Application");
        let starting = (shared.is_expected && !has_started).then(|| "the controller is starting".to_owned());
        shared.at_home().filter_map(problem).chain(starting).collect()
    }

    /// For each kind, how long its most doubtful watch has gone without being confirmed live.
    pub(crate) fn unconfirmed_for(&self, now: Instant) -> BTreeMap<String, Duration> {
        let mut ages = BTreeMap::new();
        for (what, state) in self.shared.lock().at_home() {
            let age: &mut Duration = ages.entry(kind_name(what)).or_default();
            *age = (now - state.last_confirmed).saturating_sub(state.slack).max(*age);
        }
        ages
    }

    /// The watches that no longer even try, which only a restart fixes.
    pub(crate) fn stuck(&self, now: Instant) -> Vec<String> {
        let shared = self.shared.lock();
        let stuck = shared
            .watches
            .values()
            .filter(|(_, state)| now - state.last_attempt > self.check_interval + state.slack + STUCK_AFTER);
        stuck.map(|(what, _)| format!("the watch of {} is stuck", describe(what))).collect()
    }
}

fn kind_name(what: &Interest) -> String {
    if what.kind.group.is_empty() { what.kind.kind.clone() } else { format!("{}.{}", what.kind.kind, what.kind.group) }
}

fn describe(what: &Interest) -> String {
    if what.namespace.is_empty() { kind_name(what) } else { format!("{} in {}", kind_name(what), what.namespace) }
}

#[cfg(test)]
mod tests {
    use ksync_manifest::GroupKind;

    use super::*;

    #[test]
    fn a_watch_that_keeps_failing_is_stale_and_only_one_that_stops_trying_is_stuck() {
        let supervisor = Supervisor::new(Duration::from_secs(30), Duration::MAX);
        let what = Interest {
            kind: GroupKind::new("apps", "Deployment"),
            namespace: String::new(),
            selector: Default::default(),
        };
        let state = State {
            cluster: ClusterId::HOME,
            slack: Duration::ZERO,
            last_attempt: Instant::now(),
            last_confirmed: Instant::now(),
            has_worked: true,
            failures: 0,
            problem: None,
        };
        supervisor.shared.lock().watches.insert(1, (what, state));
        let turns = [(); 4].map(|()| supervisor.note(1, Err(Error::Malformed("no".to_owned()))).has_turned);
        assert_eq!(turns, [false, false, true, false]);
        assert_eq!(supervisor.blind_spots(), ["the watch of Deployment.apps is stale: no"]);
        assert_eq!(supervisor.stale_count(), 1);
        assert_eq!(supervisor.stuck(Instant::now()), [""; 0]);
        assert_eq!(supervisor.stuck(Instant::now() + 2 * STUCK_AFTER), ["the watch of Deployment.apps is stuck"]);
        assert!(supervisor.note(1, Ok(())).has_turned && supervisor.blind_spots().is_empty());
    }
}
