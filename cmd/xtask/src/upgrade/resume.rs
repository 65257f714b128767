//! What the current build must do with the states that it finds: nothing at first, and then go on when asked.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::manifests::{self, config_map, write};
use super::snapshot::Snapshot;
use super::stage::{Stage, condition};
use super::states::{self, staying};
use super::writes::Writes;
use super::{items, report, text};

/// `notified` is the number of notifications that the released build has sent.
pub(super) fn nothing_happens_unasked(
    stage: &Stage,
    before: &Snapshot,
    writes: &mut Writes,
    notified: usize,
) -> Result<()> {
    let mut undisturbed = |when: &str| {
        compare_all(stage, when)?;
        let mut problems = before.changes(&Snapshot::take(stage)?);
        problems.extend(writes.expect(&[]).err().map(|error| error.to_string()));
        let repeated = stage.notifications().split_off(notified);
        problems.extend(repeated.iter().map(|message| format!("the sink was sent {message}")));
        report(&format!("{when} has disturbed the cluster"), &problems)?;
        stage.wait("each Application is in its state", || states::verify(stage))?;
        println!("ok: {when} has deployed, rerun, rotated, pruned and announced nothing");
        anyhow::Ok(())
    };
    undisturbed("the upgrade")?;
    // A new commit is rendered, and its hash compared with those that the released build has stored.
    let commit = stage.git.write("README.md", "No Application reads this.\n").commit("Add a README");
    for app in staying() {
        stage.wait(&format!("{app} has seen {commit}"), || has(stage, app, "/status/desiredRevision", &*commit))?;
    }
    undisturbed("an unrelated commit")
}

/// A controller that does nothing disturbs nothing either, so it must answer a request for a full comparison.
fn compare_all(stage: &Stage, request: &str) -> Result<()> {
    // First it gets to act by itself, since a request may take another path through it.
    let polls = stage.git.fetches() + 4;
    stage.wait("the controller polls git", || (stage.git.fetches() >= polls).then_some(()).context("too few polls"))?;
    let patch = json!({"metadata": {"annotations": {"sync.kuvryn.io/requested-at": request}}});
    for app in staying() {
        stage.namespace.patch(&format!("application/{app}"), &patch);
    }
    stage.wait("each Application is compared with the cluster", || {
        staying().try_for_each(|app| has(stage, app, "/status/lastHandledRequest", request))
    })
}

fn has(stage: &Stage, app: &str, field: &str, wanted: impl Into<Value>) -> Result<()> {
    let (application, wanted) = (stage.get(&format!("application/{app}"))?, wanted.into());
    ensure!(application.pointer(field) == Some(&wanted), "{app}: {field} is not {wanted}: {}", application["status"]);
    Ok(())
}

type Step = fn(&Stage, &Snapshot) -> Result<()>;

/// Each with all the writes that it may and must cause.
const STEPS: &[(&str, Step, &[&str])] = &[
    (
        "the waiting plan is approved",
        approve_plan,
        &[
            "apply configmaps/waiting-settings",
            "apply configmaps/waiting-new",
            "apply secrets/waiting-token",
            "delete configmaps/waiting-old",
        ],
    ),
    ("the repair of drift is approved", approve_repair, &["apply configmaps/drifted-settings"]),
    (
        "the rollout goes on with its second wave",
        |stage, before| finish_rollout(stage, before, "waves", "waves-first"),
        &["apply configmaps/waves-second", "apply jobs/waves-after"],
    ),
    (
        "the rollout goes on after the hook that was running",
        |stage, before| finish_rollout(stage, before, "migrating", "migrating-hook"),
        &["apply configmaps/migrating-settings"],
    ),
    ("the deletion goes on", finish_deletion, &["delete configmaps/deleting-settings"]),
    ("a retry runs the failed hook once more", retry, &["delete jobs/failed-hook", "apply jobs/failed-hook"]),
    ("self-heal keeps the password and runs no hook", heal, &["apply configmaps/healthy-settings"]),
    (
        "new values run the chart's upgrade hook once, and not its install hook",
        change_values,
        &["delete jobs/healthy-hook", "apply jobs/healthy-hook", "apply configmaps/healthy-settings"],
    ),
    (
        "the password is renewed on request",
        renew_password,
        &["delete jobs/healthy-hook", "apply jobs/healthy-hook", "apply secrets/healthy-password"],
    ),
    (
        "a rollback restores a Revision of the released build",
        roll_back,
        &[
            "apply configmaps/waiting-settings",
            "apply configmaps/waiting-old",
            "apply secrets/waiting-token",
            "delete configmaps/waiting-new",
        ],
    ),
    (
        "a commit ends the hold, edits the discovered Application and prunes",
        commit_changes,
        &["apply configmaps/held-settings", "apply configmaps/discovered-new", "delete configmaps/discovered-settings"],
    ),
];

