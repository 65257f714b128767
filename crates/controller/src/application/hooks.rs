//! Keeps the record of a rollout's hooks, so that each runs once.

use ksync_api::{HealthState, HookRun, HookState, Phase, Revision, RevisionStatus, keys};
use ksync_cluster::Error;
use ksync_plan::Step;
use ksync_sync::{Executor, Observation};
use kube::ResourceExt;

use super::pass::{Pass, Scene};
use super::survey::Survey;

/// The value of the annotation that ties a hook's object to one run.
pub(super) fn stamp(revision: &Revision, attempt: i32, stage: usize) -> String {
    format!("{}/{attempt}/{stage}", revision.name_any())
}

fn is_run_of(run: &HookRun, step: &Step) -> bool {
    step.hook.is_some() && run.stage.try_into().ok() == step.stage && run.resource == step.object.reference()
}

pub(super) fn has_run(status: &RevisionStatus, step: &Step) -> bool {
    status.progress.iter().flat_map(|progress| &progress.hooks).any(|run| is_run_of(run, step))
}

pub(super) fn note_started(status: &mut RevisionStatus, steps: &[&Step]) {
    let attempt = status.attempts;
    for step in steps {
        let (Some(hook), Some(stage)) = (&step.hook, step.stage) else { continue };
        let state = if hook.is_helms && !step.runs_to_an_end() { HookState::Succeeded } else { HookState::Running };
        let run =
            HookRun { resource: step.object.reference(), stage: stage.try_into().unwrap_or(i32::MAX), attempt, state };
        status.progress.get_or_insert_default().hooks.push(run);
    }
}

impl Pass<'_> {
    /// Records the results of hooks that have ended, and cleans up after those whose results were stored earlier.
    pub(super) async fn settle_hooks(
        &mut self,
        scene: &Scene,
        revision: &Revision,
        status: &mut RevisionStatus,
        survey: &Survey,
        observation: &Observation,
    ) -> Result<(), Error> {
        let phase = status.phase;
        let Some(progress) = &mut status.progress else { return Ok(()) };
        let stages = &survey.changeset.stages;
        // A later hook of the same phase may need an earlier one, such as its service account.
        let unfinished = progress
            .hooks
            .iter()
            .filter(|run| run.state != HookState::Succeeded)
            .filter_map(|run| run.stage.try_into().ok());
        let open_phases: Vec<_> = unfinished
            .chain(survey.applied..stages.len())
            .filter_map(|stage: usize| stages.get(stage)?.phase())
            .collect();
        let executor = Executor {
            cluster: &scene.tenant.cluster,
            policy: self.application.spec.sync.conflict_policy,
            rollout: "",
        };
        for run in &mut progress.hooks {
            let Some(step) = survey.changeset.steps.iter().find(|step| is_run_of(run, step)) else { continue };
            let (Some(hook), Some(stage), None) = (&step.hook, step.stage, &step.blocked) else { continue };
            let own = stamp(revision, run.attempt, stage);
            let live = step.live.as_ref().filter(|live| live.annotation(keys::ROLLOUT) == Some(&own));
            if run.state == HookState::Running {
                run.state = match live.map(|live| observation.health.get(&live.id())) {
                    None => HookState::Failed,
                    Some(Some(verdict)) if verdict.terminal => HookState::Failed,
                    Some(Some(verdict)) if verdict.finished => HookState::Succeeded,
                    Some(Some(verdict)) if verdict.state == HealthState::Healthy && !step.runs_to_an_end() => {
                        HookState::Succeeded
                    }
                    Some(_) => continue,
                };
                self.come_again_within(std::time::Duration::ZERO);
            } else if live.is_some() {
                let delete = match run.state {
                    HookState::Failed => {
                        hook.delete_on_failure && phase != Phase::Applying && phase != Phase::Observing
                    }
                    _ => hook.delete_on_success && stages[stage].phase().is_some_and(|own| !open_phases.contains(&own)),
                };
                if let Some(warning) = executor.tidy_hook(step, delete).await? {
                    tracing::warn!(application = %self.name, "{}", self.report.redact(&warning));
                }
            }
        }
        Ok(())
    }
}
