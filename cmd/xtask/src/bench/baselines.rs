//! The same work without ksync.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use ksync_testkit::programs::{Program, provide};
use ksync_testkit::{Cluster, GitRepo, Namespace};
use serde_json::Value;

use super::Bench;
use super::figures::{median, time};
use super::stage::in_parallel;
use super::usage::ClusterTimes;
use super::workload::{Format, Workload, address, app_name};

const CONCURRENCIES: [usize; 3] = [4, 16, 64];

/// The objects are the same in every format, so these are measured once.
#[derive(Default)]
pub(super) struct Known(Option<Baselines>);

#[derive(Clone, Copy)]
pub(super) struct Baselines {
    pub(super) applies: Duration,
    pub(super) kubectl: Duration,
}

impl Known {
    pub(super) fn get(&mut self, bench: &mut Bench) -> Result<Baselines> {
        if let Some(known) = self.0 {
            return Ok(known);
        }
        let workload = Workload::services(Format::Yaml, bench.apps());
        let objects = workload.objects();
        let mut best: Option<(Duration, usize, String)> = None;
        for threads in CONCURRENCIES {
            let mut used = String::new();
            let took = on_new_clusters(bench.args.runs, |cluster, namespace| {
                // When the controller starts, the server is warm from taking its Applications.
                apply_with(cluster, namespace, &objects[..workload.apps], threads, "&dryRun=All")?;
                let before = ClusterTimes::of(cluster);
                let took = apply_all(cluster, namespace, &objects, threads);
                used = before.describe_since(cluster);
                took
            })?;
            best = best.into_iter().chain([(took, threads, used)]).min();
        }
        let (applies, threads, used) = best.context("no concurrency was tried")?;
        bench.table.figure(
            "The floor",
            format!("{}, at {threads} requests at a time; {used}", time(applies)),
            "",
            true,
        );

        let git = GitRepo::new();
        workload.write(&git)?;
        // One run is the sum of many samples already.
        let kubectl = on_new_clusters(1, |_, namespace| {
            (0..workload.apps).map(|app| kubectl_apply(namespace, &git, &workload.folder(app))).sum()
        })?;
        bench.table.figure("kubectl, once for each Application", time(kubectl), "", true);
        Ok(*self.0.insert(Baselines { applies, kubectl }))
    }
}

/// A new cluster each time, since removing a run's objects would slow the next run.
fn on_new_clusters(runs: u16, mut measure: impl FnMut(&Cluster, &Namespace) -> Result<Duration>) -> Result<Duration> {
    let run = |_| {
        let cluster = Cluster::start()?;
        measure(&cluster, &cluster.namespace("baseline"))
    };
    Ok(median(&(0..runs).map(run).collect::<Result<Vec<_>>>()?))
}

fn apply_all(cluster: &Cluster, namespace: &Namespace, objects: &[Value], threads: usize) -> Result<Duration> {
    apply_with(cluster, namespace, objects, threads, "")
}

fn apply_with(
    cluster: &Cluster,
    namespace: &Namespace,
    objects: &[Value],
    threads: usize,
    options: &str,
) -> Result<Duration> {
    let started = Instant::now();
    in_parallel(objects, threads, |object| {
        let path = format!("{}?fieldManager=floor&force=true{options}", address(namespace.name(), object));
        cluster.request("PATCH", &path, Some(object)).success().map(drop).map_err(|error| anyhow!("{path}: {error}"))
    })?;
    Ok(started.elapsed())
}

/// The best time for updating the objects, which `version` gives anew for each try.
pub(super) fn updates(cluster: &Cluster, version: impl Fn(usize) -> Vec<Value>) -> Result<Duration> {
    let namespace = cluster.namespace("baseline");
    apply_all(cluster, &namespace, &version(0), CONCURRENCIES[0])?;
    let tries = CONCURRENCIES.into_iter().map(|threads| apply_all(cluster, &namespace, &version(threads), threads));
    Ok(tries.collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or_default())
}

/// The time that the bare renderer takes for every Application, with one process for each core.
pub(super) fn renders(workload: &Workload, git: &GitRepo) -> Result<Duration> {
    let program = match workload.format {
        Format::Yaml => return Ok(Duration::ZERO),
        Format::Kustomize => provide(Program::Kustomize)?,
        Format::Helm => provide(Program::Helm)?,
    };
    let started = Instant::now();
    in_parallel(&Vec::from_iter(0..workload.apps), std::thread::available_parallelism()?.get(), |&app| {
        let mut command = Command::new(&program);
        match workload.format {
            Format::Helm => command.args(["template", &app_name(app)]),
            _ => command.arg("build"),
        };
        timed(command.arg(git.path().join(workload.folder(app)))).map(drop)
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
