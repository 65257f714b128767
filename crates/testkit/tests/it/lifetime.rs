#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ksync_testkit::{Cluster, eventually};

/// The cluster's folder and cgroups, and the processes that name the folder. The kernel removes no cgroup that
/// holds a process, and a mount namespace ends with its last process.
fn traces_of(folder: &Path) -> Vec<PathBuf> {
    fn subfolders(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
    }
    let mut traces = Vec::from_iter(folder.exists().then(|| folder.to_owned()));
    let mut cgroups = vec![PathBuf::from("/sys/fs/cgroup")];
    while let Some(cgroup) = cgroups.pop() {
        cgroups.extend(subfolders(&cgroup));
        traces.extend((cgroup.file_name() == folder.file_name()).then_some(cgroup));
    }
    traces.extend(subfolders(Path::new("/proc")).filter(|process| {
        fs::read_to_string(process.join("cmdline")).is_ok_and(|line| line.contains(&*folder.to_string_lossy()))
    }));
    traces
}

#[test]
fn a_cluster_keeps_its_data_over_an_api_server_restart_and_is_gone_once_dropped() {
    let cluster = Cluster::start().unwrap();
    cluster.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}");
    cluster.stop_api_server();
    assert!(!cluster.kubectl().args(["get", "--raw", "/version"]).output().unwrap().status.success());
    cluster.start_api_server();
    assert!(cluster.get("default", "configmap/kept").is_some());

    let folder = cluster.folder().to_owned();
    drop(cluster);
    assert_eq!(traces_of(&folder), [] as [PathBuf; 0]);
}

#[test]
fn a_cluster_with_a_running_pod_leaves_nothing_when_its_owner_is_killed() {
    // The test runs itself again, to be the owner.
    if std::env::var_os("BE_THE_OWNER").is_some() {
        let cluster = Cluster::shared();
        cluster.apply(
            "{apiVersion: v1, kind: Pod, metadata: {name: sleeper},
              spec: {containers: [{name: main, image: 'busybox:1.36', command: [sleep, '1000']}]}}",
        );
        eventually("the Pod runs", || {
            let status = &cluster.get("default", "pod/sleeper").ok_or("no Pod")?["status"];
            if status["phase"] == "Running" { Ok(()) } else { Err(status.to_string()) }
        });
        println!("\nfolder {}", cluster.folder().display());
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let mut owner = Command::new(std::env::current_exe().unwrap())
        .args(["--nocapture", "when_its_owner_is_killed"])
        .env("BE_THE_OWNER", "1")
        .env_remove("KSYNC_TEST_CLUSTER")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines().map_while(Result::ok);
    let folder = lines.find_map(|line| line.strip_prefix("folder ").map(PathBuf::from)).unwrap();
    let running = traces_of(&folder);
    assert!(["/proc", "/sys"].iter().all(|root| running.iter().any(|trace| trace.starts_with(root))), "{running:?}");

    owner.kill().unwrap();
    owner.wait().unwrap();
    eventually("nothing is left", || {
        let traces = traces_of(&folder);
        if traces.is_empty() { Ok(()) } else { Err(format!("{traces:?}")) }
    });
}
