//! Which plan a sync approves.

use ksync_api::{Condition, FreezeOverride, History, Plan, Revision, keys};
use serde_json::json;

use crate::follow::Request;
use crate::freeze::overrides;
use crate::state::application_name;
use crate::{Client, Error, Refusal, Result, State, name_of, require_active};

/// What the person has read. Nothing else is approved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reviewed<'a> {
    pub revision: Option<&'a Revision>,
    pub digest: Option<&'a str>,
    /// Whether to take the fields in conflict.
    pub force: bool,
    pub overrides_freeze: bool,
    pub overrides_promotion: bool,
}

#[derive(Debug, PartialEq)]
pub enum Decision<'a> {
    Approve(Approval<'a>),
    /// Nothing waits for approval, and nothing stops this Revision.
    Follow(&'a Revision),
    /// The plan does not have the digest that was reviewed.
    DigestChanged,
    /// The plan cannot be applied.
    Blocked(&'a Revision, &'a Plan),
    /// There is no Revision, the Application is stalled, or nobody knows what git has.
    CannotSync,
    /// A rollback holds the Application behind git.
    Held(&'a Condition),
}

#[derive(Debug, PartialEq)]
pub struct Approval<'a> {
    pub revision: &'a Revision,
    pub plan: &'a Plan,
    /// Whether the plan repairs drift.
    pub is_repair: bool,
    /// Whether it takes the fields in conflict that the plan lists.
    pub force: bool,
    pub overrides: Vec<FreezeOverride>,
}

/// A new plan comes before the repair of drift.
pub fn decide<'a>(state: &'a State, reviewed: Reviewed<'_>) -> std::result::Result<Decision<'a>, Refusal> {
    require_active(&state.application)?;
    if let Some(named) = reviewed.revision {
        require_newest(state, named)?;
    }
    let Some(revision) = &state.latest else { return Ok(Decision::CannotSync) };
    let status = revision.status.as_ref();
    let waiting = waiting(state, revision, reviewed)?;
    let current = waiting.as_ref().map(|approval| approval.plan).or(status.and_then(|status| status.plan.as_ref()));
    Ok(if reviewed.digest.is_some_and(|digest| current.is_none_or(|plan| plan.digest != digest)) {
        Decision::DigestChanged
    } else if let Some(approval) = waiting {
        Decision::Approve(approval)
    } else if let Some((revision, plan)) = state.blocked() {
        Decision::Blocked(revision, plan)
    } else if state.stalled().or(state.unread_git()).or(state.unreachable_cluster()).is_some() {
        Decision::CannotSync
    } else {
        state.held().map_or(Decision::Follow(revision), Decision::Held)
    })
}

fn waiting<'a>(
    state: &'a State,
    revision: &'a Revision,
    reviewed: Reviewed<'_>,
) -> std::result::Result<Option<Approval<'a>>, Refusal> {
    let forcible = state.conflicted().filter(|_| reviewed.force);
    let drift = revision.status.as_ref().and_then(|status| status.drift.as_ref());
    let (plan, is_repair) = match (forcible.or(state.awaiting_approval()).or(state.frozen_rollout()), drift) {
        // A rollback does not depend on git, which may be down.
        (Some((_, plan)), _) if revision.spec.restores.is_some() || forcible.is_some() => (plan, false),
        // The plan is older than a commit that does not render, so it is approved only if it was named.
        _ if state.stalled().is_some() && reviewed.revision.is_none() && reviewed.digest.is_none() => return Ok(None),
        (Some((_, plan)), _) => (plan, false),
        (None, Some(drift)) => (drift, true),
        (None, None) => return Ok(None),
    };
    if let Some(missing) = plan.missing_evidence().next().filter(|_| !reviewed.overrides_promotion) {
        return Err(Refusal::NotPromoted { revision: name_of(revision).to_owned(), missing: missing.to_string() });
    }
    let approval = Approval { revision, plan, is_repair, force: forcible.is_some(), overrides: Vec::new() };
    approval.past_freezes(state, reviewed.overrides_freeze).map(Some)
}

