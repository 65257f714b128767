//! The one gate that every write to a managed object passes.

pub(crate) mod approval;
mod dependencies;
mod holds;
mod proposal;

use ksync_plan::{Places, Write, deletion_rank};

pub(crate) use self::proposal::{Intent, Proposal};
use crate::findings::Hold;
use crate::protocol::{Action, Batch, Event, Flow, Purpose, write};
use crate::scene::{confirm_application, stored_kinds};
use crate::{history, report};

type Check = fn(&Proposal<'_>) -> Flow<Option<Hold>>;

/// The first hold counts. Dependencies come before what blocks a plan, since one may bring the CRD that it lacks.
const CHECKS: [Check; 8] = [
    holds::suspension,
    holds::attempts,
    dependencies::hold,
    holds::blocked,
    holds::siblings,
    approval::hold,
    holds::running_hook,
    holds::heal_backoff,
];

/// What would hold the proposal.
pub(crate) fn hold(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    CHECKS.iter().find_map(|check| check(proposal).transpose()).transpose()
}

/// Like [`hold`], but if nothing holds the proposal, also stores and reads what must come before its first write.
pub(crate) fn admit(proposal: &Proposal<'_>) -> Flow<Option<Hold>> {
    let hold = hold(proposal)?;
    if hold.is_some() || (proposal.steps.is_empty() && !matches!(proposal.intent, Intent::Begin(_))) {
        return Ok(hold);
    }
    history::store_barrier(proposal.state)?;
    if let Some(rollout) = proposal.rollout() {
        // An object of a kind that is not stored could never be found again.
        let kinds = rollout.managed_kinds()?;
        if !Places::of(stored_kinds(proposal.application)).includes(&Places::of(&kinds)) {
            return Err(report::announce(rollout.scene, kinds));
        }
    }
    confirm_application(proposal.state).map(|()| None)
}

/// Has the writes made, one for each step, unless the proposal is held. `events` are sent once all are complete.
pub(crate) fn execute(proposal: &Proposal<'_>, writes: Vec<Write>, events: Vec<Event>) -> Flow<Hold> {
    if let Some(hold) = admit(proposal)? {
        return Ok(hold);
    }
    let steps = proposal.steps;
    let purpose = match proposal.intent {
        Intent::Stage(rollout, work) => Purpose::Stage { revision: rollout.name(), attempt: rollout.attempt(), work },
        Intent::Repair { rollout, approver } => {
            Purpose::Repair { revision: rollout.name(), approver: approver.map(str::to_owned) }
        }
        Intent::Begin(_) | Intent::Finalize => Purpose::Finalize,
        Intent::CleanUp => {
            let uids =
                steps.iter().map(|step| step.live.as_ref().map(|live| live.uid().to_owned()).unwrap_or_default());
            Purpose::CleanUp(uids.zip(writes.iter().map(|write| matches!(write, Write::Delete(_)))).collect())
        }
    };
    // A hook that cannot be cleaned up must not keep the others.
    let is_unordered = matches!(proposal.intent, Intent::CleanUp);
    let groups = steps.chunk_by(|one, next| is_unordered || deletion_rank(&one.object) == deletion_rank(&next.object));
    let mut writes = writes.into_iter();
    let groups = groups.map(|group| writes.by_ref().take(group.len()).collect()).collect();
    let steps = steps.iter().map(|step| (*step).clone()).collect();
    Err(write(Action::Execute(Box::new(Batch { groups, steps, purpose, events }))))
}
