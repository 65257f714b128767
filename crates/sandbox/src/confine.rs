//! Starts a program under Landlock and resource limits.

use std::io;
use std::process::{Child, Command};

use crate::Run;

/// On other systems, the deadline and the limit on standard output still apply.
#[cfg(not(target_os = "linux"))]
pub(crate) fn spawn(command: &mut Command, _: &Run<'_>) -> io::Result<Child> {
    command.spawn()
}

#[cfg(target_os = "linux")]
pub(crate) fn spawn(command: &mut Command, run: &Run<'_>) -> io::Result<Child> {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    // Landlock restricts a thread and its children permanently, so a new thread starts the program.
    let confined = || {
        restrict_this_thread(run).map_err(io::Error::other)?;
        command.spawn()
    };
    let child = std::thread::scope(|scope| scope.spawn(confined).join());
    let child = child.map_err(|_| io::Error::other("the sandbox failed"))??;
    // Go reserves far more address space than it uses, so the limit is on data.
    for (resource, limit) in [
        (Resource::Data, run.limits.memory_bytes),
        (Resource::Cpu, run.limits.cpu_time.as_secs().max(1)),
        (Resource::Fsize, run.limits.output_bytes),
        (Resource::Core, 0),
    ] {
        // This fails only if the program has ended, or has a lower limit already.
        let _ = prlimit(Some(Pid::from_child(&child)), resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    Ok(child)
}

#[cfg(target_os = "linux")]
fn restrict_this_thread(run: &Run<'_>) -> Result<(), landlock::RulesetError> {
    use landlock::{
        ABI, Access, AccessFs, AccessNet, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
        path_beneath_rules,
    };

    const LEVEL: ABI = ABI::V6;
    /// What the dynamic linker needs.
    const LIBRARIES: [&str; 6] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store", "/etc/ld.so.cache"];
    /// Time zones, and what a language runtime reads when it starts.
    const SYSTEM_FILES: [&str; 4] = ["/usr/share/zoneinfo", "/dev/null", "/dev/urandom", "/sys/fs/cgroup/cpu.max"];

    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LEVEL))?
        .handle_access(AccessNet::from_all(LEVEL))?
        .scope(Scope::from_all(LEVEL))?
        .create()?
        .add_rules(path_beneath_rules([run.program], AccessFs::from_read(LEVEL)))?
        .add_rules(path_beneath_rules(LIBRARIES, AccessFs::from_read(LEVEL)))?
        .add_rules(path_beneath_rules(SYSTEM_FILES, read))?
        .add_rules(path_beneath_rules([run.scratch.path()], read))?
        .add_rules(path_beneath_rules(run.writable, read | AccessFs::from_write(LEVEL)))?
        .add_rules(path_beneath_rules(run.paths, AccessFs::from_read(LEVEL)))?
        .add_rules(path_beneath_rules(["/dev/null"], AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(
            run.ports.iter().map(|port| Ok::<_, landlock::RulesetError>(NetPort::new(*port, AccessNet::ConnectTcp))),
        )?
        .restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced {
        static WARNED: std::sync::Once = std::sync::Once::new();
        WARNED.call_once(|| {
            tracing::warn!("this kernel has no Landlock: the programs that ksync runs have the same access as ksync")
        });
    }
    Ok(())
}
