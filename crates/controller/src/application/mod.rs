//! The driver of an Application's reconcile. It does what [`decide`] says, and decides nothing itself.

mod actions;
mod neighbors;
mod queries;
mod reads;
mod snapshots;
mod sources;
mod target;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use ksync_api::Time;
use ksync_desired::Keys;
use ksync_manifest::ClusterId;
use ksync_rollout::{Action, Clock, Memory, Name, Next, Query, Settings, State, Topic, Until, decide};
use ksync_sync::{CONCURRENT_REQUESTS, outage};
use kube::ResourceExt;
use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

use self::queries::{Answerer, Listings};
use self::reads::Reads;
use crate::context::{Caches, Context};
use crate::runtime::counters;
use crate::runtime::queue::Trigger;
use crate::runtime::turns::LONGEST_TURN;

/// How long a controller that stops goes on storing progress.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// Says when to come again, or `None` if the Application is gone or another controller's.
#[tracing::instrument(name = "application", level = "debug", skip_all, fields(namespace = name.namespace, name = name.name))]
pub(crate) async fn reconcile(
    context: Arc<Context>,
    name: Name,
    trigger: Trigger,
    worker: OwnedSemaphorePermit,
) -> Option<Duration> {
    let remembered = context.memories.lock().remove(&name);
    let (memory, mut caches) =
        remembered.unwrap_or_else(|| (Memory::new(name.clone(), ClusterId::HOME), Caches::default()));
    // One reconcile uses one set of keys.
    let keys = context.keys();
    let (mut state, listings) = (State::new(memory, settings(&context, &keys, &name), now()), Listings::default());
    let (reads, mut turn) = (Reads::new(context.watches.clone(), name.clone()), None);
    let mut worker = (ClusterId::HOME, Some(worker));
    let mut until = loop {
        if *state.cluster() != worker.0 {
            worker = (state.cluster().clone(), change_worker(&context, state.cluster(), worker.1).await);
        }
        if turn.is_none() && caches.is_large.load(Ordering::Relaxed) {
            turn = context.turns.take(&name, Instant::now());
            if turn.is_none() {
                break Until { delay: LONGEST_TURN, topics: HashSet::new(), is_complete: false };
            }
        }
        state.set_clock(now());
        match decide(&state) {
            Next::Need(queries) => answer(&context, &keys, &mut state, &mut caches, (&listings, &reads), queries).await,
            Next::Write(actions) => perform(&context, &keys, &mut state, &caches, actions).await,
            Next::Wait(until) => break until,
        }
        // Many rounds need no I/O, and must not keep the thread from the other tasks.
        tokio::task::consume_budget().await;
    };
    until.topics.extend(reads.topics());
    counters::count_reconcile("Application", trigger, !state.has_outage());
    state.warnings().iter().for_each(|warning| tracing::warn!(application = %name, "{warning}"));
    if let Some((cluster, _)) = state.has_outage().then(|| context.remotes.find(state.cluster())).flatten() {
        context.remote_clusters.wake(&cluster);
    }
    let has_ended = until.is_complete || state.has_outage();
    let (memory, sightings) = state.finish();
    if listings.settle(&context, &name, &sightings) {
        context.applications.wake(&name);
    }
    match memory {
        Some(memory) => {
            context.summaries.lock().entry(name.clone()).or_default().is_reported |= has_ended;
            Some(remember(&context, name, memory, caches, until))
        }
        None => {
            forget(&context, &name);
            None
        }
    }
}

/// Gives a worker back for one of a remote cluster's own.
async fn change_worker(
    context: &Context,
    cluster: &ClusterId,
    held: Option<OwnedSemaphorePermit>,
) -> Option<OwnedSemaphorePermit> {
    let Some((_, remote)) = cluster.is_remote().then(|| context.remotes.find(cluster)).flatten() else { return held };
    drop(held);
    remote.workers.acquire_owned().await.ok()
}

