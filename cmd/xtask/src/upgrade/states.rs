//! The states in which the upgrade finds the Applications, and how the released build gets them there.

use anyhow::{Result, ensure};
use ksync_testkit::GitRepo;
use serde_json::{Value, json};

use super::manifests::{self, annotated, config_map, deployment, gated, job, secret, write};
use super::stage::{Stage, condition};
use super::{report, text};

pub(super) const REPOSITORY: &str = "repo";
pub(super) const WEBHOOK_TOKEN: &str = "upgrade-test";

pub(super) struct App {
    pub(super) name: &'static str,
    sync: &'static str,
    /// A condition's type and reason.
    condition: (&'static str, &'static str),
    /// Those of its Revisions, oldest first.
    phases: &'static [&'static str],
}

const READY: (&str, &str) = ("Ready", "Healthy");

pub(super) const APPS: [App; 9] = [
    App { name: "healthy", sync: "Synced", condition: READY, phases: &["Healthy", "Healthy"] },
    App {
        name: "waiting",
        sync: "AwaitingApproval",
        condition: ("Ready", "AwaitingApproval"),
        phases: &["Healthy", "AwaitingApproval"],
    },
    App { name: "waves", sync: "Applying", condition: ("Reconciling", "Progressing"), phases: &["Applying"] },
    App { name: "migrating", sync: "Applying", condition: ("Reconciling", "Progressing"), phases: &["Applying"] },
    App { name: "failed", sync: "OutOfSync", condition: ("Stalled", "HookFailed"), phases: &["Failed"] },
    App {
        name: "held",
        sync: "OutOfSync",
        condition: ("Ready", "RolledBack"),
        phases: &["Healthy", "RolledBack", "Healthy"],
    },
    App { name: "drifted", sync: "Drifted", condition: ("Ready", "Drifted"), phases: &["Healthy"] },
    App { name: "discovered", sync: "Synced", condition: READY, phases: &["Healthy"] },
    App { name: "deleting", sync: "Pruning", condition: ("Stalled", "DeletionBlocked"), phases: &["Healthy"] },
];

/// The Applications that follow git, which the one that is being deleted does not.
pub(super) fn staying() -> impl Iterator<Item = &'static str> {
    APPS.iter().map(|app| app.name).filter(|name| *name != "deleting")
}

/// Fails unless each Application is in its state.
pub(super) fn verify(stage: &Stage) -> Result<()> {
    let mut problems = Vec::new();
    for App { name, sync, condition: (kind, reason), phases } in APPS {
        let status = &stage.get(&format!("application/{name}"))?["status"];
        let revisions = stage.revisions(name);
        let found: Vec<_> = revisions.iter().map(|revision| text(&revision["status"]["phase"])).collect();
        let found = (text(&status["sync"]["state"]), text(&condition(status, kind)["reason"]), &*found);
        let wanted = (sync, reason, phases);
        if found != wanted {
            problems.push(format!("{name}: sync, {kind} and phases are {found:?}, and should be {wanted:?}"));
        }
    }
    report("not every Application is in its state", &problems)
}

