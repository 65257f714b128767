//! Notices where the cluster has left what was applied, and restores it where that is allowed.

use std::time::{Duration, Instant};

use ksync_api::{ConflictPolicy, Failure, Revision, RevisionStatus, SyncState, keys, reason};
use ksync_cluster::Error;
use ksync_plan::{Step, Work, abridged};
use kube::ResourceExt;

use super::deletion;
use super::history::History;
use super::pass::{Pass, Scene};
use super::survey::Survey;
use crate::events::Event;

/// How often to look again at what cannot be checked or repaired.
const RECHECK: Duration = Duration::from_secs(15);

impl Pass<'_> {
    /// Says whether it wrote anything, after which the pass must end.
    pub(super) async fn tend(
        &mut self,
        scene: &Scene,
        revision: &Revision,
        status: &mut RevisionStatus,
        survey: &Survey,
        is_newest: bool,
    ) -> Result<bool, Error> {
        // Leftovers are the rollout's business until it has ended. Afterwards there are some only if prune is new.
        let concerns = |step: &&Step| survey.is_applied(step) || (step.work == Work::Delete && revision.is_good());
        let (blocked, checked): (Vec<&Step>, Vec<_>) =
            survey.changeset.steps.iter().filter(concerns).partition(|step| step.blocked.is_some());
        let checked = self.set_rewrite_loops_aside(checked);
        let differing: Vec<_> = checked
            .into_iter()
            .filter(|step| step.has_drifted() || (step.work == Work::Delete && !step.object.is_being_deleted()))
            .collect();
        let (prunable, drifted): (Vec<&Step>, Vec<_>) = differing.iter().partition(|step| step.work == Work::Delete);
        let purpose = format!("repair {}", status.repairs);
        let plan = (!differing.is_empty())
            .then(|| self.record(revision, survey, differing.iter().copied(), (ConflictPolicy::Adopt, &purpose)));

        let approval = revision.spec.approval.as_ref();
        let approver =
            approval.filter(|approval| plan.as_ref().is_some_and(|plan| plan.digest == approval.plan_digest));
        let repairs =
            if approver.is_some() { differing.clone() } else { self.free_repairs(survey, &drifted, &prunable) };
        let execution = self.execute(scene, "", &repairs).await;
        let done: Vec<_> = execution.done.iter().map(|index| repairs[*index]).collect();
        self.note_repairs(&done, approver.map(|approval| &*approval.approved_by));
        if let Some(error) = execution.outage {
            return Err(error);
        }
        if !done.is_empty() {
            status.repairs += i32::from(approver.is_some());
            status.drift.take_if(|_| done.len() == differing.len());
            self.is_quiet = true;
            self.come_again_within(Duration::ZERO);
            return Ok(true);
        }

        let fight = self.memory.fights.describe(&drifted, Instant::now());
        let what = abridged(drifted.iter().map(|step| step.describe_drift()).collect());
        let is_news = plan.as_ref().map(|plan| &plan.digest) != status.drift.as_ref().map(|plan| &plan.digest);
        if is_news && !drifted.is_empty() && fight.is_none() {
            self.events.push(Event::warning(reason::DRIFTED, &what));
        }
        // In a fight the value may change many times a second, and each would be a write.
        if fight.is_none() || status.drift.is_none() || plan.is_none() {
            status.drift = plan;
        }
        if let Some((message, next_change)) = fight {
            self.report.fail(Failure::new(reason::FIELD_FIGHT, message));
            self.come_again_within(next_change);
        }
        if is_newest {
            let obstacle = blocked.into_iter().chain(&execution.refused).find_map(|step| step.blocked.clone());
            self.report_differences(&what, &prunable, obstacle);
        }
        Ok(false)
    }

    /// Self-heal repairs only the stages that the last rollout has reached. An edit in a later one would block the next
    /// plan as a conflict for good, so that plan takes it back itself.
    pub(super) async fn take_back_edits(
        &mut self,
        scene: &Scene,
        history: &History,
        revision: &Revision,
        survey: &mut Survey,
    ) -> Result<(), Error> {
        for earlier in history.in_cluster().filter(|earlier| earlier.spec.sequence < revision.spec.sequence) {
            if !self.application.spec.sync.self_heal || !survey.changeset.steps.iter().any(Step::is_blocked_by_edits) {
                break;
            }
            let Ok(state) = self.state_of(scene, earlier).await? else { continue };
            survey.changeset.take_back_edits(&state.desired);
        }
        Ok(())
    }

    /// An object that differs straight after its own apply would differ after the next one too. Gives the others.
    fn set_rewrite_loops_aside<'s>(&mut self, steps: Vec<&'s Step>) -> Vec<&'s Step> {
        // The stored verdict carries over a restart, until someone edits or refreshes the Application.
        let was_looping = self.application.status.as_ref().is_some_and(|status| {
            status.conditions.iter().any(|condition| condition.reason == reason::REWRITE_LOOP)
                && status.observed_generation == self.application.metadata.generation
                && status.last_handled_request.as_ref() == self.application.annotations().get(keys::REQUESTED_AT)
        });
        let is_looping = |step: &&Step| {
            step.differs_by_itself() && (was_looping || self.memory.unsettled.contains(&step.object.id()))
        };
        let (looping, others): (Vec<_>, Vec<_>) = steps.into_iter().partition(is_looping);
        self.memory.unsettled = looping.iter().map(|step| step.object.id()).collect();
        if let Some(step) = looping.first() {
            let message = format!(
                "{} still differs at {} straight after it was applied, so it is not applied again. Most likely a mutating \
                 webhook writes a new value each time: list the field in spec.sync.ignoreFields",
                step.object,
                abridged(step.changed_fields().into_iter().map(|(path, _)| path).collect())
            );
            self.report.stall(Failure::new(reason::REWRITE_LOOP, message));
        }
        others
    }

    /// The repairs that need nobody's approval.
    fn free_repairs<'s>(&self, survey: &Survey, drifted: &[&'s Step], prunable: &[&'s Step]) -> Vec<&'s Step> {
        let (sync, now) = (&self.application.spec.sync, Instant::now());
        let healed = drifted.iter().filter(|step| sync.self_heal && self.memory.fights.allows(step, now));
        let pruned = prunable.iter().filter(|_| sync.automatic && survey.changeset.caution.is_none());
        healed.chain(pruned).copied().collect()
    }

    fn note_repairs(&mut self, done: &[&Step], approver: Option<&str>) {
        let healed: Vec<_> = done.iter().filter(|step| step.work != Work::Delete).collect();
        if approver.is_none() {
            healed.iter().for_each(|step| self.memory.fights.note(step, Instant::now()));
        }
        if !healed.is_empty() {
            let what = abridged(healed.iter().map(|step| step.describe_drift()).collect());
            let by = approver.map(|approver| format!(", as {approver} approved")).unwrap_or_default();
            self.events.push(Event::normal(reason::DRIFT_REPAIRED, format!("{what}; restored{by}")));
        }
        self.events.extend(deletion::pruned(done));
    }

    fn report_differences(&mut self, drift: &str, prunable: &[&Step], obstacle: Option<Failure>) {
        let sync = self.command("sync");
        self.report.sync = SyncState::Synced;
        if !drift.is_empty() {
            self.report.sync = SyncState::Drifted;
            let message = format!("{drift}. See `{}`, and restore it with `{sync}`", self.command("drift"));
            self.report.notice = Some(Failure::new(reason::DRIFTED, message));
        } else if !prunable.is_empty() {
            self.report.sync = SyncState::OutOfSync;
            let names = abridged(prunable.iter().map(|step| step.object.to_string()).collect());
            let message =
                format!("{names} left git earlier and can be pruned now. Review and approve that with `{sync}`");
            self.report.notice = Some(Failure::new(reason::AWAITING_APPROVAL, message));
        }
        if let Some(failure) = obstacle {
            self.report.sync =
                if failure.reason == reason::SHARED_RESOURCE { SyncState::OutOfSync } else { SyncState::Unknown };
            self.report.stall(failure);
            self.come_again_within(RECHECK);
        }
    }
}
