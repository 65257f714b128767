//! Running `ksync`, and checking what it printed.

use std::fmt;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// The binary under test, cut off from the developer's own cluster and colour settings. `args` is split at spaces.
pub(crate) fn ksync_command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ksync"));
    command.args(args.split_whitespace()).stdin(Stdio::null()).env("KUBECONFIG", "/nonexistent/kubeconfig");
    for name in ["KUBERNETES_SERVICE_HOST", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
        command.env_remove(name);
    }
    command
}

/// Runs `ksync ARGS` with no cluster.
pub(crate) fn ksync(args: &str) -> Run {
    Run::of(&mut ksync_command(args))
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

/// A finished command. Its checks can be chained. `cargo test -- --nocapture` shows each as it ends.
pub(crate) struct Run {
    line: String,
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self::ended(command, output)
    }

    pub(crate) fn ended(command: &Command, output: Output) -> Self {
        let program = std::path::Path::new(command.get_program()).file_name();
        let words: Vec<_> = program.into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        let run = Self { line: words.join(" "), code: output.status.code(), stdout, stderr };
        println!("{run}");
        run
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit code of `{}`", self.line);
        self
    }

    /// `text` is on stdout.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "`{}` did not print {text:?} on stdout", self.line);
        self
    }

    /// `text` is on stderr.
    #[track_caller]
    pub(crate) fn notes(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{}` did not print {text:?} on stderr", self.line);
        self
    }

    /// `text` is on neither.
    #[track_caller]
    pub(crate) fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "`{}` printed {text:?}", self.line);
        self
    }

    /// One line on stdout has all of `cells`.
    #[track_caller]
    pub(crate) fn has_row(self, cells: &[&str]) -> Self {
        let found = self.stdout.lines().any(|line| cells.iter().all(|cell| line.contains(cell)));
        assert!(found, "`{}` printed no line with all of {cells:?}", self.line);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("stdout is JSON")
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4000;
        let stdout = &self.stdout[..self.stdout.floor_char_boundary(SHOWN)];
        let code = self.code.map_or("by a signal".to_owned(), |code| code.to_string());
        writeln!(formatter, "$ {}\n{}{stdout}[exit {code}]", self.line, self.stderr)
    }
}
