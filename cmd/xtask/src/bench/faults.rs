//! What Applications cost while they fail in the same way, or flap.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use ksync_testkit::{AuditEvent, Cluster};
use serde_json::{Value, json};

use super::budget::application_of;
use super::objects::deployment;
use super::stage::Stage;
use super::workload::{Content, Format, Workload, app_name, write_object};
use super::{Bench, cold_start};

const FAILING: usize = 10;
/// By then, the kubelet's own retries have slowed down.
const WARM_UP: Duration = Duration::from_secs(90);
const MINUTES: usize = 2;

const FAULTS: [fn(&mut Value); 5] = [
    |pod| pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "absent"}}]),
    |pod| pod["nodeSelector"] = json!({"pool": "absent"}),
    |pod| pod["containers"][0]["command"] = json!(["sh", "-c", "exit 1"]),
    |pod| pod["containers"][0]["imagePullPolicy"] = json!("Always"),
    |pod| pod["restartPolicy"] = json!("Sometimes"),
];

fn flap(pod: &mut Value) {
    let probe = json!({"exec": {"command": ["sh", "-c", "[ $(( $(date +%s) / 3 % 2 )) = 0 ]"]}, "periodSeconds": 1, "failureThreshold": 1});
    pod["containers"][0]["readinessProbe"] = probe;
}

pub(super) fn run(bench: &mut Bench) -> Result<()> {
    let (cluster, workload) = (Cluster::start()?, Workload::new(Format::Yaml, Content::Service, FAILING + 1));
    let stage = Stage::start(bench, &cluster, &workload)?;
    cold_start::ColdStart::of(&stage)?;
    for app in 0..=FAILING {
        let mut broken = deployment(&app_name(app), 1, "v1", "standard");
        let pod = &mut broken["spec"]["template"]["spec"];
        pod["containers"][0]
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|name, _| name != "livenessProbe"));
        if app == FAILING {
            flap(pod)
        } else {
            FAULTS[app % FAULTS.len()](pod)
        }
        write_object(&stage.git, &workload.folder(app), &broken)?;
        // It would find no metrics here.
        std::fs::remove_file(stage.git.path().join(workload.folder(app)).join("horizontalpodautoscaler.yaml"))?;
    }
    stage.git.commit("Break them all");
    stage.announce_push()?;
    sleep(WARM_UP);
    stage.requests();
    sleep(Duration::from_secs(60 * MINUTES as u64));
    let (flapping, rest): (Vec<_>, Vec<_>) =
        stage.requests().into_iter().partition(|request| application_of(request) == Some(FAILING));
    let (failing, shared): (Vec<_>, Vec<_>) = rest.into_iter().partition(|request| application_of(request).is_some());
    let parts =
        [("A flapping probe", flapping), ("Ten failing Applications", failing), ("Meanwhile, all else", shared)];
    for (what, requests) in parts {
        eprintln!("{what}, requests: {}", cold_start::by_kind(&requests));
        let writes = requests.iter().filter(|request| AuditEvent::is_write(request)).count();
        let measured = format!("{} requests in {MINUTES} minutes, {writes} of them writes", requests.len());
        bench.table.figure(what, measured, "", true);
    }
    Ok(())
}
