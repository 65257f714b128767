//! The plan that the controller would make for files that it has not been given yet.

use ksync_api::{ConflictPolicy, Failure, Operation, Plan, Revision, RevisionSpec};
use ksync_plan::{DesiredState, Ignore};

use crate::ownership::Inquiry;
use crate::planning;
use crate::protocol::{Flow, Interrupt, Query, need};
use crate::scene::{self, Candidate, Rollout, Scene};
use crate::source::{Desire, InGit, Reading};
use crate::state::State;
use crate::{predictions, pruning, random_values};

pub struct Previewed {
    pub plan: Plan,
    /// What blocks the plan.
    pub failure: Option<Failure>,
    /// Whether the files ask for what is deployed already, so that whatever differs is drift.
    pub is_deployed: bool,
    /// Why live values are hidden, if they are: the deployed Revision does not render.
    pub unrendered: Option<(String, Failure)>,
}

/// Plans `wanted` as if it were the Application's next Revision. The answer to [`Query::Claims`] must be complete.
pub fn preview(state: &State, ignore: &Ignore, wanted: &DesiredState) -> Result<Previewed, Vec<Query>> {
    plan(state, ignore, wanted).map_err(|interrupt| match interrupt {
        Interrupt::Need(queries) => queries,
        // Planning writes and waits only for an open inquiry, and the claims are the answer to that.
        Interrupt::Write(_) | Interrupt::Pause(_) => vec![Query::Claims],
    })
}

fn plan(state: &State, ignore: &Ignore, wanted: &DesiredState) -> Flow<Previewed> {
    let application = scene::application(state)?.ok_or_else(|| need(Query::Application))?;
    let history = scene::history(state)?;
    let sources = wanted.sources.as_deref().cloned().unwrap_or_else(|| application.spec.sources());
    let desired =
        Desire::Rendered(Box::new(InGit { sources: sources.clone(), commit: None, release: None, state: wanted }));
    let source = &Reading { desired, ..Reading::default() };
    let scene = &Scene { state, application, account: "", history, source, ignore: ignore.clone() };
    let spec = RevisionSpec {
        sequence: i64::MAX,
        destination: application.destination(),
        cluster: state.cluster().identity().map(str::to_owned),
        desired_state_hash: wanted.hash.clone(),
        release: Some(history.next_release()),
        has_unapproved_annotations: history.newest().is_some_and(|newest| !newest.may_use_new_annotations()),
        ..RevisionSpec::of(sources.clone())
    };
    let revision = &Revision::new("", spec);
    let is_deployed = planning::operation(history, revision) == Operation::Unchanged;
    let kept = match is_deployed {
        true => None,
        false => random_values::for_rollout(scene, &sources, wanted)?,
    };
    let candidate = Candidate {
        revision,
        state: kept.as_ref().unwrap_or(wanted),
        is_newest: true,
        applied: if is_deployed { usize::MAX } else { 0 },
    };
    let planned = planning::plan(scene, &candidate, || Ok(Inquiry::Answered))?.ok_or_else(|| need(Query::Claims))?;
    let rollout = Rollout { scene, revision, planned: planned.into() };
    let mut plan = match is_deployed {
        true => {
            let steps: Vec<_> =
                rollout.steps().iter().map(|step| step.removing_additions().unwrap_or_else(|| step.clone())).collect();
            rollout.record(&steps, ConflictPolicy::Adopt, "")
        }
        false => predictions::plan_with_predictions(&rollout)?,
    };
    pruning::explain(&rollout, &mut plan)?;
    let mut unrendered = None;
    if let Some(active) = history.active() {
        unrendered = active.metadata.name.clone().zip(source.state_of(state, active)?.err().cloned());
    }
    let failure = rollout.planned.changeset.blocker().map(|failure| state.redacted(&failure));
    Ok(Previewed { plan, failure, is_deployed, unrendered })
}
