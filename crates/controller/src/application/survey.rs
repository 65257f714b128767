//! Compares a Revision with the cluster, and with what other Applications want.

use std::time::{Duration, Instant};

use ksync_api::{
    Application, ConflictPolicy, Failure, ManagedKind, Operation, Phase, Plan, Revision, RevisionStatus, SyncState,
    Time, reason,
};
use ksync_cluster::Error;
use ksync_plan::{Changeset, Step, Work};
use ksync_sync::{Inventory, Planner};
use kube::ResourceExt;

use super::history::History;
use super::pass::{Pass, Scene};
use super::wanted::State;
use crate::Name;
use crate::watches::Topic;

/// How long a plan that deletes or takes over waits to hear from the other Applications.
const INQUIRY_DEADLINE: Duration = Duration::from_secs(90);
const INQUIRY_POLL: Duration = Duration::from_millis(200);

pub(super) struct Survey {
    pub(super) state: State,
    pub(super) changeset: Changeset,
    pub(super) operation: Operation,
    /// The number of stages that were applied before this pass.
    pub(super) applied: usize,
}

/// Each is `None` if there is no such Revision, or if it no longer renders.
pub(super) struct Surveys {
    pub(super) active: Option<Survey>,
    pub(super) pending: Option<Survey>,
}

impl Survey {
    pub(super) fn managed_kinds(&self, inventory: &Inventory) -> Vec<ManagedKind> {
        inventory.managed_kinds(self.state.desired.objects.iter().map(|desired| &desired.object))
    }

