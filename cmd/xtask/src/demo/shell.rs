//! The terminal of the demo: narration, and commands that are shown as they run.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, bail, ensure};
use ksync_testkit::programs::{self, Program};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::TempDir;

use super::NAMESPACE;

const HEADING: Style = AnsiColor::Cyan.on_default().bold();
const COMMAND: Style = Style::new().bold();
const QUIET: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// Allows for an existing cluster that must first pull the image.
const PATIENCE: Duration = Duration::from_secs(180);
const READING_TIME: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

/// A closed terminal must not stop the cleaning up, as the panic of `println!` would.
fn line(style: Style, text: &str) {
    let _ = writeln!(anstream::stdout(), "{style}{text}{style:#}");
}

pub(super) fn heading(title: &str) {
    line(HEADING, &format!("\n── {title} {}", "─".repeat(76usize.saturating_sub(title.chars().count()))));
}

pub(super) fn narrate(text: &str) {
    line(Style::new(), text);
}

pub(super) fn holds(fact: &str) {
    line(GOOD, &format!("\n✓ {fact}"));
}

pub(super) fn failure(error: &anyhow::Error, controller_log: Option<String>) {
    if let Some(log) = controller_log {
        line(QUIET, &format!("\nThe controller's log ends with:\n{log}"));
    }
    let _ = writeln!(anstream::stderr(), "\n{BAD}✗ The demo failed:{BAD:#} {error:#}");
}

/// A word as a POSIX shell would need it.
pub(crate) fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./:=@_".contains(c));
    if is_plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Prints a command as if it were typed.
pub(super) fn prompt(program: &str, args: &[&str], ending: &str) {
    let words: Vec<_> = args.iter().map(quoted).collect();
    line(COMMAND, &format!("\n$ {program} {}{ending}", words.join(" ")));
}

