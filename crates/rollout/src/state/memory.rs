//! What is kept of an Application between reconciles. Losing it costs requests and time, never correctness.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Application, Condition, History, Phase, Revision, RevisionStatus, Time, keys};
use ksync_manifest::{ClusterId, ObjectId};
use ksync_plan::{Difference, Observations, Owner as Name, cut};
use kube::ResourceExt;

use crate::claims::Claim;
use crate::conditions::{Conditions, LONGEST_MESSAGE};
use crate::flaps::Flaps;
use crate::heal_backoff::HealBackoff;
use crate::protocol::{Event, Topic};

/// Of the Revisions that may have objects in the cluster, how many are opened to learn their secret values.
pub(crate) const MOST_OPENED: usize = 4;

#[derive(Default)]
pub struct Memory {
    pub(crate) name: Name,
    /// The cluster that the objects are in.
    pub(crate) cluster: ClusterId,
    pub(crate) application: Option<Arc<Application>>,
    /// The Revision of `draft` has its unstored status here.
    pub(crate) history: History,
    /// Of every Revision with the Application's label, also of those that an earlier Application has left.
    pub(crate) revision_versions: BTreeMap<String, String>,
    /// The old Revisions that are kept without their plans and the data of their snapshots.
    pub(crate) abridged: BTreeSet<String>,
    pub(crate) draft: Option<Draft>,
    /// Set after a failed write of the Application or of a Revision, which may have landed all the same.
    pub(crate) must_read_records: bool,
    pub(crate) objects: Observations,
    /// Whether the objects have been compared since the controller started. Until then, the stored proof may serve.
    pub(crate) has_compared: bool,
    pub(crate) flaps: Option<Flaps>,
    /// Since when `objects` has kept absences.
    pub(crate) absences_since: Option<Instant>,
    /// When a managed object was last written.
    pub(crate) last_write: Option<Instant>,
    /// Redacted, and not sent yet.
    pub(crate) events: Vec<Event>,
    /// Since when `draft` or `events` have been waiting.
    pub(crate) unreported_since: Option<Instant>,
    pub(crate) claim: Option<Claim>,
    pub(crate) inquiry: Option<Inquiry>,
    pub(crate) heal_backoff: HealBackoff,
    /// The objects that were applied and have not yet been seen to equal what was applied.
    pub(crate) unsettled: HashSet<ObjectId>,
    pub(crate) differences: HashMap<(String, String), Option<Difference>>,
    /// Since when the source has been waiting for a fetch.
    pub(crate) unread_since: Option<Instant>,
    /// The old Revisions for which no snapshot could be made.
    pub(crate) unsealable: BTreeSet<String>,
    /// The reconciles in a row that an outage has ended.
    pub(crate) failures: u32,
    /// The last time of an outage, a suspension or a freeze.
    pub(crate) last_hindrance: Option<Time>,
}

/// What must stay the same for earlier answers about an Application to hold.
#[derive(PartialEq)]
pub struct Basis {
    uid: Option<String>,
    generation: Option<i64>,
    /// The last request for a refresh.
    requested: Option<String>,
}

/// Progress that a Revision has made and that is not stored yet.
pub(crate) struct Draft {
    pub(crate) revision: String,
    /// The status that is stored.
    pub(crate) base: Option<RevisionStatus>,
    /// Whether it must be stored before anything else is done, because a restart would repeat something.
    pub(crate) is_barrier: bool,
}

/// The question to the other Applications which objects they want.
pub(crate) struct Inquiry {
    /// What it was asked for: a Revision, or the deletion.
    pub(crate) about: String,
    pub(crate) asked: Instant,
    /// The answers that someone has been woken to give.
    pub(crate) requested: HashSet<Topic>,
    pub(crate) is_answered: bool,
}

impl Memory {
    pub fn new(name: Name, cluster: ClusterId) -> Self {
        let mut memory = Self { name, ..Self::default() };
        memory.set_cluster(cluster);
        memory
    }

    /// Forgets all that is known about the objects.
    pub(super) fn set_cluster(&mut self, cluster: ClusterId) {
        self.objects = Observations::new(self.name.in_cluster(&cluster));
        self.history.set_cluster(cluster.identity());
        (self.has_compared, self.flaps, self.inquiry, self.heal_backoff, self.unsettled) = Default::default();
        self.cluster = cluster;
    }

    /// Takes the Application from a watch, which spares the first reconcile a read.
    #[must_use]
    pub fn knowing(mut self, application: Application) -> Self {
        self.set_application(application);
        self
    }

    pub fn application(&self) -> Option<&Application> {
        self.application.as_deref()
    }

    pub fn basis(&self) -> Option<Basis> {
        let application = self.application()?;
        let requested = application.annotations().get(keys::REQUESTED_AT).cloned();
        Some(Basis { uid: application.uid(), generation: application.metadata.generation, requested })
    }

