//! What must hold once everything is healed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ksync_testkit::wait_until;
use serde_json::Value;

use super::charts::{self, CHARTS};
use super::model::{Kind, Object, app_name};
use super::stage::{APPLICATION_LABEL, APPS, Stage, readiness};
use crate::setup::{REMOTE_USER, USER};

const PATIENCE: Duration = Duration::from_secs(120);
const QUIET_RESYNCS: u32 = 3;
/// Leaves time for the last statuses and Events.
const MOST_RESYNCS: u32 = 8;

pub(super) fn wait_until_converged(stage: &mut Stage) -> Result<()> {
    let started = Instant::now();
    while let Err(error) = still_converged(stage) {
        if started.elapsed() > PATIENCE {
            return Err(error.context(format!("after {PATIENCE:?}")));
        }
        stage.controller.keep_running()?;
        charts::check_promises(stage)?;
        charts::approve_all(stage)?;
        settle_conflicts(stage);
        sleep(Duration::from_millis(500));
    }
    charts::check_promises(stage)
}

/// An Application must not overwrite an edit to an object that it has never applied, so one that is edited while it
/// moves is a conflict. Where ksync has kept the edit and reports exactly that, this takes it back as a person would.
fn settle_conflicts(stage: &mut Stage) {
    let live = stage.live();
    for object in stage.objects.iter().filter(|object| object.in_git && !object.edits.is_empty()) {
        let (Some(live), kind, app) = (live.get(&object.name), object.kind, app_name(object.app)) else { continue };
        let is_edited = object.edits.iter().any(|edit| kind.field(live) == kind.field(&kind.setting(*edit)));
        if !is_edited || live["metadata"]["labels"][APPLICATION_LABEL] == app {
            continue;
        }
        let application = stage.namespace.get(&format!("application/{app}")).unwrap_or_default();
        let ready = readiness(&application);
        let names_it =
            ready["message"].as_str().is_some_and(|text| text.starts_with(&format!("{kind:?}/{} ", object.name)));
        if ready["reason"] == "Conflict" && names_it {
            stage.namespace.patch(&format!("{}/{}", kind.plural(), object.name), &kind.setting(object.value));
            stage.conflicts += 1;
        }
    }
}

/// The cluster equals git, nothing else was harmed, and every Application says that it is ready.
pub(super) fn still_converged(stage: &Stage) -> Result<()> {
    let mut live = stage.live();
    let mut found = charts::differences(stage)?;
    for object in &stage.objects {
        let difference = difference(object, live.remove(&object.name));
        found.extend(difference.map(|text| format!("{:?} {}: {text}", object.kind, object.file())));
    }
    for (name, before) in &stage.bystanders {
        found.extend(harm(before, live.remove(name)).map(|text| format!("{name}: {text}")));
    }
    found.extend(live.keys().map(|name| format!("{name}: exists, but never was in git")));
    for app in stage.namespace.list("applications") {
        let (name, ready) = (app["metadata"]["name"].as_str().unwrap_or_default(), readiness(&app));
        if ready["status"] != "True" && !name.starts_with(charts::PREFIX) {
            found.push(format!("Application {name} is not Ready: {} {}", ready["reason"], ready["message"]));
        }
    }
    ensure!(found.is_empty(), "the cluster is not as it should be:\n  {}", found.join("\n  "));
    Ok(())
}

fn difference(object: &Object, live: Option<Value>) -> Option<String> {
    let must_stay = object.in_git || object.kind == Kind::Secret;
    let Some(live) = live else {
        // A Secret may have left git before it was created.
        return (object.in_git || (must_stay && object.uid.is_some())).then(|| "is missing".to_owned());
    };
    let (uid, owner) = (&live["metadata"]["uid"], &live["metadata"]["labels"][APPLICATION_LABEL]);
    let wanted = object.kind.setting(object.value);
    let (actual, wanted) = (object.kind.field(&live), object.kind.field(&wanted));
    if !must_stay {
        Some(format!("has left git, but still exists, labelled {owner}"))
    } else if let Some(before) = object.uid.as_deref().filter(|before| uid != before) {
        Some(format!("was deleted and created again: its UID was {before}, and is {uid}"))
    } else if object.in_git && actual != wanted {
        Some(format!("has {actual}, but git has {wanted}"))
    } else if object.in_git && *owner != app_name(object.app) {
        Some(format!("is labelled {owner}"))
    } else {
        None
    }
}

fn harm(before: &Value, now: Option<Value>) -> Option<String> {
    let Some(now) = now else { return Some("was deleted".to_owned()) };
    let mut managers = now["metadata"]["managedFields"].as_array().into_iter().flatten();
    if managers.any(|entry| entry["manager"] == "kuvryn-sync") {
        return Some("was written by ksync".to_owned());
    }
    // Kubernetes itself writes a Deployment's status and annotations.
    let fields = ["/metadata/uid", "/metadata/labels", "/metadata/deletionTimestamp", "/data", "/spec"];
    let changed = fields.into_iter().find(|field| before.pointer(field) != now.pointer(field));
    changed.map(|field| format!("{field} was {:?}, and is {:?}", before.pointer(field), now.pointer(field)))
}

/// The controller goes through several resyncs in a row without a write.
pub(super) fn writes_stop(stage: &Stage) -> Result<()> {
    let mut audit = stage.cluster.audit();
    let (mut quiet, mut writes) = (0, Vec::new());
    for _ in 0..MOST_RESYNCS {
        let before = writes.len();
        // A controller that does nothing writes nothing either, so the resyncs must be seen to happen.
        let goal = stage.controller.resyncs()? + APPS + CHARTS;
        wait_until("every Application has had a resync", PATIENCE, || {
            let done = stage.controller.resyncs().map_err(|error| error.to_string())?;
            if done >= goal { Ok(()) } else { Err(format!("{done} of {goal} resyncs")) }
        })?;
        let requests = audit
            .read()
            .into_iter()
            .filter(|request| [USER, REMOTE_USER].contains(&&*request.user) && request.is_write());
        writes.extend(requests.map(|request| format!("{} {} ({})", request.verb, request.uri, request.code)));
        quiet = if writes.len() == before { quiet + 1 } else { 0 };
        if quiet == QUIET_RESYNCS {
            return Ok(());
        }
    }
    let last = writes[writes.len().saturating_sub(20)..].join("\n  ");
    bail!("writes do not stop: {} in {MOST_RESYNCS} resyncs, the last being:\n  {last}", writes.len())
}
