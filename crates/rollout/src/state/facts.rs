//! The state of one reconcile.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Application, ApplicationStatus, Condition, Failure, Phase, Revision, SyncWindow, Time};
use ksync_diagnosis::Usage;
use ksync_manifest::{ClusterId, Interest, Object, ObjectId, Redactor};
use ksync_plan::{DesiredState, Inventory, Key, Owner as Name, Sighting};
use parking_lot::Mutex;

use super::memory::Memory;
use super::planned::Planned;
use crate::claims::Claims;
use crate::clock::Clock;
use crate::journal::Happening;
use crate::protocol::{
    Blame, Commit, Forecast, Inputs, Neighbor, Observation, Outage, Purpose, Rendering, Resolution, Rights, Target,
    Topic, Until,
};

/// What the controller brings to a reconcile.
#[derive(Clone)]
pub struct Settings {
    /// The NotificationSinks of its namespace that have been checked, each with why it is broken, if it is.
    pub sinks: BTreeMap<String, Option<String>>,
    /// The service account of Applications that name none.
    pub default_service_account: Option<String>,
    /// The controller's own namespace.
    pub namespace: String,
    /// The Lease that shows that the controller runs, as `NAMESPACE/NAME`.
    pub heartbeat: Option<String>,
    pub resync_interval: Duration,
    pub key: Key,
    pub seal_key_id: String,
    /// Differs whenever the HealthChecks do.
    pub health_checks: String,
    /// Since when the API server has been in reach. Time before that counts against no rollout.
    pub connected_since: Time,
    pub stale_watches: Vec<StaleWatch>,
}

#[derive(Clone)]
pub struct StaleWatch {
    pub cluster: ClusterId,
    pub what: Interest,
    pub problem: String,
}

pub struct Sightings {
    /// Of the Application and its Revisions.
    pub records: Vec<Sighting>,
    pub objects: Vec<Sighting>,
}

