//! What converged Applications cost.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::baselines::timed;
use super::budget::Spending;
use super::figures::{against, median, time};
use super::objects::config_map;
use super::site::{in_parallel, of_controller};
use super::stage::{HEALTHY, RENDERS, RESYNCS, Stage};
use super::{Bench, cold_start, usage};
use crate::setup;

const STRANGERS_PER_APP: usize = 20;

pub(super) fn idle(bench: &mut Bench, stage: &mut Stage) -> Result<()> {
    stage.requests();
    let (renders, resyncs) = (stage.metric(RENDERS)?, stage.metric(RESYNCS)?);
    let (started, (before, _)) = (Instant::now(), usage::processor_time(stage.controller.id()));
    // Asking for metrics all the while would count as the controller's work.
    std::thread::sleep(Duration::from_secs(2 * bench.args.resync));
    stage.wait_for_metric(RESYNCS, resyncs + 2 * stage.workload.apps, || std::thread::sleep(Duration::from_secs(1)))?;
    let used = usage::processor_time(stage.controller.id()).0 - before;
    let share = 100.0 * used.div_duration_f64(started.elapsed());
    let measured = format!("{share:.2}% of a core: {} in {}", time(used), time(started.elapsed()));
    bench.table.figure("Idle for two resyncs", measured, "under 1%", share < 1.0);
    let all = stage.all_requests();
    let requests = of_controller(all.clone());
    eprintln!("Idle, requests: {}", cold_start::by_kind(&requests));
    bench.table.count("Idle: writes", requests.iter().filter(|request| request.is_write()).count(), 0);
    bench.table.count("Idle: dry runs", requests.iter().filter(|request| request.dry_run).count(), 0);
    bench.table.count("Idle: requests for an Application", Spending::of(&all).reads_beyond_status_changes(), 0);
    bench.table.count("Idle: renders", stage.metric(RENDERS)? - renders, 0);
    Ok(())
}

pub(super) fn restart(bench: &mut Bench, stage: &mut Stage) -> Result<()> {
    let memory = restart_once(bench, "YAML", stage)?;
    if bench.args.counts {
        return Ok(());
    }
    listing(bench, stage)?;

    let strangers = Vec::from_iter(0..STRANGERS_PER_APP * stage.workload.apps);
    let collection = format!("/api/v1/namespaces/{}/configmaps", stage.namespace_of(0));
    in_parallel(&strangers, 16, |number| {
        setup::create(stage.cluster, &collection, &config_map(&format!("stranger-{number}"), "0")).map(drop)
    })?;
    let meanwhile = usage::peak_memory(stage.controller.id());
    let crowded = restart_once(bench, "Beside unmanaged objects", stage)?;
    let what = format!("Peak memory beside {} unmanaged objects", strangers.len());
    let measured = format!("{meanwhile} MiB once they are created, {crowded} MiB after another restart");
    bench.table.figure(&what, measured, "unmoved: within 10%", meanwhile.max(crowded) * 10 <= memory * 11);
    Ok(())
}

/// Restarts with an empty cache, and gives the peak memory afterwards.
pub(super) fn restart_once(bench: &mut Bench, name: &str, stage: &mut Stage) -> Result<u64> {
    stage.requests();
    stage.restart_with_an_empty_cache()?;
    stage.wait_for_metric(RENDERS, stage.workload.apps, || ())?;
    stage.wait_for_metric(HEALTHY, stage.workload.apps, || ())?;
    let (took, name) = (stage.settle()? - stage.started, format!("{name}, restart"));
    let (requests, memory) = (stage.requests(), usage::peak_memory(stage.controller.id()));
    eprintln!("{name}, requests: {}", cold_start::by_kind(&requests));
    bench.table.figure(&name, format!("{}, {} requests, {memory} MiB", time(took), requests.len()), "", true);
    bench.table.count(&format!("{name}: writes"), requests.iter().filter(|request| request.is_write()).count(), 0);
    Spending::of(&requests).check_restart(&mut bench.table, &name, &stage.drifted);
    Ok(memory)
}

fn listing(bench: &mut Bench, stage: &Stage) -> Result<()> {
    let (mut ksync, mut kubectl) = (Vec::new(), Vec::new());
    for _ in 0..9 {
        ksync.push(timed(
            Command::new(&bench.binary).args(["apps", "-A"]).env("KUBECONFIG", stage.cluster.kubeconfig()),
        )?);
        kubectl.push(timed(stage.cluster.kubectl().args(["get", "apps", "-A"]))?);
    }
    let (ksync, kubectl) = (median(&ksync), median(&kubectl));
    bench.table.figure("`ksync apps -A`", against(ksync, "`kubectl get apps -A`", kubectl), "faster", ksync < kubectl);
    Ok(())
}
