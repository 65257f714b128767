//! Pruning once, although `spec.sync.prune` is off.

use ksync_api::{Revision, SyncState, keys, reason};
use serde_json::{Value, json};

use crate::approve::Approval;
use crate::{Client, Result, State};

/// What has come of a request for a plan that prunes.
pub enum Answer<'a> {
    Unanswered,
    Plan(Approval<'a>),
    /// The objects have moved to other Applications, or are gone.
    NothingToDelete,
    /// The Application is stalled, for example because its account may not delete them.
    Stalled,
}

/// The Revision to ask, if it has leftovers that may be pruned.
pub fn target(state: &State) -> Option<&Revision> {
    // While another request is answered or withdrawn, the status has them as deletions that wait for approval.
    let is_being_asked = state.status.sync.state == SyncState::OutOfSync
        && !state.application.spec.sync.prune
        && state.activity().is_some_and(|ready| ready.reason == reason::AWAITING_APPROVAL);
    state
        .latest
        .as_ref()
        .filter(|latest| latest.is_good() && (is_being_asked || state.status.prunable().next().is_some()))
}

/// For a state that was read after the request.
pub fn answer(state: &State) -> Answer<'_> {
    let is_asked =
        |latest: &&Revision| latest.metadata.annotations.iter().any(|all| all.contains_key(keys::PRUNE_REQUESTED_AT));
    let Some(revision) = state.latest.as_ref().filter(is_asked) else { return Answer::NothingToDelete };
    match revision.status.as_ref().and_then(|status| status.drift.as_ref()).filter(|plan| plan.summary.delete > 0) {
        Some(plan) => Answer::Plan(Approval { revision, plan, is_repair: true, force: false, overrides: Vec::new() }),
        // The controller is up to date once it no longer lists them as unpruned.
        None if state.stalled().is_some() && state.status.prunable().next().is_none() => Answer::Stalled,
        None => Answer::Unanswered,
    }
}

impl Client<'_> {
    pub async fn ask_for_prune_plan(&self, revision: &Revision) -> Result<()> {
        self.annotate(revision, keys::PRUNE_REQUESTED_AT, json!(jiff::Timestamp::now().to_string())).await
    }

    pub async fn withdraw_prune_request(&self, revision: &Revision) -> Result<()> {
        self.annotate(revision, keys::PRUNE_REQUESTED_AT, Value::Null).await
    }
}
