//! An Application's Revisions. Each is one rollout, and a rollback is a new one.

use ksync_api::{
    Application, Condition, Destination, Failure, LocalRef, Phase, Restore, Revision, RevisionSpec, RevisionStatus,
    Time, keys, reason,
};
use ksync_cluster::{Cluster, Error, Selector, Typed};
use ksync_manifest::ObjectId;
use ksync_plan::cut;
use ksync_sync::Whereabouts;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::wanted::Wanted;
use crate::Name;
use crate::conditions::{Conditions, LONGEST_MESSAGE};
use crate::context::Context;

const DEFAULT_LIMIT: usize = 20;
const LONGEST_SUBJECT: usize = 200;

pub(super) struct History {
    api: Typed<Revision>,
    /// Oldest first.
    revisions: Vec<Revision>,
}

impl History {
    pub(super) async fn read_from(cluster: &Cluster, application: &Application) -> Result<Self, Error> {
        Self::read(&Whereabouts::default(), cluster, application).await
    }

    pub(super) async fn read(
        whereabouts: &Whereabouts,
        cluster: &Cluster,
        application: &Application,
    ) -> Result<Self, Error> {
        let name = Name::new(&application.namespace().unwrap_or_default(), &application.name_any());
        let api = cluster.typed::<Revision>(&name.namespace);
        let selector = Selector::labels(format!("{}={}", keys::APPLICATION, name.name));
        let mut revisions =
            api.decode_all(whereabouts.find(cluster, api.kind(), &name.namespace, &name, &selector).await)?;
        // Those of an earlier Application of the same name may not have been collected yet.
        revisions.retain(|revision| {
            revision.owner_references().iter().any(|owner| Some(&owner.uid) == application.metadata.uid.as_ref())
        });
        revisions.sort_by_key(|revision| revision.spec.sequence);
        Ok(Self { api, revisions })
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ObjectId> {
        let id = |revision: &Revision| {
            ObjectId::new(self.api.kind().group_kind(), &revision.namespace().unwrap_or_default(), &revision.name_any())
        };
        self.revisions.iter().map(id)
    }

    pub(super) fn newest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    /// The Revision of that name, or else the newest one of a commit that starts so.
    pub(super) fn find(&self, word: &str) -> Option<&Revision> {
        const SHORTEST_COMMIT: usize = 7;
        let is_of_commit = |revision: &&Revision| {
            word.len() >= SHORTEST_COMMIT
                && revision.spec.source.revision.as_ref().is_some_and(|id| id.starts_with(word))
        };
        let named = self.revisions.iter().find(|revision| revision.metadata.name.as_deref() == Some(word));
        named.or_else(|| self.revisions.iter().rfind(is_of_commit))
    }

    /// The newest Revision, if nothing of it is applied yet.
    pub(super) fn pending(&self) -> Option<&Revision> {
        self.newest().filter(|revision| !revision.has_begun())
    }

    /// The Revision that was last applied, in whole or in part.
    pub(super) fn active(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| revision.has_begun())
    }

