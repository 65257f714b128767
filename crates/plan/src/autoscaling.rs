//! When `spec.replicas` belongs to an autoscaler.

use ksync_manifest::Object;

use crate::ownership::{entries, is_ours};

pub const REPLICAS: &str = "/spec/replicas";

fn owns_replicas(entry: &serde_json::Value) -> bool {
    !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null()
}

/// Whether applying `intent` could change the number of replicas. Dropping the field resets it.
pub fn would_rescale(intent: &Object, live: &Object) -> bool {
    let (wanted, actual) = (&intent["spec"]["replicas"], &live["spec"]["replicas"]);
    let resets = || entries(live).iter().any(|entry| is_ours(entry) && owns_replicas(entry));
    actual.is_number() && wanted != actual && (!wanted.is_null() || resets())
}

/// Whether `autoscaler`, a HorizontalPodAutoscaler or a KEDA ScaledObject, targets `workload`.
pub fn scales(autoscaler: &Object, workload: &Object) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    (autoscaler.is("autoscaling", "HorizontalPodAutoscaler") || autoscaler.is("keda.sh", "ScaledObject"))
        && autoscaler.namespace() == workload.namespace()
        && target["name"] == workload.name()
        && target["kind"].as_str().unwrap_or("Deployment") == workload.kind()
}

/// The evidence that is left to an account that may not list autoscalers.
pub fn was_autoscaled(live: &Object) -> bool {
    let by_autoscaler =
        |entry: &serde_json::Value| entry["manager"] == "kube-controller-manager" && entry["subresource"] == "scale";
    entries(live).iter().any(|entry| by_autoscaler(entry) && owns_replicas(entry))
}
