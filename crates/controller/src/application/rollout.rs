//! Takes the step that `next_step` names, and deals with a rollout that cannot go on.

use std::time::Duration;

use ksync_api::{
    Failure, FailureAction, HealthState, HealthStatus, HookState, Phase, Revision, RevisionStatus, SyncState, Time,
    reason,
};
use ksync_cluster::Error;
use ksync_plan::{Step, Work, abridged};
use ksync_sync::{Execution, Executor, Observation};
use kube::ResourceExt;
use tracing::Instrument;

use super::history::History;
use super::hooks;
use super::next_step::{Halt, Next, Retry, may_resume, next_step, patience, retry};
use super::pass::{Pass, Scene};
use super::survey::Survey;
use crate::events::Event;

/// For waits that no watch ends, such as for a webhook to come up.
const POLL: Duration = Duration::from_secs(2);

/// One Revision's rollout during one pass.
struct Rollout<'r, 'p> {
    pass: &'r mut Pass<'p>,
    scene: &'r Scene,
    history: &'r mut History,
    revision: &'r Revision,
    survey: &'r Survey,
    status: RevisionStatus,
    /// Those that tell of a change in `status`, and are sent only once it is stored.
    events: Vec<Event>,
}

/// What came of a step.
enum Taken {
    /// Nothing in the cluster changed, so what this pass has seen is good for the next step too.
    Freely,
    /// The pass must end.
    Finally,
    Not(Halt),
}

impl Pass<'_> {
    pub(super) async fn advance(
        &mut self,
        scene: &Scene,
        history: &mut History,
        revision: &Revision,
        status: RevisionStatus,
        survey: &Survey,
        observation: &Observation,
    ) -> Result<(), Error> {
        let mut rollout = Rollout { pass: self, scene, history, revision, survey, status, events: Vec::new() };
        // Hooks that were started go on record even if an outage ends the pass.
        let moved = rollout.go_on(observation).await;
        rollout.history.save(revision, rollout.status).await?;
        let events = rollout.events;
        self.events.extend(events);
        moved
    }

    pub(super) fn give_up(&mut self, failure: &Failure) {
        let message = format!("{}. Push a fix, or run `{}`", failure.message, self.command("retry"));
        self.report.stall(Failure::new(&failure.reason, message));
    }

    pub(super) async fn execute(&mut self, scene: &Scene, rollout: &str, steps: &[&Step]) -> Execution {
        let policy = self.application.spec.sync.conflict_policy;
        let span =
            if steps.is_empty() { tracing::Span::none() } else { tracing::debug_span!("apply", objects = steps.len()) };
        let execution = Executor { cluster: &scene.tenant.cluster, policy, rollout }.run(steps).instrument(span).await;
        let applied = execution.done.iter().map(|index| steps[*index]).filter(|step| step.stage.is_some());
        self.memory.unsettled.extend(applied.map(|step| step.object.id()));
        execution
    }
}

impl Rollout<'_, '_> {
    async fn go_on(&mut self, observation: &Observation) -> Result<(), Error> {
        while self.status.phase != Phase::Healthy {
            let progress = self.status.progress.clone().unwrap_or_default();
            let final_failure = self
                .status
                .failure
                .clone()
                .filter(|failure| self.status.phase == Phase::Failed && !may_resume(failure));
            let next = match final_failure {
                Some(failure) => Next::Halt(Halt::Fail(failure)),
                None => next_step(&progress, &self.survey.changeset, &observation.health),
            };
            let taken = match next {
                Next::Apply(stage) => self.apply(stage).await?,
                Next::Prune => self.prune().await?,
                Next::Complete => self.complete(),
                Next::Halt(halt) => Taken::Not(halt),
            };
            match taken {
                Taken::Freely => {}
                Taken::Finally => break,
                Taken::Not(halt) => return self.halt(halt).await,
            }
        }
        Ok(())
    }

    async fn apply(&mut self, stage: usize) -> Result<Taken, Error> {
        let in_stage = self.survey.changeset.in_stage(stage);
        let steps: Vec<_> =
            in_stage.filter(|step| step.work != Work::Nothing && !hooks::has_run(&self.status, step)).collect();
        if let Some(taken) = self
            .carry_out(&steps, SyncState::Applying, hooks::stamp(self.revision, self.status.attempts, stage))
            .await?
        {
            return Ok(taken);
        }
        let names: Vec<_> =
            steps.iter().filter(|step| step.work != Work::Claim).map(|step| step.object.to_string()).collect();
        let label = &self.survey.changeset.stages[stage];
        let place = if self.survey.changeset.stages.len() > 1 { format!(" ({label})") } else { String::new() };
        if !names.is_empty() {
            let message = format!("{}{place}: applied {}", self.revision.name_any(), abridged(names));
            self.pass.events.push(Event::normal(reason::APPLIED, message));
        }
        self.status.progress.get_or_insert_default().applied += 1;
        Ok(self.moved_on(!steps.is_empty() || stage >= self.survey.applied))
    }

