//! Every scenario in `testdata/diagnosis`.

use std::io::Write;
use std::sync::Mutex;
use std::time::Instant;

use ksync_cluster::ConnectOptions;
use ksync_testkit::Cluster;

use super::scenario::{self, Scenario};
use super::stage::Stage;
use crate::support::*;

/// Most of a scenario's time is spent waiting for the kubelet or for a grace period.
const AT_ONCE: usize = 16;

/// The third parties' kinds, with no schema and no controller: group, version, kind, and whether it has a namespace.
const KINDS: &[(&str, &str, &str, bool)] = &[
    ("bitnami.com", "v1alpha1", "SealedSecret", true),
    ("cert-manager.io", "v1", "Certificate", true),
    ("cert-manager.io", "v1", "Issuer", true),
    ("example.com", "v1", "Database", true),
    ("example.com", "v1", "Queue", true),
    ("external-secrets.io", "v1", "ExternalSecret", true),
    ("external-secrets.io", "v1", "SecretStore", true),
    ("gateway.networking.k8s.io", "v1", "Gateway", true),
    ("gateway.networking.k8s.io", "v1", "GatewayClass", false),
    ("gateway.networking.k8s.io", "v1", "HTTPRoute", true),
    ("gateway.networking.k8s.io", "v1", "ReferenceGrant", true),
    ("storage.example.org", "v1", "Bucket", true),
];

#[test]
fn every_scenario_gives_its_root_cause_and_its_twin_gives_none() {
    let mut scenarios = scenario::all();
    assert!(scenarios.len() >= 2 * 60, "only {} scenarios and twins were found", scenarios.len());
    let wanted = std::env::var("SCENARIO").unwrap_or_default();
    scenarios.retain(|scenario| wanted.split(',').any(|word| scenario.name.contains(word)));

    let cluster = Cluster::start().unwrap();
    KINDS.iter().for_each(|kind| define(&cluster, *kind));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let options = ConnectOptions { kubeconfig: Some(cluster.kubeconfig().to_owned()), ..ConnectOptions::default() };
    let client = runtime.block_on(ksync_cluster::Cluster::connect(&options)).unwrap();
    let stage = Stage { cluster: &cluster, client: &client, runtime: &runtime };

    let changes_the_cluster =
        |scenario: &Scenario| scenario.has_kind(&["Node", "APIService", "CustomResourceDefinition"]);
    let (last, first) = scenarios.into_iter().partition(changes_the_cluster);
    let failures = [play_all(&stage, first), play_all(&stage, last)].concat();
    // This is not captured, so it stands beside the test's name even in a shortened log.
    failures.iter().for_each(|failure| writeln!(std::io::stderr(), "{}", failure.replace('\n', "")).unwrap());
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

fn play_all(stage: &Stage<'_>, mut scenarios: Vec<Scenario>) -> Vec<String> {
    // They are taken from the end: broken ones take longer than their twins, and a CronJob waits for the clock.
    scenarios.sort_by_key(|scenario| (scenario.has_kind(&["CronJob", "StorageClass"]), !scenario.is_repaired));
    let (queue, failures) = (Mutex::new(scenarios), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().pop();
    let work = || {
        while let Some(scenario) = next() {
            let name = format!("{}{}", scenario.name, if scenario.is_repaired { " (repaired)" } else { "" });
            let started = Instant::now();
            // A starved node can call off a container's start. That is a real fault, but not the scenario's.
            let is_spoiled =
                |why: &str| why.contains("failed to start containerd task") && why.contains("context canceled");
            match stage.play(&scenario).or_else(|why| if is_spoiled(&why) { stage.play(&scenario) } else { Err(why) }) {
                Ok(Some(cause)) => println!(
                    "{name}, {:.0?}\n  {}\n  {}\n  {}",
                    started.elapsed(),
                    cause.summary,
                    cause.message,
                    cause.hint
                ),
                Ok(None) => println!("{name}, {:.0?}", started.elapsed()),
                Err(why) => failures.lock().unwrap().push(format!("{name}: {why}")),
            }
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    failures.into_inner().unwrap()
}

pub(super) fn define(cluster: &Cluster, (group, version, kind, namespaced): (&str, &str, &str, bool)) {
    let plural = format!("{}{}", kind.to_lowercase(), if kind.ends_with('s') { "es" } else { "s" });
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let scope = if namespaced { "Namespaced" } else { "Cluster" };
    let definition = json!({
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
    });
    cluster
        .request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", Some(&definition))
        .success()
        .unwrap();
}
