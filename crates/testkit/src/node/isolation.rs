//! Private mounts and a private network, so that the cluster changes nothing on the machine and reaches nothing.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_bind_recursive, mount_change};
use rustix::thread::UnshareFlags;

use super::{NODE_ADDRESS, SERVICE_ADDRESS};
use crate::process::stdout_of;

/// The components write here, partly to paths that no setting moves.
const REPLACED: [&str; 3] = ["/run", "/var/lib", "/var/log"];

/// The kubelet overwrites these machine-wide settings unless they already read like this.
const KERNEL_SETTINGS: [(&str, &str); 6] = [
    ("kernel/keys/root_maxbytes", "25000000"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
];

pub(super) fn unshare(namespaces: UnshareFlags) -> Result<()> {
    // SAFETY: the hazard is unsharing the table of file descriptors, which no caller asks for.
    #[allow(unsafe_code)]
    let outcome = unsafe { rustix::thread::unshare_unsafe(namespaces) };
    outcome.context("cannot make a namespace (a container must be privileged to run the cluster)")
}

pub(super) fn mount_new(file_system: &str, target: &Path, options: &str) -> Result<()> {
    mount(file_system, target, file_system, MountFlags::empty(), CString::new(options)?.as_c_str())
        .with_context(|| format!("cannot mount {file_system} on {}", target.display()))
}

/// Enters a mount namespace in which the system's state folders are empty, but for those of `needed` within them.
pub(super) fn private_mounts(needed: &[&Path]) -> Result<()> {
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount_new("proc", Path::new("/proc"), "")?;

    let hidden = needed.iter().filter(|path| REPLACED.iter().any(|replaced| path.starts_with(replaced)));
    let hidden = hidden.map(|path| Ok((path, File::open(path)?))).collect::<Result<Vec<_>>>()?;
    for path in REPLACED {
        mount_new("tmpfs", Path::new(path), "mode=755")?;
    }
    for (path, handle) in hidden {
        fs::create_dir_all(path)?;
        mount_bind_recursive(format!("/proc/self/fd/{}", handle.as_raw_fd()), *path)?;
    }

    for (setting, value) in KERNEL_SETTINGS {
        let stand_in = Path::new("/run").join(setting.replace('/', "."));
        fs::write(&stand_in, value)?;
        mount_bind(&stand_in, format!("/proc/sys/{setting}")).with_context(|| format!("cannot shield {setting}"))?;
    }
    Ok(())
}

/// Enters a network namespace that has only loopback and the Pods' bridge.
pub(super) fn private_network(busybox: &Path) -> Result<()> {
    unshare(UnshareFlags::NEWNET)?;
    for line in [
        "link set lo up",
        // Without an address of its own it borrows a Pod's, and when that Pod ends the others lose their gateway.
        "link add cni0 address 02:00:00:00:00:01 type bridge",
        &format!("address add {NODE_ADDRESS}/24 dev cni0"),
        // With the Service's address on the node, Pods reach the API server without kube-proxy.
        &format!("address add {SERVICE_ADDRESS}/32 dev cni0"),
        "link set cni0 up",
    ] {
        stdout_of(Command::new(busybox).arg("ip").args(line.split(' ')))?;
    }
    Ok(())
}
