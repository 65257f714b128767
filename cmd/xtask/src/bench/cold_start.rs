//! From the controller's start until every Application is Healthy.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use ksync_testkit::{AuditEvent, Cluster};

use super::budget::{self, Spending};
use super::figures::{against, median, time};
use super::objects::PER_SERVICE;
use super::race::Engine;
use super::site::{is_managed_write, of_controller};
use super::stage::{HEALTHY, POLLS, RENDERS, Stage, is_new_revision};
use super::usage::{self, ClusterTimes};
use super::workload::Workload;
use super::{Bench, Part, baselines};

const MOST_TIMES_THE_BARE_CLIENT: f64 = 2.5;

pub(super) struct ColdStart {
    pub(super) took: Duration,
    /// In MiB.
    pub(super) memory: u64,
    processor_times: String,
}

impl ColdStart {
    pub(super) fn of(stage: &Stage) -> Result<Self> {
        let (before, process) = (ClusterTimes::of(stage.cluster), stage.controller.id());
        stage.wait_for_metric(HEALTHY, stage.workload.apps, || stage.sample_memory())?;
        let (took, (own, renderers)) = (stage.started.elapsed(), usage::processor_time(process));
        let cluster = before.describe_since(stage.cluster);
        let processor_times = format!("ksync {}, renderers {}, {cluster}", time(own), time(renderers));
        eprintln!("All are Healthy after {}; processor time: {processor_times}", time(took));
        stage.settle()?;
        Ok(Self { took, memory: usage::peak_memory(process), processor_times })
    }
}

impl Bench<'_> {
    /// Goes on with the last run's stage.
    pub(super) fn after_cold_start(
        &mut self,
        workload: &Workload,
        go_on: impl FnOnce(&mut Bench, &mut Stage) -> Result<()>,
    ) -> Result<()> {
        let is_compared = self.wants(Part::Yaml) && !self.args.counts;
        let bare = is_compared.then(|| baselines::bare_client(self, workload)).transpose()?;
        let mut times = Vec::new();
        for _ in (1..self.args.runs).filter(|_| is_compared) {
            times.push(ColdStart::of(&Stage::start(self, &Cluster::start()?, workload)?)?.took);
        }
        let cluster = Cluster::start()?;
        let mut stage = Stage::start(self, &cluster, workload)?;
        let (start, name) = (ColdStart::of(&stage)?, "YAML, cold start");
        times.push(start.took);
        if let Some(bare) = bare {
            let (took, target) = (median(&times), format!("at most {MOST_TIMES_THE_BARE_CLIENT}×"));
            let is_met = took <= bare.mul_f64(MOST_TIMES_THE_BARE_CLIENT);
            self.table.figure(name, against(took, "the bare client", bare), &target, is_met);
        }
        let requests = self.report_costs(name, &start, &stage)?;
        eprintln!("{name}, requests: {}", by_kind(&of_controller(requests)));
        go_on(self, &mut stage)
    }

    /// Gives the requests of all users.
    pub(super) fn report_costs(&mut self, name: &str, start: &ColdStart, stage: &Stage) -> Result<Vec<AuditEvent>> {
        let (all, apps) = (stage.all_requests(), stage.workload.apps);
        self.table.figure(&format!("{name}: processor time"), start.processor_times.clone(), "", true);
        let memory = format!("{} MiB; the renderers together {} MiB", start.memory, stage.renderers_memory());
        self.table.figure(&format!("{name}: peak memory"), memory, "", true);
        let count = |fits: fn(&AuditEvent) -> bool| all.iter().filter(|request| fits(request)).count();
        self.table.count(&format!("{name}: renders"), stage.metric(RENDERS)?, apps);
        self.table.count(&format!("{name}: managed writes"), count(is_managed_write), PER_SERVICE * apps);
        self.table.count(&format!("{name}: new Revisions"), count(is_new_revision), apps);
        let spending = Spending::of(&all);
        spending.check(&mut self.table, name, budget::first_deployment(PER_SERVICE), |_| true);
        spending.check_repository(&mut self.table, name, stage.metric(POLLS)?);
        Ok(all)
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
