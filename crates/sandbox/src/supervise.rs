//! Writes a program's input and collects its output, within the limits.

use std::io::{self, Read, Write};
use std::process::{Child, Output};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::Limits;

const MAX_STDERR_BYTES: u64 = 1 << 20;
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Kills a program that runs too long or writes too much. Its `stdout` is then at most one byte over the limit.
/// Also returns whether the program reached one of its limits on time.
pub(crate) fn wait(mut child: Child, input: &[u8], limits: &Limits) -> io::Result<(Output, bool)> {
    let started = Instant::now();
    let (stdin, stdout_pipe, stderr_pipe) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        let (sender, stdout_closed) = mpsc::channel();
        let stdout = &mut stdout;
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        scope.spawn(move || {
            let read = stdout_pipe.map(|pipe| pipe.take(limits.output_bytes.saturating_add(1)).read_to_end(stdout));
            sender.send(matches!(read, Some(Ok(count)) if count as u64 <= limits.output_bytes))
        });
        scope.spawn(|| {
            let mut pipe = stderr_pipe?;
            (&mut pipe).take(MAX_STDERR_BYTES).read_to_end(&mut stderr).ok()?;
            io::copy(&mut pipe, &mut io::sink()).ok()
        });
        if stdout_closed.recv_timeout(limits.wall_time) == Ok(true) {
            // A program can close its output and keep running.
            while is_running(&child) && started.elapsed() < limits.wall_time {
                std::thread::sleep(EXIT_POLL_INTERVAL);
            }
        }
        // This does nothing if the program has ended.
        let _ = child.kill();
        // There is such a group only if the program leads one.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    });
    // The kernel checks the limit against a coarser count than the one it shows.
    let was_over_time = started.elapsed() >= limits.wall_time
        || cpu_time(&child).is_none_or(|used| used >= Duration::from_secs(limits.cpu_time.as_secs().max(1)) * 3 / 4);
    Ok((Output { status: child.wait()?, stdout, stderr }, was_over_time))
}

/// Unlike `try_wait`, this leaves an ended process in place, so that its CPU time can still be read.
fn is_running(child: &Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}

/// `None` on a system without Linux's `/proc`.
fn cpu_time(child: &Child) -> Option<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    let status = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).ok()?;
    let user_and_system = status.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| Some(TICK * ticks.parse::<u32>().ok()?)).sum()
}
