//! Runs Helm and Kustomize with few files, an empty environment and limits.

mod confine;
mod scratch;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use ksync_api::{Failure, reason};
use parking_lot::{Condvar, Mutex};

use crate::{Result, render_failed};
pub(crate) use scratch::Scratch;

const MAX_ERROR_BYTES: u64 = 1 << 20;
/// On a busy machine a program gets only part of a core.
const WALL_PER_CPU: u32 = 4;

/// Where the renderers are.
#[derive(Clone, Debug, Default)]
pub struct Programs {
    /// In the form of `PATH`, which is the default.
    pub search_path: Option<OsString>,
}

/// The bounds of one run of a renderer.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub helm_cpu: Duration,
    /// Larger, because Kustomize compares every object with every other.
    pub kustomize_cpu: Duration,
    pub memory_bytes: u64,
    pub output_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let (helm_cpu, kustomize_cpu) = (Duration::from_secs(20), Duration::from_secs(300));
        Self { helm_cpu, kustomize_cpu, memory_bytes: 1 << 30, output_bytes: 64 << 20 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Program {
    Helm,
    Kustomize,
}

impl Program {
    fn name(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
        }
    }

    fn missing(self) -> Failure {
        let guide = match self {
            Self::Helm => "https://helm.sh/docs/intro/install/",
            Self::Kustomize => "https://kubectl.docs.kubernetes.io/installation/kustomize/",
        };
        let message = format!("the program {} is not on ksync's PATH. Install it: {guide}", self.name());
        Failure::new(reason::RENDERER_MISSING, message)
    }
}

pub(crate) struct Run<'a> {
    pub(crate) program: Program,
    pub(crate) arguments: Vec<String>,
    pub(crate) input: &'a [u8],
    /// The working folder, and all that the program may read.
    pub(crate) scratch: &'a Scratch,
    /// The only folder that it may write in.
    pub(crate) writable: Option<&'a Path>,
    /// The only TCP port that it may connect to.
    pub(crate) port: Option<u16>,
}

pub(crate) struct Sandbox {
    scratch: PathBuf,
    programs: Programs,
    pub(crate) limits: Limits,
    free_turns: Mutex<usize>,
    turn_freed: Condvar,
}

impl Sandbox {
    pub(crate) fn new(scratch: &Path, programs: Programs, limits: Limits) -> Self {
        // More than the cores, so that a few endless templates do not hold up everyone else.
        let turns = std::thread::available_parallelism().map_or(4, |cores| (2 * cores.get()).clamp(4, 16));
        Self { scratch: scratch.to_owned(), programs, limits, free_turns: turns.into(), turn_freed: Condvar::new() }
    }

    pub(crate) fn in_turn<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Turn<'a>(&'a Sandbox);
        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                *self.0.free_turns.lock() += 1;
                self.0.turn_freed.notify_one();
            }
        }
        let mut free = self.free_turns.lock();
        self.turn_freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        drop(free);
        let _turn = Turn(self);
        work()
    }

    pub(crate) fn scratch(&self, holds_secrets: bool) -> Result<Scratch> {
        Scratch::new(&self.scratch, holds_secrets)
    }

    /// The program's output. When it fails by itself, the failure's message is what it said.
    pub(crate) fn run(&self, run: &Run<'_>) -> Result<Vec<u8>> {
        let (name, path) = (run.program.name(), self.locate(run.program)?);
        let cpu = if run.program == Program::Helm { self.limits.helm_cpu } else { self.limits.kustomize_cpu };
        let mut command = Command::new(&path);
        command.args(&run.arguments).env_clear().current_dir(run.scratch.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let cannot_run = |error: io::Error| {
            let message =
                format!("cannot run {}: {error}. It must be the program itself, not a script", path.display());
            Failure::new(reason::RENDERER_MISSING, message)
        };
        let child = confine::spawn(&mut command, run, cpu, &self.limits).map_err(cannot_run)?;
        let ended = supervise(child, run.input, cpu * WALL_PER_CPU, self.limits.output_bytes).map_err(cannot_run)?;

        let said = run.scratch.without_path(&String::from_utf8_lossy(&ended.errors));
        let over = |limit: String| {
            Err(render_failed(format!("{name} {limit}. Look for an endless loop, or split the Application")))
        };
        if ended.output.len() as u64 > self.limits.output_bytes || said.contains("file too large") {
            over(format!("wrote more than {} MiB", self.limits.output_bytes >> 20))
        } else if ended.status.success() {
            Ok(ended.output)
        } else if is_out_of_memory(&said) {
            over(format!("needed more than {} MiB of memory", self.limits.memory_bytes >> 20))
        } else if ended.status.signal() == Some(rustix::process::Signal::KILL.as_raw()) {
            over(format!("was stopped: it may take {cpu:?} of processor time and {:?} in all", cpu * WALL_PER_CPU))
        } else if said.trim().is_empty() {
            Err(render_failed(format!("{name} ended with {}", ended.status)))
        } else {
            Err(render_failed(said.trim()))
        }
    }

    fn locate(&self, program: Program) -> Result<PathBuf> {
        let folders = self.programs.search_path.clone().or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let is_program =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        // A relative entry would run a file of the repository that `ksync render` stands in.
        let folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
        let found = folders.map(|folder| folder.join(program.name())).find(is_program);
        found.and_then(|path| path.canonicalize().ok()).ok_or_else(|| program.missing())
    }
}

/// The Go runtime's words, which depend on the allocation that failed.
fn is_out_of_memory(said: &str) -> bool {
    ["fatal error: ", "runtime/cgo: pthread_create failed"]
        .iter()
        .any(|start| said.lines().any(|line| line.starts_with(start)))
        && ["memory", "stack overflow", "pthread_create"].iter().any(|words| said.contains(words))
}

struct Ended {
    status: ExitStatus,
    output: Vec<u8>,
    errors: Vec<u8>,
}

fn supervise(mut child: Child, input: &[u8], deadline: Duration, max_output: u64) -> io::Result<Ended> {
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        let (sender, ended) = mpsc::channel();
        let output = &mut output;
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        scope.spawn(move || {
            let read = stdout.map(|stdout| stdout.take(max_output + 1).read_to_end(output));
            sender.send(matches!(read, Some(Ok(count)) if count as u64 <= max_output))
        });
        scope.spawn(|| {
            let mut stderr = stderr?;
            (&mut stderr).take(MAX_ERROR_BYTES).read_to_end(&mut errors).ok()?;
            io::copy(&mut stderr, &mut io::sink()).ok()
        });
        if ended.recv_timeout(deadline) != Ok(true) {
            let _ = child.kill();
        }
    });
    Ok(Ended { status: child.wait()?, output, errors })
}
