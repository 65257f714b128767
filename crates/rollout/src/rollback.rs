//! Turns a request to go back into a Revision, or refuses it.

use ksync_api::{Failure, Phase, Restore, Revision, RevisionSpec, RollbackRequest, keys, reason};
use ksync_plan::{DesiredState, Restarts};
use kube::ResourceExt;
use serde_json::json;

use crate::protocol::{Action, Event, Flow, Interrupt, is_pending, write};
use crate::scene::Scene;
use crate::source::render_again;
use crate::{history, random_values};

/// A request is removed once it is met, refused or overtaken, so that it cannot take effect later.
pub(crate) fn take_requests(scene: &Scene<'_>) -> Flow<()> {
    let Some(newest) = scene.history.newest() else { return Ok(()) };
    for target in scene.history.revisions().iter().rev() {
        let Some(request) = &target.spec.rollback else { continue };
        let refusal = if request.from != newest.name_any() || std::ptr::eq(target, newest) {
            None
        } else if !scene.state.owns(newest) {
            Some("the request is older than the Application, which was restored or created again since".to_owned())
        } else if !scene.history.is_here(target) {
            Some("it was deployed to another cluster".to_owned())
        } else if !scene.history.can_restore(target) {
            Some("its rollout did not end Healthy".to_owned())
        } else {
            match restore(scene, target, Some(request))? {
                failure if is_pending(&failure) => continue,
                failure => Some(failure.message),
            }
        };
        return Err(remove_request(scene, target, refusal));
    }
    Ok(())
}

fn remove_request(scene: &Scene<'_>, target: &Revision, refusal: Option<String>) -> Interrupt {
    let advice = "Revert the change in git, or roll back to another Revision";
    let message =
        refusal.map(|why| scene.state.redact(&format!("cannot restore {}: {why}. {advice}", target.name_any())));
    let events = message.iter().map(|message| Event::warning(reason::ROLLBACK_UNAVAILABLE, message)).collect();
    let patch = json!({"metadata": {"annotations": {keys::ROLLBACK_REFUSED: message}}, "spec": {"rollback": null}});
    history::patch(target, patch, events)
}

/// Has a Revision added that restores `target`. Returns only if that is not possible.
pub(crate) fn restore(scene: &Scene<'_>, target: &Revision, request: Option<&RollbackRequest>) -> Flow<Failure> {
    match prepare(scene, target, request)? {
        Ok((spec, state)) => Err(history::add(scene, spec, state)),
        Err(failure) => Ok(failure),
    }
}

/// The Revision that would restore `target`, and its state.
pub(crate) fn prepare(
    scene: &Scene<'_>,
    target: &Revision,
    request: Option<&RollbackRequest>,
) -> Flow<Result<(RevisionSpec, DesiredState), Failure>> {
    let state = match state_to_restore(scene, target)? {
        Ok(state) => state.without_review(),
        Err(failure) => return Ok(Err(failure)),
    };
    let newest = scene.history.newest().map(|newest| &newest.spec);
    // The migrations of a held Revision may never have run.
    let is_unfinished = scene.history.is_held(target) && !target.is_synced();
    let restores = Some(Restore {
        revision: target.name_any(),
        held_state_hash: newest.map(RevisionSpec::hash_in_git).unwrap_or_default().to_owned(),
        held_release: newest.and_then(RevisionSpec::release_in_git),
        requested_by: request.map(|one| one.requested_by.clone()),
        run_hooks: is_unfinished || request.is_some_and(|one| one.run_hooks),
        plan_digest: request.and_then(|one| one.plan_digest.clone()),
        force: request.is_some_and(|one| one.force),
    });
    let state = random_values::kept(scene, &state, Restarts::Allowed)?.unwrap_or(state);
    Ok(Ok((RevisionSpec { restores, reinstall: false, ..target.spec.clone() }, state)))
}

/// The snapshot, unless values or objects that it has read from the cluster have changed since.
fn state_to_restore<'a>(scene: &Scene<'a>, target: &Revision) -> Flow<Result<&'a DesiredState, Failure>> {
    let stored = scene.source.state_of(scene.state, target)?;
    // The key that signed its commit may have been withdrawn since.
    if scene.source.upstream.is_some_and(|upstream| upstream.verifies_commits)
        && let Err(failure) = &render_again(scene.state, target)?.state
        && failure.reason == reason::UNTRUSTED_COMMIT
    {
        return Ok(Err(failure.clone()));
    }
    if let Ok(stored) = stored
        && !scene.has_outdated_inputs(stored)?
    {
        return Ok(Ok(stored));
    }
    // Then it is the change in the cluster that is rolled back.
    let is_undone = |fresh: &DesiredState| {
        scene.history.newest().is_some_and(|newest| newest.spec.desired_state_hash == fresh.hash)
    };
    Ok(match (&render_again(scene.state, target)?.state, stored) {
        (Ok(fresh), Ok(stored)) if is_undone(fresh) => Ok(stored),
        (Ok(state), _) | (Err(_), Ok(state)) => Ok(state),
        (Err(failure), Err(_)) if is_pending(failure) => Err(failure.clone()),
        (Err(failure), Err(lost)) => {
            Err(Failure::new(&lost.reason, format!("{}, and it does not render: {}", lost.message, failure.message)))
        }
    })
}

/// Release 0.1.0 left a Revision behind when it could not meet a request, and ran it once it could.
pub(crate) fn remove_failed(scene: &Scene<'_>) -> Flow<()> {
    let has_failed = |pending: &&Revision| {
        let failure = pending
            .status
            .as_ref()
            .filter(|status| status.phase == Phase::Failed)
            .and_then(|status| status.failure.as_ref());
        failure.is_some_and(|failure| failure.reason == reason::ROLLBACK_UNAVAILABLE)
    };
    let Some(failed) = scene.history.pending().filter(has_failed) else { return Ok(()) };
    match scene.history.revisions().iter().find(|target| target.spec.rollback.is_some()) {
        Some(target) => Err(remove_request(scene, target, None)),
        None => Err(write(Action::DeleteRevision(Box::new(failed.clone())))),
    }
}
