//! A second real cluster, and RemoteClusters.

use std::sync::{Arc, Mutex, Weak};

use ksync_api::{Condition, RemoteCluster, keys};
use ksync_testkit::Cluster;
use serde_json::{Value, json};

use super::Fixture;

/// One for all tests that run at the same time. It ends with the last of them.
pub(crate) fn second_cluster() -> Arc<Cluster> {
    static RUNNING: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock().unwrap();
    let cluster = running.upgrade().unwrap_or_else(|| Arc::new(Cluster::start().unwrap()));
    *running = Arc::downgrade(&cluster);
    cluster
}

impl Fixture<'_> {
    /// Stores the kubeconfig of the RemoteCluster `name`, and creates that if it does not exist.
    pub(crate) fn remote_cluster(&self, name: &str, kubeconfig: &Value) {
        let metadata = json!({"name": name, "labels": {keys::CLUSTER_CREDENTIALS: "true"}});
        let entries = json!({"kubeconfig": kubeconfig.to_string()});
        self.ns.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries}).to_string(),
        );
        if self.ns.get(&format!("remotecluster/{name}")).is_none() {
            self.create_own("RemoteCluster", "remoteclusters", name, json!({"secretRef": {"name": name}}));
        }
    }

    /// Waits until `Ready` has this reason and this in its message.
    #[track_caller]
    pub(crate) fn wait_cluster(&self, name: &str, reason: &str, text: &str) {
        self.wait_object(&format!("remotecluster/{name}"), &format!("has {reason} with {text:?}"), |object| {
            let status = serde_json::from_value::<RemoteCluster>(object.clone()).unwrap().status.unwrap_or_default();
            Condition::find(&status.conditions, Condition::READY)
                .is_some_and(|ready| ready.reason == reason && ready.message.contains(text))
        });
    }
}
