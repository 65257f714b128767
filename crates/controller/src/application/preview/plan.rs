//! The plan that a pass would make.

use std::collections::BTreeSet;

use ksync_api::{
    Application, Condition, ConflictPolicy, Failure, Operation, Plan, Preflight, Revision, RevisionSpec, keys, reason,
};
use ksync_plan::{Changeset, Desired, Ignore, Step};
use ksync_sync::{Inventory, Memo, Planner, keep_owners, predict};
use kube::ResourceExt;

use super::{Error, Files, Place, Preview, Result, is_stored, name_of, reads_cluster, sealed};
use crate::Name;
use crate::application::history::History;
use crate::application::survey::operation;
use crate::application::wanted::{State, chart_of, known_digest};

pub struct Planned {
    pub plan: Plan,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// What blocks the plan.
    pub failure: Option<Failure>,
    /// Whether the files ask for what is deployed already, so that whatever differs is drift.
    pub is_deployed: bool,
    /// The Applications that manage objects of a plan that is no Application's.
    pub managers: BTreeSet<Name>,
}

impl Preview {
    /// An `application` that is not stored stands for a folder alone: it owns nothing, and so prunes nothing.
    /// `path` is rendered in place of the one in its spec.
    pub async fn plan(&mut self, application: &Application, files: &Files, path: Option<&str>) -> Result<Planned> {
        let planned = match is_stored(application) {
            true => self.plan_application(application, files, path).await,
            false => self.plan_folder(application, files).await,
        };
        planned.map_err(|error| match error {
            Error::Cluster(error) => Error::Cluster(error.redacted(&self.secrets)),
            other => other,
        })
    }

    async fn plan_folder(&mut self, application: &Application, files: &Files) -> Result<Planned> {
        let namespace = application.destination_namespace();
        let (state, _) = self.render(application, files, &application.spec.source, namespace).await?;
        let mut desired = Desired::clone(&state.desired);
        let exists = keep_owners(&self.cluster, &mut desired).await?;
        let operation = if exists { Operation::Upgrade } else { Operation::Install };
        let changeset = self.changeset(application, &desired, &Inventory::default(), operation).await?;
        let live = || changeset.steps.iter().filter_map(|step| step.live.as_ref());
        // No earlier render tells which live values are secret, but the live Secrets do.
        live().for_each(|live| self.secrets.add_secret(live));
        desired.collect_secrets(&mut self.secrets);
        let managers = live().filter_map(Name::of).collect();
        self.blamed(application, files, Planned { managers, ..self.record(application, changeset, false).await? }).await
    }

    async fn plan_application(&mut self, stored: &Application, files: &Files, path: Option<&str>) -> Result<Planned> {
        let mut notes = Vec::new();
        let mut application = self.as_defined_in(files, stored, &mut notes).await?;
        let history = History::read_from(&self.cluster, stored).await?;
        if let Some(path) = path {
            path.clone_into(&mut application.spec.source.path);
        }
        if let Some(chart) = chart_of(&mut application.spec.source).filter(|chart| chart.digest.is_none()) {
            chart.digest = known_digest(chart, &history);
        }
        let (source, namespace) = (&application.spec.source, application.destination_namespace());
        let (state, _) = self.render(&application, files, source, namespace).await?;

        let mut hash = state.hash.clone();
        let mut hides_live_values = false;
        if let Some(active) = history.active() {
            match self.state_of(stored, &history, active, &state).await {
                Ok(deployed) if deployed.hash == state.hash => hash.clone_from(&active.spec.desired_state_hash),
                Ok(_) => {}
                Err(Error::Cluster(error)) if error.is_outage() => return Err(error.into()),
                Err(error) => {
                    hides_live_values = true;
                    notes.push(format!(
                        "live values are hidden, because the deployed Revision {} cannot be rendered here to tell \
                         which are secret: {error}",
                        active.name_any()
                    ));
                }
            }
        }
        let revision = Revision::new("", RevisionSpec { desired_state_hash: hash, ..RevisionSpec::default() });
        let operation = operation(&history, &revision);

        let kinds = stored.status.as_ref().map_or(&[][..], |status| &status.managed_kinds);
        let inventory = Inventory::read(&self.cluster, &name_of(stored), kinds, Some(&state.desired)).await?;
        let mut changeset = self.changeset(&application, &state.desired, &inventory, operation).await?;
        for earlier in history.in_cluster().filter(|_| application.spec.sync.self_heal) {
            if changeset.steps.iter().any(Step::is_blocked_by_edits)
                && let Ok(applied) = self.state_of(stored, &history, earlier, &state).await
            {
                changeset.take_back_edits(&applied.desired);
            }
        }
        self.respect_siblings(&application, files, &mut changeset).await?;
        notes.extend(application.spec.suspend.then(|| "the Application is suspended, so nothing is synced".to_owned()));
        changeset.warnings.splice(0..0, notes);
        changeset.hides_live_values = hides_live_values;
        let planned = self.record(&application, changeset, operation == Operation::Unchanged).await?;
        self.blamed(&application, files, planned).await
    }