/// Runs commands in a private folder, with a kubeconfig of its own whose namespace is the demo's.
pub(super) struct Shell {
    folder: TempDir,
    variables: [(&'static str, OsString); 4],
    interrupted: Arc<AtomicBool>,
}

impl Shell {
    /// From here on, Ctrl-C makes the next step fail instead of ending the process, and a second one ends it.
    pub(super) fn new(ksync: &Path, kubeconfig: &Path) -> Result<Self> {
        let interrupted = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }

        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("ksync-demo-").permissions(private).tempdir()?;
        let bin = folder.path().join("bin");
        fs::create_dir(&bin)?;
        std::os::unix::fs::symlink(ksync, bin.join("ksync"))?;
        for &program in Program::RENDER {
            std::os::unix::fs::symlink(programs::provide(program)?, bin.join(program.name()))?;
        }
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let variables = [
            ("PATH", std::env::join_paths(std::iter::once(bin).chain(std::env::split_paths(&inherited)))?),
            ("KUBECONFIG", folder.path().join("kubeconfig").into()),
            ("KUBECACHEDIR", folder.path().join("kubectl-cache").into()),
            ("KUBERC", "off".into()),
        ];
        let shell = Self { folder, variables, interrupted };

        let original = format!("--kubeconfig={}", std::path::absolute(kubeconfig)?.display());
        let copy = shell.quietly("kubectl", &["config", "view", "--minify", "--flatten", &original]);
        fs::write(shell.file("kubeconfig"), copy.context("cannot use the kubeconfig")?)?;
        shell.quietly("kubectl", &["config", "set-context", "--current", "--namespace", NAMESPACE])?;
        Ok(shell)
    }

    pub(super) fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::SeqCst)
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).envs(self.variables.clone()).current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    /// Starts the next part of the story, after time to read the last.
    pub(super) fn step(&self, title: &str, narration: &str) -> Result<()> {
        self.pause(if std::io::stdout().is_terminal() { READING_TIME } else { Duration::ZERO })?;
        heading(title);
        narrate(narration);
        Ok(())
    }

    fn pause(&self, time: Duration) -> Result<()> {
        let started = Instant::now();
        while !self.is_interrupted() && started.elapsed() < time {
            std::thread::sleep(TICK);
        }
        ensure!(!self.is_interrupted(), "interrupted");
        Ok(())
    }

    /// Shows a command and its output. It must succeed.
    pub(super) fn show(&self, program: &str, args: &[&str]) -> Result<()> {
        self.show_exiting(0, program, args)
    }

    pub(super) fn show_exiting(&self, code: i32, program: &str, args: &[&str]) -> Result<()> {
        self.pause(Duration::ZERO)?;
        prompt(program, args, "");
        let mut running =
            Process(self.command(program, args).spawn().with_context(|| format!("cannot run {program}"))?);
        let started = Instant::now();
        while running.0.try_wait()?.is_none() {
            ensure!(started.elapsed() < PATIENCE, "{program} did not end within {PATIENCE:?}");
            self.pause(TICK)?;
        }
        let status = running.0.wait()?;
        ensure!(status.code() == Some(code), "{program} should have exited with {code}, and ended with {status}");
        Ok(())
    }

    /// Like [`Self::show_exiting`] for a ksync command that only reads, and whose output must mention certain things.
    pub(super) fn show_mentioning(&self, code: i32, args: &[&str], expected: &[&str]) -> Result<()> {
        self.show_exiting(code, "ksync", args)?;
        // The run that was shown had the terminal, for its colours.
        let printed = String::from_utf8(self.command("ksync", args).env("NO_COLOR", "1").output()?.stdout)?;
        match expected.iter().find(|text| !printed.contains(*text)) {
            Some(missing) => bail!("`ksync {}` does not mention {missing}", args.join(" ")),
            None => Ok(()),
        }
    }

    /// The output of a command that must succeed and is not part of the story. Works after Ctrl-C too.
    pub(super) fn quietly(&self, program: &str, args: &[&str]) -> Result<String> {
        let output = self.command(program, args).output().with_context(|| format!("cannot run {program}"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let last_line = complaint.trim().lines().last().unwrap_or_default();
        ensure!(output.status.success(), "`{program} {}` failed: {last_line}", args.join(" "));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub(super) fn show_in_background(&self, program: &str, args: &[&str], log_name: &str) -> Result<Background> {
        prompt(program, args, &format!(" >{log_name} 2>&1 &"));
        let log = self.file(log_name);
        let file = File::create(&log)?;
        let child = self.command(program, args).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Background { process: Process(child), log })
    }

    /// Waits for `check` to give a value while `background` runs, and shows each new state that it reports.
    pub(super) fn wait<T>(
        &self,
        what: &str,
        background: &mut Background,
        mut check: impl FnMut() -> Result<(String, Option<T>)>,
    ) -> Result<T> {
        line(QUIET, &format!("\nWaiting until {what}"));
        let started = Instant::now();
        let mut shown = String::new();
        loop {
            let (state, value) = check()?;
            if state != shown {
                line(QUIET, &format!("{:>5.0}s  {state}", started.elapsed().as_secs_f32()));
                shown = state;
            }
            if let Some(value) = value {
                return Ok(value);
            }
            ensure!(started.elapsed() < PATIENCE, "gave up after {PATIENCE:?} of waiting until {what}");
            if let Some(status) = background.process.0.try_wait()? {
                bail!("the controller ended ({status})");
            }
            self.pause(TICK * 5)?;
        }
    }

    /// Says how to reach all that is running, and waits for Ctrl-C.
    pub(super) fn hand_over(&self, work_tree: &Path) -> Result<()> {
        let exports = self.variables.iter().map(|(name, value)| format!("export {name}={}\n", quoted(value)));
        fs::write(self.file("env"), exports.collect::<String>())?;
        let mut console = self.command("ksync", &["console", "--namespace", NAMESPACE]);
        let mut console = Process(console.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let link = console.0.stdout.take().and_then(|printed| BufReader::new(printed).lines().next()?.ok());
        heading("Your turn");
        narrate("See it all in the console:\n");
        line(COMMAND, &format!("    {}\n", link.context("`ksync console` did not start")?));
        narrate("The cluster, the controller and the git server keep running. In another terminal:\n");
        line(COMMAND, &format!("    . {} && cd {}", quoted(self.file("env")), quoted(work_tree)));
        narrate("\nEdit a file and commit; there is no need to push. Then try `ksync apps` or `kubectl describe app`.");
        narrate(&format!("The controller logs to {}.", self.file("controller.log").display()));
        narrate("Press Ctrl-C here to remove it all.");
        let _ = self.pause(Duration::MAX);
        Ok(())
    }
}

/// A child that ends with this value.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(super) struct Background {
    process: Process,
    log: PathBuf,
}

impl Background {
    pub(super) fn end_of_log(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_word_back_unchanged() {
        for word in ["plain/path", "", "two words", "it's", "$HOME `id` *", r#"{"a":"b"}"#] {
            let output = Command::new("sh").args(["-c", &format!("printf '[%s]' {}", quoted(word))]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("[{word}]"));
        }
    }
}