pub(super) fn every_application_goes_on(stage: &Stage, before: &Snapshot, writes: &mut Writes) -> Result<()> {
    for (what, step, wanted) in STEPS {
        step(stage, before).and_then(|()| writes.expect(wanted)).with_context(|| format!("checking that {what}"))?;
        println!("ok: {what}");
    }
    report("history is not whole", &before.lost_history(&Snapshot::take(stage)?))?;
    for app in staying() {
        let names = |list: &Value| items(list).map(|item| item["metadata"]["name"].clone()).collect::<Value>();
        let history: Value = serde_json::from_slice(&stage.try_ksync(&format!("history {app} -o json"))?.stdout)?;
        let (listed, stored) = (names(&history["items"]), names(&json!(stage.revisions(app))));
        ensure!(listed == stored, "`ksync history {app}` lists {listed}, and there are {stored}");
    }
    writes.expect(&[])?;
    println!("ok: history is whole");
    Ok(())
}

fn head(stage: &Stage) -> String {
    stage.git.git(["rev-parse", "HEAD"])
}

fn has_value(stage: &Stage, config_map: &str, wanted: &str) -> Result<()> {
    let found = &stage.get(&format!("configmap/{config_map}"))?["data"]["value"];
    ensure!(found == wanted, "{config_map} has the value {found}, and should have {wanted}");
    Ok(())
}

/// The present status of the Revision that was the newest before the upgrade. It must still be the newest.
fn same_revision(stage: &Stage, before: &Snapshot, app: &str) -> Result<Value> {
    let mut newest = stage.revisions(app).pop().unwrap_or_default();
    let (found, wanted) = (&newest["metadata"], &before.newest_revision(app)?["metadata"]);
    ensure!(found["uid"] == wanted["uid"], "{} has replaced {}", found["name"], wanted["name"]);
    Ok(newest["status"].take())
}

fn approve_plan(stage: &Stage, before: &Snapshot) -> Result<()> {
    let status = same_revision(stage, before, "waiting")?;
    let digest = text(&status["plan"]["digest"]);
    stage.ksync(&format!("sync waiting --digest {digest} --timeout 2m"))?;
    stage.wait_ready("waiting", &head(stage))?;
    let approval = &same_revision(stage, before, "waiting")?["approval"];
    ensure!(approval["planDigest"] == digest, "the recorded approval is {approval}");
    has_value(stage, "waiting-settings", "two")
}

fn approve_repair(stage: &Stage, before: &Snapshot) -> Result<()> {
    let status = same_revision(stage, before, "drifted")?;
    let digest = text(&status["drift"]["digest"]);
    stage.ksync(&format!("sync drifted --digest {digest} --timeout 2m"))?;
    stage.wait_ready("drifted", &head(stage))?;
    has_value(stage, "drifted-settings", "one")
}

fn finish_rollout(stage: &Stage, before: &Snapshot, app: &str, workload: &str) -> Result<()> {
    stage.namespace.patch(&states::gated_pod(stage, workload)?, &json!({"spec": {"schedulingGates": null}}));
    stage.wait_ready(app, &head(stage))?;
    let status = same_revision(stage, before, app)?;
    ensure!(status["attempts"] == 1, "the rollout took {} attempts", status["attempts"]);
    Ok(())
}