fn require_newest(state: &State, named: &Revision) -> std::result::Result<(), Refusal> {
    let revision = name_of(named).to_owned();
    match &state.latest {
        Some(latest) if name_of(latest) == revision => Ok(()),
        Some(latest) if latest.spec.sequence > named.spec.sequence => {
            Err(Refusal::Superseded { revision, newest: name_of(latest).to_owned(), can_be_restored: named.is_good() })
        }
        _ => Err(Refusal::NotPlanned { revision }),
    }
}

/// The plan that waits, if it is the Application's first and only creates objects. It is safe to approve unread.
pub fn safe_first_plan<'a>(state: &'a State, history: &History) -> Option<&'a Plan> {
    let (_, plan) = state.awaiting_approval()?;
    let only_creates = plan.summary.update == 0 && plan.summary.delete == 0;
    (only_creates && history.active().is_none() && state.stalled().is_none()).then_some(plan)
}

impl Approval<'_> {
    /// Refuses a plan that a freeze would hold, unless the person overrides that. No freeze holds a rollback.
    pub fn past_freezes(self, state: &State, is_overridden: bool) -> std::result::Result<Self, Refusal> {
        let frozen_by = &state.status.frozen_by;
        match frozen_by.first().filter(|_| self.is_repair || !self.revision.spec.holds_git_back()) {
            None => Ok(self),
            Some(_) if is_overridden => Ok(Self { overrides: overrides(frozen_by), ..self }),
            Some(freeze) => {
                Err(Refusal::Frozen { application: application_name(&state.application), freeze: freeze.to_string() })
            }
        }
    }

    /// Whether the Revision's name says which plan is meant: it has had no other, and this is no repair.
    pub fn is_named_by_revision(&self) -> bool {
        !self.is_repair && self.revision.status.as_ref().is_some_and(|status| !status.plan_has_changed)
    }

    /// What to follow afterwards.
    pub fn request(&self) -> Request {
        let digest = self.plan.digest.clone();
        let repairs = self.revision.status.as_ref().map_or(0, |status| status.repairs);
        match (self.is_repair, self.force) {
            (true, _) => Request::Repair { digest, repairs },
            (false, true) => Request::Force { digest },
            (false, false) => Request::Approval { digest },
        }
    }
}

