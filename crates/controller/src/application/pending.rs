//! The newest Revision, until its rollout begins.

use std::time::Duration;

use ksync_api::{Approval, Failure, Phase, Plan, Progress, Revision, RevisionStatus, SyncState, Time, reason};
use ksync_cluster::Error;
use kube::ResourceExt;

use super::history::History;
use super::next_step::{Retry, retry};
use super::pass::{Pass, Scene};
use super::survey::Survey;
use crate::events::Event;

/// Nothing is watched for a blocked plan, such as the rights that it lacks, so it is checked again this often.
const RECHECK: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(30);

/// Whether the server refused the plan, rather than the plan having to wait for something.
fn uses_an_attempt(failure: &Failure) -> bool {
    [reason::FORBIDDEN, reason::APPLY_REFUSED].contains(&&*failure.reason)
}

impl Pass<'_> {
    pub(super) async fn consider(
        &mut self,
        scene: &Scene,
        history: &mut History,
        revision: &Revision,
        survey: &Survey,
    ) -> Result<(), Error> {
        let mut status = revision.status.clone().unwrap_or_default();
        let mut plan = self.record(
            revision,
            survey,
            &survey.changeset.steps,
            (self.application.spec.sync.conflict_policy, "rollout"),
        );
        self.report.sync = SyncState::OutOfSync;
        if self.is_between_attempts(scene, revision, &status) {
            return Ok(());
        }
        let blocker = survey.changeset.blocker().map(|failure| self.report.redacted(&failure));
        let has_work = plan.summary.has_changes() || blocker.is_some();
        // Before the blockers: a dependency may bring the CRD or the namespace that the plan lacks.
        if has_work && revision.spec.restores.is_none() && !self.dependencies_are_ready().await? {
            status =
                RevisionStatus { phase: Phase::Pending, plan: Some(plan), failure: None, completed_at: None, ..status };
            return history.save(revision, status).await.map(drop);
        }
        if has_work {
            self.predict(scene, revision, survey, &mut plan).await?;
            self.blame_plan(scene, revision, &mut plan).await?;
        }
        if let Some(failure) = blocker {
            return self.block(scene, history, revision, plan, failure).await;
        }
        if has_work && (self.needs_approval(revision, survey) || self.why_held(revision, &plan).is_some()) {
            if !self.seek_approval(history, revision, &mut status, plan).await? {
                return Ok(());
            }
        } else {
            let requester = revision.spec.restores.as_ref().and_then(|restore| restore.requested_by.clone());
            status.approval = requester.map(|approved_by| Approval {
                approved_by,
                approved_at: Time::now(),
                plan_digest: plan.digest.clone(),
            });
            status.plan = Some(plan);
        }
        self.begin(scene, history, revision, status, survey).await
    }

    /// With `maxAttempts` set, a refused plan waits its turn like a failed rollout, and in the end stays blocked.
    fn is_between_attempts(&mut self, scene: &Scene, revision: &Revision, status: &RevisionStatus) -> bool {
        let refusal =
            status.failure.as_ref().filter(|failure| status.phase == Phase::Failed && uses_an_attempt(failure));
        let (Some(failure), Some(_)) = (refusal, self.application.spec.strategy.failure_policy.max_attempts) else {
            return false;
        };
        match retry(&self.application.spec, &revision.spec, status, &scene.tenant.account, Time::now()) {
            Retry::Now => return false,
            Retry::After(delay) => {
                self.report.fail(failure.clone());
                self.come_again_within(delay);
            }
            Retry::Never => self.give_up(failure),
        }
        true
    }

    async fn block(
        &mut self,
        scene: &Scene,
        history: &mut History,
        revision: &Revision,
        plan: Plan,
        failure: Failure,
    ) -> Result<(), Error> {
        let (now, mut status) = (Time::now(), revision.status.clone().unwrap_or_default());
        let is_limited =
            uses_an_attempt(&failure) && self.application.spec.strategy.failure_policy.max_attempts.is_some();
        let is_asked_for = revision.spec.retry.as_ref().is_some_and(|request| request.after_attempt == status.attempts);
        if is_limited || is_asked_for || status.phase != Phase::Failed {
            status.attempts += i32::from(is_limited || is_asked_for);
            status.completed_at = Some(now);
        }
        status.service_account_name = Some(scene.tenant.account.clone());
        status = RevisionStatus { phase: Phase::Failed, plan: Some(plan), failure: Some(failure.clone()), ..status };
        history.save(revision, status.clone()).await?;
        if !self.is_between_attempts(scene, revision, &status) {
            let blocked_for = now.since(status.completed_at.unwrap_or(now));
            self.come_again_within((blocked_for / 4).clamp(*RECHECK.start(), *RECHECK.end()));
            self.report.stall(failure);
        }
        Ok(())
    }

    /// The rollout is on record, with its plan and its approval, before anything is applied.
    async fn begin(
        &mut self,
        scene: &Scene,
        history: &mut History,
        revision: &Revision,
        status: RevisionStatus,
        survey: &Survey,
    ) -> Result<(), Error> {
        let now = Time::now();
        let stages = survey.changeset.stages.len().try_into().unwrap_or(i32::MAX);
        let status = RevisionStatus {
            phase: Phase::Applying,
            attempts: status.attempts + 1,
            service_account_name: Some(scene.tenant.account.clone()),
            started_at: Some(now),
            completed_at: None,
            failure: None,
            progress: Some(Progress { operation: survey.operation, stages, since: now, ..Progress::default() }),
            previous_revision: history.deployed().map(ResourceExt::name_any),
            ..status
        };
        history.save(revision, status.clone()).await?;
        let (name, by) = (revision.name_any(), status.approval.as_ref().map(|approval| &*approval.approved_by));
        match (&revision.spec.restores, by) {
            (Some(restore), _) => {
                let message =
                    format!("{name} restores {}, as {} asked", restore.revision, by.unwrap_or("the failure policy"));
                self.events.push(Event::normal(reason::ROLLING_BACK, message));
            }
            (None, Some(approver)) => {
                self.events.push(Event::normal(reason::APPROVED, format!("{approver} approved {name}")))
            }
            (None, None) => {}
        }
        self.advance(scene, history, revision, status, survey, &Default::default()).await
    }
}
