//! How time and memory grow with the input.

use anyhow::Result;
use ksync_testkit::Cluster;

use super::budget::{self, Spending};
use super::cold_start::ColdStart;
use super::figures::time;
use super::stage::Stage;
use super::workload::{Content, Format, Workload};
use super::{Bench, usage};

const MOST_GROWTH: f64 = 12.0;

pub(super) fn run(bench: &mut Bench) -> Result<()> {
    let config_maps =
        |apps, each| Workload { namespaces: 1, ..Workload::new(Format::Yaml, Content::ConfigMaps(each), apps) };
    let (apps, objects) = (bench.apps(), bench.apps() / 2);
    let what = format!("From {apps} to {} Applications", 10 * apps);
    compare(bench, &what, &config_maps(apps, 1), &config_maps(10 * apps, 1))?;
    let what = format!("From {objects} to {} objects in one", 10 * objects);
    compare(bench, &what, &config_maps(1, objects), &config_maps(1, 10 * objects))
}

fn compare(bench: &mut Bench, what: &str, small: &Workload, large: &Workload) -> Result<()> {
    let start = |workload| ColdStart::of(&Stage::start(bench, &Cluster::start()?, workload)?);
    let (small, large) = (start(small)?, start(large)?);
    let (slower, larger) = (large.took.div_duration_f64(small.took), large.memory as f64 / small.memory as f64);
    let measured = format!(
        "{} to {}, {slower:.1}×; {} to {} MiB, {larger:.1}×",
        time(small.took),
        time(large.took),
        small.memory,
        large.memory
    );
    bench.table.figure(what, measured, "at most 12×", slower.max(larger) <= MOST_GROWTH);
    Ok(())
}

pub(super) fn stages(bench: &mut Bench) -> Result<()> {
    for (waves, hooks) in [(1, 0), (20, 0), (20, 20)] {
        let (cluster, workload) = (Cluster::start()?, Workload::new(Format::Yaml, Content::Waves { waves, hooks }, 1));
        let stage = Stage::start(bench, &cluster, &workload)?;
        ColdStart::of(&stage)?;
        let most = budget::first_deployment(200) + 2 * (waves - 1) + 5 * hooks;
        let name = format!("200 objects in {waves} waves, with {hooks} hooks");
        Spending::of(&stage.all_requests()).check(&mut bench.table, &name, most, |_| true);
    }
    Ok(())
}

pub(super) fn large_definitions(bench: &mut Bench) -> Result<()> {
    const WAITING: &str = r#"ksync_applications{sync="AwaitingApproval""#;
    let (cluster, workload) = (Cluster::start()?, Workload::new(Format::Yaml, Content::Definitions, 16));
    let stage = Stage::start(bench, &cluster, &workload)?;
    stage.wait_for_metric(WAITING, workload.apps, || ())?;
    let (took, process) = (stage.settle()? - stage.started, stage.controller.id());
    std::thread::sleep(std::time::Duration::from_secs(30));
    let (peak, present) = (usage::peak_memory(process), usage::present_memory(process));
    let measured = format!("{}; a peak of {peak} MiB, and {present} MiB half a minute later", time(took));
    bench.table.figure("Planning 16 Applications with 4.5 MB of CRDs each", measured, "", true);
    Ok(())
}
