//! How fast a fault is named, while the other Applications catch up with the commit that caused it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Bench;
use super::figures::{median, percentile, time};
use super::objects::deployment;
use super::stage::Stage;
use super::workload::{app_name, write_object};

const SAMPLES: usize = 20;

struct Fault {
    spoil: fn(&mut Value),
    /// Where in a Pod's status it shows, and as what.
    evidence: (&'static str, &'static str),
    reason: &'static str,
}

const FAULTS: [Fault; 2] = [
    Fault {
        spoil: |pod| pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "absent"}}]),
        evidence: ("containerStatuses/0/state/waiting/reason", "CreateContainerConfigError"),
        reason: "MissingSecret",
    },
    Fault {
        spoil: |pod| pod["nodeSelector"] = json!({"pool": "absent"}),
        evidence: ("conditions/0/reason", "Unschedulable"),
        reason: "Unschedulable",
    },
];

pub(super) fn run(bench: &mut Bench, stage: &mut Stage) -> Result<()> {
    let mut times = Vec::new();
    for (sample, fault) in (0..SAMPLES).zip(FAULTS.iter().cycle()) {
        let app = sample * stage.workload.apps / SAMPLES;
        let (name, folder) = (app_name(app), stage.workload.folder(app));
        let mut broken = deployment(&name, 1, "v0", "standard");
        (fault.spoil)(&mut broken["spec"]["template"]["spec"]);
        write_object(&stage.git, &folder, &broken)?;
        stage.git.commit("Break one");
        stage.announce_push()?;
        times.push(time_to_diagnose(stage, app, fault)?);
        write_object(&stage.git, &folder, &deployment(&name, 0, "v0", "standard"))?;
    }
    stage.git.commit("Fix the last");
    stage.announce_push()?;
    stage.settle()?;
    let (usual, slow) = (median(&times), percentile(&times, 95));
    let measured = format!("median {}, 95% within {}", time(usual), time(slow));
    bench.table.figure("Evidence to `status.diagnosis`", measured, "95% within 2 s", slow <= Duration::from_secs(2));
    Ok(())
}

/// From the write of the Pod status that shows the fault until a reader finds the cause in the Application's.
fn time_to_diagnose(stage: &mut Stage, app: usize, fault: &Fault) -> Result<Duration> {
    let (namespace, name) = (stage.namespace_of(app), app_name(app));
    let pods = format!("/api/v1/namespaces/{namespace}/pods?labelSelector=app%3D{name}");
    let application = format!("/apis/sync.kuvryn.io/v1alpha1/namespaces/{namespace}/applications/{name}");
    let wait = |path: &str, pointer: &str, reason: &str| {
        let started = Instant::now();
        while stage.cluster.request("GET", path, None).body.pointer(pointer) != Some(&json!(reason)) {
            ensure!(started.elapsed() < Duration::from_secs(300), "{path} does not come to show {reason}");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Timestamp::now())
    };
    let shown = wait(&pods, &format!("/items/0/status/{}", fault.evidence.0), fault.evidence.1)?;
    let named = wait(&application, "/status/diagnosis/0/reason", fault.reason)?;
    let mut writes = stage.all_requests();
    writes.retain(|request| request.is_write() && request.resource == "pods" && request.subresource == "status");
    writes.retain(|write| write.name.starts_with(&name));
    // A write is logged a moment after it can be read.
    let write = writes.iter().rfind(|write| write.at <= shown).map_or(shown, |write| write.at);
    named.duration_since(write).try_into().context("the clock went back")
}
