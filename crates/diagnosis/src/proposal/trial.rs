//! Pods built from the changed templates, for the API server to check in a dry run.

use ksync_manifest::{Object, ObjectId};
use serde_json::{Value, json};

use super::Proposal;
use crate::edges::table::POD;
use crate::edges::{Link, Need, is_kind, links, pod_template};
use crate::json::Json;

/// The Pod as it would be admitted, or the server's refusal.
pub(crate) type Trial = Result<Object, String>;

/// How many Pods the workload keeps running, or starts at once; 1 where the nodes decide that.
pub(crate) fn pod_count(workload: &Object) -> i64 {
    let spec = &workload["spec"];
    if spec["suspend"] == true { 0 } else { spec["replicas"].as_i64().map_or(1, |_| spec["replicas"].int()) }
}

impl Proposal {
    /// Each workload that the plan makes start new Pods, with such a Pod to dry-run.
    pub fn pods_to_try(&self) -> impl Iterator<Item = (ObjectId, Object)> {
        let workloads = self.changed().filter(|workload| !is_kind(workload, POD) && self.starts_pods(workload));
        workloads.map(|workload| (workload.id(), self.pod_of(workload)))
    }

    /// Records the server's answer for a workload's Pod. A refusal must be redacted already.
    pub fn record_trial(&mut self, workload: ObjectId, answer: Result<Object, String>) {
        self.trials.insert(workload, answer);
    }

    pub(crate) fn trial(&self, workload: &Object) -> Option<&Trial> {
        self.trials.get(&workload.id())
    }

    /// The workload's Pod with all that admission adds to it.
    pub(crate) fn admitted_pod(&self, workload: &Object) -> Option<&Object> {
        self.trial(workload)?.as_ref().ok()
    }

    pub(crate) fn starts_pods(&self, workload: &Object) -> bool {
        let (id, template) = (workload.id(), pod_template(workload));
        let differs = |before: &Object| {
            !is_kind(workload, POD) && pod_template(before) != template || pod_count(before) < pod_count(workload)
        };
        template.is_object() && pod_count(workload) > 0 && self.changes(&id) && self.before(&id).is_none_or(differs)
    }

    /// What admission looks up and would not find yet, because the plan creates it. The Pod is tried without these.
    pub(crate) fn left_out_of_trial<'a>(&self, workload: &'a Object) -> Vec<Link<'a>> {
        links(workload).into_iter().filter(|link| link.need == Need::Admission && self.creates(&link.id())).collect()
    }

    fn pod_of(&self, workload: &Object) -> Object {
        let template = pod_template(workload);
        let (api_version, kind) = match workload.kind() {
            "Deployment" => ("apps/v1", "ReplicaSet"),
            "CronJob" => ("batch/v1", "Job"),
            kind => (workload.api_version(), kind),
        };
        // Policies often refuse a Pod that has no controller. Nothing here is random, so that a refusal stays the same.
        let uid = "00000000-0000-0000-0000-000000000000";
        let owner =
            json!({"apiVersion": api_version, "kind": kind, "name": workload.name(), "uid": uid, "controller": true});
        let stem: String = workload.name().chars().take(50).collect();
        let metadata = json!({
            "name": format!("{}-preflight", stem.trim_end_matches(['.', '-'])),
            "namespace": workload.namespace(),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [owner],
        });
        let mut pod =
            Object::new(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}));
        for link in self.left_out_of_trial(workload) {
            pod.remove(&["spec", link.field.rsplit('.').next().unwrap_or_default()]);
            if link.target.kind == "ServiceAccount" {
                pod.remove(&["spec", "serviceAccount"]);
            }
        }
        let pvcs = workload["spec"]["volumeClaimTemplates"].list().iter().map(|pvc| &pvc["metadata"]["name"]);
        let mut volumes: Vec<Value> = pvcs
            .map(|name| {
                let pvc = format!("{}-{}-0", name.text(), workload.name());
                json!({"name": name, "persistentVolumeClaim": {"claimName": pvc}})
            })
            .collect();
        let own = template["spec"]["volumes"].list().iter();
        let own: Vec<Value> = own.filter(|own| volumes.iter().all(|pvc| pvc["name"] != own["name"])).cloned().collect();
        volumes.splice(0..0, own);
        pod.set(&["spec", "volumes"], volumes);
        pod
    }
}
