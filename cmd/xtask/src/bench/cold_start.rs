//! From the controller's start until every Application is Healthy.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use ksync_testkit::{AuditEvent, Cluster};

use super::budget::{self, Spending};
use super::figures::{against, time};
use super::stage::{HEALTHY, POLLS, RENDERS, Stage, is_managed_write, is_new_revision, of_controller};
use super::usage::{self, ClusterTimes};
use super::workload::{Format, Workload};
use super::{Bench, baselines};

pub(super) const MOST_MEMORY: u64 = 100;

#[derive(Default)]
pub(super) struct ColdStart {
    pub(super) took: Duration,
    /// In MiB.
    pub(super) memory: u64,
    renderers_memory: u64,
    processor_times: String,
}

impl ColdStart {
    pub(super) fn of(stage: &Stage) -> Result<Self> {
        let (before, process, mut renderers_memory) = (ClusterTimes::of(stage.cluster), stage.controller.id(), 0);
        stage.wait_for_metric(HEALTHY, stage.workload.apps, || {
            renderers_memory = renderers_memory.max(usage::peak_memory_of_children(process));
        })?;
        let (took, (own, renderers)) = (stage.started.elapsed(), usage::processor_time(process));
        let cluster = before.describe_since(stage.cluster);
        let processor_times = format!("ksync {}, renderers {}, {cluster}", time(own), time(renderers));
        eprintln!("All are Healthy after {}; processor time: {processor_times}", time(took));
        stage.settle()?;
        Ok(Self { took, memory: usage::peak_memory(process), renderers_memory, processor_times })
    }

    /// The run of the median time, with the most memory of any.
    fn typical(mut runs: Vec<Self>) -> Self {
        let most = |of: fn(&Self) -> u64| runs.iter().map(of).max().unwrap_or_default();
        let (memory, renderers_memory) = (most(|run| run.memory), most(|run| run.renderers_memory));
        runs.sort_by_key(|run| run.took);
        let middle = runs.len().saturating_sub(1) / 2;
        Self { memory, renderers_memory, ..runs.into_iter().nth(middle).unwrap_or_default() }
    }
}

impl Bench<'_> {
    /// Goes on with the last run's stage. Without `baselines`, the cold start is only the way there.
    pub(super) fn after_cold_start(
        &mut self,
        workload: &Workload,
        baselines: Option<&mut baselines::Known>,
        go_on: impl FnOnce(&mut Bench, &mut Stage) -> Result<()>,
    ) -> Result<()> {
        let is_reported = baselines.is_some();
        let baselines = baselines.filter(|_| !self.args.counts).map(|known| known.get(self)).transpose()?;
        let mut starts = Vec::new();
        for _ in (1..self.args.runs).filter(|_| baselines.is_some()) {
            starts.push(ColdStart::of(&Stage::start(self, &Cluster::start()?, workload)?)?);
        }
        let cluster = Cluster::start()?;
        let mut stage = Stage::start(self, &cluster, workload)?;
        starts.push(ColdStart::of(&stage)?);
        let typical = ColdStart::typical(starts);
        let name = match workload.format {
            Format::Yaml => "Cold start, YAML".to_owned(),
            other => format!("Cold start, {other:?}"),
        };
        if let Some(baselines) = baselines {
            let (took, floor) = (typical.took, baselines.applies + baselines::renders(workload, &stage.git)?);
            let measured = format!(
                "{}, {:.2}× kubectl",
                against(took, "the floor", floor),
                took.div_duration_f64(baselines.kubectl)
            );
            let is_met = took <= 2 * floor && took < baselines.kubectl;
            self.table.figure(&name, measured, "at most 2× the floor, and faster than kubectl", is_met);
        }
        if is_reported {
            self.report_costs(&name, &typical, &mut stage)?;
        }
        go_on(self, &mut stage)
    }

    /// The most memory that the controller has used since it started.
    pub(super) fn report_peak_memory(&mut self, when: &str, stage: &Stage) {
        let memory = usage::peak_memory(stage.controller.id());
        self.table.figure(&format!("Peak memory {when}"), format!("{memory} MiB"), "100 MiB", memory <= MOST_MEMORY);
    }

    fn report_costs(&mut self, name: &str, start: &ColdStart, stage: &mut Stage) -> Result<()> {
        let (all, apps) = (stage.all_requests(), stage.workload.apps);
        let (spending, requests) = (Spending::of(&all), of_controller(all));
        eprintln!("{name}, requests: {}", by_kind(&requests));
        self.table.figure(&format!("{name}: processor time"), start.processor_times.clone(), "", true);
        let memory = format!("{} MiB; the renderers together {} MiB", start.memory, start.renderers_memory);
        self.table.figure(&format!("{name}: peak memory"), memory, "100 MiB", start.memory <= MOST_MEMORY);
        let count = |fits: fn(&AuditEvent) -> bool| requests.iter().filter(|request| fits(request)).count();
        self.table.count(&format!("{name}: renders"), stage.metric(RENDERS)?, apps);
        self.table.count(&format!("{name}: managed writes"), count(is_managed_write), 4 * apps);
        self.table.count(&format!("{name}: new Revisions"), count(is_new_revision), apps);
        spending.check(&mut self.table, name, budget::first_deployment(4), |_| true);
        spending.check_repository(&mut self.table, name, stage.metric(POLLS)?);
        Ok(())
    }
}

pub(super) fn by_kind(requests: &[AuditEvent]) -> String {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for request in requests {
        let verb = if request.dry_run { "dry-run" } else { &request.verb };
        let target = format!("{}/{}", request.resource, request.subresource);
        *counts.entry(format!("{verb} {}", target.trim_matches('/'))).or_default() += 1;
    }
    counts.iter().map(|(what, count)| format!("{count} {}", what.trim())).collect::<Vec<_>>().join(", ")
}
