//! The one gate that every write to a managed object passes.

pub(crate) mod approval;
mod dependencies;
mod holds;
pub(crate) mod promotion;
mod proposal;

use ksync_api::Application;
use ksync_manifest::Object;
use ksync_plan::{Places, Step, Write, deletion_rank};

pub(crate) use self::proposal::{Intent, Proposal};
use crate::findings::Hold;
use crate::protocol::{Action, Batch, Event, Flow, Purpose, write};
use crate::scene::{confirm_application, stored_kinds};
use crate::state::State;
use crate::{history, report};

type Check = fn(&Proposal<'_>) -> Flow<Option<Hold>>;

/// The first hold counts. Dependencies come before what blocks a plan, since one may bring the CRD that it lacks.
const CHECKS: [Check; 11] = [
    holds::suspension,
    holds::attempts,
    dependencies::hold,
    promotion::rollout_step,
    holds::blocked,
    holds::siblings,
    promotion::hold,
    approval::hold,
    holds::freeze,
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
        Intent::EventHook => Purpose::EventHook(steps.first().map(|step| step.object.clone()).unwrap_or_default().id()),
        Intent::Restart => Purpose::Restart,
        Intent::CleanUp => {
            Purpose::CleanUp(steps.iter().zip(&writes).map(|(step, write)| clean_up_key(step, write)).collect())
        }
    };
    // A hook that cannot be cleaned up must not keep the others.
    let is_unordered = matches!(proposal.intent, Intent::CleanUp);
    let place = |step: &Step| (step.first_in, deletion_rank(&step.object));
    let groups = steps.chunk_by(|one, next| is_unordered || place(one) == place(next));
    let mut writes = writes.into_iter();
    let groups = groups.map(|group| writes.by_ref().take(group.len()).collect()).collect();
    let steps = steps.iter().map(|step| (*step).clone()).collect();
    Err(write(Action::Execute(Box::new(Batch { groups, steps, purpose, events }))))
}

/// Has those writes made for finished hooks and Jobs that have not been tried in this reconcile.
pub(crate) fn clean_up(state: &State, application: &Application, mut due: Vec<(&Step, Write)>) -> Flow<()> {
    due.retain(|(step, write)| {
        let key = clean_up_key(step, write);
        state.tried(|purpose| matches!(purpose, Purpose::CleanUp(done) if done.contains(&key))).is_none()
    });
    let (steps, writes): (Vec<_>, Vec<_>) = due.into_iter().unzip();
    if steps.is_empty() {
        return Ok(());
    }
    execute(&Proposal::new(state, application, Intent::CleanUp, &steps), writes, Vec::new()).map(drop)
}

fn clean_up_key(step: &Step, write: &Write) -> (String, bool) {
    (step.live.iter().map(Object::uid).collect(), matches!(write, Write::Delete(..)))
}
