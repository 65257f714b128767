//! Whether a plan may be applied.

use ksync_api::{Approval, Failure, Phase, Plan, Revision, RevisionStatus, SyncState, Time, reason};
use ksync_cluster::Error;
use kube::ResourceExt;

use super::history::History;
use super::pass::Pass;
use super::survey::Survey;
use crate::events::Event;

impl Pass<'_> {
    pub(super) fn needs_approval(&self, revision: &Revision, survey: &Survey) -> bool {
        // A rollback goes back to what was approved before, at a person's or the failure policy's wish.
        let is_free = self.application.spec.sync.automatic || revision.spec.restores.is_some();
        !is_free || survey.changeset.caution.is_some()
    }

    /// Puts `plan` into `status`. If the Revision's approval is for this very plan, records that and gives `true`;
    /// otherwise stores the status as awaiting one.
    pub(super) async fn seek_approval(
        &mut self,
        history: &mut History,
        revision: &Revision,
        status: &mut RevisionStatus,
        plan: Plan,
    ) -> Result<bool, Error> {
        let request = revision.spec.approval.as_ref();
        let (name, summary, digest) = (revision.name_any(), plan.summary, plan.digest.clone());
        let caution = plan.warnings.first().filter(|_| self.application.spec.sync.automatic).cloned();
        let caution = self.why_held(revision, &plan).or(caution).map(|why| format!("; {why}"));
        (status.plan, status.failure, status.completed_at) = (Some(plan), None, None);
        if let Some(request) = request.filter(|request| request.plan_digest == digest) {
            status.approval = Some(Approval {
                approved_by: request.approved_by.clone(),
                approved_at: Time::now(),
                plan_digest: digest,
            });
            return Ok(true);
        }
        let command = format!("`{} --revision {name}`", self.command("sync"));
        let waiting = format!(
            "{name} awaits approval ({summary}){}. Review and approve it with {command}",
            caution.unwrap_or_default()
        );
        status.phase = Phase::AwaitingApproval;
        status.failure = request.map(|stale| {
            let message = format!("the plan of {name} is no longer the one that {} approved, so it is not applied. Review it again with {command}", stale.approved_by);
            Failure::new(reason::APPROVAL_STALE, message)
        });
        if history.save(revision, status.clone()).await? {
            self.events.push(match &status.failure {
                Some(stale) => Event::warning(&stale.reason, &stale.message),
                None => Event::normal(reason::AWAITING_APPROVAL, &waiting),
            });
        }
        self.report.sync = SyncState::AwaitingApproval;
        self.report.activity = Some(Failure::new(reason::AWAITING_APPROVAL, waiting));
        Ok(false)
    }
}