    /// The Revision whose progress is not stored yet, for a controller that is about to stop.
    pub fn unstored_revision(&self) -> Option<&Revision> {
        self.history.named(&self.draft.as_ref()?.revision)
    }

    /// Why the Revision has failed that a rollback has undone.
    pub fn undone_failure(&self) -> Option<&ksync_api::Failure> {
        self.history.undone()?.status.as_ref()?.failure.as_ref()
    }

    /// Shrinks it for the time until the next reconcile.
    pub fn compact(&mut self) {
        self.objects.compact();
    }

    /// Says whether the basis has changed.
    pub(super) fn set_application(&mut self, mut application: Application) -> bool {
        application.metadata.managed_fields = None;
        let (basis, is_another) = (self.basis(), self.application().is_some_and(|old| old.uid() != application.uid()));
        if is_another {
            let objects = std::mem::take(&mut self.objects);
            *self = Self { objects, must_read_records: true, ..Self::new(self.name.clone(), self.cluster.clone()) };
        }
        self.application = Some(Arc::new(application));
        let has_changed = basis.is_some() && basis != self.basis();
        if has_changed {
            self.objects.forget_all();
            self.unsettled.clear();
            self.differences.clear();
            self.flaps = None;
        }
        has_changed
    }

    /// Takes a Revision as the server has it. A draft stays for as long as the status that it started from does.
    pub(super) fn set_revision(&mut self, mut revision: Revision) {
        let name = revision.name_any();
        revision.metadata.managed_fields = None;
        self.revision_versions.insert(name.clone(), revision.resource_version().unwrap_or_default());
        self.abridged.remove(&name);
        self.draft.take_if(|draft| draft.revision == name && draft.base != revision.status);
        if let Some(drafted) =
            self.unstored_revision().filter(|drafted| drafted.metadata.name == revision.metadata.name)
        {
            revision.status.clone_from(&drafted.status);
        }
        self.history.remove(&name);
        if self.application().is_some_and(|application| revision.belongs_to(application)) {
            self.history.insert(revision);
        }
    }

    pub(super) fn remove_revision(&mut self, name: &str) {
        self.history.remove(name);
        self.revision_versions.remove(name);
        self.abridged.remove(name);
        self.unsealable.remove(name);
        self.draft.take_if(|draft| draft.revision == name);
    }

    pub(super) fn set_draft(&mut self, name: &str, status: RevisionStatus, is_barrier: bool, now: Time) {
        let Some(mut revision) = self.history.named(name).cloned() else { return };
        let base = revision.status.replace(with_readiness(status, now));
        match &mut self.draft {
            Some(draft) if draft.revision == name => draft.is_barrier |= is_barrier,
            other => *other = Some(Draft { revision: name.to_owned(), base, is_barrier }),
        }
        self.history.insert(revision);
    }

    /// The Revisions whose plans a reconcile may read.
    pub(crate) fn recent_revisions(&self) -> impl Iterator<Item = &Revision> {
        let history = &self.history;
        [history.newest(), history.undone()].into_iter().flatten().chain(history.in_cluster().take(MOST_OPENED))
    }

    pub(super) fn note_fetch(&mut self, is_pending: bool, now: Instant) {
        self.unread_since = is_pending.then(|| self.unread_since.unwrap_or(now));
    }

    /// Plans and snapshots are most of a history's size.
    pub(super) fn abridge_old_revisions(&mut self) {
        let is_old = |revision: &&Revision| {
            !self.abridged.contains(&revision.name_any())
                && self.recent_revisions().all(|recent| recent.metadata.name != revision.metadata.name)
        };
        for mut revision in self.history.revisions().iter().filter(is_old).cloned().collect::<Vec<_>>() {
            revision.status.iter_mut().for_each(|status| status.plan = None);
            revision.spec.snapshot.iter_mut().for_each(|snapshot| snapshot.data = String::new());
            self.abridged.insert(revision.name_any());
            self.history.insert(revision);
        }
    }
}

/// The status as it is stored: bounded, and with its phase as a condition for `kubectl wait`.
pub(crate) fn with_readiness(mut status: RevisionStatus, now: Time) -> RevisionStatus {
    if let Some(failure) = &mut status.failure {
        failure.message = cut(&failure.message, LONGEST_MESSAGE);
    }
    let conditions = Conditions { stored: &status.conditions, generation: None, now };
    let ready =
        match status.failure.as_ref().filter(|_| matches!(status.phase, Phase::Failed | Phase::AwaitingApproval)) {
            Some(failure) => conditions.make(Condition::READY, false, &failure.reason, &failure.message),
            None => conditions.make(Condition::READY, status.phase == Phase::Healthy, &status.phase.to_string(), ""),
        };
    RevisionStatus { conditions: vec![ready], ..status }
}
