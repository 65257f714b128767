//! Prometheus metrics.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use ksync_rollout::Name;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::context::Context;
use crate::delivery::Summary;
use crate::runtime::counters::{self, Labels, word};
use crate::runtime::supervisor::Supervisor;

/// Reasons can be made from any kind's name, so the rarer ones are counted together.
const MOST_REASONS: usize = 50;

/// In the OpenMetrics text format. A controller that stands by has no context.
pub(super) fn scrape(supervisor: &Supervisor, context: Option<&Context>, names_applications: bool) -> String {
    let mut registry = Registry::with_prefix("ksync");
    counters::register(&mut registry);
    let unconfirmed = supervisor.unconfirmed_for(Instant::now()).into_iter();
    let unconfirmed = unconfirmed.map(|(kind, age)| (vec![("kind", word(&kind))], age.as_secs()));
    registry.register("watch_unconfirmed_seconds", "Time since a watch was last confirmed live", gauges(unconfirmed));
    if let Some(context) = context {
        add_work(&mut registry, context);
        add_applications(&mut registry, context);
        add_delivery(&mut registry, context, names_applications);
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

/// Without names, the series of all Applications add up to one.
fn add_delivery(registry: &mut Registry, context: &Context, names_applications: bool) {
    type Count = fn(&Summary) -> f64;
    const TOTALS: [(&str, &str, Count); 6] = [
        ("deployments", "Rollouts that change something, rollbacks aside", |one| one.deployments as f64),
        ("deployment_failures", "Those that failed, then or later, or were rolled back", |one| one.failures as f64),
        ("deliveries", "Those that ended Healthy", |one| one.lead_time.count as f64),
        ("delivery_seconds", "Their time from the commit until Healthy", |one| one.lead_time.time.as_secs_f64()),
        ("recoveries", "Returns from Degraded to Healthy", |one| one.recovery.count as f64),
        ("recovery_seconds", "Their time from Degraded until Healthy", |one| one.recovery.time.as_secs_f64()),
    ];
    let summaries = context.summaries.lock();
    let labels = |name: &Name| -> Labels {
        let both = [("namespace", name.namespace.clone()), ("name", name.name.clone())];
        both.into_iter().filter(|_| names_applications).collect()
    };
    for (metric, help, count) in TOTALS {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        summaries.iter().for_each(|(name, summary)| _ = family.get_or_create(&labels(name)).inc_by(count(summary)));
        registry.register(metric, help, family);
    }
    if names_applications {
        let states = summaries.iter().map(|(name, Summary { sync, health, is_stalled, is_frozen, cause, .. })| {
            let state = [
                ("sync", sync.to_string()),
                ("health", health.to_string()),
                ("stalled", is_stalled.to_string()),
                ("frozen", is_frozen.to_string()),
                ("reason", cause.clone().unwrap_or_default()),
            ];
            (labels(name).into_iter().chain(state).collect(), 1)
        });
        registry.register("application_state", "The state of each Application", gauges(states));
    }
}

/// Values with the same labels add up.
fn gauges(values: impl IntoIterator<Item = (Labels, u64)>) -> Family<Labels, Gauge> {
    let family = Family::<Labels, Gauge>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).inc_by(value.try_into().unwrap_or(i64::MAX));
    }
    family
}
