//! Takes fields from other managers for one plan, because a person has read that plan and has asked for it.

use ksync_api::{Restore, Revision};
use ksync_plan::{Changeset, Step, digest};

use crate::scene::{Scene, salt};

/// The salt for the plan of a rollback that has no Revision yet.
pub(crate) fn rollback_salt(restore: &Restore) -> String {
    format!("rollback/{}/{}", restore.revision, restore.held_state_hash)
}

/// Lifts the blocks that were approved with force. Says whether it has done so for a request that is not on record yet.
pub(crate) fn apply(scene: &Scene<'_>, revision: &Revision, applied: usize, changeset: &mut Changeset) -> bool {
    let (state, status) = (scene.state, revision.status.as_ref());
    let progress = status.and_then(|status| status.progress.as_ref());
    if let Some(plan) =
        status.and_then(|status| status.plan.as_ref()).filter(|_| progress.is_some_and(|own| own.forced))
    {
        lift(changeset, |step| step.is_covered_by(plan, state.secrets()));
    }
    let digest_with = |changeset: &Changeset, salt: &str| {
        let rest = changeset.steps.iter().filter(|step| step.stage.is_none_or(|stage| stage >= applied));
        digest(rest.chain(changeset.dormant_hooks.iter().filter(|_| progress.is_none())), (&state.settings.key, salt))
    };
    let mut is_forced = false;
    if let Some(restore) = revision.spec.restores.as_ref().filter(|_| progress.is_none())
        && let Some(read) = &restore.plan_digest
    {
        if *read == digest_with(changeset, &rollback_salt(restore)) {
            is_forced = restore.force;
        } else {
            let why = "the plan has changed since this rollback was asked for, so it needs approval";
            changeset.review.get_or_insert_with(|| why.to_owned());
        }
    }
    let used = status.and_then(|status| status.approval.as_ref()).map(|approval| &approval.plan_digest);
    if let Some(request) = revision.spec.approval.as_ref().filter(|one| one.force && Some(&one.plan_digest) != used) {
        let purpose = if progress.is_some() { "rest" } else { "rollout" };
        is_forced |= request.plan_digest == digest_with(changeset, &salt(revision, purpose));
    }
    is_forced && lift(changeset, |_| true)
}

fn lift(changeset: &mut Changeset, is_meant: impl Fn(&Step) -> bool) -> bool {
    changeset.steps.iter_mut().filter(|step| step.is_blocked_by_edits() && is_meant(step)).map(Step::force).count() > 0
}
