//! Prometheus metrics. No label holds an object's name, so their number does not grow with the Applications.

use std::collections::BTreeMap;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::context::{Context, Summary};
use crate::runtime::counters::{self, Labels, word};
use crate::runtime::supervisor::Supervisor;

/// Reasons can be made from any kind's name, so the rarer ones are counted together.
const MOST_REASONS: usize = 50;

/// In the OpenMetrics text format. A controller that stands by has no context.
pub(super) fn scrape(supervisor: &Supervisor, context: Option<&Context>) -> String {
    let mut registry = Registry::with_prefix("ksync");
    counters::register(&mut registry);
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
    registry.register("queue_depth", "Objects that wait for a reconcile", gauges(depths));
    let running = queues.map(|(kind, queue)| (vec![("kind", kind.to_owned())], queue.running() as u64));
    registry.register("queue_running", "Reconciles under way", gauges(running));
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
