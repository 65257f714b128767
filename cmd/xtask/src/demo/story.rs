//! What the demo shows, and what must hold at each step.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ksync_testkit::GitRepo;
use serde_json::Value;

use super::shell::{self, Background, Shell};
use crate::cargo::workspace_root;

const APPS: [&str; 3] = ["mailer", "payments", "storefront"];
const DEPLOYMENT: &str = "apps/payments/deployment.yaml";
const REAL_SECRET: &str = "payments-db";
const MISSING_SECRET: &str = "payments-database";

/// The controller goes into `controller`, so that it outlives a story that fails.
pub(super) fn tell(shell: &Shell, repo: &GitRepo, controller: &mut Option<Background>) -> Result<()> {
    shell.step(
        "1. Install ksync",
        "ksync adds its kinds to the cluster. Its controller can run anywhere; here, beside us.",
    )?;
    shell.show("ksync", &["install", "--crds-only"])?;
    let args = ["controller", "--cache-dir=cache"];
    let controller = controller.insert(shell.show_in_background("ksync", &args, "controller.log")?);

    let mut story = Story { shell, repo, controller };
    let first = story.deploy_three_apps()?;
    story.catch_a_mistake()?;
    let bad = story.commit_the_mistake()?;
    story.diagnose()?;
    let fix = story.plan_and_approve_a_fix()?;

    shell
        .step("7. Look back", "Every desired state of an Application is a Revision, with its plan and its outcome.")?;
    shell.show_mentioning(0, &["history", "payments"], &[short(&first), short(&bad), short(&fix)])?;
    shell::holds("The history has all three commits.");
    Ok(())
}

struct Story<'a> {
    shell: &'a Shell,
    repo: &'a GitRepo,
    controller: &'a mut Background,
}

