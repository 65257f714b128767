//! Cold starts at ten times the size.

use anyhow::Result;
use ksync_testkit::Cluster;

use super::Bench;
use super::cold_start::ColdStart;
use super::figures::time;
use super::stage::Stage;
use super::workload::Workload;

const MOST_GROWTH: f64 = 12.0;

pub(super) fn run(bench: &mut Bench) -> Result<()> {
    let (apps, objects) = (bench.apps(), bench.apps() / 2);
    let what = format!("From {apps} to {} Applications", 10 * apps);
    compare(bench, &what, &Workload::config_maps(apps, 1), &Workload::config_maps(10 * apps, 1))?;
    let what = format!("From {objects} to {} objects in one", 10 * objects);
    compare(bench, &what, &Workload::config_maps(1, objects), &Workload::config_maps(1, 10 * objects))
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