    /// The Revision that was last applied in whole.
    pub(super) fn deployed(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| is_synced(revision))
    }

    /// The Revisions that may have objects in the cluster, newest first: the deployed one and those begun since.
    pub(super) fn in_cluster(&self) -> impl Iterator<Item = &Revision> {
        let oldest = self.deployed().map_or(0, |deployed| deployed.spec.sequence);
        self.revisions.iter().rev().filter(move |revision| revision.has_begun() && revision.spec.sequence >= oldest)
    }

    pub(super) fn last_good(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| revision.is_good())
    }

    /// The last good Revision before `revision` that had another state.
    pub(super) fn good_before(&self, revision: &Revision) -> Option<&Revision> {
        let earlier = self.revisions.iter().rev().filter(|other| other.spec.sequence < revision.spec.sequence);
        earlier
            .filter(|other| other.is_good())
            .find(|other| other.spec.desired_state_hash != revision.spec.desired_state_hash)
    }

    /// The Revision that the newest one has rolled back, if it is a rollback.
    pub(super) fn undone(&self) -> Option<&Revision> {
        self.revisions.iter().nth_back(1)
    }

    /// The last failure that no Healthy rollout has made good.
    pub(super) fn last_failure(&self) -> Option<&Failure> {
        let since_good = self.revisions.iter().rev().take_while(|revision| !revision.is_good());
        since_good
            .filter_map(|revision| revision.status.as_ref()?.failure.as_ref())
            .find(|failure| failure.reason != reason::SUPERSEDED)
    }

    /// Adds a Revision if git asks for another state, or else if someone has asked for a rollback.
    pub(super) async fn open(
        &mut self,
        context: &Context,
        application: &Application,
        wanted: Option<&Wanted>,
    ) -> Result<(), Error> {
        if let Some(wanted) =
            wanted.filter(|wanted| self.newest().is_none_or(|newest| state_in_git(newest) != wanted.state.hash))
        {
            let spec = RevisionSpec {
                source: wanted.source.clone(),
                destination: Destination { namespace: Some(application.destination_namespace().to_owned()) },
                subject: cut(&wanted.subject, LONGEST_SUBJECT),
                desired_state_hash: wanted.state.hash.clone(),
                ..RevisionSpec::default()
            };
            return self.add(context, application, spec).await;
        }
        let newest = self.newest().map(ResourceExt::name_any);
        let requested = self.revisions.iter().rev().filter(|revision| revision.is_good()).find_map(|target| {
            let request = target.spec.rollback.as_ref().filter(|request| Some(&request.from) == newest.as_ref())?;
            (target.metadata.name != newest).then(|| (target.clone(), request.requested_by.clone()))
        });
        match requested {
            Some((target, requester)) => self.restore(context, application, &target, Some(requester)).await,
            None => Ok(()),
        }
    }

    pub(super) async fn restore(
        &mut self,
        context: &Context,
        application: &Application,
        target: &Revision,
        requested_by: Option<String>,
    ) -> Result<(), Error> {
        let held_state_hash = self.newest().map(state_in_git).unwrap_or_default().to_owned();
        let restores = Some(Restore { revision: target.name_any(), held_state_hash, requested_by });
        let spec = RevisionSpec { restores, approval: None, rollback: None, retry: None, ..target.spec.clone() };
        self.add(context, application, spec).await
    }

    async fn add(&mut self, context: &Context, application: &Application, spec: RevisionSpec) -> Result<(), Error> {
        let sequence = self.newest().map_or(0, |newest| newest.spec.sequence) + 1;
        let suffix = context.key().hash(&json!([application.uid(), sequence, spec.desired_state_hash]));
        let spec = RevisionSpec { application_ref: LocalRef { name: application.name_any() }, sequence, ..spec };
        let mut revision = Revision::new(&format!("{}-{}", application.name_any(), &suffix[..12]), spec);
        revision.metadata.namespace = application.namespace();
        revision.labels_mut().insert(keys::APPLICATION.to_owned(), application.name_any());
        revision.owner_references_mut().extend(application.controller_owner_ref(&()));
        self.revisions.push(self.api.create(&revision).await?);
        Ok(())
    }

    /// Writes the status if it differs, and says whether it did.
    pub(super) async fn save(&mut self, revision: &Revision, mut status: RevisionStatus) -> Result<bool, Error> {
        let Some(stored) = self.revisions.iter_mut().find(|stored| stored.metadata.name == revision.metadata.name)
        else {
            return Ok(false);
        };
        if let Some(failure) = &mut status.failure {
            failure.message = cut(&failure.message, LONGEST_MESSAGE);
        }
        status.conditions = vec![readiness(&status)];
        if stored.status.as_ref() == Some(&status) {
            return Ok(false);
        }
        *stored = self.api.write_status(stored, &status).await?;
        Ok(true)
    }

    /// Closes the Revisions that newer ones have overtaken, and drops those beyond the limit.
    /// `fault` is what had the Application Degraded, which a rollout that is cut short keeps as its outcome.
    pub(super) async fn tidy(&mut self, application: &Application, fault: Option<&Failure>) -> Result<(), Error> {
        let active = self.active().map(ResourceExt::name_any);
        for index in 1..self.revisions.len() {
            let revision = self.revisions[index - 1].clone();
            let mut status = overtaken(&revision, &self.revisions[index], fault, Time::now());
            status.drift.take_if(|_| revision.metadata.name != active);
            self.save(&revision, status).await?;
        }
        let limit = application.spec.history.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(DEFAULT_LIMIT);
        let kept = [self.newest(), self.active(), self.deployed(), self.last_good()]
            .map(|kept| kept.map(ResourceExt::name_any));
        while self.revisions.len() > limit
            && let Some(oldest) = self.revisions.iter().position(|revision| !kept.contains(&revision.metadata.name))
        {
            self.api.delete(&self.revisions.remove(oldest)).await?;
        }
        Ok(())
    }
}

pub(super) fn is_synced(revision: &Revision) -> bool {
    revision.status.as_ref().and_then(|status| status.progress.as_ref()).is_some_and(|progress| progress.synced)
}

/// What git rendered when the Revision was made. While git still does, no other is needed.
fn state_in_git(revision: &Revision) -> &str {
    revision.spec.restores.as_ref().map_or(&revision.spec.desired_state_hash, |restore| &restore.held_state_hash)
}

/// The status of a Revision that is no longer the newest.
fn overtaken(revision: &Revision, successor: &Revision, fault: Option<&Failure>, now: Time) -> RevisionStatus {
    let mut status = revision.status.clone().unwrap_or_default();
    let is_open = |phase| {
        !matches!(phase, Phase::Healthy | Phase::Failed | Phase::RollingBack | Phase::RolledBack | Phase::Cancelled)
    };
    if is_open(status.phase) {
        status.phase = Phase::Cancelled;
        status.completed_at = Some(now);
        status.failure = status.failure.or_else(|| fault.filter(|_| revision.has_begun()).cloned());
        status
            .failure
            .get_or_insert_with(|| Failure::new(reason::SUPERSEDED, format!("superseded by {}", successor.name_any())));
    }
    let is_undone = successor.spec.restores.is_some() && successor.spec.sequence == revision.spec.sequence + 1;
    if is_undone && revision.has_begun() && successor.has_begun() {
        status.phase = match (is_open(successor.phase()), is_synced(successor)) {
            (true, _) => Phase::RollingBack,
            (false, true) => Phase::RolledBack,
            (false, false) => Phase::Failed,
        };
    }
    status
}

/// The phase as a condition, for `kubectl wait`.
fn readiness(status: &RevisionStatus) -> Condition {
    let conditions = Conditions { stored: &status.conditions, generation: None, now: Time::now() };
    match status.failure.as_ref().filter(|_| matches!(status.phase, Phase::Failed | Phase::AwaitingApproval)) {
        Some(failure) => conditions.make(Condition::READY, false, &failure.reason, &failure.message),
        None => conditions.make(Condition::READY, status.phase == Phase::Healthy, &status.phase.to_string(), ""),
    }
}