    async fn prune(&mut self) -> Result<Taken, Error> {
        let changeset = &self.survey.changeset;
        let steps: Vec<_> = changeset.deletions().collect();
        if let Some(taken) = self.carry_out(&steps, SyncState::Pruning, String::new()).await? {
            return Ok(taken);
        }
        self.events.extend(changeset.steps.iter().filter_map(super::deletion::skipped));
        let gaps = self.scene.inventory.gaps().into_iter().filter(|_| self.pass.application.spec.sync.prune);
        self.events.extend(gaps.map(|gap| Event::warning(reason::PRUNE_INVENTORY_INCOMPLETE, gap)));
        self.status.progress.get_or_insert_default().synced = true;
        Ok(self.moved_on(!steps.is_empty()))
    }

    /// Runs the steps if they are approved. Gives `None` if all of them are done.
    async fn carry_out(&mut self, steps: &[&Step], doing: SyncState, stamp: String) -> Result<Option<Taken>, Error> {
        if !self.is_approved(steps).await? {
            return Ok(Some(Taken::Finally));
        }
        self.pass.announce(self.scene, self.revision, self.survey).await?;
        let execution = self.pass.execute(self.scene, &stamp, steps).await;
        let done: Vec<_> = execution.done.iter().map(|index| steps[*index]).collect();
        hooks::note_started(&mut self.status, &done);
        self.pass.events.extend(super::deletion::pruned(&done));
        self.pass.report.sync = doing;
        if let Some(error) = execution.outage {
            return Err(error);
        }
        if !execution.is_complete() {
            self.pass.come_again_within(POLL);
        }
        Ok(match (execution.refused.and_then(|step| step.blocked), execution.waiting_for) {
            // Someone was quicker; the next plan shows who.
            (Some(failure), _) if failure.reason == reason::CONFLICT => Some(Taken::Not(Halt::Wait(failure))),
            (Some(failure), _) => Some(Taken::Not(Halt::for_refusal(failure))),
            (None, waiting) => waiting.map(|what| Taken::Not(Halt::waiting_for(&what))),
        })
    }

    /// The cluster moves during a rollout. A deletion or takeover that the approver did not see needs a new approval.
    async fn is_approved(&mut self, steps: &[&Step]) -> Result<bool, Error> {
        let digest = self.status.approval.as_ref().map(|approval| &approval.plan_digest);
        let approved = self.status.plan.as_ref().filter(|plan| Some(&plan.digest) == digest);
        let is_covered =
            steps.iter().all(|step| !step.is_drastic() || approved.is_some_and(|plan| step.is_covered_by(plan)));
        if is_covered || !self.pass.needs_approval(self.revision, self.survey) {
            return Ok(true);
        }
        let rest = self.survey.changeset.steps.iter().filter(|step| !self.survey.is_applied(step));
        let plan = self.pass.record(
            self.revision,
            self.survey,
            rest,
            (self.pass.application.spec.sync.conflict_policy, "rest"),
        );
        if !self.pass.seek_approval(self.history, self.revision, &mut self.status, plan).await? {
            return Ok(false);
        }
        self.status.progress.get_or_insert_default().since = Time::now();
        (self.status.phase, self.status.started_at) = (Phase::Applying, Some(Time::now()));
        self.history.save(self.revision, self.status.clone()).await?;
        Ok(true)
    }

    /// `must_look_again` if the next step depends on more than this pass has seen.
    fn moved_on(&mut self, must_look_again: bool) -> Taken {
        let progress = self.status.progress.get_or_insert_default();
        progress.since = Time::now();
        let is_synced = progress.synced;
        self.status.phase = if is_synced { Phase::Observing } else { Phase::Applying };
        self.status.completed_at = None;
        if !must_look_again {
            return Taken::Freely;
        }
        let sync = if is_synced { SyncState::Synced } else { SyncState::Applying };
        self.pass.report.progress(sync, format!("rolling out {}", self.revision.name_any()));
        self.pass.report.health.state = HealthState::Progressing;
        self.pass.come_again_within(Duration::ZERO);
        Taken::Finally
    }

    fn complete(&mut self) -> Taken {
        self.end(Phase::Healthy, None);
        self.pass.report.sync = self.resting_state();
        // A leftover or a hook that waited for the rollout's end is next.
        if self.survey.changeset.steps.iter().any(|step| step.hook.is_some() || step.stage.is_none()) {
            self.pass.come_again_within(Duration::ZERO);
        }
        Taken::Finally
    }

