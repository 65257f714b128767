//! Stores Kubernetes Events.

use ksync_api::{API_VERSION, Time};
use ksync_cluster::{Cluster, Kind, Mode};
use ksync_manifest::Object;
use ksync_plan::cut;
use ksync_rollout::Event;
use kube::Resource;
use serde_json::json;

/// Logs the Events too. One that cannot be stored is only logged.
pub(crate) async fn publish<K: Resource<DynamicType = ()>>(cluster: &Cluster, about: &K, events: Vec<Event>) {
    let kind = Kind { api_version: "v1".into(), kind: "Event".into(), plural: "events".into(), namespaced: true };
    let metadata = about.meta();
    let (namespace, name) =
        (metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default());
    for Event { is_warning, reason, message } in events {
        let (now, message) = (Time::now(), cut(&message, Event::LONGEST_MESSAGE));
        tracing::info!(kind = &*K::kind(&()), namespace, name, reason, text = message);
        // Names sort as the Events happened, which keeps those of one second in order.
        let suffix = jiff::Timestamp::now().as_nanosecond();
        let prefix = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let event = Object::new(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": format!("{prefix}.{suffix:x}")},
            "involvedObject": {
                "apiVersion": API_VERSION, "kind": K::kind(&()), "namespace": namespace, "name": name, "uid": metadata.uid,
            },
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": "ksync"},
            "reportingComponent": "ksync",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }));
        if let Err(error) = cluster.create(&kind, &event, Mode::Write).await {
            tracing::warn!(namespace, name, "cannot store an Event: {error}");
        }
    }
}