impl Story<'_> {
    fn deploy_three_apps(&mut self) -> Result<String> {
        self.shell.step(
            "2. Deploy three apps from git",
            "One repository holds payments (plain YAML), storefront (Kustomize) and mailer (a Helm chart).",
        )?;
        let examples = workspace_root().join("testdata/demo");
        copy_into(self.repo, &examples.join("repo"), Path::new(""))?;
        let commit = self.repo.commit("Add payments, storefront and mailer");
        self.show_git(&["ls-files"]);

        shell::narrate("\nWe point ksync at it, and give it a service account whose rights are all that the apps get.");
        for name in ["prerequisites.yaml", "apps.yaml"] {
            let manifest = fs::read_to_string(examples.join(name))?;
            fs::write(self.shell.file(name), manifest.replace("GIT_URL", &self.repo.url()))?;
        }
        self.shell.show("kubectl", &["apply", "-f", "prerequisites.yaml", "-f", "apps.yaml"])?;
        self.wait("all three are healthy", &APPS, |status| is_live(status, &commit))?;
        self.shell.show_mentioning(0, &["apps"], &APPS)?;
        self.shell.show("kubectl", &["get", "pods"])?;
        shell::holds(&format!("Commit {} is running, and all three apps are healthy.", short(&commit)));
        Ok(commit)
    }

    fn catch_a_mistake(&self) -> Result<()> {
        self.shell.step(
            "3. Catch a mistake before the push",
            "payments needs its database password. The edit is valid YAML, and the API server would accept it.",
        )?;
        let variable = format!(
            "            - name: DB_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: {MISSING_SECRET}
                  key: password
"
        );
        let manifest = fs::read_to_string(self.repo.path().join(DEPLOYMENT))? + &variable;
        let line = manifest.lines().take_while(|line| !line.contains(MISSING_SECRET)).count() + 1;
        self.repo.write(DEPLOYMENT, manifest);
        self.show_git(&["diff"]);

        std::os::unix::fs::symlink(self.repo.path(), self.shell.file("shop"))?;
        let (plan, place) =
            (["plan", "payments", "--local", "shop", "--exit-code=faults"], format!("{DEPLOYMENT}:{line}"));
        self.shell.show_mentioning(1, &plan, &["MissingSecret", &place])?;
        let live = self.shell.quietly("kubectl", &["get", "deployment", "payments", "--output=json"])?;
        ensure!(!live.contains(MISSING_SECRET), "planning has changed the Deployment");
        shell::holds(&format!("The plan points at {place}, and nothing is committed or applied."));
        Ok(())
    }

    fn commit_the_mistake(&mut self) -> Result<String> {
        self.shell.step(
            "4. Commit it anyway",
            "As a pull-request check, that plan would have stopped us. Suppose nobody ran it.",
        )?;
        let commit = self.repo.commit("Give payments its database password");
        self.show_git(&["log", "--oneline"]);
        self.wait("ksync knows what is wrong", &["payments"], |status| {
            status["health"]["state"] == "Degraded" && status["diagnosis"][0]["reason"] == "MissingSecret"
        })?;
        self.shell.show_mentioning(0, &["apps"], &["Degraded", "MissingSecret"])?;
        Ok(commit)
    }

    fn diagnose(&self) -> Result<()> {
        self.shell
            .step("5. Ask why", "ksync follows what owns and refers to what, from the manifest down to the cause.")?;
        self.shell.show_mentioning(1, &["diagnose", "payments"], &["MissingSecret", "ReplicaSet/", MISSING_SECRET])?;
        let status = &statuses(self.shell, &["payments"])?[0];
        let cause = &status["diagnosis"][0];
        let kinds: Vec<_> = cause["chain"].as_array().into_iter().flatten().map(|link| text(&link["kind"])).collect();
        ensure!(
            kinds == ["Deployment", "ReplicaSet", "Pod", "Secret"] && cause["resource"]["name"] == MISSING_SECRET,
            "the diagnosis should lead from the Deployment to the missing Secret, and is {cause}"
        );
        self.shell.show("kubectl", &["get", "secrets"])?;
        shell::holds(&format!("The root cause: the commit says {MISSING_SECRET}, and the Secret is {REAL_SECRET}."));
        Ok(())
    }

    fn plan_and_approve_a_fix(&mut self) -> Result<String> {
        self.shell.step(
            "6. Plan and approve a fix",
            "This time we want to see the change first, so automatic sync goes off.",
        )?;
        let manual = r#"{"spec":{"sync":{"automatic":false}}}"#;
        self.shell.show("kubectl", &["patch", "app", "payments", "--type=merge", "-p", manual])?;
        let commit =
            self.commit_edit("Use the Secret's real name", |manifest| manifest.replace(MISSING_SECRET, REAL_SECRET))?;
        let waiting = self.wait("the plan is ready", &["payments"], |status| {
            status["desiredRevision"] == *commit && status["sync"]["state"] == "AwaitingApproval"
        })?;
        let revision = text(&waiting[0]["latestRevisionName"]);
        self.shell.show_mentioning(0, &["plan", "payments"], &[MISSING_SECRET, REAL_SECRET])?;

        let live = self.shell.quietly("kubectl", &["get", "deployment", "payments", "--output=json"])?;
        ensure!(live.contains(MISSING_SECRET), "the fix was applied before it was approved");
        shell::narrate(
            "\nThe API server worked that out in a dry run. Nothing is applied until we approve this very plan.",
        );
        self.shell.show("ksync", &["sync", "payments", "--revision", revision])?;
        self.wait("the diagnosis is gone", &["payments"], |status| {
            is_live(status, &commit) && status["diagnosis"][0].is_null()
        })?;
        self.shell.show("ksync", &["apps"])?;
        shell::holds("payments is healthy again.");
        Ok(commit)
    }

    fn commit_edit(&self, subject: &str, edit: impl FnOnce(String) -> String) -> Result<String> {
        let manifest = fs::read_to_string(self.repo.path().join(DEPLOYMENT))?;
        let commit = self.repo.write(DEPLOYMENT, edit(manifest)).commit(subject);
        self.show_git(&["show", "--oneline"]);
        Ok(commit)
    }

    fn show_git(&self, args: &[&str]) {
        shell::prompt("git", args, "");
        let in_colour = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        let colour = if in_colour { "color.ui=always" } else { "color.ui=never" };
        shell::narrate(&self.repo.git(["-c", colour, "-c", "core.abbrev=8"].iter().chain(args)));
    }

    /// Waits until `is_done` for the status of each of `apps`, and returns those.
    fn wait(&mut self, what: &str, apps: &[&str], is_done: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        self.shell.wait(what, self.controller, || {
            let statuses = statuses(self.shell, apps)?;
            let states = apps.iter().zip(&statuses).map(|(app, status)| {
                format!("{app}: {}, {}", text(&status["sync"]["state"]), text(&status["health"]["state"]))
            });
            let state = states.collect::<Vec<_>>().join("   ");
            Ok((state, statuses.iter().all(&is_done).then_some(statuses)))
        })
    }
}

fn statuses(shell: &Shell, apps: &[&str]) -> Result<Vec<Value>> {
    let list: Value =
        serde_json::from_str(&shell.quietly("kubectl", &["get", "applications.sync.kuvryn.io", "-o=json"])?)?;
    let status_of = |name: &&str| {
        let app = list["items"].as_array().into_iter().flatten().find(|app| app["metadata"]["name"] == *name);
        Ok(app.with_context(|| format!("the Application {name} is gone"))?["status"].clone())
    };
    apps.iter().map(status_of).collect()
}

fn is_live(status: &Value, commit: &str) -> bool {
    status["deployedRevision"] == commit
        && status["sync"]["state"] == "Synced"
        && status["health"]["state"] == "Healthy"
}

fn copy_into(repo: &GitRepo, root: &Path, relative: &Path) -> Result<()> {
    let folder = root.join(relative);
    for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        let path = relative.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_into(repo, root, &path)?;
        } else {
            repo.write(path, fs::read(entry.path())?);
        }
    }
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("Unknown")
}

fn short(commit: &str) -> &str {
    &commit[..8]
}
