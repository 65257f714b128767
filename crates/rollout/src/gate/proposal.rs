//! What asks to pass the gate.

use ksync_api::Application;
use ksync_plan::Step;

use crate::findings::RunningHook;
use crate::protocol::Work;
use crate::scene::Rollout;
use crate::state::State;

#[derive(Clone, Copy)]
pub(crate) enum Intent<'a> {
    /// To put a Revision on record as begun, with all of its steps.
    Begin(&'a Rollout<'a>),
    Stage(&'a Rollout<'a>, Work),
    /// To undo drift, or to prune after the rollout has ended.
    Repair {
        rollout: &'a Rollout<'a>,
        approver: Option<&'a str>,
    },
    /// To clean up after hooks whose results are stored.
    CleanUp,
    /// To start a failure hook or a delete hook.
    EventHook,
    /// To restart Pods under `restartOnConfigChange`.
    Restart,
    /// To delete the objects of an Application that is being deleted.
    Finalize,
}

pub(crate) struct Proposal<'a> {
    pub(super) state: &'a State,
    pub(super) application: &'a Application,
    pub(super) intent: Intent<'a>,
    pub(super) steps: &'a [&'a Step],
    pub(super) running_hook: Option<&'a RunningHook>,
}

impl<'a> Proposal<'a> {
    pub(crate) fn new(
        state: &'a State,
        application: &'a Application,
        intent: Intent<'a>,
        steps: &'a [&'a Step],
    ) -> Self {
        Self { state, application, intent, steps, running_hook: None }
    }

    pub(crate) fn after(self, running_hook: Option<&'a RunningHook>) -> Self {
        Self { running_hook, ..self }
    }

    pub(super) fn rollout(&self) -> Option<&'a Rollout<'a>> {
        match self.intent {
            Intent::Begin(rollout) | Intent::Stage(rollout, _) | Intent::Repair { rollout, .. } => Some(rollout),
            Intent::CleanUp | Intent::EventHook | Intent::Restart | Intent::Finalize => None,
        }
    }
}
