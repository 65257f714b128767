//! What every decision about an Application's Revisions starts from.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ksync_api::{
    Application, ConflictPolicy, Failure, History, ManagedKind, MovedInput, Plan, Progress, Revision, RevisionStatus,
    reason,
};
use ksync_manifest::{ObjectId, fingerprint};
use ksync_plan::{DesiredState, Ignore, Inventory, Places, Step, Work};
use kube::ResourceExt;

use crate::protocol::{Flow, Interrupt, Query, need};
use crate::source::Reading;
use crate::state::{Planned, Since, State};

/// How long a look at the Application serves for writes that follow one another.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);
/// For this long, the watch may say that it has not changed during slow planning, which saves a request under load.
const WATCH_CONFIRMS_FOR: Duration = Duration::from_secs(5);

pub(crate) struct Scene<'a> {
    pub(crate) state: &'a State,
    pub(crate) application: &'a Application,
    pub(crate) account: &'a str,
    pub(crate) history: &'a History,
    pub(crate) source: &'a Reading<'a>,
    pub(crate) ignore: Ignore,
}

/// What is planned, and as what.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub(crate) revision: &'a Revision,
    pub(crate) state: &'a DesiredState,
    /// Only the newest Revision prunes.
    pub(crate) is_newest: bool,
    pub(crate) applied: usize,
}

/// One Revision, compared with the cluster.
pub(crate) struct Rollout<'a> {
    pub(crate) scene: &'a Scene<'a>,
    pub(crate) revision: &'a Revision,
    pub(crate) planned: Arc<Planned>,
}

/// The Revision in the cluster and the one on its way there. Each is `None` if there is none, or its state is lost.
pub(crate) struct Rollouts<'a> {
    pub(crate) scene: &'a Scene<'a>,
    pub(crate) active: Option<Rollout<'a>>,
    pub(crate) pending: Option<Rollout<'a>>,
}

/// The Application, or `None` if it is gone.
pub(crate) fn application(state: &State) -> Flow<Option<&Application>> {
    match &state.records {
        records if !records.has_asked_watches => Err(need(Query::WatchedRecords)),
        records if records.is_gone => Ok(None),
        records if records.is_application_current => Ok(state.memory.application()),
        _ => Err(need(Query::Application)),
    }
}

/// Has a request show the Application. A watch may lag or be dead, and a write must heed an edit such as a suspension.
pub(crate) fn confirm_application(state: &State) -> Flow<()> {
    match state.records.confirmed {
        Some((at, since)) if since == Since::Nothing || state.now.since(at) < CONFIRMED_FOR => Ok(()),
        Some((at, Since::Requests)) if state.now.since(at) < WATCH_CONFIRMS_FOR => Err(need(Query::WatchedRecords)),
        _ => Err(need(Query::Application)),
    }
}

/// The service account to act as. The API server lets ksync impersonate one that does not exist, so that is checked.
pub(crate) fn account(state: &State) -> Flow<Result<&str, Failure>> {
    const NONE: &str = "ksync acts only as a service account. Set spec.serviceAccountName to one in this namespace, or start \
                        the controller with --default-service-account";
    let Some(account) = state.account() else {
        return Ok(if state.cluster().is_remote() {
            Ok("")
        } else {
            Err(Failure::new(reason::SERVICE_ACCOUNT_REQUIRED, NONE))
        });
    };
    if state.answers.account_exists.ok_or_else(|| need(Query::AccountExists))? {
        return Ok(Ok(account));
    }
    let namespace = &state.name().namespace;
    let message = format!(
        "the service account {account} does not exist in the namespace {namespace}. Create it, or correct spec.serviceAccountName"
    );
    Ok(Err(Failure::new(reason::SERVICE_ACCOUNT_NOT_FOUND, message)))
}

pub(crate) fn history(state: &State) -> Flow<&History> {
    let (records, memory) = (&state.records, &state.memory);
    if records.must_list_revisions {
        return Err(need(Query::Revisions));
    }
    let recent = memory.recent_revisions().filter_map(|revision| memory.abridged.get(revision.metadata.name.as_ref()?));
    let unread: BTreeSet<_> = records.unread_revisions.iter().chain(recent).collect();
    if unread.is_empty() {
        return Ok(&memory.history);
    }
    Err(Interrupt::Need(unread.into_iter().cloned().map(Query::Revision).collect()))
}

/// Ties a digest to one Revision, and to one `purpose`.
pub(crate) fn salt(revision: &Revision, purpose: &str) -> String {
    format!("{}/{purpose}", revision.uid().unwrap_or_default())
}

pub(crate) fn stored_kinds(application: &Application) -> &[ManagedKind] {
    application.status.as_ref().map_or(&[], |status| &status.managed_kinds)
}