    fn end(&mut self, phase: Phase, failure: Option<Failure>) {
        let state = if failure.is_some() { HealthState::Degraded } else { HealthState::Healthy };
        (self.status.phase, self.status.failure) = (phase, failure);
        (self.status.completed_at, self.status.health) = (Some(Time::now()), Some(HealthStatus { state }));
    }

    fn resting_state(&self) -> SyncState {
        match self.status.progress.as_ref().is_some_and(|progress| progress.synced) {
            true if self.status.drift.is_some() => SyncState::Drifted,
            true => SyncState::Synced,
            false if self.status.phase == Phase::Failed => SyncState::OutOfSync,
            false if self.pass.report.sync == SyncState::Pruning => SyncState::Pruning,
            false => SyncState::Applying,
        }
    }

    async fn halt(&mut self, halt: Halt) -> Result<(), Error> {
        if self.status.phase != Phase::Failed {
            let Some(failure) = self.failure_or_wait(halt) else { return Ok(()) };
            self.end(Phase::Failed, Some(self.pass.report.redacted(&failure)));
        }
        let failure = self.status.failure.clone().unwrap_or_default();
        let report = &mut self.pass.report;
        if report.health.state == HealthState::Progressing {
            report.health.state = HealthState::Degraded;
        }
        self.pass.report.sync = self.resting_state();
        let (spec, account) = (&self.pass.application.spec, &self.scene.tenant.account);
        match retry(spec, &self.revision.spec, &self.status, account, Time::now()) {
            Retry::Now => self.start_over(),
            Retry::After(delay) => {
                self.pass.report.fail(failure);
                self.pass.come_again_within(delay);
            }
            Retry::Never => self.roll_back_or_give_up(failure).await?,
        }
        Ok(())
    }

    /// The failure that ends the attempt, or `None` if it goes on waiting.
    fn failure_or_wait(&mut self, halt: Halt) -> Option<Failure> {
        let wait = match halt {
            Halt::Fail(failure) => return Some(failure),
            Halt::Wait(wait) => wait,
        };
        if self.status.phase == Phase::AwaitingApproval {
            // The time that a person takes is not the rollout's.
            self.pass.report.progress(SyncState::AwaitingApproval, wait.message);
            return None;
        }
        let connected = self.pass.context.supervisor.connected_since();
        let watching_since = self.pass.memory.last_failure.unwrap_or(connected).max(connected);
        match patience(&self.pass.application.spec, &self.status, watching_since, Time::now()) {
            Ok(left) => {
                self.pass.come_again_within(if wait.reason == reason::HEALTH_TIMEOUT { left } else { left.min(POLL) });
                self.pass.report.progress(self.resting_state(), wait.message);
                None
            }
            Err(limit) => {
                let cause = self
                    .pass
                    .report
                    .health
                    .causes
                    .first()
                    .map(|cause| format!(". {}: {}", cause.reason, cause.message));
                let limit = jiff::SignedDuration::try_from(limit).unwrap_or_default();
                Some(Failure::new(
                    &wait.reason,
                    format!("timed out after {limit:#}, {}{}", wait.message, cause.unwrap_or_default()),
                ))
            }
        }
    }

    /// Hooks that have succeeded, or still run, are not started again.
    fn start_over(&mut self) {
        let now = Time::now();
        let progress = self.status.progress.get_or_insert_default();
        (progress.applied, progress.since) = (0, now);
        progress.hooks.retain(|run| run.state != HookState::Failed);
        self.status.attempts += 1;
        self.status.service_account_name = Some(self.scene.tenant.account.clone());
        (self.status.phase, self.status.started_at, self.status.completed_at) = (Phase::Applying, Some(now), None);
        let message = format!("attempt {} at {}", self.status.attempts, self.revision.name_any());
        self.events.push(Event::normal(reason::RETRYING, &message));
        self.pass.report.progress(SyncState::Applying, message);
        self.pass.memory.memo = Default::default();
        self.pass.come_again_within(Duration::ZERO);
    }

    async fn roll_back_or_give_up(&mut self, mut failure: Failure) -> Result<(), Error> {
        let wants_rollback = self.pass.application.spec.strategy.failure_policy.action == FailureAction::Rollback;
        if wants_rollback && self.revision.spec.restores.is_none() {
            let differs = |good: &&Revision| good.spec.desired_state_hash != self.revision.spec.desired_state_hash;
            if let Some(target) = self.history.last_good().filter(differs).cloned() {
                self.history.save(self.revision, self.status.clone()).await?;
                self.pass.report.fail(failure);
                self.pass.come_again_within(Duration::ZERO);
                return self.history.restore(self.pass.context, &self.pass.application, &target, None).await;
            }
            failure.message.push_str(". There is no earlier Healthy Revision to roll back to");
        }
        // What blocks a rollout may be something that nothing watches.
        self.pass.come_again_within(Duration::from_secs(30));
        self.pass.give_up(&failure);
        Ok(())
    }
}
