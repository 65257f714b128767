//! What processes have used, from `/proc`.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use ksync_testkit::Cluster;

/// Linux reports times in hundredths of a second, whatever its own tick is.
const TICK: Duration = Duration::from_millis(10);

fn status_of(process: u32) -> String {
    fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default()
}

/// In MiB; 0 for a process that has ended.
fn memory(status: &str, field: &str) -> u64 {
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
    kibibytes.map_or(0, |kibibytes: u64| kibibytes.div_ceil(1024))
}

pub(super) fn peak_memory(process: u32) -> u64 {
    memory(&status_of(process), "VmHWM:")
}

pub(super) fn present_memory(process: u32) -> u64 {
    memory(&status_of(process), "VmRSS:")
}

/// The peaks of the children that run now, added up. The pages of a program that several of them run count once.
pub(super) fn peak_memory_of_children(process: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    // Until it has started its program, a child is a copy of the controller.
    let program = |process: u32| fs::read_link(format!("/proc/{process}/exe")).ok();
    let children = children.split_whitespace().flat_map(str::parse).filter_map(|child| Some((child, program(child)?)));
    let (controller, mut programs) = (program(process), BTreeMap::new());
    let mut private = 0;
    for (child, own) in children.filter(|(_, own)| Some(own) != controller.as_ref()) {
        // From one reading, or the pages that a starting child maps in between would count as its own.
        let status = status_of(child);
        let mapped = memory(&status, "RssFile:");
        private += memory(&status, "VmHWM:").saturating_sub(mapped);
        let most = programs.entry(own).or_default();
        *most = mapped.max(*most);
    }
    private + programs.values().sum::<u64>()
}

/// The processor time of a process itself, and that of its children that have ended.
pub(super) fn processor_time(process: u32) -> (Duration, Duration) {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks: Vec<u32> = fields.skip(11).take(4).flat_map(str::parse).collect();
    let mut pairs = ticks.chunks(2).map(|pair| TICK * pair.iter().sum());
    (pairs.next().unwrap_or_default(), pairs.next().unwrap_or_default())
}

/// The processor time of each of the cluster's programs.
pub(super) struct ClusterTimes(BTreeMap<String, Duration>);

impl ClusterTimes {
    pub(super) fn of(cluster: &Cluster) -> Self {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut times = BTreeMap::new();
        for process in processes
            .filter(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == cluster.folder()))
        {
            let id = process.file_name().to_string_lossy().parse().unwrap_or_default();
            let program = fs::read_link(process.path().join("exe")).unwrap_or_default();
            let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
            *times.entry(name).or_default() += processor_time(id).0;
        }
        Self(times)
    }

    /// What the control plane has used since, in words.
    pub(super) fn describe_since(&self, cluster: &Cluster) -> String {
        let now = Self::of(cluster);
        let used = |name: &str| {
            let [before, after] = [self, &now].map(|times| times.0.get(name).copied().unwrap_or_default());
            format!("{name} {}", super::figures::time(after.saturating_sub(before)))
        };
        ["kube-apiserver", "etcd", "kube-controller-manager"].map(used).join(", ")
    }
}