/// Looks among the stored kinds, and those of `states`, where an earlier Application of this name may have left objects.
pub(crate) fn inventory(
    state: &State,
    application: &Application,
    states: &[&DesiredState],
    wanted: &BTreeSet<ObjectId>,
) -> Flow<Arc<Inventory>> {
    if let Some(known) = &state.derived.lock().inventory {
        return Ok(known.clone());
    }
    let desired = states.iter().flat_map(|state| &state.desired.objects).map(|desired| &desired.object);
    let places = Places::of(stored_kinds(application)).with(desired);
    listings(state, &places)?;
    let inventory = Arc::new(state.memory.objects.inventory(&places, wanted)?);
    state.derived.lock().inventory = Some(inventory.clone());
    Ok(inventory)
}

/// Has the watches of these places say what they know.
pub(crate) fn listings(state: &State, places: &Places) -> Flow<()> {
    let unasked = places.kinds().into_iter().filter(|kind| !state.memory.objects.has_listing(kind));
    let queries: Vec<_> = unasked.cloned().map(Query::Watched).collect();
    if queries.is_empty() { Ok(()) } else { Err(Interrupt::Need(queries)) }
}

impl Scene<'_> {
    pub(crate) fn inventory(&self) -> Flow<Arc<Inventory>> {
        let in_git = self.source.desired().map(|wanted| wanted.state);
        let newest = self.history.newest().map(|newest| self.source.state_of(self.state, newest)).transpose()?;
        // The last one gives the API versions.
        let states: Vec<_> = in_git.into_iter().chain(newest.and_then(Result::ok)).collect();
        let wanted = states.last().map(|state| state.ids.clone()).unwrap_or_default();
        inventory(self.state, self.application, &states, &wanted)
    }

    /// Whether something has changed that the render of `desired` has read from the cluster.
    pub(crate) fn has_outdated_inputs(&self, desired: &DesiredState) -> Flow<bool> {
        // Its values are at home and its lookups are not, so only another render can tell.
        if self.state.cluster().is_remote() {
            return Ok(!desired.inputs.read.is_empty());
        }
        for (id, before) in &desired.inputs.read {
            let live = self.state.answers.live.objects.get(id).ok_or_else(|| need(Query::Object(id.clone())))?;
            if live.as_ref().map(fingerprint) != *before {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<'a> Rollout<'a> {
    pub(crate) fn name(&self) -> String {
        self.revision.name_any()
    }

    /// The number of attempts that have begun.
    pub(crate) fn attempt(&self) -> i32 {
        self.revision.status.as_ref().map_or(0, |status| status.attempts)
    }

    /// `None` until the rollout has begun.
    pub(crate) fn progress(&self) -> Option<(&'a RevisionStatus, &'a Progress)> {
        let status = self.revision.status.as_ref()?;
        Some((status, status.progress.as_ref()?))
    }

    /// A copy to change.
    pub(crate) fn status(&self) -> RevisionStatus {
        self.revision.status.clone().unwrap_or_default()
    }

    /// A copy to change, with this plan.
    pub(crate) fn status_with(&self, plan: Plan) -> RevisionStatus {
        let status = self.status();
        let plan_has_changed =
            status.plan_has_changed || status.plan.as_ref().is_some_and(|old| old.digest != plan.digest);
        RevisionStatus { plan: Some(plan), plan_has_changed, ..status }
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.planned.changeset.steps
    }

    /// Whether it would change a value or a hook, or tries to and is blocked.
    pub(crate) fn has_work(&self) -> bool {
        !self.planned.changeset.dormant_hooks.is_empty()
            || self
                .steps()
                .iter()
                .any(|step| step.blocked.is_some() || !matches!(step.work, Work::Nothing | Work::Claim))
    }

    pub(crate) fn managed_kinds(&self) -> Flow<Vec<ManagedKind>> {
        let desired = self.planned.state.desired.objects.iter().map(|desired| &desired.object);
        Ok(self.scene.inventory()?.managed_kinds(desired))
    }

    /// The stored form of all steps.
    pub(crate) fn plan(&self) -> &Plan {
        let policy = self.scene.application.spec.sync.conflict_policy;
        self.planned.plan.get_or_init(|| {
            let deployed = self.scene.history.deployed().map_or(&[][..], |deployed| &deployed.spec.inputs);
            let plan = self.record(self.steps().iter().chain(&self.planned.changeset.dormant_hooks), policy, "rollout");
            let warnings = self.planned.left_behind.iter().cloned().chain(plan.warnings).collect();
            Plan { moved_inputs: MovedInput::between(deployed, &self.revision.spec), warnings, ..plan }
        })
    }

    /// The stored form of `steps`. The digest holds only for this Revision and this `purpose`.
    pub(crate) fn record<'s>(
        &self,
        steps: impl IntoIterator<Item = &'s Step>,
        policy: ConflictPolicy,
        purpose: &str,
    ) -> Plan {
        let (state, salt) = (self.scene.state, salt(self.revision, purpose));
        self.planned.changeset.record(steps, policy, state.secrets(), (&state.settings.key, &salt))
    }
}
