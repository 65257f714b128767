//! Outlives the owner, in order to clean up after it.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::thread::UnshareFlags;

use super::cgroups::Cgroups;
use super::reentry::Role;
use super::{LIFELINE, isolation, send_report};
use crate::cluster::folder::Folder;
use crate::wait::{PATIENCE, wait_until};

/// Starts the supervisor, with the lifeline as its standard input and none of the owner's terminal or pipes.
pub(super) fn launch(folder: &Folder) -> Result<()> {
    // The owner must be able to read the logs.
    rustix::process::umask(0o022.into());
    let lifeline = match UnixStream::connect(folder.file(LIFELINE)) {
        // The socket is there and its owner is gone.
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(fs::remove_dir_all(&folder.0)?),
        other => other.context("cannot reach the cluster's owner")?,
    };
    let mut command = Role::Supervisor.command(folder, false)?;
    command.stdin(OwnedFd::from(lifeline)).stdout(Stdio::null()).stderr(File::create(folder.file("log/init.log"))?);
    command.current_dir("/").env_clear();
    // SAFETY: setsid is one system call, which is safe between fork and exec.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?))
    };
    command.spawn()?;
    Ok(())
}

pub(super) fn run(folder: &Folder) -> Result<()> {
    let lifeline = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let outcome = Cgroups::of(folder).and_then(|cgroups| {
        let supervised = supervise(folder, &cgroups, &lifeline);
        supervised.and(cgroups.remove())
    });
    if let Err(error) = outcome {
        let _ = send_report(&lifeline, Err(error));
    }
    // A child of the owner may still be writing there.
    wait_until("the folder is removed", Duration::from_secs(5), || match fs::remove_dir_all(&folder.0) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.to_string()),
        _ => Ok(()),
    })
}

fn supervise(folder: &Folder, cgroups: &Cgroups, lifeline: &UnixStream) -> Result<()> {
    isolation::unshare(UnshareFlags::NEWPID)?;
    cgroups.create()?;
    let mut init = Role::Init.command(folder, false)?.stdout(OwnedFd::from(lifeline.try_clone()?)).spawn()?;
    let outcome = wait_for_owner_to_leave(lifeline, &mut init);
    init.kill()?;
    wait_until("the cluster's processes end", PATIENCE, || {
        cgroups.thaw();
        init.try_wait().ok().flatten().ok_or_else(|| "still running".to_owned())
    })?;
    outcome
}

fn wait_for_owner_to_leave(mut lifeline: &UnixStream, init: &mut Child) -> Result<()> {
    lifeline.set_read_timeout(Some(Duration::from_millis(500)))?;
    while lifeline
        .read(&mut [0])
        .is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
    {
        if let Some(status) = init.try_wait()? {
            bail!("its first process ended ({status})");
        }
    }
    Ok(())
}
