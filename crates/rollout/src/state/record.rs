//! Puts the outcomes of actions into the state.

use ksync_api::{
    Application, ApplicationStatus, AuditAction, AuditEntry, HookRun, HookState, Phase, Progress, Revision,
    RevisionStatus, reason,
};
use ksync_plan::{DesiredState, Step, Work as StepWork, Written, abridged, cut};
use kube::ResourceExt;

use super::facts::{Live, Since, State, Tried};
use super::memory::Inquiry;
use crate::journal;
use crate::protocol::{Action, Batch, Event, Execution, Note, Outage, Outcome, Purpose, Remark, Work};

impl State {
    pub fn record(&mut self, action: Action, outcome: Result<Outcome, Outage>) {
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(outage) => {
                self.memory.must_read_records = true;
                self.ending.is_cut_off = self.has_outage() || matches!(action, Action::SaveStatus { .. });
                return self.fail(outage);
            }
        };
        self.records.age_confirmation(Since::Requests);
        match (action, outcome) {
            (Action::Note(Note(remark)), _) => self.remember(remark),
            (Action::PublishClaim(claim), _) => (self.memory.claim, self.answers.live.claims) = (Some(*claim), None),
            (Action::RequestRefresh { .. }, Outcome::Application(stored)) => self.see_application(*stored),
            (Action::Wake { .. } | Action::RequestRefresh { .. }, _) => {}
            (Action::SetFinalizers { finalizers, events }, Outcome::Application(mut stored)) => {
                // The answer to the patch that lets an object go still shows it as it was.
                stored.metadata.finalizers = Some(finalizers);
                self.see_application(*stored);
                self.queue(events);
            }
            // A status is kept as it was sent. If an old CRD drops a field, it would else be written again and again.
            (Action::SaveStatus { status, events }, Outcome::Application(stored)) => {
                if self.memory.application().iter().flat_map(|old| &old.status).any(ApplicationStatus::is_paused) {
                    self.memory.last_hindrance = Some(self.now.time);
                }
                self.see_application(Application { status: Some(*status), ..*stored });
                self.queue(events);
            }
            (Action::CreateRevision(_, state), Outcome::Revision(stored)) => self.record_seal(*stored, Some(state)),
            (Action::SealRevision { state, .. }, Outcome::Revision(stored)) => self.record_seal(*stored, state),
            (Action::PatchRevision { events, .. }, Outcome::Revision(stored)) => {
                self.see_revision(*stored);
                self.queue(events);
                self.clear_derived();
            }
            (Action::SaveRevision { revision, events }, Outcome::Revision(stored)) => {
                self.record_status(Revision { status: revision.status, ..*stored });
                self.queue(events);
            }
            (Action::DeleteRevision(revision), _) => self.see_no_revision(revision.name_any()),
            (Action::Execute(batch), Outcome::Executed(execution)) => self.record_batch(*batch, execution),
            (Action::PublishEvents(_), _) => self.memory.events.clear(),

            _ => self.fail(Outage { message: "an action had the outcome of another".to_owned(), is_conflict: false }),
        }
        let has_unreported = self.memory.draft.is_some() || !self.memory.events.is_empty();
        self.memory.unreported_since = has_unreported.then(|| self.memory.unreported_since.unwrap_or(self.now.instant));
    }

    fn remember(&mut self, remark: Remark) {
        let memory = &mut self.memory;
        match remark {
            Remark::HookResults { revision, status } => {
                memory.set_draft(&revision, *status, true, self.now.time);
                self.answers.live = Live::default();
            }
            Remark::Unsettled(objects) => memory.unsettled = objects,
            Remark::Difference(revisions, difference) => drop(memory.differences.insert(revisions, difference)),
            Remark::InquiryOpened(about) => {
                memory.inquiry =
                    Some(Inquiry { about, asked: self.now.instant, requested: Default::default(), is_answered: false });
                self.answers.live.claims = None;
            }
            Remark::InquiryAwaits(requested, awaited) => {
                memory.inquiry.iter_mut().for_each(|inquiry| inquiry.requested.extend(requested.iter().cloned()));
                self.answers.topics.extend(awaited);
            }
            Remark::Converged(objects) => {
                objects.iter().for_each(|(intent, live)| memory.objects.learn_converged(intent, live));
            }
            Remark::Flaps(flaps) => (memory.flaps, self.answers.has_noted_health) = (flaps.map(|flaps| *flaps), true),
            Remark::InquiryAnswered => memory.inquiry.iter_mut().for_each(|inquiry| inquiry.is_answered = true),
            Remark::Unsealable(revision) => drop(memory.unsealable.insert(revision)),
            Remark::ForgetDryRuns => {
                memory.objects.forget_dry_runs();
                self.clear_derived();
            }
            Remark::DeletionIsDue => {
                self.answers.is_deletion_due = true;
                self.clear_derived();
            }
            Remark::Concluded(until) => self.ending.until = Some(until),
        }
    }

    fn queue(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            let message = self.redact(&event.message);
            match self.memory.events.last_mut() {
                // Stages that follow each other at once are reported together.
                Some(last)
                    if [&last.reason, &event.reason] == [reason::APPLIED; 2]
                        && last.message.len() + message.len() < Event::LONGEST_MESSAGE - 2 =>
                {
                    last.message = format!("{}; {message}", last.message);
                }
                _ => self.memory.events.push(Event { message, ..event }),
            }
        }
    }

    fn record_seal(&mut self, revision: Revision, state: Option<DesiredState>) {
        let name = revision.name_any();
        self.see_revision(revision);
        if let Some(state) = state {
            self.memory.differences.retain(|(good, faulty), _| ![good, faulty].contains(&&name));
            self.see_snapshot(name, Ok(state));
            self.answers.has_sealed = true;
            self.clear_derived();
        }
    }

    fn record_status(&mut self, revision: Revision) {
        let name = revision.name_any();
        let before = self.memory.history.named(&name);
        let stored = match self.memory.draft.as_ref().filter(|draft| draft.revision == name) {
            Some(draft) => draft.base.as_ref(),
            None => before.and_then(|before| before.status.as_ref()),
        };
        self.ending.happenings.extend(journal::since(stored, &revision));
        let reach = |revision: &Revision| {
            let progress = revision.status.as_ref()?.progress.as_ref()?;
            Some((progress.applied, progress.hooks.len()))
        };
        if before.and_then(reach) != reach(&revision) {
            self.answers.live = Live::default();
        }
        self.answers.has_failed |=
            revision.phase() == Phase::Failed && before.map(Revision::phase) != Some(Phase::Failed);
        self.memory.draft.take_if(|draft| draft.revision == name);
        self.see_revision(revision);
    }

    fn record_batch(&mut self, Batch { steps, purpose, events, .. }: Batch, Execution { written, outage }: Execution) {
        let results: Vec<_> =
            steps.iter().zip(&written).filter_map(|(step, one)| Some((step, one.as_ref()?))).collect();
        let done: Vec<&Step> = results.iter().filter(|(_, written)| written.is_done()).map(|(step, _)| *step).collect();
        let is_complete = results.len() == steps.len() && results.iter().all(|(_, written)| written.is_complete());
        if !steps.is_empty() {
            self.observe_writes(&results);
        }
        let tried = summarize(purpose, &results, is_complete);
        match &tried.purpose {
            Purpose::Stage { revision, work, .. } => self.record_stage(revision, *work, &done, is_complete),
            Purpose::Repair { revision, approver } => {
                self.record_repairs(revision, approver.as_deref(), &done, is_complete)
            }
            Purpose::CleanUp(_) => {
                let problem = tried.rejection.as_ref().map(|why| format!("cannot clean up {}", why.message));
                self.ending.warnings.extend(problem.map(|problem| self.answers.secrets.redact(&problem).into_owned()));
            }
            Purpose::EventHook(_) | Purpose::Restart | Purpose::Finalize => {}
        }
        let deleted: Vec<_> = done.iter().filter(|step| step.work == StepWork::Delete).collect();
        if !deleted.is_empty() {
            let names = abridged(deleted.iter().map(|step| step.object.to_string()).collect());
            self.queue([Event::normal(reason::PRUNED, format!("deleted {names}"))]);
        }
        self.queue(events.into_iter().filter(|_| is_complete));
        self.answers.tried.push(tried);
        if let Some(outage) = outage {
            self.memory.objects.distrust_lists();
            self.fail(outage);
        }
    }

    fn observe_writes(&mut self, results: &[(&Step, &Written)]) {
        let memory = &mut self.memory;
        for (step, written) in results {
            memory.objects.learn_write(&step.object, written);
            let is_applied = matches!(written, Written::Stored(_)) && step.hook.is_none();
            if is_applied && !memory.objects.is_converged(&step.object) {
                memory.unsettled.insert(step.object.id());
            }
        }
        memory.objects.forget_rejections();
        memory.last_write = Some(self.now.instant);
        self.answers.usage.clear();
        self.records.age_confirmation(Since::Writes);
        self.answers.live = Live::default();
        self.clear_derived();
    }

    fn status_of(&self, revision: &str) -> RevisionStatus {
        self.memory.history.named(revision).and_then(|revision| revision.status.clone()).unwrap_or_default()
    }

    fn record_stage(&mut self, revision: &str, work: Work, done: &[&Step], is_complete: bool) {
        let mut status = self.status_of(revision);
        let started: Vec<_> = done.iter().filter_map(|step| hook_run(step, status.attempts)).collect();
        if started.is_empty() && !is_complete {
            return;
        }
        let progress: &mut Progress = status.progress.get_or_insert_default();
        progress.hooks.extend(started);
        if is_complete {
            match work {
                Work::Apply(_) => {
                    progress.applied += 1;
                    self.answers.live = Live::default();
                }
                Work::Synced => progress.synced = true,
                Work::FreeQuota | Work::FreeNodes | Work::Prune => {}
            }
            progress.since = self.now.time;
            status.phase = if progress.synced { Phase::Observing } else { Phase::Applying };
            status.completed_at = None;
        }
        // After a restart, any other object is found to be as wanted, and is not written again.
        let may_be_repeated = |step: &&Step| step.hook.is_some() || !step.volatile.is_empty() || step.runs_to_an_end();
        self.memory.set_draft(revision, status, done.iter().any(may_be_repeated), self.now.time);
    }

    fn record_repairs(&mut self, revision: &str, approver: Option<&str>, done: &[&Step], is_complete: bool) {
        if done.is_empty() {
            return;
        }
        let (pruned, healed): (Vec<&Step>, Vec<_>) = done.iter().partition(|step| step.work == StepWork::Delete);
        let mut status = self.status_of(revision);
        let digest =
            status.drift.as_ref().filter(|_| approver.is_some()).map(|plan| plan.digest.clone()).unwrap_or_default();
        if approver.is_none() {
            healed.iter().for_each(|step| self.memory.heal_backoff.note(step, self.now.instant));
        } else {
            status.repairs += 1;
            status.drift.take_if(|_| is_complete);
        }
        let what = abridged(healed.iter().map(|step| step.describe_drift()).collect());
        let deleted = abridged(pruned.iter().map(|step| step.object.to_string()).collect());
        for (action, detail) in [(AuditAction::DriftRepair, &what), (AuditAction::Prune, &deleted)] {
            if !detail.is_empty() {
                let (user, detail) =
                    (approver.unwrap_or_default().to_owned(), cut(&self.redact(detail), AuditEntry::LONGEST_DETAIL));
                status.add_to_audit(AuditEntry {
                    time: self.now.time,
                    action,
                    user,
                    digest: digest.clone(),
                    detail,
                    ..AuditEntry::default()
                });
            }
        }
        self.memory.set_draft(revision, status, true, self.now.time);
        if !healed.is_empty() {
            let by = approver.map(|approver| format!(", as {approver} approved")).unwrap_or_default();
            self.queue([Event::normal(reason::DRIFT_REPAIRED, format!("{what}; restored{by}"))]);
        }
    }
}

fn summarize(purpose: Purpose, results: &[(&Step, &Written)], is_complete: bool) -> Tried {
    let rejection = results.iter().find_map(|(step, written)| match written {
        Written::Rejected(rejection) => Some(step.failure(rejection.reason, &rejection.problem)),
        _ => None,
    });
    let waiting = results.iter().find(|(_, written)| matches!(written, Written::Finalizing(_) | Written::Waiting));
    let has_written = results.iter().any(|(_, written)| written.is_done());
    Tried { purpose, has_written, is_complete, rejection, waiting_for: waiting.map(|(step, _)| step.describe_wait()) }
}

fn hook_run(step: &Step, attempt: i32) -> Option<HookRun> {
    step.hook.as_ref()?;
    let state = if step.is_done_once_applied() { HookState::Succeeded } else { HookState::Running };
    Some(HookRun {
        resource: step.object.reference(),
        stage: step.stage?.try_into().unwrap_or(i32::MAX),
        attempt,
        state,
    })
}
