//! The metrics that count up as things happen.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::queue::Trigger;

pub(crate) type Labels = Vec<(&'static str, String)>;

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
pub(crate) fn word(text: &str) -> String {
    text.chars().filter(|character| character.is_ascii_alphanumeric() || ".-".contains(*character)).take(128).collect()
}

pub(crate) fn register(registry: &mut Registry) {
    registry.register("reconciles", "Reconciles of an object", COUNTERS.reconciles.clone());
    registry.register("watch_events", "Changes that watches reported", COUNTERS.watch_events.clone());
    registry.register("watch_restarts", "Watches started again after a failure", COUNTERS.watch_restarts.clone());
    registry.register("webhook_requests", "Requests to the address for push webhooks", COUNTERS.pushes.clone());
    registry.register("notifications", "Messages to sinks", COUNTERS.notifications.clone());
}
