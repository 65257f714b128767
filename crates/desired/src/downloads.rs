//! Runs in the background the network work that reconciles need, so that no worker waits for a remote.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Failure, reason};
use ksync_plan::Owner;
use parking_lot::Mutex;

use crate::off_runtime::on_own_thread;

/// How many downloads run at once. No host and no tenant can take all turns, and no tenant all turns of a host.
const MOST_IN_ALL: usize = 64;
const MOST_PER_HOST: usize = 16;
const MOST_PER_NAMESPACE: usize = 16;
const MOST_PER_HOST_AND_NAMESPACE: usize = 4;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// An Application that does not wait for a download, and is woken when it ends.
#[derive(Clone)]
pub struct Waiter {
    pub application: Owner,
    /// An open request for a refresh. Each one gets a new attempt, however recently the last has failed.
    pub request: Option<String>,
    pub wake: Arc<dyn Fn(&Owner) + Send + Sync>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) namespace: String,
    pub(crate) host: String,
}

pub(crate) struct Download {
    /// The same for all who want the same input with the same credentials.
    pub(crate) key: String,
    pub(crate) route: Route,
    /// What is fetched, for a message.
    pub(crate) subject: String,
    /// Puts the input into the cache.
    pub(crate) work: Box<dyn FnOnce() -> ksync_source::Result<()> + Send>,
}

#[derive(Clone, Default)]
pub(crate) struct Downloads(Arc<Mutex<Schedule>>);

impl Downloads {
    /// Answers at once: with `FetchPending`, or with how the last attempt ended.
    pub(crate) fn ask(&self, download: Download, waiter: &Waiter) -> Result<(), Failure> {
        let answer = self.0.lock().ask(download, waiter, Instant::now());
        self.start_those_with_room();
        answer
    }

    fn start_those_with_room(&self) {
        let started = self.0.lock().start();
        for Download { key, route, work, .. } in started {
            let downloads = self.clone();
            tokio::spawn(async move {
                let outcome = on_own_thread(work).await;
                let waiters = downloads.0.lock().end(&key, &route, outcome, Instant::now());
                waiters.iter().for_each(|waiter| (waiter.wake)(&waiter.application));
                downloads.start_those_with_room();
            });
        }
    }
}

#[derive(Default)]
struct Schedule {
    inputs: HashMap<String, Attempts>,
    queued: VecDeque<Download>,
    running: Vec<Route>,
}

#[derive(Default)]
struct Attempts {
    /// Not empty while an attempt is queued or runs.
    waiters: HashMap<Owner, Waiter>,
    last: Option<Ended>,
    /// The requests for a refresh that have had their attempt.
    requests: HashMap<Owner, String>,
}

struct Ended {
    outcome: Result<(), Failure>,
    at: Instant,
    /// How many attempts directly before it also worked, or also failed.
    repeats: u32,
}

impl Ended {
    /// Work that succeeds again and again without filling the cache must slow down too.
    fn pause(&self) -> Duration {
        let doublings = if self.outcome.is_ok() { self.repeats.checked_sub(1) } else { Some(self.repeats) };
        doublings.map_or(Duration::ZERO, |doublings| (FIRST_PAUSE * (1 << doublings.min(8))).min(LONGEST_PAUSE))
    }
}

impl Schedule {
    fn ask(&mut self, download: Download, waiter: &Waiter, now: Instant) -> Result<(), Failure> {
        let pending = Failure::new(reason::FETCH_PENDING, format!("{} is being fetched", download.subject));
        self.inputs.retain(|_, attempts| {
            !attempts.waiters.is_empty() || attempts.last.as_ref().is_some_and(|last| now < last.at + FORGET_AFTER)
        });
        let attempts = self.inputs.entry(download.key.clone()).or_default();
        if let Some(request) = &waiter.request
            && attempts.requests.insert(waiter.application.clone(), request.clone()).as_ref() != Some(request)
        {
            attempts.last = None;
        }
        if attempts.waiters.is_empty() {
            if let Some(last) = attempts.last.as_ref().filter(|last| now < last.at + last.pause()) {
                return last.outcome.clone();
            }
            self.queued.push_back(download);
        }
        attempts.waiters.insert(waiter.application.clone(), waiter.clone());
        // A failure stands during the next attempt, so that a status does not flap.
        Err(attempts.last.as_ref().and_then(|last| last.outcome.clone().err()).unwrap_or(pending))
    }

    /// Takes the queued downloads that may run now. One that must wait holds up none behind it.
    fn start(&mut self) -> Vec<Download> {
        let mut started = Vec::new();
        for download in std::mem::take(&mut self.queued) {
            if self.has_room(&download.route) {
                self.running.push(download.route.clone());
                started.push(download);
            } else {
                self.queued.push_back(download);
            }
        }
        started
    }

    fn has_room(&self, route: &Route) -> bool {
        let running = || self.running.iter();
        self.running.len() < MOST_IN_ALL
            && running().filter(|other| *other == route).count() < MOST_PER_HOST_AND_NAMESPACE
            && running().filter(|other| other.host == route.host).count() < MOST_PER_HOST
            && running().filter(|other| other.namespace == route.namespace).count() < MOST_PER_NAMESPACE
    }

