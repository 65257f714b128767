//! Running other programs.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

/// The standard output of a command that must succeed. The error holds all that it printed.
pub(crate) fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.output();
    checked(command, output)
}

/// Like [`stdout_of`], with `input` on the standard input.
pub(crate) fn stdout_given(command: &mut Command, input: &[u8]) -> Result<String> {
    let output = output_given(command, input);
    checked(command, output)
}

pub(crate) fn output_given(command: &mut Command, input: &[u8]) -> std::io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        // A program that stops reading early says why through its exit status.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })
}

fn checked(command: &Command, output: std::io::Result<Output>) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = output.with_context(|| format!("cannot run `{line}`"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{line}` failed ({}):\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

pub(crate) fn folders_on_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

pub(crate) fn find_on_path(name: &str) -> Option<PathBuf> {
    which::which_all_global(name).ok()?.find(|path| path.is_absolute())
}

pub(crate) fn is_on_path(name: &str) -> bool {
    find_on_path(name).is_some()
}

/// Tells the person at the terminal what is going on. The test harness would swallow `eprintln!`.
pub(crate) fn announce(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// Has the child killed when the thread that starts it ends, also by a signal, when nothing is dropped.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn die_with_this_thread(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: prctl is a bare system call, which may be made between fork and exec.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        });
    }
}

/// Only Linux can do that.
#[cfg(not(target_os = "linux"))]
pub fn die_with_this_thread(_: &mut Command) {}
