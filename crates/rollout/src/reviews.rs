//! What makes a plan need an approval even under automatic sync, or in a rollback, apart from its own steps.

use ksync_api::{MovedInput, PinnedInput, Restore, Revision};
use ksync_plan::{Changeset, abridged};
use kube::ResourceExt;

use crate::protocol::Flow;
use crate::scene::{Candidate, Scene};
use crate::source::render_again;

pub(crate) fn ask_for(scene: &Scene<'_>, candidate: &Candidate<'_>, changeset: &mut Changeset) -> Flow<()> {
    let Candidate { revision, state, .. } = *candidate;
    // Release 0.1.0, which made no snapshots, deployed a subfolder's files as they are, and skipped Jsonnet.
    let is_legacy = scene.history.active().is_some_and(|active| active.spec.snapshot.is_none());
    if state.desired.has_detected_build && is_legacy && !revision.has_begun() {
        let why = "ksync now builds the kustomization of a subfolder, and evaluates Jsonnet. That changes the objects, so this plan needs approval";
        changeset.review.get_or_insert_with(|| why.to_owned());
    }
    match &revision.spec.restores {
        Some(restore) => {
            older_secrets(scene, candidate, changeset)?;
            changeset.review = changeset.review.take().or_else(|| unproven_target(scene, restore));
        }
        None if !revision.has_begun() && candidate.applied == 0 => {
            changeset.review = changeset.review.take().or_else(|| republished_chart(scene, revision));
            brought_back(scene, candidate, changeset)?;
        }
        None => {}
    }
    Ok(())
}

/// No commit shows this change, and only an empty cache has brought it to light.
fn republished_chart(scene: &Scene<'_>, revision: &Revision) -> Option<String> {
    let is_asked_for = |pin: &String| {
        scene
            .application
            .spec
            .each_source()
            .any(|source| source.chart().is_some_and(|chart| chart.digest.as_ref() == Some(pin)))
    };
    let moved = MovedInput::between(&scene.history.deployed()?.spec.inputs, &revision.spec);
    let is_republished = |MovedInput { from, to }: &&MovedInput| {
        to.kind == "chart" && from.as_ref().is_some_and(|from| from.version == to.version) && !is_asked_for(&to.pin)
    };
    let PinnedInput { name, version, .. } = &moved.iter().find(is_republished)?.to;
    Some(format!("the chart {name} {version} was published again with other content, so this plan needs approval"))
}

fn unproven_target(scene: &Scene<'_>, restore: &Restore) -> Option<String> {
    let (target, name) = (scene.history.named(&restore.revision)?, &restore.revision);
    if target.has_lost_outcome() {
        return Some(format!(
            "a backup does not show whether {name} was ever deployed, so this rollback needs approval"
        ));
    }
    let is_unread = !target.is_good() && !target.has_begun() && restore.plan_digest.is_none();
    is_unread.then(|| format!("{name} was never deployed, so this rollback needs approval"))
}

fn brought_back(scene: &Scene<'_>, candidate: &Candidate<'_>, changeset: &mut Changeset) -> Flow<()> {
    let Some(rollback) = scene.history.active().filter(|active| active.spec.holds_git_back()) else { return Ok(()) };
    let state_of = |revision: &Revision| -> Flow<_> {
        Ok(match scene.source.state_of(scene.state, revision)? {
            // A preview has no version, and has tried to render it already.
            Err(_) if scene.source.version.is_some() => render_again(scene.state, revision)?.state.as_ref().ok(),
            stored => stored.ok(),
        })
    };
    let (name, held) = (rollback.name_any(), scene.history.held_by(rollback).map(state_of).transpose()?.flatten());
    let mut restored = state_of(rollback)?;
    // What a chart renders only because it is no longer the install is not what was rolled back.
    let was_install = rollback.spec.release.is_some_and(|release| !release.is_upgrade);
    if was_install
        && scene.source.desired().is_some_and(|wanted| wanted.state.inputs.reads_release)
        && scene.source.version.is_some()
    {
        let mut as_upgrade = rollback.clone();
        as_upgrade.spec.release = candidate.revision.spec.release;
        restored = render_again(scene.state, &as_upgrade)?.state.as_ref().ok().or(restored);
    }
    let why = match restored.zip(held) {
        None => format!("ksync cannot tell whether this plan brings back what the rollback {name} has undone"),
        Some((restored, held)) => {
            let states = [restored, held, candidate.state].map(|state| &*state.desired);
            match changeset.warn_of_brought_back(states, scene.state.secrets()) {
                none if none.is_empty() => return Ok(()),
                all => format!("this plan brings back {}, which the rollback {name} has undone", abridged(all)),
            }
        }
    };
    let other = changeset.review.take().map(|other| format!(". Also, {other}")).unwrap_or_default();
    changeset.review = Some(format!("{why}, so it needs approval even under automatic sync{other}"));
    Ok(())
}

/// A password that was rotated may no longer work, or may have been rotated because it had leaked.
fn older_secrets(scene: &Scene<'_>, candidate: &Candidate<'_>, changeset: &mut Changeset) -> Flow<()> {
    let upcoming = || changeset.steps.iter().filter(|step| step.stage.is_some_and(|stage| stage >= candidate.applied));
    let mut older = upcoming().find(|step| step.changes_secret_data());
    if let Some(step) = upcoming().find(|step| older.is_none() && step.changes_secret_field())
        && scene.has_outdated_inputs(candidate.state)?
    {
        older = Some(step);
    }
    let review = older
        .map(|step| format!("this rollback puts older secret values back into {}, so it needs approval", step.object));
    changeset.review = changeset.review.take().or(review);
    Ok(())
}

/// An Application that ksync 0.1.0 has deployed may have annotations that did nothing then. Says whether they would now.
pub(crate) fn new_annotations(
    Candidate { revision, state, applied, .. }: &Candidate<'_>,
    changeset: &mut Changeset,
) -> bool {
    const WHY: &str = "ksync ignored its annotation before it was upgraded";
    if revision.may_use_new_annotations() {
        return false;
    }
    let hooks = state.desired.objects.iter().filter(|one| one.hook.as_ref().is_some_and(|hook| hook.runs_on_events()));
    let mut first = hooks
        .map(|hook| format!("the hook {} can run from now on", hook.object))
        .next()
        .filter(|_| !revision.has_begun());
    for step in changeset.steps.iter_mut().filter(|step| step.follows_foreign_option()) {
        if step.stage.is_some_and(|stage| stage < *applied) {
            step.risk.get_or_insert_with(|| WHY.to_owned());
        } else {
            first.get_or_insert_with(|| format!("{} is replaced", step.object));
        }
    }
    let Some(first) = first else { return false };
    let review =
        format!("{first}, and {WHY}, so this plan needs approval. Later plans then act on such annotations too");
    changeset.review = Some(changeset.review.take().map_or(review.clone(), |other| format!("{other}. Also, {review}")));
    true
}