    pub(super) fn is_applied(&self, step: &Step) -> bool {
        step.stage.is_some_and(|stage| stage < self.applied)
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Inquiry {
    Open,
    Answered,
    Overdue,
}

impl Pass<'_> {
    /// `None` while other Applications have yet to say what they want.
    pub(super) async fn survey_both(
        &mut self,
        scene: &Scene,
        history: &mut History,
        active: Option<&Revision>,
        pending: Option<&Revision>,
    ) -> Result<Option<Surveys>, Error> {
        let mut surveys = Surveys { active: None, pending: None };
        for (revision, survey) in [(active, &mut surveys.active), (pending, &mut surveys.pending)] {
            let Some(revision) = revision else { continue };
            let is_newest = Some(revision) == history.newest();
            match self.state_of(scene, revision).await? {
                Ok(state) => {
                    if let Some(objects) = self.claim.objects.as_mut().filter(|_| is_newest) {
                        objects.extend(state.desired.ids());
                    }
                    state
                        .desired
                        .objects
                        .iter()
                        .for_each(|desired| self.memory.whereabouts.expect(&desired.object.id()));
                    let surveyed = survey.insert(self.survey(scene, history, revision, state).await?);
                    self.take_back_edits(scene, history, revision, surveyed).await?;
                }
                Err(failure) if is_newest && revision.spec.restores.is_some() => {
                    self.cannot_restore(history, revision, &failure).await?
                }
                // Either a newer Revision is on its way, or the source's own failure is reported already.
                Err(_) => {}
            }
        }
        self.publish_claim();
        let newest = history.newest().map(ResourceExt::name_any).unwrap_or_default();
        // What the cluster holds may have come from a Secret whose values have changed since, and are known no more.
        let hides_live_values = active.is_some() && surveys.active.is_none();
        for survey in [&mut surveys.active, &mut surveys.pending].into_iter().flatten() {
            survey.changeset.hides_live_values = hides_live_values;
            if !self.respect_siblings(&newest, &mut survey.changeset).await? {
                return Ok(None);
            }
        }
        Ok(Some(surveys))
    }

    #[tracing::instrument(name = "plan", level = "debug", skip_all)]
    async fn survey(
        &self,
        scene: &Scene,
        history: &History,
        revision: &Revision,
        state: State,
    ) -> Result<Survey, Error> {
        let sync = &self.application.spec.sync;
        let progress = revision.status.as_ref().and_then(|status| status.progress.as_ref());
        let mut planner = Planner {
            cluster: &scene.tenant.cluster,
            desired: &state.desired,
            inventory: &scene.inventory,
            memo: &self.memory.memo,
            policy: sync.conflict_policy,
            ignore: &scene.ignore,
            prune: sync.prune && Some(revision) == history.newest(),
            create_namespace: revision.spec.destination.namespace.as_deref().filter(|_| sync.create_namespace),
            revision: revision.metadata.name.as_deref().unwrap_or_default(),
            operation: progress.map_or_else(|| operation(history, revision), |progress| progress.operation),
            applied: progress.and_then(|progress| progress.applied.try_into().ok()).unwrap_or_default(),
        };
        let changeset = if progress.is_none() { planner.first_changeset().await? } else { planner.changeset().await? };
        let (operation, applied) = (planner.operation, planner.applied);
        Ok(Survey { state, changeset, operation, applied })
    }

    async fn cannot_restore(
        &mut self,
        history: &mut History,
        revision: &Revision,
        cause: &Failure,
    ) -> Result<(), Error> {
        let target = revision.spec.restores.as_ref().map(|restore| &*restore.revision).unwrap_or_default();
        let message = format!(
            "cannot restore {target}: {}. Revert the change in git, or roll back to another Revision",
            cause.message
        );
        let failure = Failure::new(reason::ROLLBACK_UNAVAILABLE, self.report.redact(&message));
        if !revision.has_begun() {
            let stored = revision.status.clone().unwrap_or_default();
            let completed_at = stored.completed_at.or_else(|| Some(Time::now()));
            history
                .save(
                    revision,
                    RevisionStatus { phase: Phase::Failed, failure: Some(failure.clone()), completed_at, ..stored },
                )
                .await?;
        }
        self.report.sync = SyncState::OutOfSync;
        self.report.stall(failure);
        Ok(())
    }

    /// Keeps the steps off other Applications' objects. Says whether all that is needed for that is known yet.
    async fn respect_siblings(&mut self, newest: &str, changeset: &mut Changeset) -> Result<bool, Error> {
        if !changeset.steps.iter().any(|step| step.work == Work::Delete || step.foreign_owner().is_some()) {
            return Ok(true);
        }
        let inquiry = self.inquire(newest);
        if inquiry == Inquiry::Open {
            return Ok(false);
        }
        for step in &mut changeset.steps {
            if let Some(owner) = step.foreign_owner() {
                self.ask_owner(step, owner).await?;
            } else if step.work == Work::Delete {
                self.spare_if_wanted(step);
            }
        }
        changeset.guard_against_mass_deletion();
        if let Some(doubt) = self.doubt(&inquiry).filter(|_| changeset.deletions().next().is_some()) {
            changeset.caution.get_or_insert(format!(
                "{doubt}, and what this plan deletes may have moved there, so it needs approval"
            ));
        }
        Ok(true)
    }

    /// Why it cannot be ruled out that another Application wants what this one is about to delete.
    pub(super) fn doubt(&mut self, inquiry: &Inquiry) -> Option<String> {
        if *inquiry != Inquiry::Answered {
            return Some("other Applications of this repository have not said what they want".to_owned());
        }
        let opaque = self.context.claims.opaque_sibling(&self.name)?;
        self.topics.insert(Topic::Application(opaque.clone()));
        Some(format!("Application {opaque} does not render"))
    }

    pub(super) fn spare_if_wanted(&mut self, step: &mut Step) {
        if let Some(claimant) = self.context.claims.claimant(&self.name, &step.object.id()) {
            step.leave_to(&claimant);
            self.topics.insert(Topic::Application(claimant));
        }
    }

    async fn ask_owner(&mut self, step: &mut Step, owner: Name) -> Result<(), Error> {
        let is_held = match self.context.claims.wants(&owner, &step.object.id()) {
            Some(wants) => wants,
            None => self.context.cluster.typed::<Application>(&owner.namespace).get(&owner.name).await?.is_some(),
        };
        step.take_from(&owner, is_held);
        self.topics.insert(Topic::Application(owner));
        Ok(())
    }

    /// Has every Application from the same remote fetch and render once more, unless it is at our commit already.
    /// The own Repository fetches again too, since the commit may define a new Application.
    pub(super) fn inquire(&mut self, newest: &str) -> Inquiry {
        self.memory.inquiry.take_if(|(revision, ..)| revision != newest);
        let (_, asked, is_answered) =
            self.memory.inquiry.get_or_insert_with(|| (newest.to_owned(), Instant::now(), false));
        if *is_answered {
            return Inquiry::Answered;
        }
        let context = self.context;
        let is_stale = |repository: &Name| context.fetches.get(repository).is_some_and(|fetch| fetch.started < *asked);
        let own = self.claim.upstream.as_ref().map(|upstream| &upstream.repository).filter(|own| is_stale(own));
        own.into_iter().for_each(|repository| context.repositories.wake(repository));
        let lagging = context.claims.lagging(&self.name, *asked);
        for (application, repository) in &lagging {
            match repository.as_ref().filter(|repository| is_stale(repository)) {
                Some(repository) => context.repositories.wake(repository),
                None => context.applications.wake(application),
            }
        }
        *is_answered = own.is_none() && lagging.is_empty();
        match (*is_answered, asked.elapsed() > INQUIRY_DEADLINE) {
            (true, _) => Inquiry::Answered,
            (false, true) => Inquiry::Overdue,
            (false, false) => {
                self.come_again_within(INQUIRY_POLL);
                Inquiry::Open
            }
        }
    }

    pub(super) async fn wait_for_siblings(&mut self, history: &mut History) -> Result<(), Error> {
        let Some(revision) = history.pending().filter(|revision| revision.status.is_none()).cloned() else {
            self.is_quiet = true;
            return Ok(());
        };
        self.report.sync = SyncState::Planning;
        self.report.activity =
            Some(Failure::new(reason::PLANNING, "checking whether objects move to or from other Applications"));
        history.save(&revision, RevisionStatus { phase: Phase::Planning, ..RevisionStatus::default() }).await.map(drop)
    }

    /// The stored form of `steps`. The digest holds only for this Revision and this `purpose`.
    pub(super) fn record<'s>(
        &self,
        revision: &Revision,
        survey: &Survey,
        steps: impl IntoIterator<Item = &'s Step>,
        (policy, purpose): (ConflictPolicy, &str),
    ) -> Plan {
        let salt = format!("{}/{purpose}", revision.uid().unwrap_or_default());
        survey.changeset.record(steps, policy, &self.report.secrets, (&self.context.key(), &salt))
    }
}

pub(super) fn operation(history: &History, revision: &Revision) -> Operation {
    let is_deployed =
        |active: &Revision| active.is_good() && active.spec.desired_state_hash == revision.spec.desired_state_hash;
    if history.active().is_some_and(is_deployed) {
        Operation::Unchanged
    } else if revision.spec.restores.is_some() {
        Operation::Rollback
    } else if history.last_good().is_some() {
        Operation::Upgrade
    } else {
        Operation::Install
    }
}
