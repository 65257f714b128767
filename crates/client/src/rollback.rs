//! Going back to an earlier Healthy Revision.

use ksync_api::{Application, History, Plan, Restore, Revision, RollbackPlan, keys};
use serde_json::json;

use crate::state::application_name;
use crate::{Client, Refusal, Result, State, name_of};

#[derive(Debug, PartialEq)]
pub struct Rollback<'a> {
    /// The Revision to restore.
    pub target: &'a Revision,
    /// The newest Revision, which is rolled back.
    pub from: &'a Revision,
    /// The target is still what was last applied, so the rollback only discards `from`.
    pub only_discards: bool,
}

/// How to go back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    pub run_hooks: bool,
    /// The digest of the plan that the person has read.
    pub digest: Option<&'a str>,
    /// Whether to take the fields in conflict that this plan lists.
    pub force: bool,
}

/// The rollback that conflicts block, if asking again means that one. A new request would go further back.
pub fn blocked<'a>(state: &'a State, named: Option<&str>) -> Option<(&'a Revision, &'a Plan)> {
    let is_meant = |restore: &Restore| named.is_none_or(|name| name == restore.revision);
    state.conflicted().filter(|(revision, _)| revision.spec.restores.as_ref().is_some_and(is_meant))
}

/// Without `named`, the target is the last proven Revision that differs from the newest.
pub fn decide<'a>(
    application: &Application,
    history: &'a History,
    named: Option<&str>,
) -> std::result::Result<Rollback<'a>, Refusal> {
    let application = application_name(application);
    let Some(from) = history.newest() else { return Err(Refusal::NoRollbackTarget { application }) };
    let target = match named {
        Some(name) => history
            .named(name)
            .ok_or_else(|| Refusal::RevisionNotFound { application: application.clone(), revision: name.to_owned() })?,
        None => history
            .rollback_target(from)
            .ok_or_else(|| Refusal::NoRollbackTarget { application: application.clone() })?,
    };
    let revision = name_of(target).to_owned();
    if !history.can_restore(target) {
        return Err(Refusal::NotHealthy { revision, phase: target.phase() });
    }
    if target.spec.desired_state_hash == from.spec.desired_state_hash {
        return Err(Refusal::SameState { application, revision });
    }
    Ok(Rollback { target, from, only_discards: history.active().is_some_and(|active| name_of(active) == revision) })
}

impl Rollback<'_> {
    /// The Revision that carries out the rollback, or `None` until the controller has created it.
    fn started<'s>(&self, state: &'s State) -> std::result::Result<Option<&'s Revision>, Refusal> {
        let next = state.latest.as_ref().filter(|latest| latest.spec.sequence > self.from.spec.sequence);
        let Some(next) = next else { return Ok(None) };
        match &next.spec.restores {
            Some(restore) if restore.revision == name_of(self.target) => Ok(Some(next)),
            _ => Err(Refusal::RollbackExpired { newest: name_of(next).to_owned() }),
        }
    }
}

