//! Prometheus metrics. No label holds an object's name, so their number does not grow with the Applications.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Instant;

use ksync_api::{ApplicationStatus, Condition, HealthState, SyncState};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::context::Context;
use crate::queue::Trigger;
use crate::supervisor::Supervisor;

/// Reasons can be made from any kind's name, so the rarer ones are counted together.
const MOST_REASONS: usize = 50;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
struct Counters {
    reconciles: Family<Labels, Counter>,
    watch_events: Family<Labels, Counter>,
    watch_restarts: Family<Labels, Counter>,
    pushes: Family<Labels, Counter>,
    notifications: Family<Labels, Counter>,
}

static COUNTERS: LazyLock<Counters> = LazyLock::new(Counters::default);

pub(crate) fn count_reconcile(kind: &str, trigger: Trigger, is_ok: bool) {
    let (trigger, result) = (format!("{trigger:?}").to_lowercase(), if is_ok { "ok" } else { "error" });
    COUNTERS
        .reconciles
        .get_or_create(&vec![("kind", kind.into()), ("trigger", trigger), ("result", result.into())])
        .inc();
}

pub(crate) fn count_watch_event(kind: &str) {
    COUNTERS.watch_events.get_or_create(&vec![("kind", word(kind))]).inc();
}

pub(crate) fn count_watch_restart(kind: &str) {
    COUNTERS.watch_restarts.get_or_create(&vec![("kind", word(kind))]).inc();
}

pub(crate) fn count_push(result: &str) {
    COUNTERS.pushes.get_or_create(&vec![("result", result.to_owned())]).inc();
}

pub(crate) fn count_notification(result: &str) {
    COUNTERS.notifications.get_or_create(&vec![("result", result.to_owned())]).inc();
}

/// Kinds and reasons come from manifests and from other controllers.
fn word(text: &str) -> String {
    text.chars().filter(|character| character.is_ascii_alphanumeric() || ".-".contains(*character)).take(128).collect()
}

/// What the metrics need of one Application's status.
pub(crate) struct Summary {
    sync: SyncState,
    health: HealthState,
    is_stalled: bool,
    cause: Option<String>,
}

impl From<&ApplicationStatus> for Summary {
    fn from(status: &ApplicationStatus) -> Self {
        Self {
            sync: status.sync.state,
            health: status.health.state,
            is_stalled: Condition::find(&status.conditions, Condition::STALLED).is_some(),
            cause: status.top_cause.as_deref().and_then(|cause| cause.split(':').next()).map(word),
        }
    }
}

/// In the OpenMetrics text format. A controller that stands by has no context.
pub(crate) fn scrape(supervisor: &Supervisor, context: Option<&Context>) -> String {
    let mut registry = Registry::with_prefix("ksync");
    registry.register("reconciles", "Passes over an object", COUNTERS.reconciles.clone());
    registry.register("watch_events", "Changes that watches reported", COUNTERS.watch_events.clone());
    registry.register("watch_restarts", "Watches started again after a failure", COUNTERS.watch_restarts.clone());
    registry.register("webhook_requests", "Requests to the address for push webhooks", COUNTERS.pushes.clone());
    registry.register("notifications", "Messages to sinks", COUNTERS.notifications.clone());
    let unconfirmed = supervisor.unconfirmed_for(Instant::now()).into_iter();
    let unconfirmed = unconfirmed.map(|(kind, age)| (vec![("kind", word(&kind))], age.as_secs()));
    registry.register("watch_unconfirmed_seconds", "Time since a watch was last confirmed live", gauges(unconfirmed));
    if let Some(context) = context {
        add_work(&mut registry, context);
        add_applications(&mut registry, context);
    }
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}

fn add_work(registry: &mut Registry, context: &Context) {
    let totals = |label, values: [(&str, u64); 2]| {
        let family = Family::<Labels, Counter>::default();
        for (value, total) in values {
            family.get_or_create(&vec![(label, value.to_owned())]).inc_by(total);
        }
        family
    };
    let (writes, renders) = (context.cluster.writes(), context.sources.renders());
    let writes = totals("target", [("managed", writes.as_tenants), ("own", writes.as_itself)]);
    registry.register("writes", "Writes to the API server, dry runs and leases aside", writes);
    registry.register(
        "renders",
        "Requests to render",
        totals("cache", [("hit", renders.cached), ("miss", renders.fresh)]),
    );
    let queues = [("Application", &context.applications), ("Repository", &context.repositories)];
    let depths = queues.map(|(kind, queue)| (vec![("kind", kind.to_owned())], queue.depth() as u64));
    registry.register("queue_depth", "Objects that wait for a pass", gauges(depths));
    let running = queues.map(|(kind, queue)| (vec![("kind", kind.to_owned())], queue.running() as u64));
    registry.register("queue_running", "Passes under way", gauges(running));
}

fn add_applications(registry: &mut Registry, context: &Context) {
    let summaries = context.summaries.lock();
    let states = summaries.values().map(|Summary { sync, health, is_stalled, .. }| {
        (vec![("sync", sync.to_string()), ("health", health.to_string()), ("stalled", is_stalled.to_string())], 1)
    });
    registry.register("applications", "Applications by state", gauges(states));
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    summaries
        .values()
        .filter_map(|summary| summary.cause.as_deref())
        .for_each(|cause| *counts.entry(cause).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let causes = counts.into_iter().enumerate().map(|(rank, (reason, count))| {
        (vec![("reason", if rank < MOST_REASONS { reason } else { "Other" }.to_owned())], count)
    });
    registry.register("application_causes", "Applications by the reason of their top cause", gauges(causes));
}

/// Values with the same labels add up.
fn gauges(values: impl IntoIterator<Item = (Labels, u64)>) -> Family<Labels, Gauge> {
    let family = Family::<Labels, Gauge>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).inc_by(value.try_into().unwrap_or(i64::MAX));
    }
    family
}