    /// Gives those to wake.
    fn end(&mut self, key: &str, route: &Route, outcome: Result<(), Failure>, now: Instant) -> Vec<Waiter> {
        if let Some(index) = self.running.iter().position(|other| other == route) {
            self.running.swap_remove(index);
        }
        let Some(attempts) = self.inputs.get_mut(key) else { return Vec::new() };
        let alike = attempts.last.take().filter(|last| last.outcome.is_ok() == outcome.is_ok());
        attempts.last = Some(Ended { outcome, at: now, repeats: alike.map_or(0, |last| last.repeats + 1) });
        std::mem::take(&mut attempts.waiters).into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn download(namespace: &str, host: &str, input: usize) -> Download {
        let route = Route { namespace: namespace.to_owned(), host: host.to_owned() };
        Download {
            key: format!("{namespace} {host} {input}"),
            route,
            subject: String::new(),
            work: Box::new(|| Ok(())),
        }
    }

    fn waiter(name: &str) -> Waiter {
        Waiter { application: Owner::new("team", name), request: None, wake: Arc::new(|_| ()) }
    }

    /// The reason of the answer about one input, or "" if that is in the cache.
    fn ask(schedule: &mut Schedule, waiter: &Waiter, now: Instant) -> String {
        schedule.ask(download("team", "a", 0), waiter, now).err().map(|failure| failure.reason).unwrap_or_default()
    }

    /// Ends the one download that must be due, and counts those who are woken.
    #[track_caller]
    fn run(schedule: &mut Schedule, outcome: Result<(), Failure>, now: Instant) -> usize {
        let started = schedule.start();
        assert_eq!(started.len(), 1);
        schedule.end(&started[0].key, &started[0].route, outcome, now).len()
    }

    fn failed() -> Result<(), Failure> {
        Err(Failure::new(reason::FETCH_FAILED, "it is down"))
    }

    #[test]
    fn an_input_is_fetched_once_and_all_who_asked_are_woken() {
        let (mut schedule, now) = (Schedule::default(), Instant::now());
        for name in ["a", "b", "a", "c"] {
            assert_eq!(ask(&mut schedule, &waiter(name), now), reason::FETCH_PENDING);
        }
        assert_eq!(run(&mut schedule, Ok(()), now), 3);
    }

    #[test]
    fn a_failure_is_the_answer_for_ever_longer_and_during_the_next_attempt() {
        let (mut schedule, mut now, waiter) = (Schedule::default(), Instant::now(), waiter("a"));
        ask(&mut schedule, &waiter, now);
        for pause in [5, 10, 20, 40, 80, 120, 120].map(Duration::from_secs) {
            run(&mut schedule, failed(), now);
            now += pause;
            assert_eq!(ask(&mut schedule, &waiter, now - Duration::from_millis(1)), reason::FETCH_FAILED);
            assert!(schedule.start().is_empty());
            assert_eq!(ask(&mut schedule, &waiter, now), reason::FETCH_FAILED);
        }
        run(&mut schedule, failed(), now);
        assert_eq!(ask(&mut schedule, &waiter, now + FORGET_AFTER), reason::FETCH_PENDING);
    }

    #[test]
    fn each_refresh_gets_one_attempt_at_once() {
        let (mut schedule, now) = (Schedule::default(), Instant::now());
        for request in [None, Some("first"), Some("second")] {
            let waiter = Waiter { request: request.map(str::to_owned), ..waiter("a") };
            assert_eq!(ask(&mut schedule, &waiter, now), reason::FETCH_PENDING);
            run(&mut schedule, failed(), now);
            assert_eq!(ask(&mut schedule, &waiter, now), reason::FETCH_FAILED);
        }
    }

    #[test]
    fn a_download_that_never_fills_the_cache_does_not_spin() {
        let (mut schedule, now, waiter) = (Schedule::default(), Instant::now(), waiter("a"));
        for _ in 0..2 {
            assert_eq!(ask(&mut schedule, &waiter, now), reason::FETCH_PENDING);
            run(&mut schedule, Ok(()), now);
        }
        assert_eq!((&*ask(&mut schedule, &waiter, now), schedule.start().len()), ("", 0));
    }

    #[test]
    fn a_silent_host_or_a_greedy_tenant_leaves_turns_for_the_others() {
        let mut schedule = Schedule::default();
        let mut started = |route: &dyn Fn(usize) -> (String, String)| {
            for input in 0..100 {
                let (namespace, host) = route(input);
                let _ = schedule.ask(download(&namespace, &host, input), &waiter("a"), Instant::now());
            }
            schedule.start().len()
        };
        assert_eq!(started(&|_| ("one".into(), "shared".into())), MOST_PER_HOST_AND_NAMESPACE);
        assert_eq!(started(&|_| ("two".into(), "shared".into())), MOST_PER_HOST_AND_NAMESPACE);
        assert_eq!(started(&|index| (index.to_string(), "silent".into())), MOST_PER_HOST);
        assert_eq!(started(&|index| ("greedy".into(), index.to_string())), MOST_PER_NAMESPACE);
        assert_eq!(started(&|_| ("one".into(), "good".into())), MOST_PER_HOST_AND_NAMESPACE);
        started(&|index| (index.to_string(), index.to_string()));
        assert_eq!(schedule.running.len(), MOST_IN_ALL);
    }
}
