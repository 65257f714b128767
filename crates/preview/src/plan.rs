//! The plan that the controller would make.

use std::collections::BTreeSet;

use ksync_api::{Application, Failure, History, Operation, Plan, Preflight, Release};
use ksync_desired::Origins;
use ksync_plan::{DesiredState, Ignore, NewNamespace, Observations, Planner, keep_owners};
use ksync_rollout::{Name, Previewed, keep_chart_digests};
use ksync_sync::{PodTrials, predict, with_answers};

use crate::answer::Subject;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::workspace::{Preview, is_stored, with_public_digest};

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
        let (namespace, sync) = (application.destination_namespace(), &application.spec.sync);
        let release = Some(self.next_release(application, &History::default()).await?);
        let (state, _) = self.render(application, files, &application.spec.sources(), (namespace, release)).await?;
        let (mut seen, ignore) = (Observations::default(), Ignore::parse(&sync.ignore_fields)?);
        let (desired, exists) =
            with_answers(&self.cluster, &mut seen, |seen| keep_owners(&state.desired, seen)).await?;
        let plan = |seen: &Observations| {
            let planner = Planner {
                policy: sync.conflict_policy,
                ignore: &ignore,
                create_namespace: sync
                    .create_namespace
                    .then_some(NewNamespace { name: namespace, metadata: &sync.namespace_metadata }),
                operation: if exists { Operation::Upgrade } else { Operation::Install },
                ..Planner::new(seen, &desired)
            };
            planner.first_changeset()
        };
        let (changeset, _) = with_answers(&self.cluster, &mut seen, plan).await?;
        let live = || changeset.steps.iter().filter_map(|step| step.live.as_ref());
        // No earlier render tells which live values are secret, but the live Secrets do.
        live().for_each(|live| self.secrets.add_secret(live));
        desired.collect_secrets(&mut self.secrets);
        let mut plan = changeset.record(&changeset.steps, sync.conflict_policy, &self.secrets, (&self.key, ""));
        if sync.preflight != Preflight::Skip {
            predict(&self.cluster, &changeset, &PodTrials::default(), &self.secrets).await?.add_to(&mut plan);
        }
        Ok(Planned {
            plan: self.blamed(application, files, (&state, release), plan).await?,
            namespace: namespace.to_owned(),
            failure: changeset.blocker().map(|failure| self.redacted(failure)),
            is_deployed: false,
            managers: live().filter_map(Name::of).collect(),
        })
    }

    async fn plan_application(&mut self, stored: &Application, files: &Files, path: Option<&str>) -> Result<Planned> {
        let mut notes = Vec::new();
        let mut application = self.as_defined_in(files, stored, &mut notes).await?;
        self.aim_at(&application).await?;
        let history = self.history(stored).await?;
        if let Some(path) = path {
            path.clone_into(&mut application.spec.source.path);
        }
        let mut sources = application.spec.sources();
        keep_chart_digests(&mut sources, &history);
        let namespace = application.destination_namespace();
        let (sources, release) = (&sources, Some(self.next_release(&application, &history).await?));
        let mut unchanged = None;
        // Without the controller's key, only another render shows that the files ask for what is deployed.
        if let Some(active) = history.active()
            && let Ok((same, _)) = self.render(&application, files, sources, (namespace, active.spec.release)).await
            && self.state_of(stored, &history, active).await.is_ok_and(|deployed| deployed.hash == same.hash)
        {
            unchanged = Some(DesiredState { hash: active.spec.desired_state_hash.clone(), ..same });
        }
        let wanted = match unchanged {
            Some(deployed) => deployed,
            None => self.render(&application, files, sources, (namespace, release)).await?.0,
        };
        let (subject, mut doubts) =
            (Subject { stored, application: &application, history: &history, files, wanted: &wanted }, Vec::new());
        let Previewed { mut plan, failure, is_deployed, unrendered } =
            self.as_the_controller_would(&subject, &mut doubts).await?;
        notes.extend(unrendered.map(|(name, why)| {
            let why = why.message;
            format!("live values are hidden, because the deployed Revision {name} cannot be rendered here to tell which are secret: {why}")
        }));
        notes.extend(application.spec.suspend.then(|| "the Application is suspended, so nothing is synced".to_owned()));
        plan.warnings.extend(notes.iter().chain(&doubts).map(|note| self.redact(note)));
        let plan = self.blamed(&application, files, (&wanted, release), plan).await?;
        Ok(Planned { plan, namespace: namespace.to_owned(), failure, is_deployed, managers: BTreeSet::new() })
    }

    /// Adds where the files say what the plan predicts, and what the server rejects.
    async fn blamed(
        &self,
        application: &Application,
        files: &Files,
        (state, release): (&DesiredState, Option<Release>),
        plan: Plan,
    ) -> Result<Plan> {
        let mut sources = state.sources.as_deref().cloned().unwrap_or_else(|| application.spec.sources());
        sources.main.revision = files.commit.as_ref().map(|commit| commit.id.clone());
        let job = self.job(application, files, &sources, (application.destination_namespace(), release)).await?;
        let mut plan = with_public_digest(plan);
        self.sources.blame_plan(&job, &mut Origins::default(), &mut plan).await?;
        Ok(plan)
    }
}
