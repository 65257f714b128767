//! The JSON that commands print and notifications carry. Both builds are asked the same about the same states.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Loss;
use super::json_keys::Keys;
use crate::upgrade::docs::{Docs, code_spans};
use crate::upgrade::stage::Stage;
use crate::upgrade::{report, text};

/// The arguments with which each command is run. None changes anything.
const RUNS: &[(&str, &[&str])] = &[
    ("apps", &[""]),
    ("create app", &["new --repo https://example.com/a.git --automatic --dry-run"]),
    ("diagnose", &["healthy", "failed", "held", "job/failed-hook", "--all"]),
    ("diff", &["waiting HEAD~1 HEAD --local ."]),
    ("doctor", &["healthy", "--shard absent"]),
    ("drift", &["drifted", "healthy"]),
    ("get", &["healthy", "failed"]),
    ("graph", &["healthy", "failed"]),
    ("history", &["waiting", "waves", "failed", "held", "drifted"]),
    ("impact", &["secret/healthy-password"]),
    ("install", &["--dry-run"]),
    ("migrate", &["-f -"]),
    ("plan", &["waiting", "drifted", "failed", "waiting --local ."]),
    ("render", &["healthy"]),
    ("repos", &[""]),
    ("version", &[""]),
];
const NOTIFICATION: &str = "notification";

pub(super) struct JsonOutput {
    commands: Vec<String>,
    /// The two commits that `diff` compares.
    commits: [String; 2],
    printed: Keys,
    notified: Keys,
    /// How many notifications the release has sent.
    notifications: usize,
}

impl JsonOutput {
    pub(super) fn record(stage: &Stage, docs: &Docs, commands: &[&str]) -> Result<Self> {
        let messages = stage.notifications();
        let mut output = Self {
            commands: commands.iter().map(|command| (*command).to_owned()).collect(),
            commits: ["HEAD~1", "HEAD"].map(|commit| stage.git.git(["rev-parse", commit])),
            printed: Keys::default(),
            notified: keys_of(&messages),
            notifications: messages.len(),
        };
        let failures;
        (output.printed, failures) = output.run_commands(stage)?;
        report("some commands print no JSON", &failures.into_iter().map(|loss| loss.detail).collect::<Vec<_>>())?;
        output.ensure_covers(docs)?;
        Ok(output)
    }

    pub(super) fn count(&self) -> usize {
        self.printed.count() + self.notified.count()
    }

    pub(super) fn losses_of_commands(&self, stage: &Stage) -> Result<Vec<Loss>> {
        let (now, mut losses) = self.run_commands(stage)?;
        losses.extend(self.printed.losses(&now));
        Ok(losses)
    }

    pub(super) fn losses_of_notifications(&self, stage: &Stage) -> Vec<Loss> {
        self.notified.losses(&keys_of(&stage.notifications()[self.notifications..]))
    }

    /// Also gives the runs that printed no JSON.
    fn run_commands(&self, stage: &Stage) -> Result<(Keys, Vec<Loss>)> {
        let argo = stage.folder.join("argo.json");
        fs::write(&argo, argo_application().to_string())?;
        let (mut keys, mut failures) = (Keys::default(), Vec::new());
        for command in &self.commands {
            let runs = RUNS.iter().find(|(name, _)| name == command);
            let name = format!("ksync {command} -o json");
            for args in runs.with_context(|| format!("the upgrade test needs arguments for `{name}`"))?.1 {
                let args = args.replace("HEAD~1 HEAD", &self.commits.join(" "));
                let mut run = stage.command()?;
                run.args(format!("{command} {args} -o json").split_whitespace());
                // It takes no namespace but the controller's.
                if command != "install" {
                    run.args(["-n", stage.namespace.name()]);
                }
                let output = run.stdin(fs::File::open(&argo)?).output()?;
                match serde_json::from_slice(&output.stdout) {
                    Ok(document) => keys.add(&name, &document),
                    Err(_) => {
                        let error = String::from_utf8_lossy(&output.stderr);
                        failures.push(Loss::new(&name, format!("`ksync {command} {args}` says: {}", error.trim())));
                    }
                }
            }
        }
        Ok((keys, failures))
    }

    /// A key that the docs name, and that no state here brings out, would go unchecked.
    fn ensure_covers(&self, docs: &Docs) -> Result<()> {
        let mut named = Vec::new();
        for row in docs.rows(|header| header[0].contains("`-o json`")) {
            for command in code_spans(row[0]) {
                named.extend(key_names(row[1]).map(|key| (format!("ksync {command} "), key)));
            }
        }
        for sentence in docs.0.split("With `-o json` it prints").skip(1).filter_map(|rest| rest.split("\n\n").next()) {
            named.extend(key_names(sentence).map(|key| ("ksync ".to_owned(), key)));
        }
        let body = docs.0.split("The body is JSON.").nth(1).and_then(|rest| rest.split("\n#").next());
        let body = Docs(body.unwrap_or_default().to_owned());
        let fields: Vec<_> = body.rows(|_| true).into_iter().flat_map(|row| key_names(row[0])).collect();
        ensure!(!named.is_empty() && !fields.is_empty(), "the docs' lists of JSON keys were not found");
        named.extend(fields.into_iter().map(|key| (format!("{NOTIFICATION} "), key)));

        named.retain(|(document, key)| !self.printed.has(document, key) && !self.notified.has(document, key));
        let unseen: Vec<_> = named.iter().map(|(document, key)| format!("{document}.{key}")).collect();
        report("the docs name JSON keys that the upgrade test does not bring out", &unseen)
    }
}

fn key_names(prose: &str) -> impl Iterator<Item = &str> {
    code_spans(prose).filter(|span| span.starts_with(char::is_lowercase) && span.chars().all(char::is_alphabetic))
}

/// Of the events that both builds are made to send, which between them have every field.
fn keys_of(messages: &[Value]) -> Keys {
    let mut keys = Keys::default();
    for message in messages.iter().filter(|message| ["AwaitingApproval", "Failed"].contains(&text(&message["event"]))) {
        keys.add(NOTIFICATION, message);
    }
    keys
}

fn argo_application() -> Value {
    let spec = json!({
        "project": "default",
        "source": {"repoURL": "https://example.com/a.git", "path": "web", "targetRevision": "main"},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": "web"},
    });
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "web"}, "spec": spec})
}