fn finish_deletion(stage: &Stage, _: &Snapshot) -> Result<()> {
    stage.namespace.patch("deployment/deleting-server", &json!({"metadata": {"finalizers": null}}));
    stage.wait("the Application and its objects are gone", || {
        for object in ["application/deleting", "configmap/deleting-settings"] {
            ensure!(stage.namespace.get(object).is_none(), "{object} exists");
        }
        Ok(())
    })
}

fn retry(stage: &Stage, before: &Snapshot) -> Result<()> {
    let notified = stage.notifications().len();
    stage.ksync("retry failed --no-wait")?;
    stage.wait("the second attempt has failed", || {
        let status = same_revision(stage, before, "failed")?;
        ensure!(status["attempts"] == 2 && status["phase"] == "Failed", "{status}");
        Ok(())
    })?;
    stage.wait_notified("failed", "Failed", notified)
}

fn heal(stage: &Stage, before: &Snapshot) -> Result<()> {
    stage.namespace.delete("configmap/healthy-settings");
    stage.wait("the ConfigMap is back", || has_value(stage, "healthy-settings", "two"))?;
    stage.wait_ready("healthy", &head(stage))?;
    let password = &before.get("secrets/healthy-password")?["data"];
    ensure!(stage.get("secret/healthy-password")?["data"] == *password, "the password has changed");
    Ok(())
}

fn change_values(stage: &Stage, before: &Snapshot) -> Result<()> {
    manifests::write_chart_value(&stage.git, "three");
    stage.wait_ready("healthy", &stage.git.commit("Change the chart's values"))?;
    let password = &before.get("secrets/healthy-password")?["data"];
    ensure!(stage.get("secret/healthy-password")?["data"] == *password, "new values have replaced the password");
    Ok(())
}

/// This shows that the password is random, so that keeping it until now meant something.
fn renew_password(stage: &Stage, before: &Snapshot) -> Result<()> {
    let helm = json!({"renewRandomValues": "once"});
    stage.namespace.patch("application/healthy", &json!({"spec": {"source": {"render": {"helm": helm}}}}));
    let password = &before.get("secrets/healthy-password")?["data"];
    stage.wait("the password is new", || {
        ensure!(stage.get("secret/healthy-password")?["data"] != *password, "it is the old one");
        Ok(())
    })?;
    stage.wait_ready("healthy", &head(stage))
}

fn roll_back(stage: &Stage, _: &Snapshot) -> Result<()> {
    let asked = String::from_utf8(stage.try_ksync("rollback waiting --timeout 2m")?.stdout)?;
    ensure!(asked.contains("older secret values back into Secret/waiting-token"), "it did not ask: {asked}");
    stage.ksync("sync waiting --yes --timeout 2m")?;
    stage.wait("the rollback holds", || {
        let status = &stage.get("application/waiting")?["status"];
        ensure!(condition(status, "Ready")["reason"] == "RolledBack", "{status}");
        Ok(())
    })?;
    has_value(stage, "waiting-settings", "one")
}

fn commit_changes(stage: &Stage, before: &Snapshot) -> Result<()> {
    let (git, notified) = (&stage.git, stage.notifications().len());
    for name in ["held-settings", "waiting-settings"] {
        write(git, &config_map(name, "three"));
    }
    write(git, &config_map("discovered-new", "one"));
    git.remove(manifests::file("discovered-settings"));
    manifests::write_definition(git, 11);
    let commit = git.commit("Change the settings again");

    stage.wait_ready("held", &commit)?;
    has_value(stage, "held-settings", "three")?;
    stage.wait("the Application follows its file", || has(stage, "discovered", "/spec/history/limit", 11))?;
    has(stage, "discovered", "/metadata/uid", before.get("applications/discovered")?["metadata"]["uid"].clone())?;
    stage.wait_ready("discovered", &commit)?;
    stage.wait_notified("waiting", "AwaitingApproval", notified)
}
