//! The same work without a controller.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use ksync_testkit::{Cluster, GitRepo, Namespace};

use super::Bench;
use super::figures::{median, time};
use super::objects::address;
use super::site::{Site, in_parallel};
use super::usage::ClusterTimes;
use super::workload::Workload;

/// The time that a bare client needs to apply the workload's objects, at its best concurrency.
pub(super) fn bare_client(bench: &mut Bench, workload: &Workload) -> Result<Duration> {
    let mut results = Vec::new();
    for &threads in &bench.args.bare_concurrent {
        let mut runs = Vec::new();
        for _ in 0..bench.args.runs {
            // A new cluster each time, since removing a run's objects would slow the next run.
            let cluster = Cluster::start()?;
            let site = Site::new(&cluster, workload)?;
            // When the controller starts, the server is warm from taking its Applications.
            apply(&site, workload.apps / 8, threads, "&dryRun=All")?;
            let before = ClusterTimes::of(&cluster);
            runs.push(apply(&site, workload.apps, threads, "")?);
            eprintln!("A bare client, {threads} at a time: {runs:?}; {}", before.describe_since(&cluster));
        }
        results.push((median(&runs), threads));
    }
    let (took, threads) = results.into_iter().min().context("no concurrency was tried")?;
    bench.table.figure("A bare client", format!("{}, at {threads} requests at a time", time(took)), "", true);
    Ok(took)
}

fn apply(site: &Site, apps: usize, threads: u16, options: &str) -> Result<Duration> {
    let objects = |app| site.workload.objects_of(app).into_iter().map(move |object| (site.namespace_of(app), object));
    let objects: Vec<_> = (0..apps).flat_map(objects).collect();
    let (cluster, started) = (site.cluster, Instant::now());
    in_parallel(&objects, threads.into(), |(namespace, object)| {
        let path = format!("{}?fieldManager=bare&force=true{options}", address(namespace, object));
        cluster.request("PATCH", &path, Some(object)).success().map(drop).map_err(|error| anyhow!("{path}: {error}"))
    })?;
    Ok(started.elapsed())
}

pub(super) fn kubectl_apply(namespace: &Namespace, git: &GitRepo, folder: &str) -> Result<Duration> {
    timed(namespace.kubectl().args(["apply", "--server-side", "--filename"]).arg(git.path().join(folder)))
}

/// How long a command takes that must succeed.
pub(super) fn timed(command: &mut Command) -> Result<Duration> {
    let started = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(started.elapsed())
}