pub(super) fn reach(stage: &Stage) -> Result<()> {
    let first = first_commit(&stage.git);
    create_applications(stage);
    stage.wait_notified("waiting", "AwaitingApproval", 0)?;
    stage.ksync("sync waiting --yes --no-wait")?;
    for app in ["healthy", "waiting", "held", "drifted", "discovered", "deleting"] {
        stage.wait_ready(app, &first)?;
    }

    let second = second_commit(&stage.git);
    for app in ["healthy", "held", "drifted", "discovered", "deleting"] {
        stage.wait_ready(app, &second)?;
    }
    stage.ksync("rollback held --no-wait")?;
    stage.namespace.patch("configmap/drifted-settings", &json!({"data": {"value": "edited"}}));
    // The Deployment is deleted first, and the ConfigMap must wait until it is gone.
    stage.namespace.patch("deployment/deleting-server", &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    stage.namespace.delete("application/deleting");

    stage.wait("each Application is in its state", || {
        verify(stage)?;
        ensure!(stage.get("deployment/deleting-server")?["metadata"]["deletionTimestamp"].is_string(), "no deletion");
        stage.get("configmap/deleting-settings")?;
        gated_pod(stage, "waves-first").and(gated_pod(stage, "migrating-hook")).map(drop)
    })?;
    ensure!(stage.namespace.get("configmap/waves-second").is_none(), "the second wave did not wait");
    // One that is still on its way would count as the current build's.
    for (app, event) in [("failed", "Failed"), ("held", "RolledBack"), ("drifted", "Drifted")] {
        stage.wait_notified(app, event, 0)?;
    }
    Ok(())
}

/// The Pod of a [`gated`] workload, as `pod/NAME`.
pub(super) fn gated_pod(stage: &Stage, workload: &str) -> Result<String> {
    let mut pods = stage.namespace.list("pods");
    pods.retain(|pod| pod["metadata"]["labels"]["app"] == workload);
    ensure!(pods.len() == 1, "{workload} has {} Pods", pods.len());
    Ok(format!("pod/{}", text(&pods[0]["metadata"]["name"])))
}

fn first_commit(git: &GitRepo) -> String {
    manifests::write_chart(git);
    manifests::write_definition(git, 10);
    for app in ["waiting", "migrating", "failed", "held", "drifted", "discovered", "deleting"] {
        write(git, &config_map(&format!("{app}-settings"), "one"));
    }
    let hook = |name, script, phase| annotated(job(name, script), "sync.kuvryn.io/hook", phase);
    for object in [
        config_map("discovered-same", "one"),
        config_map("waiting-old", "one"),
        config_map("waiting-same", "one"),
        secret("waiting-token", "first-token"),
        hook("waves-before", "true", "pre-sync"),
        gated(deployment("waves-first", 1)),
        annotated(config_map("waves-second", "one"), "sync.kuvryn.io/sync-wave", "1"),
        hook("waves-after", "true", "post-sync"),
        gated(hook("migrating-hook", "true", "pre-sync")),
        hook("failed-hook", "echo the migration is broken; exit 1", "pre-sync"),
        deployment("deleting-server", 0),
    ] {
        write(git, &object);
    }
    git.commit("Add the Applications")
}

/// The plan of `waiting` has one of each thing that a digest covers.
fn second_commit(git: &GitRepo) -> String {
    manifests::write_chart_value(git, "two");
    git.remove(manifests::file("waiting-old"));
    write(git, &secret("waiting-token", "second-token"));
    for name in ["waiting-settings", "waiting-new", "held-settings"] {
        write(git, &config_map(name, "two"));
    }
    git.commit("Change the settings")
}

fn create_applications(stage: &Stage) {
    let own = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "sync.kuvryn.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let credentials = |name: &str, label: &str, data: Value| {
        let metadata = json!({"name": name, "labels": {format!("sync.kuvryn.io/{label}-credentials"): "true"}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    };
    let repository = json!({
        "git": {"url": stage.git.url()},
        "pollInterval": "1s",
        "webhook": {"secretRef": {"name": "webhook"}},
        "applicationServiceAccountName": "default",
        "applicationPolicy": {"allowAutomatic": true, "allowPrune": true},
    });
    let mut objects = vec![
        credentials("webhook", "git", json!({"token": WEBHOOK_TOKEN})),
        credentials("sink", "notification", json!({"url": stage.sink.url(), "hmacKey": "upgrade-test"})),
        own("NotificationSink", "sink", json!({"type": "webhook", "secretRef": {"name": "sink"}})),
        own("Repository", REPOSITORY, repository),
    ];
    for name in APPS.map(|app| app.name).into_iter().filter(|name| *name != "discovered") {
        let spec = json!({
            "serviceAccountName": "default",
            "source": {"repositoryRef": {"name": REPOSITORY}, "path": name},
            "sync": {"automatic": name != "waiting", "prune": true, "selfHeal": name != "drifted"},
            "deletionPolicy": if name == "deleting" { "DeleteManagedResources" } else { "Orphan" },
            "health": {"timeout": "1h"},
            "notifications": [{"sinkRef": {"name": "sink"}}],
        });
        objects.push(own("Application", name, spec));
    }
    stage.namespace.apply(&objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>());
}
