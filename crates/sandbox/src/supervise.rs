//! Writes a program's input and collects its output, within the limits.

use std::io::{self, Read, Write};
use std::process::{Child, Output};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::Limits;

const MAX_STDERR_BYTES: u64 = 1 << 20;
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Kills a program that runs too long or writes too much. Its `stdout` is then at most one byte over the limit.
pub(crate) fn wait(mut child: Child, input: &[u8], limits: &Limits) -> io::Result<Output> {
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
            while matches!(child.try_wait(), Ok(None)) && started.elapsed() < limits.wall_time {
                std::thread::sleep(EXIT_POLL_INTERVAL);
            }
        }
        // This does nothing if the program has ended.
        let _ = child.kill();
    });
    Ok(Output { status: child.wait()?, stdout, stderr })
}
