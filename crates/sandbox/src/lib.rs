//! Runs one external program without ksync's environment, with access to few files, and limits on time, memory and output.
//! Everything here blocks.

mod allowed;
mod confine;
mod scratch;
mod slots;
mod supervise;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::Signal;

pub use allowed::{AllowedProgram, AllowedPrograms, Call, CloudIdentity, Identity, Purpose};
pub use scratch::Scratch;
pub use slots::Slots;

/// The limits of one run. Only `wall_time` and the limit on standard output apply on systems other than Linux.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Counted in whole seconds.
    pub cpu_time: Duration,
    pub wall_time: Duration,
    pub memory_bytes: u64,
    /// For standard output, and for each file that the program writes.
    pub output_bytes: u64,
}

/// One run of a program.
pub struct Run<'a> {
    /// From [`find_program`].
    pub program: &'a Path,
    pub arguments: &'a [String],
    pub environment: &'a [(&'a str, String)],
    pub input: &'a [u8],
    /// The program can read only this, `paths` and the system's libraries.
    pub scratch: &'a Scratch,
    /// The working folder, below `scratch`.
    pub folder: &'a str,
    /// What else it can read and run. Without any, it must be a binary that starts no other program.
    pub paths: &'a [PathBuf],
    /// The only folder that it can write to.
    pub writable: Option<&'a Path>,
    /// The only TCP ports that it can connect to.
    pub ports: &'a [u16],
    pub limits: Limits,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it cannot be run: {0}")]
    CannotRun(#[from] io::Error),
    #[error("it wrote too much")]
    TooMuchOutput,
    /// By the limit on CPU time or wall time.
    #[error("it was killed")]
    Killed,
    /// Within its limits. The kernel does this when the machine or the container has no memory left.
    #[error("it was killed from outside")]
    KilledFromOutside,
    /// It failed, and its writable folder takes no more data.
    #[error("it cannot write: {0}")]
    CannotWrite(io::Error),
    /// A program that reaches the memory limit ends this way too: it only sees that an allocation failed.
    #[error("it ended with {status}")]
    Failed {
        status: ExitStatus,
        /// Paths in it are relative to the scratch folder.
        stderr: String,
    },
}

/// The file of the program `name`, with links resolved. `search_path` has the format of `PATH`, and defaults to it.
pub fn find_program(name: &str, search_path: Option<OsString>) -> Option<PathBuf> {
    let mut found = which::which_in_global(name, search_path.or_else(|| std::env::var_os("PATH"))).ok()?;
    // A relative entry would run a file from the current folder, which may be an untrusted checkout.
    found.find(|path| path.is_absolute())?.canonicalize().ok()
}

/// Runs the program to its end, and returns its standard output.
pub fn run(run: &Run<'_>) -> Result<Vec<u8>, Error> {
    let mut command = Command::new(run.program);
    command
        .args(run.arguments)
        .env_clear()
        .envs(run.environment.iter().cloned())
        .current_dir(run.scratch.path().join(run.folder));
    if !run.paths.is_empty() {
        // So that what it starts can be killed with it.
        command.process_group(0);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (output, was_over_time) = supervise::wait(confine::spawn(&mut command, run)?, run.input, &run.limits)?;

    let ended_by = |signal: Signal| output.status.signal() == Some(signal.as_raw());
    if output.stdout.len() as u64 > run.limits.output_bytes || ended_by(Signal::XFSZ) {
        Err(Error::TooMuchOutput)
    } else if output.status.success() {
        Ok(output.stdout)
    } else if ended_by(Signal::KILL) {
        Err(if was_over_time { Error::Killed } else { Error::KilledFromOutside })
    } else if let Some(Err(error)) = run.writable.map(try_writing) {
        Err(Error::CannotWrite(error))
    } else {
        let stderr = run.scratch.without_path(&String::from_utf8_lossy(&output.stderr));
        Err(Error::Failed { status: output.status, stderr })
    }
}

/// A program reports a full disk only in its own words, so the disk is asked instead.
fn try_writing(folder: &Path) -> io::Result<()> {
    tempfile::tempfile_in(folder)?.write_all(&[0; 8192])
}
