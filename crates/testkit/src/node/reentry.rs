//! Lets any executable that links this crate act as the cluster's supervisor or init.
//!
//! Cargo builds no other package's binary for a test, and a test's `main` belongs to the harness. So a constructor
//! looks at the arguments before `main` runs, and never returns if they name a role.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{FOLDER_PREFIX, init, supervisor};
use crate::cluster::folder::Folder;

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// Detaches the supervisor and exits, so that sudo gives the terminal back.
    Launcher,
    Supervisor,
    Init,
}

impl Role {
    fn flag(self) -> &'static str {
        match self {
            Self::Launcher => "--ksync-cluster-launcher",
            Self::Supervisor => "--ksync-cluster-supervisor",
            Self::Init => "--ksync-cluster-init",
        }
    }

    pub(super) fn command(self, folder: &Folder, through_sudo: bool) -> Result<Command> {
        // A rebuild may have removed the file since this process started.
        let executable = Some(std::env::current_exe()?).filter(|path| path.exists());
        let executable = executable.unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into());
        let mut command = Command::new(if through_sudo { OsStr::new("sudo") } else { executable.as_os_str() });
        if through_sudo {
            command.arg(executable);
        }
        command.arg(self.flag()).arg(&folder.0);
        Ok(command)
    }
}

// SAFETY: the loader calls each pointer in this section as a C function, and this one needs nothing from `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = play_role;

extern "C" fn play_role() {
    let Ok(command_line) = std::fs::read("/proc/self/cmdline") else { return };
    let mut args = command_line.split(|&byte| byte == 0).skip(1).map(OsStr::from_bytes);
    let (Some(flag), Some(folder)) = (args.next(), args.next().map(PathBuf::from)) else { return };
    let Some(role) = [Role::Launcher, Role::Supervisor, Role::Init].into_iter().find(|role| role.flag() == flag) else {
        return;
    };
    // The supervisor deletes this folder as root.
    if !folder.file_name().is_some_and(|name| name.as_bytes().starts_with(FOLDER_PREFIX.as_bytes())) {
        return;
    }

    // Only the lifeline ends these processes. Children would inherit an ignored signal, but not a handled one.
    extern "C" fn carry_on(_: libc::c_int) {}
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGTERM] {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(signal, carry_on as extern "C" fn(libc::c_int) as libc::sighandler_t) };
    }
    let folder = Folder(folder);
    let outcome = match role {
        Role::Launcher => supervisor::launch(&folder),
        Role::Supervisor => supervisor::run(&folder),
        Role::Init => init::run(&folder),
    };
    if let Err(error) = &outcome {
        eprintln!("local cluster: {error:#}");
    }
    std::process::exit(outcome.is_err().into());
}
