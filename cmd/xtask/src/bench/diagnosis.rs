//! The diagnosis engine alone, on a snapshot of a real Deployment whose Pods fit no node, among many NetworkPolicies.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ksync_diagnosis::{Answer, Depth, Filter, Query, Snapshot, Subject, diagnose};
use ksync_manifest::Object;
use ksync_testkit::{Cluster, wait_until};
use serde_json::json;

use super::Bench;
use super::figures::{median, time};
use super::objects::deployment;

pub(super) fn run(bench: &mut Bench) -> Result<()> {
    let (cluster, pods) = (Cluster::start()?, 2 * bench.apps());
    let namespace = cluster.namespace("pending");
    let mut pending = deployment("default", pods.try_into()?, "v0", "standard");
    pending["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([]);
    pending["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": "absent"});
    pending["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "DB_ADDR", "value": "db:5432"}]);
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"selector": {"app": "db"}, "ports": [{"port": 5432}]}});
    let policy = |index| {
        let peers = json!([{"podSelector": {"matchLabels": {"app": format!("caller-{index}")}}}]);
        let spec = json!({"podSelector": {}, "ingress": [{"from": peers}], "egress": [{"to": peers}]});
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": format!("policy-{index}")}, "spec": spec})
    };
    let policies = pods / 10;
    let items: Vec<_> = (0..policies).map(policy).chain([service, pending]).collect();
    namespace.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    wait_until("the scheduler has refused every Pod", Duration::from_secs(600), || {
        std::thread::sleep(Duration::from_secs(2));
        let refused = namespace.list("pods").iter().filter(|pod| pod["status"]["conditions"].is_array()).count();
        if refused == pods { Ok(()) } else { Err(format!("{refused} are refused")) }
    })?;

    let live = namespace.get("deployment/default").context("the Deployment is gone")?;
    let subject = Subject { objects: vec![Object::new(live)], ..Subject::default() };
    let (mut snapshot, mut times) = (Snapshot::new(jiff::Timestamp::now()), Vec::new());
    let (mut pods_read, began) = (0, Instant::now());
    while times.len() < 9 {
        ensure!(began.elapsed() < Duration::from_secs(600), "the diagnosis keeps asking for more");
        let started = Instant::now();
        let report = diagnose(&subject, &snapshot, Depth::Searching);
        if report.wanted.is_empty() {
            times.push(started.elapsed());
            ensure!(report.explained, "the diagnosis has found no cause");
            ensure!(report.warnings.len() >= policies, "the diagnosis has not judged every policy");
        }
        for query in report.wanted {
            let answer = read(&cluster, &query);
            if let (Answer::Found(found), "Pod") = (&answer, &*query.kind.kind) {
                pods_read = pods_read.max(found.len());
            }
            snapshot.record(query, answer);
        }
    }
    ensure!(pods_read == pods, "the snapshot holds {pods_read} Pods, not {pods}");
    let took = median(&times);
    bench.table.figure(
        &format!("Diagnosing {pods} Pending Pods with {policies} policies"),
        time(took),
        "under 200 ms",
        took.as_millis() < 200,
    );
    Ok(())
}

/// An answer may hold more than was asked for.
fn read(cluster: &Cluster, query: &Query) -> Answer {
    let kind = &query.kind;
    if matches!(query.filter, Filter::Log { .. } | Filter::Kinds) {
        return Answer::Found(Vec::new());
    }
    let objects = cluster.list(&query.namespace, &kind.kind.to_lowercase()).into_iter().map(|mut object| {
        object["kind"] = json!(kind.kind);
        object["apiVersion"] = json!(format!("{}/v1", kind.group).trim_start_matches('/'));
        Object::new(object)
    });
    Answer::Found(
        objects.filter(|object| !matches!(&query.filter, Filter::Name(name) if name != object.name())).collect(),
    )
}