    /// The Application as `files` define it, if it comes from a `.ksync.yaml` that they hold.
    pub(super) async fn as_defined_in(
        &self,
        files: &Files,
        stored: &Application,
        notes: &mut Vec<String>,
    ) -> Result<Application> {
        // A revision of its own is not the one that Applications are read from.
        let path = stored.annotations().get(keys::DISCOVERED_FROM).filter(|_| stored.spec.source.revision.is_none());
        let Some(path) = path else { return Ok(stored.clone()) };
        let content = match (&files.place, &files.commit) {
            (Place::Here(tree), _) => tree.file(path).and_then(|file| tree.read(&file)).map_err(Error::from),
            (Place::Remote(repository), Some(commit)) => {
                self.sources.read_file(repository, &commit.id, path).await.map_err(Error::from)
            }
            _ => return Ok(stored.clone()),
        };
        let name = stored.name_any();
        let spec = match content {
            Err(Error::Source(failure)) if failure.reason == reason::PATH_NOT_FOUND => None,
            content => {
                let repository = self.repository(stored, &stored.spec.source).await?;
                crate::repository::spec_in(&repository, path, &content?, &name)
                    .map_err(|problem| Failure::new(reason::DISCOVERY_FAILED, problem))?
            }
        };
        let Some(mut spec) = spec else {
            notes.push(format!("{path} does not define {name} here, so the settings in the cluster are used"));
            return Ok(stored.clone());
        };
        spec.suspend |= stored.spec.suspend;
        Ok(Application { spec, ..stored.clone() })
    }

    /// Renders a Revision again, and fails unless that gives what it gave the controller.
    async fn state_of(
        &mut self,
        application: &Application,
        history: &History,
        revision: &Revision,
        wanted: &State,
    ) -> Result<State> {
        let spec = &revision.spec;
        if wanted.hash == spec.desired_state_hash {
            return Ok(wanted.clone());
        }
        let files = self.pinned(application, &spec.source).await?;
        let namespace = spec.destination.namespace.as_deref().unwrap_or_default();
        let (state, rendered) = self.render(application, &files, &spec.source, namespace).await?;
        // The controller watches what a render reads, and would have answered a change with a Revision or a stall.
        let conditions = application.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let is_current = history.newest() == Some(revision)
            && spec.restores.is_none()
            && !application.spec.suspend
            && !Condition::find(conditions, Condition::STALLED).is_some_and(Condition::is_true);
        let is_same = match self.shares_key {
            true => state.hash == spec.desired_state_hash,
            false => is_current,
        };
        if !is_same && reads_cluster(&spec.source, &rendered) {
            let changed = "values or objects that it reads from the cluster may have changed since";
            return Err(Failure::new(reason::RENDER_FAILED, changed).into());
        }
        Ok(state)
    }

    async fn changeset(
        &self,
        application: &Application,
        desired: &Desired,
        inventory: &Inventory,
        operation: Operation,
    ) -> Result<Changeset> {
        let sync = &application.spec.sync;
        let mut planner = Planner {
            cluster: &self.cluster,
            desired,
            inventory,
            memo: &Memo::default(),
            policy: sync.conflict_policy,
            ignore: &Ignore::parse(&sync.ignore_fields)?,
            prune: sync.prune,
            create_namespace: sync.create_namespace.then(|| application.destination_namespace()),
            revision: "",
            operation,
            applied: if operation == Operation::Unchanged { usize::MAX } else { 0 },
        };
        Ok(planner.first_changeset().await?)
    }

    async fn record(&self, application: &Application, mut changeset: Changeset, is_deployed: bool) -> Result<Planned> {
        // It was the caller who was refused.
        for failure in changeset.steps.iter_mut().filter_map(|step| step.blocked.as_mut()) {
            if let Some(refusal) = failure.message.strip_suffix(ksync_sync::GRANT_ADVICE) {
                failure.message = refusal.to_owned();
            }
        }
        let policy = if is_deployed { ConflictPolicy::Adopt } else { application.spec.sync.conflict_policy };
        let mut plan = changeset.record(&changeset.steps, policy, &self.secrets, (&self.key, ""));
        if application.spec.sync.preflight != Preflight::Skip && !is_deployed {
            predict(&self.cluster, &changeset, &Memo::default(), &self.secrets).await?.add_to(&mut plan);
        }
        Ok(Planned {
            plan: sealed(plan),
            namespace: application.destination_namespace().to_owned(),
            failure: changeset.blocker().map(|failure| self.redacted(failure)),
            is_deployed,
            managers: BTreeSet::new(),
        })
    }
}