impl Client<'_> {
    /// Returns the user in whose name it asked.
    pub async fn roll_back(
        &self,
        rollback: &Rollback<'_>,
        Options { run_hooks, digest, force }: Options<'_>,
    ) -> Result<String> {
        let (from, run_hooks, force) = (name_of(rollback.from), run_hooks.then_some(true), force.then_some(true));
        let spec = |user: &str| json!({"rollback": {"from": from, "requestedBy": user, "runHooks": run_hooks, "planDigest": digest, "force": force}});
        self.request(rollback.target, spec).await
    }

    /// What a rollback to `target` would do, or `None` until the controller has said. `asked_at` is the same each time.
    pub async fn rollback_plan(
        &self,
        target: &Revision,
        run_hooks: bool,
        asked_at: jiff::Timestamp,
    ) -> Result<Option<RollbackPlan>> {
        const KEY: &str = keys::ROLLBACK_PLAN_REQUESTED;
        let (request, target) =
            (format!("{asked_at}{}", if run_hooks { " hooks" } else { "" }), self.revision(name_of(target)).await?);
        let answer = target.status.as_ref().and_then(|status| status.rollback_plan.clone());
        let asked = target.metadata.annotations.as_ref().and_then(|all| all.get(KEY));
        // Someone else's request is left alone until it has its answer.
        let is_open = asked.is_some() && asked != answer.as_ref().map(|answer| &answer.request);
        let own = answer.filter(|answer| answer.request == request);
        if !is_open {
            self.annotate(&target, KEY, json!(own.is_none().then_some(request))).await?;
        }
        Ok(own)
    }

    /// The name of the Revision that carries out the rollback, or `None` until the controller has acted.
    pub async fn started_rollback(&self, rollback: &Rollback<'_>) -> Result<Option<String>> {
        if let Some(started) = rollback.started(&self.state().await?)? {
            return Ok(Some(name_of(started).to_owned()));
        }
        // The controller sets or clears the annotation in the write that removes the request.
        let Some(target) = self.revisions().get(name_of(rollback.target)).await? else { return Ok(None) };
        match target.metadata.annotations.unwrap_or_default().remove(keys::ROLLBACK_REFUSED) {
            Some(message) if target.spec.rollback.is_none() => Err(Refusal::RollbackUnavailable(message).into()),
            _ => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use ksync_api::Phase;

    use super::*;
    use crate::fixtures::*;

    fn target(revisions: &[Revision], named: Option<&str>) -> std::result::Result<(String, bool), Refusal> {
        let history = history(revisions);
        decide(&application(json!({})), &history, named).map(|it| (name_of(it.target).to_owned(), it.only_discards))
    }

    fn four() -> Vec<Revision> {
        let all = [("a", "Healthy"), ("b", "Healthy"), ("c", "Failed"), ("b", "Healthy")].into_iter().zip(1..);
        all.map(|((hash, phase), sequence)| revision(sequence, hash, applied(phase))).collect()
    }

    #[test]
    fn the_default_target_is_the_last_healthy_revision_with_another_state() {
        assert_eq!(target(&four(), None), Ok(("web-1".into(), false)));
        assert_eq!(target(&four()[..3], None), Ok(("web-2".into(), false)));
        for too_few in [0, 1] {
            assert_eq!(target(&four()[..too_few], None), Err(Refusal::NoRollbackTarget { application: "web".into() }));
        }
    }

    #[test]
    fn a_named_target_must_exist_be_healthy_and_differ() {
        let named = |name| target(&four(), Some(name));
        assert_eq!(named("web-1"), Ok(("web-1".into(), false)));
        assert!(matches!(named("web-2"), Err(Refusal::SameState { .. })));
        assert!(matches!(named("web-3"), Err(Refusal::NotHealthy { phase: Phase::Failed, .. })));
        assert!(matches!(named("web-9"), Err(Refusal::RevisionNotFound { .. })));
    }

    #[test]
    fn rolling_back_a_plan_that_waits_only_discards_it() {
        let revisions = [revision(1, "a", applied("Healthy")), revision(2, "b", awaiting("d"))];
        assert_eq!(target(&revisions, None), Ok(("web-1".into(), true)));
    }

    #[test]
    fn a_request_expires_when_another_revision_comes_first() {
        let history = history(&four());
        let rollback = decide(&application(json!({})), &history, None).unwrap();
        assert_eq!(rollback.started(&state(json!({}), rollback.from)), Ok(None));
        let mut next = revision(5, "e", json!({}));
        assert_eq!(
            rollback.started(&state(json!({}), &next)),
            Err(Refusal::RollbackExpired { newest: "web-5".into() })
        );
        next.spec.restores = Some(Restore { revision: "web-1".into(), ..Restore::default() });
        assert_eq!(rollback.started(&state(json!({}), &next)), Ok(Some(&next)));
    }
}
