//! Runs Helm, Kustomize and Jsonnet in the sandbox, and explains why a run failed.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use ksync_api::{Failure, reason};
use ksync_sandbox::{AllowedPrograms, Error, Scratch, Slots};

use crate::{Result, render_failed};

/// On a busy machine a program gets only part of a core.
const WALL_TIME_PER_CPU_TIME: u32 = 4;
/// With less input than this, a program spends most of its time on its own start.
const SMALL_INPUT_BYTES: usize = 256 << 10;

/// Where the renderers are.
#[derive(Clone, Debug, Default)]
pub struct Programs {
    /// In the format of `PATH`, which is the default.
    pub search_path: Option<OsString>,
    pub allowed: AllowedPrograms,
}

/// The limits of one run of a renderer.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub helm_cpu: Duration,
    /// Larger, because Kustomize compares every object with every other. It holds for Jsonnet too.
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
    Jsonnet,
}

impl Program {
    fn name(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
            Self::Jsonnet => "jsonnet",
        }
    }

    fn missing(self) -> Failure {
        let guide = match self {
            Self::Helm => "https://helm.sh/docs/intro/install/",
            Self::Kustomize => "https://kubectl.docs.kubernetes.io/installation/kustomize/",
            Self::Jsonnet => "https://github.com/google/go-jsonnet",
        };
        let message = format!("the program {} is not on ksync's PATH. Install it: {guide}", self.name());
        Failure::new(reason::RENDERER_MISSING, message)
    }
}

/// A [`ksync_sandbox::Run`] without the path and the limits, which the [`Runner`] adds.
pub(crate) struct Run<'a> {
    pub(crate) program: Program,
    pub(crate) arguments: Vec<String>,
    pub(crate) input: &'a [u8],
    pub(crate) scratch: &'a Scratch,
    pub(crate) writable: Option<&'a Path>,
    pub(crate) port: Option<u16>,
}

pub(crate) struct Runner {
    pub(crate) scratch: PathBuf,
    pub(crate) programs: Programs,
    pub(crate) limits: Limits,
    slots: Slots,
    /// By [`Program`], what it has printed about itself.
    descriptions: [OnceLock<String>; 3],
}

impl Runner {
    pub(crate) fn new(scratch: &Path, programs: Programs, limits: Limits) -> Self {
        // More slots than cores, so that a few endless templates do not block all other renders.
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        Self {
            scratch: scratch.to_owned(),
            programs,
            limits,
            slots: Slots::new(cores, (2 * cores).clamp(4, 16)),
            descriptions: Default::default(),
        }
    }

    /// Runs `work` as soon as few enough other renders are running.
    pub(crate) fn with_slot<T>(&self, work: impl FnOnce() -> T) -> T {
        self.slots.run(work)
    }

    pub(crate) fn scratch(&self, holds_secrets: bool) -> Result<Scratch> {
        Scratch::new(&self.scratch, holds_secrets).map_err(unwritable)
    }

    /// Helm's version, or that of Kustomize's built-in schema. The program is asked only once.
    pub(crate) fn describe(&self, program: Program, scratch: &Scratch) -> Result<&str> {
        let known = &self.descriptions[program as usize];
        if let Some(description) = known.get() {
            return Ok(description);
        }
        let arguments = if program == Program::Helm { ["version", "--short"] } else { ["openapi", "info"] };
        let arguments = arguments.map(str::to_owned).into();
        let printed = self.run(&Run { program, arguments, input: &[], scratch, writable: None, port: None })?;
        Ok(known.get_or_init(|| String::from_utf8_lossy(&printed).trim().to_owned()))
    }

