//! The same work for ksync and for Flux: a cold start, a change that all Applications share, and a change of one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ksync_testkit::{AuditEvent, Cluster};

use super::budget::{self, Spending};
use super::figures::{against, median, time};
use super::flux::Flux;
use super::site::{Site, is_managed_write, of_controller};
use super::stage::{PATIENCE, Stage};
use super::workload::{Format, Workload};
use super::{Bench, cold_start, rest};

const SAMPLES: usize = 3;

/// ksync or Flux, running on a site.
pub(super) trait Engine<'a> {
    fn site(&self) -> &Site<'a>;
    /// Does what a git host's push webhook would cause.
    fn announce_push(&self) -> Result<()>;
    /// Sets the Helm value `tier` of one Application, in its resource.
    fn set_tier(&self, app: usize, tier: &str);
    /// Waits until every Application is Healthy at the last commit.
    fn wait_until_idle(&self) -> Result<()>;
    /// In MiB, of all its processes.
    fn peak_memory(&self) -> u64;
    /// Called often while the engine works.
    fn sample_memory(&self) {}
}

/// How long some work has taken, and all users' requests during it.
#[derive(Clone, Default)]
pub(super) struct Lap {
    pub(super) took: Duration,
    pub(super) requests: Vec<AuditEvent>,
}

impl Lap {
    fn describe(&self) -> String {
        format!("{}, {} requests", time(self.took), of_controller(self.requests.clone()).len())
    }
}

struct Laps {
    /// The cold start, the shared change, and one change.
    each: [Lap; 3],
    memory: u64,
}

pub(super) fn run(bench: &mut Bench, name: &str, workload: &Workload) -> Result<()> {
    let ours = {
        let cluster = Cluster::start()?;
        let mut stage = Stage::start(bench, &cluster, workload)?;
        let start = cold_start::ColdStart::of(&stage)?;
        let requests = bench.report_costs(&format!("{name}, cold start"), &start, &stage)?;
        let laps = changes(&stage, Lap { took: start.took, requests }, bench.args.counts)?;
        let trims = usize::from(workload.history > 0);
        let (shared, one) = (Spending::of(&laps.each[1].requests), Spending::of(&laps.each[2].requests));
        shared.check(&mut bench.table, &format!("{name}, shared change"), budget::commit(1) + trims, |_| true);
        if workload.format == Format::Kustomize {
            one.check(&mut bench.table, &format!("{name}, one change"), budget::commit(1) + trims, |_| true);
        }
        rest::restart_once(bench, name, &mut stage)?;
        laps
    };
    let mut theirs = Vec::new();
    for &concurrent in bench.args.flux_concurrent.iter().filter(|_| bench.args.flux.is_some()) {
        let cluster = Cluster::start()?;
        let flux = Flux::start(bench, &cluster, workload, concurrent).context("with Flux")?;
        flux.wait_until_idle()?;
        let start = Lap { took: flux.started.elapsed(), requests: flux.site().all_requests() };
        let laps = changes(&flux, start, false).context("with Flux")?;
        let each = laps.each.iter().map(Lap::describe).collect::<Vec<_>>().join("; ");
        bench.table.figure(
            &format!("{name}, Flux with --concurrent={concurrent}"),
            format!("{each}; {} MiB", laps.memory),
            "",
            true,
        );
        theirs.push(laps);
    }
    report(bench, name, &ours, &theirs);
    Ok(())
}

/// Each of Flux's figures is its best at any concurrency.
fn report(bench: &mut Bench, name: &str, ours: &Laps, theirs: &[Laps]) {
    let targets =
        [("cold start", 2, "at most 0.5×"), ("shared change", 3, "at most 0.33×"), ("one change", 1, "at most 1×")];
    for (index, (what, factor, target)) in targets.into_iter().enumerate() {
        let (what, lap) = (format!("{name}, {what}"), &ours.each[index]);
        match theirs.iter().map(|laps| laps.each[index].took).min() {
            Some(best) => bench.table.figure(&what, against(lap.took, "Flux", best), target, lap.took * factor <= best),
            None => bench.table.figure(&what, lap.describe(), "", true),
        }
        eprintln!("{what}, requests: {}", cold_start::by_kind(&of_controller(lap.requests.clone())));
    }
    let (what, memory) = (format!("{name}, peak memory"), ours.memory);
    match theirs.iter().map(|laps| laps.memory).min() {
        Some(best) => {
            let measured = format!("{memory} MiB, {:.2}× Flux ({best} MiB)", memory as f64 / best as f64);
            bench.table.figure(&what, measured, "at most 0.5×", 2 * memory <= best);
        }
        None => bench.table.figure(&what, format!("{memory} MiB"), "", true),
    }
}

fn changes<'a>(engine: &impl Engine<'a>, start: Lap, is_brief: bool) -> Result<Laps> {
    let Site { workload, git, .. } = engine.site();
    let mut shared = Lap::default();
    for version in 1..=workload.history + 1 {
        workload.write_shared(git, version)?;
        git.commit("Change what all share");
        shared = until_written(engine, workload.apps, || engine.announce_push())?;
    }
    let mut samples = Vec::new();
    // From both ends and the middle of the queue.
    for app in (0..if is_brief { 1 } else { SAMPLES }).map(|sample| sample * (workload.apps - 1) / (SAMPLES - 1)) {
        samples.push(if workload.format == Format::Helm {
            until_written(engine, 1, || {
                engine.set_tier(app, "premium");
                Ok(())
            })?
        } else {
            workload.write_patch(git, app, "premium")?;
            git.commit("Change one overlay");
            until_written(engine, 1, || engine.announce_push())?
        });
    }
    let took = median(&samples.iter().map(|lap| lap.took).collect::<Vec<_>>());
    let one = samples.into_iter().find(|lap| lap.took == took).unwrap_or_default();
    Ok(Laps { each: [start, shared, one], memory: engine.peak_memory() })
}

/// Times from `act` until the engine has written that many Deployments. The requests are those until it is idle.
fn until_written<'a>(engine: &impl Engine<'a>, count: usize, act: impl FnOnce() -> Result<()>) -> Result<Lap> {
    let is_awaited = |request: &&AuditEvent| is_managed_write(request) && request.resource == "deployments";
    engine.site().all_requests();
    let (began, started, mut requests) = (Timestamp::now(), Instant::now(), Vec::new());
    act()?;
    let last = loop {
        requests.extend(engine.site().all_requests());
        if let Some(last) = requests.iter().filter(is_awaited).nth(count - 1) {
            break last.at;
        }
        ensure!(started.elapsed() < PATIENCE, "{count} Deployments were not written within {PATIENCE:?}");
        engine.sample_memory();
        std::thread::sleep(Duration::from_millis(200));
    };
    engine.wait_until_idle()?;
    requests.extend(engine.site().all_requests());
    Ok(Lap { took: last.duration_since(began).unsigned_abs(), requests })
}
