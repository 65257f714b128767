//! Puts suspensions, freezes and overrides on record, when the controller first sees them.

use ksync_api::{Application, AuditAction, AuditEntry, Freeze, HealthState, Revision, SyncWindow, keys};
use ksync_plan::cut;
use kube::ResourceExt;

use crate::protocol::Flow;
use crate::scene::Scene;
use crate::{freeze, history};

/// An entry is due until the Application's status shows its event, so it is stored first.
pub(crate) fn record(scene: &Scene<'_>, frozen_by: &[Freeze]) -> Flow<()> {
    let history = scene.history;
    if let Some(holder) = history.active().or(history.newest()) {
        append(scene, holder, suspension(scene).into_iter().chain(freezes(scene, frozen_by)?).collect())?;
    }
    history.newest().map_or(Ok(()), |newest| append(scene, newest, Vec::from_iter(overridden(newest))))
}

fn append(scene: &Scene<'_>, revision: &Revision, entries: Vec<AuditEntry>) -> Flow<()> {
    let Some(mut status) = revision.status.as_ref().filter(|_| !entries.is_empty()).cloned() else { return Ok(()) };
    for entry in entries {
        let detail = cut(&entry.detail, AuditEntry::LONGEST_DETAIL);
        status.add_to_audit(AuditEntry { time: scene.state.now.time, detail, ..entry });
    }
    Err(history::store(scene.state, revision, status, Vec::new()))
}

fn last_action(scene: &Scene<'_>, is_meant: impl Fn(&AuditEntry) -> bool) -> Option<AuditAction> {
    let entries =
        scene.history.revisions().iter().flat_map(|revision| &revision.status).flat_map(|status| &status.audit);
    entries.filter(|entry| is_meant(entry)).max_by_key(|entry| entry.time).map(|entry| entry.action)
}

fn suspension(scene: &Scene<'_>) -> Option<AuditEntry> {
    let application = scene.application;
    let was_suspended = application.status.as_ref().is_some_and(|status| status.health.state == HealthState::Suspended);
    let action = if application.spec.suspend { AuditAction::Suspend } else { AuditAction::Resume };
    let last = || last_action(scene, |entry| matches!(entry.action, AuditAction::Suspend | AuditAction::Resume));
    let is_due = application.spec.suspend != was_suspended && last() != Some(action);
    is_due.then(|| AuditEntry { action, user: suspender(application).unwrap_or_default(), ..AuditEntry::default() })
}

/// The admission policy has checked the name, for this very generation.
fn suspender(application: &Application) -> Option<String> {
    let change = format!("{}/{} ", application.uid()?, application.metadata.generation?);
    application.annotations().get(keys::SUSPEND_CHANGED_BY)?.strip_prefix(&change).map(str::to_owned)
}

/// A window with a schedule is a standing rule, and its openings would crowd out all else.
fn freezes(scene: &Scene<'_>, frozen_by: &[Freeze]) -> Flow<Vec<AuditEntry>> {
    let windows = freeze::windows(scene.state)?;
    let stored = scene.application.status.as_ref().map_or(&[][..], |status| &status.frozen_by);
    let place = |freeze: &Freeze| format!("{}/{}", freeze.namespace, freeze.name);
    let spec = |freeze: &Freeze| {
        let is_it =
            |one: &&SyncWindow| one.name_any() == freeze.name && one.namespace().as_ref() == Some(&freeze.namespace);
        windows.iter().find(is_it).map(|window| &window.spec)
    };
    let is_among = |all: &[Freeze], freeze: &Freeze| all.iter().any(|other| place(other) == place(freeze));
    let is_on_record =
        |freeze: &Freeze| last_action(scene, |entry| entry.window == place(freeze)) == Some(AuditAction::Freeze);
    let entry = |action, freeze: &Freeze, user: &str, detail| AuditEntry {
        action,
        user: user.to_owned(),
        window: place(freeze),
        detail,
        ..AuditEntry::default()
    };
    let mut entries = Vec::new();
    for new in frozen_by.iter().filter(|new| !is_among(stored, new) && !is_on_record(new)) {
        if spec(new).is_some_and(|spec| spec.is_one_off_freeze()) {
            let detail = Freeze { owner: String::new(), ..new.clone() }.to_string();
            entries.push(entry(AuditAction::Freeze, new, &new.owner, detail));
        }
    }
    for old in stored.iter().filter(|old| !is_among(frozen_by, old) && is_on_record(old)) {
        let (user, how) = match spec(old) {
            None => ("", "was deleted"),
            Some(spec) if !spec.lifted_by.is_empty() => (&*spec.lifted_by, "was lifted"),
            Some(spec) if spec.until.is_some_and(|until| until <= scene.state.now.time) => ("", "has ended"),
            Some(_) => ("", "no longer applies"),
        };
        entries.push(entry(AuditAction::Unfreeze, old, user, format!("SyncWindow {} {how}", place(old))));
    }
    Ok(entries)
}

fn overridden(revision: &Revision) -> Option<AuditEntry> {
    let (request, status) = (revision.spec.approval.as_ref()?, revision.status.as_ref()?);
    let windows =
        request.overrides.iter().flat_map(|one| one.windows.iter().map(|name| format!("{}/{name}", one.namespace)));
    let windows = Some(windows.collect::<Vec<_>>()).filter(|windows| !windows.is_empty())?;
    let detail = cut(&format!("SyncWindow {}", windows.join(", ")), AuditEntry::LONGEST_DETAIL - '…'.len_utf8());
    let (action, user, digest) =
        (AuditAction::FreezeOverride, request.approved_by.clone(), request.plan_digest.clone());
    let is_for_a_plan = status.plan.iter().chain(&status.drift).any(|plan| plan.digest == digest);
    let entry = AuditEntry { action, user, digest, detail, ..AuditEntry::default() };
    let is_on_record = status.audit.iter().any(|old| AuditEntry { time: entry.time, ..old.clone() } == entry);
    (is_for_a_plan && !is_on_record).then_some(entry)
}