pub struct State {
    pub(crate) settings: Settings,
    pub(crate) now: Clock,
    pub(crate) memory: Memory,
    pub(crate) records: Records,
    pub(crate) answers: Answers,
    pub(crate) ending: Ending,
    /// What follows from the rest, and is too costly to work out each time. Any change that matters clears it.
    pub(crate) derived: Mutex<Derived>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Since {
    Nothing,
    Requests,
    /// Those of managed objects.
    Writes,
}

/// How far the Application and its Revisions in memory are known to be current.
#[derive(Default)]
pub(crate) struct Records {
    pub(crate) has_asked_watches: bool,
    pub(crate) is_application_current: bool,
    pub(crate) is_gone: bool,
    /// When a request last showed the Application, and what has taken time since.
    pub(crate) confirmed: Option<(Instant, Since)>,
    pub(crate) must_list_revisions: bool,
    pub(crate) unread_revisions: BTreeSet<String>,
    pub(super) sightings: Vec<Sighting>,
}

impl Records {
    pub(super) fn age_confirmation(&mut self, by: Since) {
        self.confirmed.iter_mut().for_each(|(_, since)| *since = by.max(*since));
    }
}

/// They hold until the reconcile ends or the Application is edited.
#[derive(Default)]
pub(crate) struct Answers {
    pub(crate) commit: Option<Resolution>,
    pub(crate) renders: Vec<(Inputs, Rendering)>,
    /// By Revision.
    pub(crate) snapshots: BTreeMap<String, Result<DesiredState, Failure>>,
    pub(crate) account_exists: Option<bool>,
    pub(crate) target: Option<Target>,
    pub(crate) ancestors: Option<BTreeMap<String, (usize, Commit)>>,
    pub(crate) readable: BTreeMap<Name, bool>,
    pub(crate) other_histories: BTreeMap<Name, Vec<Revision>>,
    pub(crate) rights: BTreeMap<Rights, bool>,
    /// Every text passes through this before it is stored.
    pub(crate) secrets: Redactor,
    pub(crate) other_applications: BTreeMap<Name, Option<Application>>,
    pub(crate) other_revisions: BTreeMap<Name, Option<Revision>>,
    /// By namespace. A write clears it.
    pub(crate) usage: BTreeMap<String, Usage>,
    pub(crate) helm_release: Option<Option<i64>>,
    pub(crate) neighbors: Option<Vec<Neighbor>>,
    /// Whether a snapshot has been sealed in this reconcile.
    pub(crate) has_sealed: bool,
    pub(crate) is_namespace_ending: Option<bool>,
    pub(crate) namespace_labels: Option<BTreeMap<String, String>>,
    /// Of the objects that the stored proof of convergence does not cover.
    pub(crate) partial_health: Option<Observation>,
    pub(crate) has_noted_health: bool,
    pub(crate) is_deletion_due: bool,
    /// Whether an attempt has failed in this reconcile.
    pub(crate) has_failed: bool,
    pub(crate) tried: Vec<Tried>,
    pub(crate) topics: HashSet<Topic>,
    pub(crate) live: Live,
}

/// They hold until a managed object is written or the rollout moves on.
#[derive(Default)]
pub(crate) struct Live {
    pub(crate) claims: Option<Claims>,
    pub(crate) windows: Option<Vec<SyncWindow>>,
    pub(crate) health: Option<Observation>,
    pub(crate) forecast: Option<(String, Forecast)>,
    pub(crate) blames: Vec<Blame>,
    pub(crate) objects: BTreeMap<ObjectId, Option<Object>>,
    /// By workload.
    pub(crate) pods: BTreeMap<ObjectId, Option<Vec<Object>>>,
}

/// What came of a batch. No batch is tried twice in one reconcile.
pub(crate) struct Tried {
    pub(crate) purpose: Purpose,
    pub(crate) has_written: bool,
    pub(crate) is_complete: bool,
    pub(crate) rejection: Option<Failure>,
    /// What must go away before the rest can be written.
    pub(crate) waiting_for: Option<String>,
}

#[derive(Default)]
pub(crate) struct Ending {
    pub(crate) outage: Option<Outage>,
    /// Whether the report of the outage has failed too.
    pub(crate) is_cut_off: bool,
    pub(crate) until: Option<Until>,
    pub(super) warnings: Vec<String>,
    pub(super) happenings: Vec<Happening>,
}

/// A Revision's name, the number of its stages that are applied if it has begun, and whether it is the newest.
pub(crate) type PlanKey = (String, Option<usize>, bool);

#[derive(Default)]
pub(crate) struct Derived {
    pub(crate) inventory: Option<Arc<Inventory>>,
    pub(crate) plans: Vec<(PlanKey, Arc<Planned>)>,
}

impl State {
    pub fn new(mut memory: Memory, settings: Settings, now: Clock) -> Self {
        // Each resync must find such objects, and may come a little early.
        if memory.absences_since.take_if(|since| now.since(*since) > settings.resync_interval / 2).is_some() {
            memory.objects.forget_absences();
        }
        let (records, answers, ending, derived) = Default::default();
        Self { settings, now, memory, records, answers, ending, derived }
    }

    /// The driver calls this before each decision and each result.
    pub fn set_clock(&mut self, now: Clock) {
        self.now = now;
    }

    pub fn name(&self) -> &Name {
        &self.memory.name
    }

