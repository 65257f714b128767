//! The hooks that run after a failed rollout, and around the deletion of an Application. They run one at a time.

use ksync_api::{Application, EndedHook, HookState, Revision, RevisionStatus, reason};
use ksync_diagnosis::has_failed_for_good;
use ksync_manifest::Object;
use ksync_plan::{Desired, HookPhase, Step, Work, Write, event_hook};
use kube::ResourceExt;

use crate::gate::{self, Intent, Proposal};
use crate::history;
use crate::protocol::{Event, Flow, Purpose};
use crate::state::State;

pub(crate) struct EventHooks<'a> {
    pub(crate) state: &'a State,
    pub(crate) application: &'a Application,
    /// It must have begun, since its plan has listed the hooks. Its inventory must have been read.
    pub(crate) revision: &'a Revision,
    pub(crate) desired: &'a Desired,
}

pub(crate) enum Unfinished {
    /// With the hook, if it exists yet.
    Running {
        what: String,
        live: Option<Object>,
    },
    Stuck {
        problem: String,
        live: Option<Object>,
    },
}

/// The value of the annotation that ties a hook's object to one run.
pub(crate) fn stamp(revision: &Revision, phase: HookPhase) -> String {
    let attempts = revision.status.as_ref().filter(|_| phase == HookPhase::SyncFail).map(|status| status.attempts);
    format!("{}/{}/{phase:?}", revision.name_any(), attempts.unwrap_or_default())
}

impl EventHooks<'_> {
    /// `None` once all have ended. A failed delete hook has not ended, so that it runs again if someone deletes it.
    pub(crate) fn run(&self, phase: HookPhase) -> Flow<Option<Unfinished>> {
        let hooks = if self.revision.may_use_new_annotations() { self.desired.hooks_at(phase) } else { Vec::new() };
        let (stamp, sync) = (stamp(self.revision, phase), &self.application.spec.sync);
        let status = self.revision.status.clone().unwrap_or_default();
        let mut ended = Vec::new();
        for hook in hooks {
            let resource = hook.object.reference();
            let step = || event_hook(&self.state.memory.objects, hook, sync.conflict_policy, &stamp);
            if let Some(run) = status.ended_hooks.iter().find(|run| run.resource == resource && run.run == stamp) {
                let live = self.state.memory.objects.labelled().find(|live| live.id() == hook.object.id());
                let is_still_there = live.is_some_and(|live| live.annotation(ksync_api::keys::ROLLOUT) == Some(&stamp));
                ended.extend(is_still_there.then(step).transpose()?.map(|step| (step, run.state)));
                continue;
            }
            let step = step()?;
            if step.work != Work::Nothing {
                return self.start(&step, &stamp).map(Some);
            }
            let (what, live) = (format!("the hook {resource}"), step.live.clone());
            let state = match live.as_ref().filter(|_| step.runs_to_an_end()) {
                Some(live) if has_failed_for_good(live) => HookState::Failed,
                Some(live) if !has_succeeded(live) => return Ok(Some(Unfinished::Running { what, live: step.live })),
                _ => HookState::Succeeded,
            };
            let mut events = Vec::new();
            if state == HookState::Failed {
                if phase != HookPhase::SyncFail {
                    return Ok(Some(Unfinished::Stuck {
                        problem: format!("{what} has failed. Delete it to run it again"),
                        live,
                    }));
                }
                events
                    .push(Event::warning(reason::HOOK_FAILED, format!("{}: {what} failed", self.revision.name_any())));
            }
            let mut ended_hooks = status.ended_hooks.clone();
            ended_hooks.retain(|run| run.run == stamp || phase != HookPhase::SyncFail);
            ended_hooks.push(EndedHook { resource, run: stamp, state });
            return Err(history::store(self.state, self.revision, RevisionStatus { ended_hooks, ..status }, events));
        }
        self.clean_up(&ended).map(|()| None)
    }

    fn start(&self, step: &Step, stamp: &str) -> Flow<Unfinished> {
        let stuck = |problem: &str| Unfinished::Stuck { problem: self.state.redact(problem), live: None };
        let what = format!("the hook {}", step.object);
        if let Some(tried) = self.state.tried(|purpose| *purpose == Purpose::EventHook(step.object.id())) {
            return Ok(tried
                .rejection
                .as_ref()
                .map_or(Unfinished::Running { what, live: None }, |why| stuck(&why.message)));
        }
        let (steps, write) = ([step], step.write(&self.application.spec.sync, stamp));
        let event = Event::normal(reason::HOOK_STARTED, format!("{}: started {what}", self.revision.name_any()));
        gate::execute(
            &Proposal::new(self.state, self.application, Intent::EventHook, &steps),
            vec![write],
            vec![event],
        )?;
        Ok(step.blocked.as_ref().map_or(Unfinished::Running { what, live: None }, |why| stuck(&why.message)))
    }

    fn clean_up(&self, ended: &[(Step, HookState)]) -> Flow<()> {
        let due = ended.iter().filter_map(|(step, state)| {
            let hook = step.hook.as_ref()?;
            Some((
                step,
                step.clean_up_hook(if *state == HookState::Failed {
                    hook.delete_on_failure
                } else {
                    hook.delete_on_success
                })?,
            ))
        });
        gate::clean_up(self.state, self.application, due.collect::<Vec<(&Step, Write)>>())
    }
}

fn has_succeeded(live: &Object) -> bool {
    let is_complete = |condition: &serde_json::Value| condition["type"] == "Complete" && condition["status"] == "True";
    live["status"]["phase"] == "Succeeded" || live.items("/status/conditions").iter().any(is_complete)
}
