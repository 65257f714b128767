//! What a rollback would do. Only the controller can open a snapshot, so it makes the plan for whoever asks.

use std::time::Duration;

use ksync_api::{Failure, Plan, Revision, RevisionSpec, RevisionStatus, RollbackPlan, RollbackRequest, keys, reason};
use kube::ResourceExt;
use serde_json::json;

use crate::force::rollback_salt;
use crate::ownership::Inquiry;
use crate::protocol::{Flow, Query, need};
use crate::scene::{Candidate, Rollout, Scene};
use crate::{history, planning, pruning, rollback};

/// A command that was interrupted must not leave a plan behind for good.
const REQUEST_LASTS: Duration = Duration::from_secs(10 * 60);

/// Answers each request once, and removes the answers that nobody waits for.
pub(crate) fn answer_requests(scene: &Scene<'_>) -> Flow<()> {
    for target in scene.history.revisions() {
        let Some(status) = &target.status else { continue };
        let request = target.annotations().get(keys::ROLLBACK_PLAN_REQUESTED);
        let (time, hooks) = request.map_or(("", ""), |text| text.split_once(' ').unwrap_or((text, "")));
        let is_recent =
            time.parse().is_ok_and(|time| scene.state.now.time.since(ksync_api::Time(time)) < REQUEST_LASTS);
        if request.is_some() && !is_recent {
            let patch = json!({"metadata": {"annotations": {keys::ROLLBACK_PLAN_REQUESTED: null}}});
            return Err(history::patch(target, patch, Vec::new()));
        }
        if request == status.rollback_plan.as_ref().map(|answer| &answer.request) {
            continue;
        }
        let answer = |request: &String| -> Flow<_> {
            let (plan, failure) = plan(scene, target, hooks == "hooks")?;
            Ok(RollbackPlan { request: request.clone(), plan, failure })
        };
        let status = RevisionStatus { rollback_plan: request.map(answer).transpose()?, ..status.clone() };
        return Err(history::store(scene.state, target, status, Vec::new()));
    }
    Ok(())
}

fn plan(scene: &Scene<'_>, target: &Revision, run_hooks: bool) -> Flow<(Option<Plan>, Option<Failure>)> {
    if !scene.history.can_restore(target) {
        return Ok((None, Some(Failure::new(reason::ROLLBACK_UNAVAILABLE, "its rollout did not end Healthy"))));
    }
    let (spec, state) =
        match rollback::prepare(scene, target, Some(&RollbackRequest { run_hooks, ..Default::default() }))? {
            Ok(prepared) => prepared,
            Err(failure) => return Ok((None, Some(scene.state.redacted(&failure)))),
        };
    let has_unapproved_annotations = scene.history.newest().is_some_and(|newest| !newest.may_use_new_annotations());
    let revision =
        &Revision::new("", RevisionSpec { sequence: i64::MAX, approval: None, has_unapproved_annotations, ..spec });
    let candidate = Candidate { revision, state: &state, is_newest: true, applied: 0 };
    let planned = planning::plan(scene, &candidate, || Ok(Inquiry::Answered))?.ok_or_else(|| need(Query::Claims))?;
    let rollout = Rollout { scene, revision, planned: planned.into() };
    // The state hides only the secrets of Revisions that are in use.
    let mut secrets = scene.state.secrets().clone();
    secrets.merge(&state.inputs.secrets);
    state.desired.collect_secrets(&mut secrets);
    let (changeset, salt) =
        (&rollout.planned.changeset, revision.spec.restores.as_ref().map(rollback_salt).unwrap_or_default());
    let (steps, policy) =
        (changeset.steps.iter().chain(&changeset.dormant_hooks), scene.application.spec.sync.conflict_policy);
    let mut plan = changeset.record(steps, policy, &secrets, (&scene.state.settings.key, &salt));
    pruning::explain(&rollout, &mut plan)?;
    let failure = changeset.blocker().map(|failure| Failure::new(&failure.reason, secrets.redact(&failure.message)));
    Ok((Some(plan), failure))
}
