//! Sums the findings up. Each part of a status is worked out here, in one place.

use ksync_api::{
    Application, Cause, Evidence, Failure, HealthState, History, Leftover, Phase, ResourceCounts, Revision, SyncState,
    reason, short_pin,
};

use ksync_plan::abridged;

use super::statement::Statement;
use crate::destination;
use crate::findings::{AfterFailure, Findings, Health, Hold, Position, RunningHook};
use crate::source::Reading;
use crate::state::State;

pub(super) struct Summary<'a> {
    pub(super) state: &'a State,
    pub(super) application: &'a Application,
    pub(super) source: &'a Reading<'a>,
    pub(super) findings: &'a Findings,
}

pub(super) struct Problem {
    pub(super) failure: Failure,
    /// Whether it takes a person to fix it.
    pub(super) is_stalled: bool,
}

impl<'a> Summary<'a> {
    /// `None` if the reconcile has not looked at the Revisions.
    pub(super) fn history(&self) -> Option<&'a History> {
        let is_unread = matches!(self.findings.position, Position::Blind(_) | Position::Deleting(_));
        (!is_unread).then_some(&self.state.memory.history)
    }

    pub(super) fn newest(&self) -> Option<&'a Revision> {
        self.history()?.newest()
    }

    pub(super) fn leftovers(&self) -> &'a [Leftover] {
        let stored = self.application.status.as_ref().map(|status| &status.leftovers);
        self.findings.leftovers.as_ref().or(stored).map_or(&[], Vec::as_slice)
    }

    /// The leftovers that stay only because pruning is off.
    pub(super) fn unpruned(&self) -> Option<String> {
        let prunable = self.leftovers().iter().filter(|leftover| leftover.is_unpruned());
        let names: Vec<_> = prunable.map(|leftover| leftover.resource.to_string()).collect();
        (!names.is_empty()).then(|| abridged(names))
    }

    /// Leftovers aside, which keep nothing from being Ready.
    pub(super) fn sync(&self) -> SyncState {
        let drift = &self.findings.drift;
        let found = match &self.findings.position {
            Position::Blind(_) | Position::NoRevision | Position::Lost(_) => SyncState::Unknown,
            Position::Deleting(_) => SyncState::Pruning,
            Position::Planning => SyncState::Planning,
            Position::Held(Hold::Approval(_)) => SyncState::AwaitingApproval,
            Position::Held(_) if self.newest().is_some_and(Revision::is_synced) && self.application.spec.suspend => {
                self.sync_of_rollout(false)
            }
            Position::Held(_) => SyncState::OutOfSync,
            Position::Starting => SyncState::Applying,
            Position::Waiting { is_pruning, .. } => self.sync_of_rollout(*is_pruning),
            Position::Failed(..) => self.sync_of_rollout(false),
            Position::Ended => match &drift.obstacle {
                Some(obstacle) if obstacle.reason == reason::SHARED_RESOURCE => SyncState::OutOfSync,
                Some(_) => SyncState::Unknown,
                None if drift.changed.is_some() => SyncState::Drifted,
                None if drift.prunable.is_some() => SyncState::OutOfSync,
                None => SyncState::Synced,
            },
        };
        match found {
            SyncState::Synced if self.rollback().is_some() => SyncState::OutOfSync,
            SyncState::Synced if self.git_outage().is_some() => SyncState::Unknown,
            SyncState::Synced if self.source.desired().is_none() && !self.was_synced_before_fetch() => {
                SyncState::Unknown
            }
            other => other,
        }
    }

    /// Why nobody knows what git has now. A source that names a commit cannot change.
    pub(super) fn git_outage(&self) -> Option<&'a Failure> {
        self.source
            .upstream
            .filter(|upstream| upstream.follows.is_none() || upstream.follows != upstream.commit)?
            .outage
            .as_ref()
    }

    /// A fetch that is only slow, as the first one after a restart, says nothing new about git.
    fn was_synced_before_fetch(&self) -> bool {
        let stored = self
            .application
            .status
            .as_ref()
            .filter(|status| status.sync.state == SyncState::Synced || status.is_ready());
        self.source.is_unread()
            && stored.is_some_and(|status| status.observed_generation == self.application.metadata.generation)
    }

    fn sync_of_rollout(&self, is_pruning: bool) -> SyncState {
        let Some(newest) = self.newest() else { return SyncState::Unknown };
        match newest.phase() {
            Phase::AwaitingApproval => SyncState::AwaitingApproval,
            phase if is_pruning && phase != Phase::Failed => SyncState::Pruning,
            _ if newest.is_synced() && newest.status.iter().any(|status| status.drift.is_some()) => SyncState::Drifted,
            _ if newest.is_synced() && self.leftovers().iter().all(|one| one.waits_for.is_none()) => SyncState::Synced,
            Phase::Failed => SyncState::OutOfSync,
            _ => SyncState::Applying,
        }
    }

    pub(super) fn health(&self) -> Health {
        let stored = self.application.status.as_ref().map(|status| Health {
            state: if status.state == HealthState::Suspended { HealthState::Unknown } else { status.state },
            counts: status.resources,
            causes: status.diagnosis.clone(),
            is_explained: status.reported_cause().is_some(),
            is_truncated: false,
        });
        let mut health = self.findings.health.clone().or(stored).unwrap_or_default();
        let total = health.counts.total;
        let unseen = |state| Health {
            state,
            counts: ResourceCounts { total, unknown: total, ..Default::default() },
            ..Health::default()
        };
        match (&self.findings.position, health.state) {
            // An old Healthy must not stand when nothing can be seen.
            (Position::Blind(_), _) => {
                let causes = Vec::from_iter(destination::cause(self.state, self.application));
                health = Health { is_explained: !causes.is_empty(), causes, ..unseen(HealthState::Unknown) };
            }
            _ if (self.state.account().is_none() && !self.state.cluster().is_remote())
                || self.state.answers.account_exists == Some(false) =>
            {
                health = unseen(HealthState::Unknown)
            }
            (_, state) if self.application.spec.suspend => {
                health.is_explained |= state == HealthState::Degraded;
                health.state = HealthState::Suspended;
            }
            (Position::Starting, _) | (Position::Waiting { .. }, HealthState::Healthy | HealthState::Unknown) => {
                health.state = HealthState::Progressing;
            }
            (Position::Failed(..), HealthState::Progressing) => health.state = HealthState::Degraded,
            (Position::Held(Hold::Dependencies { causes, .. }), _) => {
                health.is_explained |= !causes.is_empty();
                health.causes.extend(causes.iter().cloned());
                health.causes.truncate(Cause::LIMIT);
            }
            _ => {}
        }
        health
    }

    /// The first problem that stalls the Application, or else the first of any kind: later ones tend to follow from it.
    pub(super) fn problem(&self) -> Option<Problem> {
        let stalled = |failure: &Failure| Problem { failure: failure.clone(), is_stalled: true };
        let passing = |failure: &Failure| Problem { failure: failure.clone(), is_stalled: false };
        let given_up = |failure: &Failure| {
            let message = format!("{}. Push a fix, or run `{}`", failure.message, self.state.command("retry"));
            stalled(&Failure::new(&failure.reason, message))
        };
        let own = match &self.findings.position {
            Position::Blind(failure)
                if [reason::API_UNAVAILABLE, reason::CLUSTER_UNREACHABLE].contains(&&*failure.reason) =>
            {
                return Some(passing(failure));
            }
            Position::Blind(failure) => return Some(stalled(failure)),

            Position::Deleting(what) => {
                let advice = "To leave the remaining objects in place, set spec.deletionPolicy: Orphan";
                return Some(stalled(&Failure::new(
                    reason::DELETION_BLOCKED,
                    format!("the deletion waits for {what}. {advice}"),
                )));
            }
            Position::Lost(_) if self.source.is_unread() => None,
            Position::Lost(failure) | Position::Held(Hold::Blocked(failure) | Hold::DependencyCycle(failure)) => {
                Some(stalled(failure))
            }
            Position::Held(Hold::Attempts { failure, next_in: None })
            | Position::Failed(failure, AfterFailure::GiveUp) => Some(given_up(failure)),
            Position::Held(Hold::Attempts { failure, .. }) | Position::Failed(failure, _) => Some(passing(failure)),
            _ => None,
        };
        let drift = &self.findings.drift;
        let all = [
            self.source.failure().map(stalled),
            drift.rewrite_loop.as_ref().map(stalled),
            drift.repeated.as_ref().map(passing),
            drift.obstacle.as_ref().map(stalled),
            own,
        ];
        all.into_iter().flatten().min_by_key(|problem| !problem.is_stalled)
    }

    /// What is under way or awaited.
    pub(super) fn activity(&self) -> Option<Statement> {
        match &self.findings.position {
            Position::Planning => {
                Some(Statement::new(reason::PLANNING, "checking whether objects move to or from other Applications"))
            }
            Position::Held(Hold::Approval(awaited)) => Some(Statement::new(
                reason::AWAITING_APPROVAL,
                awaited.message(&self.state.approve_command(&awaited.revision, &awaited.digest)),
            )),
            Position::Held(Hold::RunningHook(running)) => {
                let RunningHook { hook, revision, .. } = &**running;
                let delete = format!(
                    "kubectl delete {}/{} -n {} --cascade=foreground",
                    hook.kind.to_lowercase(),
                    hook.name,
                    hook.namespace
                );
                let message = format!(
                    "waiting for the hook {hook} of {revision} to end or to time out. To cancel it, run `{delete}`"
                );
                Some(Statement::new(reason::HOOK_RUNNING, message))
            }
            Position::Held(Hold::Dependencies { .. }) => self.unmet_dependency(),
            Position::Held(Hold::Promotion(_)) => self.awaited_promotion(),
            Position::Held(Hold::RolloutStep(set)) => Some(Statement::new(
                reason::AWAITING_ROLLOUT_STEP,
                format!("waiting for its turn in the rollout of ApplicationSet/{set}"),
            )),
            Position::Held(Hold::Frozen(freeze)) => {
                Some(Statement::new(reason::FROZEN, format!("the rollout waits, because it is frozen {freeze}")))
            }
            Position::Starting => Some(Statement::new(
                reason::PROGRESSING,
                format!("rolling out {}", self.newest()?.metadata.name.as_ref()?),
            )),
            Position::Waiting { message, .. } => Some(Statement::new(reason::PROGRESSING, message)),
            Position::NoRevision | Position::Lost(_) | Position::Ended
                if self.source.is_unread() && self.sync() == SyncState::Unknown =>
            {
                Some(Statement::new(reason::FETCH_PENDING, "waiting for its source to be fetched"))
            }
            _ => None,
        }
    }

    /// What the newest commit, or the newest Revision, lacks for its promotion.
    pub(super) fn awaited_evidence(&self) -> &'a [Evidence] {
        match (&self.findings.position, &self.source.promotion.waits_for[..]) {
            (Position::Held(Hold::Promotion(missing)), []) => missing,
            (_, missing) => missing,
        }
    }

    pub(super) fn latest_commit(&self) -> Option<&'a String> {
        self.source
            .upstream
            .and_then(|upstream| upstream.commit.as_ref())
            .filter(|id| !id.is_empty())
            .or(self.source.version.as_ref())
    }

    pub(super) fn awaited_promotion(&self) -> Option<Statement> {
        let missing: Vec<_> = self.awaited_evidence().iter().map(ToString::to_string).collect();
        let latest = short_pin(self.latest_commit()?);
        (!missing.is_empty()).then(|| {
            Statement::new(reason::AWAITING_PROMOTION, format!("{latest} is not promoted yet: {}", missing.join("; ")))
        })
    }

    pub(super) fn unmet_dependency(&self) -> Option<Statement> {
        match &self.findings.position {
            Position::Held(Hold::Dependencies { unready, .. }) => {
                Some(Statement::new(reason::DEPENDENCY_NOT_READY, format!("waiting for {unready}")))
            }
            Position::Held(Hold::DependencyCycle(failure)) => Some(failure.into()),
            _ => None,
        }
    }

    pub(super) fn suspension(&self) -> Option<Statement> {
        let message = || format!("nothing is synced, healed or pruned until `{}`", self.state.command("resume"));
        (self.application.spec.suspend && self.history().is_some())
            .then(|| Statement::new(reason::SUSPENDED, message()))
    }

    /// Why else the Application is not Ready.
    pub(super) fn notice(&self) -> Option<Statement> {
        let (drift, command) = (&self.findings.drift, |verb| self.state.command(verb));
        let (reason, message) = match (&drift.changed, &drift.prunable) {
            (Some(changed), _) => (
                reason::DRIFTED,
                format!("{changed}. See `{}`, and restore it with `{}`", command("drift"), command("sync")),
            ),
            (_, Some(names)) => {
                let advice = format!("Review and approve that with `{}`", command("sync"));
                let message = match (&drift.doubt, &drift.risk) {
                    (None, Some(risk)) => {
                        format!("{names} left git, but only an approval deletes it, because {risk}. {advice}")
                    }
                    (Some(doubt), _) => format!(
                        "{names} left git, but may have moved, because {doubt}. Fix that, or approve the deletion with `{}`",
                        command("sync")
                    ),
                    (None, None) => format!("{names} left git earlier and can be pruned now. {advice}"),
                };
                (reason::AWAITING_APPROVAL, message)
            }
            _ => return self.git_outage().map(Statement::from),
        };
        Some(Statement::new(reason, message))
    }

    /// The rollback that holds git back.
    pub(super) fn rollback(&self) -> Option<Statement> {
        let newest =
            self.newest().filter(|newest| newest.spec.holds_git_back() && self.source.desired_as(newest).is_none())?;
        let restore = newest.spec.restores.as_ref()?;
        let by = restore.requested_by.as_deref().unwrap_or("the failure policy");
        let why = self.history()?.undone().and_then(|undone| undone.status.as_ref()?.failure.as_ref());
        let why = why.filter(|failure| failure.reason != reason::SUPERSEDED);
        let why = why.map(|failure| format!(" after {failure}")).unwrap_or_default();
        let (reason, done) =
            if newest.is_good() { (reason::ROLLED_BACK, "rolled") } else { (reason::ROLLING_BACK, "rolling") };
        let held = self.history()?.held_by(newest).and_then(|held| held.metadata.name.as_ref());
        let lift = held.map(|held| format!(", or until `{} --revision {held}`", self.state.command("rollback")));
        let end = format!("This holds until a commit changes the desired state{}", lift.unwrap_or_default());
        Some(Statement::new(reason, format!("{done} back to {} by {by}{why}. {end}", restore.revision)))
    }

    /// A failure that is over, but that no Healthy rollout has followed yet.
    pub(super) fn earlier_failure(&self) -> Option<&'a Failure> {
        self.history()?.last_failure().filter(|failure| failure.reason != reason::APPROVAL_STALE)
    }

    /// `None` if the stored one still holds.
    pub(super) fn deployed_version(&self) -> Option<String> {
        let newest = self.newest().filter(|newest| newest.is_synced())?;
        // While git cannot be read, the stored commit may be a later one that renders the same objects.
        if self.source.desired().is_none() && newest.spec.restores.is_none() && newest.is_good() {
            return None;
        }
        // A commit that changes nothing here is deployed as soon as it is seen.
        let source = self.source.desired_as(newest).map_or(&newest.spec.source, |wanted| &wanted.sources.main);
        source.version().map(str::to_owned)
    }
}
