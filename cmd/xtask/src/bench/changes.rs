//! How fast a change in git or in the cluster is answered.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use ksync_testkit::AuditEvent;
use serde_json::json;

use super::budget::{self, Spending};
use super::figures::{against, median};
use super::objects::settings;
use super::site::{is_managed_write, of_controller};
use super::stage::{MANAGED_WRITES, POLLS, RENDERS, Stage, is_new_revision};
use super::workload::{app_name, write_object};
use super::{Bench, baselines, cold_start, evidence, usage};

const SAMPLES: usize = 9;

pub(super) fn run(bench: &mut Bench, stage: &mut Stage) -> Result<()> {
    let samples = if bench.args.counts { 1 } else { SAMPLES };
    // From both ends and the middle of the queue.
    let apps: Vec<_> = (0..samples).map(|sample| sample * stage.workload.apps / samples).collect();
    let kubectl = one_kubectl_apply(stage, &apps)?;
    one_file(bench, stage, &apps, kubectl)?;
    drift(bench, stage, &apps, kubectl)?;
    if bench.args.counts { Ok(()) } else { evidence::run(bench, stage) }
}

/// With one of the objects changed, in a namespace of its own.
fn one_kubectl_apply(stage: &Stage, apps: &[usize]) -> Result<Duration> {
    let (namespace, mut times) = (stage.cluster.namespace("baseline"), Vec::new());
    for &app in apps {
        let folder = stage.workload.folder(app);
        write_object(&stage.git, &folder, &settings(&app_name(app), "kubectl"))?;
        baselines::kubectl_apply(&namespace, &stage.git, &folder)?;
        stage.git.git(["checkout", "--", &folder]);
    }
    for &app in apps {
        // As for ksync, the cluster is at rest.
        stage.settle()?;
        times.push(baselines::kubectl_apply(&namespace, &stage.git, &stage.workload.folder(app))?);
    }
    // Its removal would compete with what is measured next.
    namespace.keep();
    Ok(median(&times))
}

/// Does `act`, and waits for that many managed writes. Gives all users' requests until the controller rests.
fn answer_to(
    stage: &mut Stage,
    writes: usize,
    act: impl FnOnce(&Stage) -> Result<()>,
) -> Result<(Duration, Vec<AuditEvent>)> {
    stage.requests();
    let (before, started) = (stage.metric(MANAGED_WRITES)?, Timestamp::now());
    act(stage)?;
    stage.wait_for_metric(MANAGED_WRITES, before + writes, || ())?;
    stage.settle()?;
    let requests = stage.all_requests();
    let last = requests.iter().rfind(|request| is_managed_write(request)).context("the audit log shows no write")?;
    Ok((last.at.duration_since(started).unsigned_abs(), requests))
}

fn one_file(bench: &mut Bench, stage: &mut Stage, apps: &[usize], kubectl: Duration) -> Result<()> {
    let (mut times, mut all, renders) = (Vec::new(), Vec::new(), stage.metric(RENDERS)?);
    let (name, mut costs) = ("One file changes", Vec::new());
    for &app in apps {
        let polls = stage.metric(POLLS)?;
        write_object(&stage.git, &stage.workload.folder(app), &settings(&app_name(app), "changed"))?;
        stage.git.commit("Change one file");
        let (took, requests) = answer_to(stage, 1, |stage| stage.announce_push())?;
        times.push(took);
        costs.push((app, Spending::of(&requests), stage.metric(POLLS)? - polls));
        all.extend(of_controller(requests));
    }
    eprintln!("{} commits, requests: {}", apps.len(), cold_start::by_kind(&all));
    let took = median(&times);
    let measured = against(took, "one kubectl apply", kubectl);
    bench.table.figure(&format!("{name}: webhook to write"), measured, "at most 1.5×", took <= kubectl * 3 / 2);
    let each = |total: usize| total.div_ceil(apps.len());
    let count = |fits: fn(&AuditEvent) -> bool| each(all.iter().filter(|request| fits(request)).count());
    bench.table.count(&format!("{name}: renders"), each(stage.metric(RENDERS)? - renders), 1);
    bench.table.count(&format!("{name}: managed writes"), count(is_managed_write), 1);
    bench.table.count(&format!("{name}: new Revisions"), count(is_new_revision), 1);
    for (changed, spending, polls) in costs {
        spending.check(&mut bench.table, name, budget::commit(1), |app| app == changed);
        spending.check(&mut bench.table, "The same commit, for the others", budget::commit(0), |app| app != changed);
        spending.check_repository(&mut bench.table, name, polls);
    }
    Ok(())
}

fn drift(bench: &mut Bench, stage: &mut Stage, apps: &[usize], kubectl: Duration) -> Result<()> {
    let (mut times, mut writes) = (Vec::new(), 0);
    for &app in apps {
        let (took, requests) = answer_to(stage, 1, |stage| {
            stage.patch(app, "configmap", &json!({"data": {"value": "drifted"}}));
            Ok(())
        })?;
        times.push(took);
        stage.drifted.push(app);
        writes += requests.iter().filter(|request| is_managed_write(request)).count();
    }
    let took = median(&times);
    bench.table.figure("Drift to repair", against(took, "one kubectl apply", kubectl), "at most 1×", took <= kubectl);
    bench.table.count("Drift: managed writes", writes.div_ceil(apps.len()), 1);
    Ok(())
}

/// Each commit changes one of ten Applications, so that their histories fill up and are trimmed.
pub(super) fn many_commits(bench: &mut Bench, stage: &mut Stage) -> Result<()> {
    let (commits, mut memory) = (stage.workload.apps / 2, Vec::new());
    for commit in 0..commits {
        let (app, before) = (commit % 10, stage.metric(MANAGED_WRITES)?);
        write_object(&stage.git, &stage.workload.folder(app), &settings(&app_name(app), &format!("commit {commit}")))?;
        stage.git.commit("Change one file");
        stage.announce_push()?;
        stage.wait_for_metric(MANAGED_WRITES, before + 1, || ())?;
        memory.push(usage::present_memory(stage.controller.id()));
    }
    stage.settle()?;
    let fifths: Vec<_> = memory.chunks(commits.div_ceil(5)).map(median).collect();
    let is_flat = fifths.first().zip(fifths.last()).is_some_and(|(first, last)| last * 10 <= first * 11);
    let measured = format!("{fifths:?} MiB, the median of each fifth");
    bench.table.figure(&format!("Memory over {commits} commits"), measured, "flat: within 10%", is_flat);
    bench.table.figure(
        "Peak memory after those",
        format!("{} MiB", usage::peak_memory(stage.controller.id())),
        "",
        true,
    );
    Ok(())
}
