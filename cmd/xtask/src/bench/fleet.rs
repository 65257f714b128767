//! One controller for several real clusters, one of them distant and one dead.

use std::time::{Duration, Instant};

use anyhow::Result;
use ksync_testkit::Cluster;

use super::figures::time;
use super::stage::{HEALTHY, Remote, Stage};
use super::workload::{Content, Format, Workload};
use super::{Bench, usage};
use crate::setup::{self, REMOTE_USER};

const DELAY: Duration = Duration::from_millis(100);
const TARGET_MIB: f64 = 5.0;

pub(super) fn run(bench: &mut Bench) -> Result<()> {
    let count = usize::from(bench.args.clusters);
    let workload = Workload { namespaces: 1, ..Workload::new(Format::Yaml, Content::Service, bench.apps()) };
    let on_dead = (0..workload.apps).filter(|app| app % count == count - 1).count();
    let alone = memory_with_one_cluster(bench, &Workload { apps: workload.apps - on_dead, ..workload })?;

    let (home, clusters) = (Cluster::start()?, (0..count).map(|_| Cluster::start()).collect::<Result<Vec<_>>>()?);
    let mut remotes: Vec<_> = clusters.iter().map(directly).collect();
    let proxy = clusters[0].delay_proxy(REMOTE_USER, DELAY);
    remotes[0].kubeconfig = proxy.kubeconfig();
    clusters.iter().try_for_each(setup::empower_remote_user)?;
    clusters[count - 1].stop_api_server();
    remotes[count - 1].running = None;

    let stage = Stage::start_with_clusters(bench, &home, &workload, &remotes)?;
    stage.wait_for_metric(HEALTHY, workload.apps - on_dead, || ())?;
    let (took, name) = (stage.started.elapsed(), format!("{count} clusters, one distant and one dead"));
    bench.table.figure(&format!("{name}: cold start of {}", workload.apps), time(took), "", true);
    stage.settle()?;
    let applications = home.list(stage.namespace_of(0), "applications");
    let blamed = applications.iter().filter(|one| one["status"]["diagnosis"][0]["resource"]["kind"] == "RemoteCluster");
    bench.table.count(&format!("{name}: Applications with the dead one as their cause"), blamed.count(), on_dead);

    let memory = usage::peak_memory(stage.controller.id());
    #[expect(clippy::cast_precision_loss, reason = "the numbers are small")]
    let each = (memory as f64 - alone as f64) / (count - 2) as f64;
    let measured = format!("{each:.1} MiB: {memory} MiB against {alone} MiB with one");
    bench.table.figure(
        "Peak memory for each added cluster",
        measured,
        &format!("{TARGET_MIB} MiB"),
        each <= TARGET_MIB,
    );

    let (mut audit, started) = (clusters[1].audit(), Instant::now());
    stage.requests();
    std::thread::sleep(Duration::from_secs(bench.args.resync));
    let there: Vec<_> = audit.read().into_iter().filter(|request| request.user == REMOTE_USER).collect();
    let (at_home, span) = (stage.requests().len().div_ceil(count), time(started.elapsed()));
    eprintln!("Idle, requests to one cluster: {}", super::cold_start::by_kind(&there));
    let measured = format!("{} there and at most {at_home} at home, in {span}", there.len());
    bench.table.figure("Idle requests for each added cluster", measured, "", true);
    bench.table.count("Idle: writes to a cluster", there.iter().filter(|request| request.is_write()).count(), 0);
    Ok(())
}

fn memory_with_one_cluster(bench: &Bench, workload: &Workload) -> Result<u64> {
    let (home, cluster) = (Cluster::start()?, Cluster::start()?);
    setup::empower_remote_user(&cluster)?;
    let stage = Stage::start_with_clusters(bench, &home, workload, &[directly(&cluster)])?;
    stage.wait_for_metric(HEALTHY, workload.apps, || ())?;
    stage.settle()?;
    Ok(usage::peak_memory(stage.controller.id()))
}

fn directly(cluster: &Cluster) -> Remote<'_> {
    Remote { kubeconfig: cluster.kubeconfig_for(REMOTE_USER), running: Some(cluster) }
}