impl Client<'_> {
    /// Asks for the plan of the newest commit although that is not promoted, or withdraws the request.
    pub async fn ask_for_unpromoted_plan(&self, revision: &Revision, is_wanted: bool) -> Result<()> {
        let now = is_wanted.then(|| jiff::Timestamp::now().to_string());
        self.annotate(revision, keys::UNPROMOTED_PLAN_REQUESTED_AT, json!(now)).await
    }

    /// Returns the user in whose name it approved.
    pub async fn approve(&self, approval: &Approval<'_>) -> Result<String> {
        // Null removes what an earlier approval has said.
        let (force, overrides) =
            (approval.force.then_some(true), Some(&approval.overrides).filter(|all| !all.is_empty()));
        let unpromoted = approval.plan.missing_evidence().next().map(|_| true);
        let spec = |user: &str| json!({"approval": {"overridePromotion": unpromoted, "planDigest": approval.plan.digest, "approvedBy": user, "force": force, "overrides": overrides}});
        match self.request(approval.revision, spec).await {
            Err(Error::RequestForbidden(error)) if overrides.is_some() => Err(Error::OverrideForbidden(error)),
            result => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    fn approved(state: &State, reviewed: Reviewed<'_>) -> Option<Request> {
        match decide(state, reviewed) {
            Ok(Decision::Approve(approval)) => Some(approval.request()),
            _ => None,
        }
    }

    fn digest(digest: &str) -> Reviewed<'_> {
        Reviewed { digest: Some(digest), ..Reviewed::default() }
    }

    fn named(revision: &Revision) -> Reviewed<'_> {
        Reviewed { revision: Some(revision), ..Reviewed::default() }
    }

    #[test]
    fn a_waiting_plan_or_else_the_repair_of_drift_is_approved() {
        let waiting = state(json!({}), &revision(1, "a", awaiting("d")));
        assert_eq!(approved(&waiting, Reviewed::default()), Some(Request::Approval { digest: "d".into() }));
        assert!(matches!(decide(&suspended(waiting), Reviewed::default()), Err(Refusal::Suspended { .. })));
        let drifted = state(json!({}), &revision(1, "a", drifted("r", 2)));
        assert_eq!(approved(&drifted, digest("r")), Some(Request::Repair { digest: "r".into(), repairs: 2 }));
    }

    #[test]
    fn another_digest_or_an_older_revision_approves_nothing() {
        let waiting = state(json!({}), &revision(2, "b", awaiting("d")));
        assert_eq!(decide(&waiting, digest("old")), Ok(Decision::DigestChanged));
        let superseded =
            Refusal::Superseded { revision: "web-1".into(), newest: "web-2".into(), can_be_restored: true };
        assert_eq!(decide(&waiting, named(&revision(1, "a", applied("Healthy")))), Err(superseded));
        let unseen = revision(3, "c", json!({}));
        assert_eq!(decide(&waiting, named(&unseen)), Err(Refusal::NotPlanned { revision: "web-3".into() }));
    }

    #[test]
    fn behind_a_broken_commit_a_plan_is_approved_only_by_name() {
        let waiting = revision(1, "a", awaiting("d"));
        let state = state(stalled("RenderFailed"), &waiting);
        assert_eq!(decide(&state, Reviewed::default()), Ok(Decision::CannotSync));
        assert!(approved(&state, digest("d")).is_some() && approved(&state, named(&waiting)).is_some());
    }

    #[test]
    fn with_nothing_to_approve_it_says_what_stops_the_sync() {
        let healthy = revision(1, "a", applied("Healthy"));
        assert_eq!(decide(&state(json!({}), &healthy), digest("applied")), Ok(Decision::Follow(&healthy)));
        let held = state(with_condition("Ready", "False", "RolledBack"), &healthy);
        assert!(matches!(decide(&held, Reviewed::default()), Ok(Decision::Held(_))));
        let blocked = state(stalled("Conflict"), &revision(1, "a", json!({"phase": "Failed", "plan": plan("d", 1)})));
        assert!(matches!(decide(&blocked, Reviewed::default()), Ok(Decision::Blocked(..))));
    }

    #[test]
    fn only_a_first_plan_that_only_creates_is_safe() {
        let is_safe = |revisions: &[Revision], status| {
            safe_first_plan(&state(status, revisions.last().unwrap()), &history(revisions)).is_some()
        };
        let creates = || revision(2, "b", awaiting("d"));
        assert!(is_safe(&[creates()], json!({})));
        assert!(!is_safe(&[creates()], stalled("RenderFailed")));
        assert!(!is_safe(&[revision(1, "a", applied("Failed")), creates()], json!({})));
        assert!(!is_safe(&[revision(1, "a", json!({"phase": "AwaitingApproval", "plan": plan("d", 1)}))], json!({})));
    }

    #[test]
    fn force_approves_a_plan_that_only_conflicts_block() {
        let decided = |forcible: bool, force| {
            let mut blocked = plan("d", 1);
            let (resource, failure) = (
                json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}),
                json!({"reason": "Conflict", "message": ""}),
            );
            blocked["resources"] =
                json!([{"resource": resource, "action": "Update", "blocked": failure, "forcible": forcible}]);
            let state = state(
                stalled("Conflict"),
                &revision(1, "a", json!({"phase": "Failed", "plan": blocked, "failure": failure})),
            );
            matches!(
                decide(&state, Reviewed { force, ..Reviewed::default() }),
                Ok(Decision::Approve(Approval { force: true, .. }))
            )
        };
        assert_eq!([decided(true, true), decided(true, false), decided(false, true)], [true, false, false]);
    }

    #[test]
    fn a_freeze_refuses_an_approval_unless_that_overrides_it() {
        let frozen = json!({"frozenBy": [{"namespace": "shop", "name": "sale", "kind": "deny"}]});
        let state = state(frozen, &revision(1, "a", awaiting("d")));
        assert!(matches!(decide(&state, Reviewed::default()), Err(Refusal::Frozen { .. })));
        let Ok(Decision::Approve(approval)) =
            decide(&state, Reviewed { overrides_freeze: true, ..Reviewed::default() })
        else {
            panic!()
        };
        assert_eq!(approval.overrides, [FreezeOverride { namespace: "shop".into(), windows: vec!["sale".into()] }]);
    }
}