    /// The cluster that the Application deploys to.
    pub fn cluster(&self) -> &ClusterId {
        &self.memory.cluster
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn application(&self) -> Option<&Arc<Application>> {
        self.memory.application.as_ref()
    }

    /// The service account to act as, unless a RemoteCluster has its own user.
    pub fn account(&self) -> Option<&str> {
        let own = self.application()?.spec.service_account_name.as_deref();
        own.or(self.settings.default_service_account.as_deref())
    }

    /// Adds secret values that no answer has brought.
    pub fn hide(&mut self, secrets: &Redactor) {
        self.answers.secrets.merge(secrets);
    }

    /// The secret values of all that was rendered in this reconcile.
    pub(crate) fn secrets(&self) -> &Redactor {
        &self.answers.secrets
    }

    /// Whether the Application has made this Revision, or has taken it over since it was restored or created again.
    pub(crate) fn owns(&self, revision: &Revision) -> bool {
        self.application().is_some_and(|application| application.metadata.uid == revision.spec.application_uid)
    }

    pub fn has_outage(&self) -> bool {
        self.ending.outage.is_some()
    }

    /// For the log. They are redacted.
    pub fn warnings(&self) -> &[String] {
        &self.ending.warnings
    }

    /// What has been stored since the last call, for the log and the metrics.
    pub fn take_happenings(&mut self) -> Vec<Happening> {
        std::mem::take(&mut self.ending.happenings)
    }

    /// Since when a rollout's timeouts have been running. An outage, a suspension or a freeze is not its time.
    pub(crate) fn unhindered_since(&self) -> Time {
        let is_resuming =
            self.application().and_then(|own| own.status.as_ref()).is_some_and(ApplicationStatus::is_paused);
        if is_resuming {
            self.now.time
        } else {
            self.memory.last_hindrance.unwrap_or_default().max(self.settings.connected_since)
        }
    }

    /// Ends the reconcile. Gives what to keep unless the Application is gone, and the versions that were seen.
    pub fn finish(self) -> (Option<Memory>, Sightings) {
        let Self { mut memory, records, answers, ending, now, .. } = self;
        let renders = answers.renders.iter().map(|(_, render)| &render.state);
        let states: Vec<_> = renders.chain(answers.snapshots.values()).flatten().collect();
        let is_complete = ending.until.is_some_and(|until| until.is_complete);
        let is_wanted = |id: &ObjectId| !is_complete || states.iter().any(|state| state.ids.contains(id));
        // A plan that a person may approve must show the cluster as it is.
        let is_waiting =
            |newest: &Revision| matches!(newest.phase(), Phase::Applying | Phase::Observing | Phase::Failed);
        let keeps_absences = memory.history.newest().is_some_and(is_waiting);
        memory.absences_since = keeps_absences.then(|| memory.absences_since.unwrap_or(now.instant));
        let objects = memory.objects.end_reconcile(is_wanted, keeps_absences);
        let sightings = Sightings { records: records.sightings, objects };
        memory.has_compared |= is_complete && answers.live.health.is_some();
        if ending.outage.is_none() {
            memory.failures = 0;
        }
        memory.abridge_old_revisions();
        memory.differences.retain(|(_, revision), _| {
            memory
                .history
                .in_cluster()
                .chain(memory.history.pending())
                .any(|used| used.metadata.name.as_ref() == Some(revision))
        });
        ((!records.is_gone).then_some(memory), sightings)
    }

    /// How soon to try again what no watch reports. The longer the Application has been stalled, the later that is.
    pub(crate) fn poll_interval(&self, least: Duration) -> Duration {
        let conditions = self.application().and_then(|application| application.status.as_ref());
        let stalled = conditions.and_then(|status| Condition::find(&status.conditions, Condition::STALLED));
        stalled.map_or(least, |stalled| least.max(self.now.time.since(stalled.last_transition_time) / 4))
    }

    /// `ksync VERB APP -n NAMESPACE`, for messages.
    pub(crate) fn command(&self, verb: &str) -> String {
        format!("ksync {verb} {} -n {}", self.name().name, self.name().namespace)
    }

    /// A message outlives its plan. Without the digest, it would approve a later one, such as undoing a hotfix.
    pub(crate) fn approve_command(&self, revision: &str, digest: &str) -> String {
        format!("{} --revision {revision} --digest {digest}", self.command("sync"))
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.secrets().redact(text).into_owned()
    }

    pub(crate) fn redacted(&self, failure: &Failure) -> Failure {
        Failure::new(&failure.reason, self.redact(&failure.message))
    }

    pub(crate) fn tried(&self, fits: impl Fn(&Purpose) -> bool) -> Option<&Tried> {
        self.answers.tried.iter().find(|tried| fits(&tried.purpose))
    }

    pub(super) fn clear_derived(&mut self) {
        *self.derived.get_mut() = Derived::default();
    }
}
