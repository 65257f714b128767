//! A handful of objects that answer the engine's queries.

use jiff::Timestamp;
use ksync_diagnosis::{Answer, Depth, Filter, Proposal, Report, Snapshot, Subject, diagnose};
use ksync_manifest::Object;
use serde_json::{Value, json};

/// Seconds from an arbitrary start.
pub(crate) fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub(crate) fn subject(objects: &[Value]) -> Subject {
    Subject { objects: objects.iter().cloned().map(Object::new).collect(), ..Subject::default() }
}

/// The report at that second, and the number of reads that it took.
pub(crate) fn judge(subject: &Subject, world: &[Value], now: i64) -> (Report, usize) {
    let (report, (), reads) = settle(world, now, |snapshot| (diagnose(subject, snapshot, Depth::Watching), ()));
    (report, reads)
}

/// The same as `ksync diagnose` gives it, with warnings.
pub(crate) fn search(subject: &Subject, world: &[Value], now: i64) -> Report {
    settle(world, now, |snapshot| (diagnose(subject, snapshot, Depth::Searching), ())).0
}

/// The report on a plan, its warnings, and the number of reads that it took.
pub(crate) fn predict(proposal: &Proposal, world: &[Value]) -> (Report, Vec<String>, usize) {
    let (report, warnings, reads) = settle(world, 0, |snapshot| ksync_diagnosis::predict(proposal, snapshot));
    (report, warnings.into_iter().map(|(_, warning)| warning).collect(), reads)
}

fn settle<T>(world: &[Value], now: i64, look: impl Fn(&Snapshot) -> (Report, T)) -> (Report, T, usize) {
    let world: Vec<Object> = world.iter().cloned().map(Object::new).collect();
    let (mut snapshot, mut reads) = (Snapshot::new(time(now)), 0);
    loop {
        let (report, more) = look(&snapshot);
        if report.wanted.is_empty() {
            return (report, more, reads);
        }
        for query in report.wanted {
            let is_named = |object: &&Object| !matches!(&query.filter, Filter::Name(name) if name != object.name());
            let is_there =
                |object: &&Object| query.namespace.is_empty() || ["", &query.namespace].contains(&object.namespace());
            let of_kind = world.iter().filter(|object| object.group_kind() == query.kind);
            let found = of_kind.filter(is_named).filter(is_there).cloned().collect();
            snapshot.record(query, Answer::Found(found));
            reads += 1;
        }
    }
}

pub(crate) fn reasons(report: &Report) -> Vec<&str> {
    report.causes.iter().map(|cause| &*cause.reason).collect()
}

pub(crate) fn object(
    api_version: &str,
    kind: &str,
    name: &str,
    owner: Option<&str>,
    spec: Value,
    status: Value,
) -> Value {
    let owners: Vec<Value> = owner.iter().map(|uid| json!({"uid": uid, "controller": true})).collect();
    let metadata = json!({
        "name": name, "namespace": "shop", "uid": name, "generation": 1, "creationTimestamp": time(0),
        "labels": {"app": "web"}, "ownerReferences": owners,
    });
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

pub(crate) fn pod_spec() -> Value {
    let container =
        json!({"name": "app", "envFrom": [{"secretRef": {"name": "db"}}], "resources": {"requests": {"cpu": "9"}}});
    json!({"restartPolicy": "Always", "containers": [container]})
}

pub(crate) fn deployment(replicas: usize, available: usize) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod_spec()});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    let status = json!({"observedGeneration": 1, "replicas": replicas, "updatedReplicas": replicas, "availableReplicas": available});
    object("apps/v1", "Deployment", "web", None, spec, status)
}

pub(crate) fn replica_set() -> Value {
    object("apps/v1", "ReplicaSet", "web-1", Some("web"), deployment(1, 0)["spec"].take(), json!({}))
}

pub(crate) fn service() -> Value {
    object("v1", "Service", "front", None, json!({"selector": {"app": "web"}, "ports": [{"port": 80}]}), json!({}))
}

/// A Pod on a node, whose one container has this status.
pub(crate) fn pod(name: &str, mut container: Value) -> Value {
    container["name"] = json!("app");
    let ready = json!({"type": "Ready", "status": if container["ready"] == true { "True" } else { "False" }});
    let status = json!({"phase": "Running", "conditions": [ready], "containerStatuses": [container]});
    let mut pod = object("v1", "Pod", name, Some("web-1"), pod_spec(), status);
    pod["spec"]["nodeName"] = json!("node");
    pod
}

pub(crate) fn pending(name: &str, nodes: usize) -> Value {
    let message = format!("0/{nodes} nodes are available: {nodes} Insufficient cpu. preemption: not helpful.");
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    object("v1", "Pod", name, Some("web-1"), pod_spec(), json!({"phase": "Pending", "conditions": [condition]}))
}

pub(crate) fn ended(code: i64, from: i64, to: i64) -> Value {
    json!({"terminated": {"exitCode": code, "reason": "Error", "startedAt": time(from), "finishedAt": time(to)}})
}

pub(crate) fn crashing(name: &str) -> Value {
    pod(
        name,
        json!({"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended(1, 0, 2)}),
    )
}

pub(crate) fn unconfigured(name: &str) -> Value {
    pod(
        name,
        json!({"state": {"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"db\" not found"}}}),
    )
}