    /// The program's output. If the program reports an error, that is the failure's message.
    pub(crate) fn run(&self, run: &Run<'_>) -> Result<Vec<u8>> {
        let Run { program, ref arguments, input, scratch, writable, port } = *run;
        let path = ksync_sandbox::find_program(program.name(), self.programs.search_path.clone());
        let path = path.ok_or_else(|| program.missing())?;
        let Limits { helm_cpu, kustomize_cpu, memory_bytes, output_bytes } = self.limits;
        let cpu_time = if program == Program::Helm { helm_cpu } else { kustomize_cpu };
        let wall_time = cpu_time * WALL_TIME_PER_CPU_TIME;
        let limits = ksync_sandbox::Limits { cpu_time, wall_time, memory_bytes, output_bytes };
        let environment = &go_settings(program, scratch.bytes() + input.len(), memory_bytes);
        let run = ksync_sandbox::Run {
            program: &path,
            arguments,
            environment,
            input,
            scratch,
            folder: "",
            paths: &[],
            writable,
            ports: port.as_slice(),
            limits,
        };
        ksync_sandbox::run(&run).map_err(|error| explain(program.name(), &run, error))
    }
}

/// A short run is a quarter cheaper on one thread, and if it collects no garbage. A long one would need more memory.
fn go_settings(program: Program, input_bytes: usize, memory_bytes: u64) -> Vec<(&'static str, String)> {
    if input_bytes >= SMALL_INPUT_BYTES {
        return Vec::new();
    }
    // Helm is the larger program, and gains little from more garbage.
    let growth = if program == Program::Helm { "200" } else { "400" };
    vec![("GOMAXPROCS", "1".to_owned()), ("GOGC", growth.to_owned()), ("GOMEMLIMIT", (memory_bytes / 2).to_string())]
}

fn explain(name: &str, run: &ksync_sandbox::Run<'_>, error: Error) -> Failure {
    let ksync_sandbox::Limits { cpu_time, wall_time, memory_bytes, output_bytes } = run.limits;
    let over_limit =
        |limit: String| render_failed(format!("{name} {limit}. Look for an endless loop, or split the Application"));
    let too_much_output = || over_limit(format!("wrote more than {} MiB", output_bytes >> 20));
    match error {
        Error::CannotRun(error) if matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::WouldBlock) => {
            unavailable(format!("cannot start {name}: {error}. Raise ksync's limits on memory and processes"))
        }
        Error::KilledFromOutside => unavailable(format!(
            "{name} was killed from outside, most likely for lack of memory. Raise ksync's memory limit"
        )),
        Error::CannotWrite(error) => unwritable(error),
        Error::CannotRun(error) => {
            let path = run.program.display();
            let message = format!("cannot run {path}: {error}. It must be the program itself, not a script");
            Failure::new(reason::RENDERER_MISSING, message)
        }
        Error::TooMuchOutput => too_much_output(),
        Error::Killed => {
            over_limit(format!("was stopped: its limits are {cpu_time:?} of CPU time and {wall_time:?} in total"))
        }
        // Go programs handle these two limits themselves, so only their stderr shows which one they reached.
        Error::Failed { stderr, .. } if stderr.contains("file too large") => too_much_output(),
        Error::Failed { stderr, .. } if is_out_of_memory(&stderr) => {
            over_limit(format!("needed more than {} MiB of memory", memory_bytes >> 20))
        }
        Error::Failed { status, stderr } if stderr.trim().is_empty() => {
            render_failed(format!("{name} ended with {status}"))
        }
        Error::Failed { stderr, .. } => render_failed(stderr.trim()),
    }
}

/// The Go runtime's message depends on which allocation failed.
fn is_out_of_memory(stderr: &str) -> bool {
    ["fatal error: ", "runtime/cgo: pthread_create failed", "FATAL ERROR: "]
        .iter()
        .any(|start| stderr.lines().any(|line| line.starts_with(start)))
        && ["memory", "stack overflow", "pthread_create"].iter().any(|words| stderr.contains(words))
}

/// The failure for an error from a [`Scratch`].
pub(crate) fn unwritable(error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::InvalidFilename {
        return render_failed("the name or path of a file to render is too long. Shorten it");
    }
    let advice = "Check --cache-dir, /dev/shm and their free space";
    unavailable(format!("cannot write the files to render: {}. {advice}", error.kind()))
}

/// A failure that the machine has caused, and not the Application.
pub(crate) fn unavailable(message: String) -> Failure {
    Failure::new(reason::RENDERER_UNAVAILABLE, message)
}
