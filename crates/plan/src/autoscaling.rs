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

/// Whether the autoscaler itself scales to and from zero. Any other is off while its workload is at zero.
pub fn works_at_zero(autoscaler: &Object) -> bool {
    let is_kedas = autoscaler.controller().is_some_and(|owner| owner["kind"] == "ScaledObject");
    autoscaler.kind() == "ScaledObject" || is_kedas || autoscaler["spec"]["minReplicas"] == 0
}

/// Whether git changes `replicas` to zero, or from a zero that the workload is still at.
pub fn crosses_zero(deployed: &Object, intent: &Object, live: &Object) -> bool {
    let [was_zero, is_zero, is_off] = [deployed, intent, live].map(|object| object["spec"]["replicas"] == 0);
    was_zero != is_zero && (is_zero || is_off)
}

/// The evidence that is left to an account that may not list autoscalers.
pub fn was_autoscaled(live: &Object) -> bool {
    let by_autoscaler =
        |entry: &serde_json::Value| entry["manager"] == "kube-controller-manager" && entry["subresource"] == "scale";
    entries(live).iter().any(|entry| by_autoscaler(entry) && owns_replicas(entry))
}
