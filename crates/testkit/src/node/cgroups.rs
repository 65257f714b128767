//! A cgroup that holds the whole cluster, and that the cluster sees as the root.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::mount::{UnmountFlags, unmount};
use rustix::thread::UnshareFlags;

use super::isolation::{mount_new, unshare};
use crate::cluster::folder::Folder;
use crate::wait::wait_until;

const ROOT: &str = "/sys/fs/cgroup";

/// The cluster's cgroup in each hierarchy of the machine.
pub(super) enum Cgroups {
    /// With each hierarchy's controllers, such as `cpu,cpuacct`.
    V1(Vec<(String, PathBuf)>),
    V2(PathBuf),
}

impl Cgroups {
    pub(super) fn of(folder: &Folder) -> Result<Self> {
        let name = folder.0.file_name().unwrap_or_default().to_string_lossy();
        if Path::new(ROOT).join("cgroup.controllers").exists() {
            // Not under our own cgroup: one that holds processes cannot hand controllers down.
            return Ok(Self::V2(Path::new(ROOT).join(&*name)));
        }
        let mut groups = Vec::new();
        for line in fs::read_to_string("/proc/self/cgroup")?.lines() {
            let [_, controllers, own] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let mount = Path::new(ROOT).join(controllers.trim_start_matches("name="));
            if mount.join("cgroup.procs").exists() {
                // In a container, the mount may already start at our own cgroup.
                let own = Some(mount.join(own.trim_start_matches('/'))).filter(|own| own.exists());
                groups.push((controllers.to_owned(), own.unwrap_or(mount).join(&*name)));
            }
        }
        ensure!(!groups.is_empty(), "no cgroups are mounted at {ROOT}");
        Ok(Self::V1(groups))
    }

    fn paths(&self) -> Vec<&Path> {
        match self {
            Self::V1(groups) => groups.iter().map(|(_, path)| path.as_path()).collect(),
            Self::V2(path) => vec![path],
        }
    }

    pub(super) fn create(&self) -> Result<()> {
        if let Self::V2(_) = self {
            hand_down_controllers()?;
        }
        for path in self.paths() {
            fs::create_dir(path).with_context(|| format!("cannot create the cgroup {}", path.display()))?;
            if let Self::V1(_) = self {
                // A new cpuset takes no process until it has processors and memory.
                for setting in ["cpuset.cpus", "cpuset.mems"] {
                    if let Ok(value) = fs::read(path.with_file_name(setting)) {
                        fs::write(path.join(setting), value)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Moves this process in, and mounts the cgroups over the machine's. Needs a private mount namespace.
    pub(super) fn enter(&self) -> Result<()> {
        for path in self.paths() {
            join(path)?;
        }
        unshare(UnshareFlags::NEWCGROUP)?;
        unmount(ROOT, UnmountFlags::DETACH).context("cannot unmount the machine's cgroups")?;
        let root = Path::new(ROOT);
        match self {
            Self::V1(groups) => {
                mount_new("tmpfs", root, "mode=755")?;
                for (controllers, _) in groups {
                    let mount = root.join(controllers.trim_start_matches("name="));
                    fs::create_dir(&mount)?;
                    mount_new("cgroup", &mount, controllers)?;
                    for alias in controllers.split(',').filter(|alias| alias != controllers) {
                        std::os::unix::fs::symlink(&mount, root.join(alias))?;
                    }
                }
                Ok(())
            }
            Self::V2(_) => {
                mount_new("cgroup2", root, "")?;
                let components = root.join("components");
                fs::create_dir(&components)?;
                join(&components)?;
                hand_down_controllers()
            }
        }
    }

    /// runc freezes a container now and then, and under cgroup v1 a frozen process survives SIGKILL.
    pub(super) fn thaw(&self) {
        for state in self.deepest_first().into_iter().map(|group| group.join("freezer.state")) {
            if state.exists() {
                let _ = fs::write(state, "THAWED");
            }
        }
    }

    pub(super) fn remove(&self) -> Result<()> {
        wait_until("the cgroups are removed", Duration::from_secs(20), || {
            let remove = |group: &PathBuf| fs::remove_dir(group).map_err(|error| format!("{group:?}: {error}"));
            self.deepest_first().iter().try_for_each(remove)
        })
    }

    fn deepest_first(&self) -> Vec<PathBuf> {
        fn visit(group: &Path, found: &mut Vec<PathBuf>) {
            let Ok(entries) = fs::read_dir(group) else { return };
            for entry in entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
                visit(&entry.path(), found);
            }
            found.push(group.to_owned());
        }
        let mut found = Vec::new();
        self.paths().into_iter().for_each(|path| visit(path, &mut found));
        found
    }
}

fn join(group: &Path) -> Result<()> {
    fs::write(group.join("cgroup.procs"), "0").with_context(|| format!("cannot join the cgroup {}", group.display()))
}

/// Enables the controllers that the kubelet needs for the children of the root cgroup (v2).
fn hand_down_controllers() -> Result<()> {
    let root = Path::new(ROOT);
    let available = fs::read_to_string(root.join("cgroup.controllers"))?;
    let needed = |name: &&str| ["cpu", "cpuset", "hugetlb", "io", "memory", "pids"].contains(name);
    for controller in available.split_whitespace().filter(needed) {
        fs::write(root.join("cgroup.subtree_control"), format!("+{controller}")).with_context(|| {
            format!("cannot enable the cgroup controller {controller} (in a container, {ROOT} must hold no process)")
        })?;
    }
    Ok(())
}