/// Stores the progress that Applications hold back for a moment, so that the next controller need not find it out.
pub(crate) async fn store_progress(context: &Context) {
    let unstored: Vec<_> =
        context.memories.lock().values().filter_map(|(memory, _)| memory.unstored_revision().cloned()).collect();
    let writes = stream::iter(unstored).for_each_concurrent(CONCURRENT_REQUESTS, async |revision| {
        let revisions = context.cluster.typed(&revision.namespace().unwrap_or_default());
        if let Err(error) = revisions.write_status(&revision, &revision.status).await {
            tracing::debug!("cannot store the progress of {}: {error}", revision.name_any());
        }
    });
    let _ = tokio::time::timeout(LAST_WRITES, writes).await;
}

fn now() -> Clock {
    Clock { time: Time::now(), instant: Instant::now() }
}

fn settings(context: &Context, keys: &Keys, name: &Name) -> Settings {
    Settings {
        sinks: context.notifier.sinks_in(&name.namespace),
        namespace: context.options.namespace.clone(),
        heartbeat: context.heartbeat_in_status(),
        default_service_account: context.options.default_service_account.clone(),
        resync_interval: context.options.drift_resync_interval,
        key: keys.hash.clone(),
        health_checks: context.health_checks.lock().digest.clone(),
        seal_key_id: keys.seal_id.clone(),
        connected_since: context.supervisor.connected_since(),
        stale_watches: context.supervisor.stale(),
    }
}

async fn answer(
    context: &Context,
    keys: &Arc<Keys>,
    state: &mut State,
    caches: &mut Caches,
    (listings, reads): (&Listings, &Arc<Reads>),
    queries: Vec<Query>,
) {
    let basis = state.memory().basis();
    if caches.basis != basis {
        *caches = Caches { basis, is_large: std::mem::take(&mut caches.is_large), ..Caches::default() };
    }
    let is_planning = queries.iter().any(|query| matches!(query, Query::Cluster(_)));
    let span = if is_planning { tracing::debug_span!("plan", requests = queries.len()) } else { tracing::Span::none() };
    let answerer = Answerer::new(context, keys, state, caches, listings, reads);
    let mut answers = stream::iter(queries).map(|query| answerer.answer(query)).buffered(CONCURRENT_REQUESTS);
    while let Some(answer) = answers.next().instrument(span.clone()).await {
        let has_failed = answer.is_err();
        state.set_clock(now());
        state.learn(answer.map_err(|error| outage(&error)));
        if has_failed {
            break;
        }
    }
}

async fn perform(context: &Context, keys: &Arc<Keys>, state: &mut State, caches: &Caches, actions: Vec<Action>) {
    for action in actions {
        if let Action::Execute(batch) = &action {
            caches.reads.forget(batch.names());
        }
        let outcome = actions::perform(context, keys, state, &action).await;
        let has_failed = outcome.is_err();
        state.set_clock(now());
        state.record(action, outcome.map_err(|error| outage(&error)));
        for happening in state.take_happenings() {
            context.summaries.lock().entry(state.name().clone()).or_default().note(happening);
        }
        if has_failed {
            break;
        }
    }
}

fn remember(context: &Context, name: Name, mut memory: Memory, caches: Caches, until: Until) -> Duration {
    if let Some(status) = memory.application().and_then(|application| application.status.as_ref()) {
        context.summaries.lock().entry(name.clone()).or_default().update(status);
    }
    if let Some(application) = memory.application() {
        context.notifier.observe(&name, Some(application));
        context.commit_statuses.observe(&context.fetches, &name, application, memory.undone_failure());
    }
    if memory.unstored_revision().is_some() {
        context.applications.put_first_next_time(&name);
    }
    if until.is_complete {
        caches.reads.drop_unused();
        context.watches.replace(&name, until.topics)
    } else {
        context.watches.add(&name, until.topics)
    }
    memory.compact();
    context.memories.lock().insert(name, (memory, caches));
    until.delay
}

fn forget(context: &Context, name: &Name) {
    context.claims.lock().forget(name);
    context.watches.notify(&Topic::Claim(name.clone()));
    context.summaries.lock().remove(name);
    context.notifier.observe(name, None);
    context.commit_statuses.forget(name);
    context.watches.replace(name, HashSet::new());
}
