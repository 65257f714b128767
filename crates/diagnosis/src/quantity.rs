//! Amounts of resources.

pub(crate) use ksync_manifest::quantity::{of, parse};
use serde_json::Value;

use crate::json::Json;

/// What a Pod counts for in `requests` or `limits`, at the least.
pub(crate) fn of_pod(spec: &Value, list: &str, resource: &str) -> i128 {
    // A request that is left out equals the limit.
    let own =
        |holder: &Value| of(&holder["resources"][list][resource]).or(of(&holder["resources"]["limits"][resource]));
    let (sidecars, first): (Vec<_>, Vec<_>) =
        spec["initContainers"].list().iter().partition(|container| container["restartPolicy"] == "Always");
    let running: i128 = spec["containers"].list().iter().chain(sidecars).filter_map(own).sum();
    let whole = of(&spec["resources"][list][resource]);
    whole.unwrap_or_else(|| first.into_iter().filter_map(own).fold(running, i128::max))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_its_containers_and_sidecars_together_or_its_largest_init_container() {
        let asks = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": 1}}});
        let spec = |first| json!({"containers": [asks("1"), asks("500m")], "initContainers": [asks(first), sidecar]});
        assert_eq!(of_pod(&spec("2"), "requests", "cpu"), 2500);
        assert_eq!(of_pod(&spec("3"), "requests", "cpu"), 3000);
    }
}
