//! Carries steps out, in order.

use futures::{StreamExt, stream};
use ksync_api::{ConflictPolicy, keys, reason};
use ksync_cluster::{ApplyOptions, Cluster, Error, Kind, Mode};
use ksync_manifest::Object;
use ksync_plan::{Owner, Step, Work, deletion_rank, has_previous_deployer, why_kept, without_previous_deployers};
use serde_json::json;

use crate::CONCURRENT_REQUESTS;
use crate::refusal::{Trouble, kind_of};

const JOB_TTL: [&str; 2] = ["spec", "ttlSecondsAfterFinished"];
/// A workload's controller writes status straight after an apply, and wins some of the races.
const HANDOVER_TRIES: usize = 8;

/// How far a list of steps came.
#[derive(Default)]
pub struct Execution {
    /// The steps that are carried out, as indices into the list.
    pub done: Vec<usize>,
    /// What must go away before the rest can be.
    pub waiting_for: Option<String>,
    /// The first step that was refused, with `blocked` set.
    pub refused: Option<Step>,
    pub outage: Option<Error>,
}

impl Execution {
    pub fn is_complete(&self) -> bool {
        self.waiting_for.is_none() && self.refused.is_none() && self.outage.is_none()
    }
}

enum Outcome {
    Done,
    /// A deletion was asked for, and finalizers may hold it up.
    Going,
    /// Something of the same name is in the way.
    Waiting,
}

pub struct Executor<'a> {
    /// Acts as the Application's service account.
    pub cluster: &'a Cluster,
    pub policy: ConflictPolicy,
    /// Stamped on hooks, so that one that is found again is known to have been started by this attempt.
    pub rollout: &'a str,
}

impl Executor<'_> {
    /// Runs steps of one rank together, and stops after the first such group that does not finish.
    pub async fn run(&self, steps: &[&Step]) -> Execution {
        let mut execution = Execution::default();
        let numbered: Vec<_> = steps.iter().copied().enumerate().collect();
        for group in numbered.chunk_by(|(_, a), (_, b)| deletion_rank(&a.object) == deletion_rank(&b.object)) {
            let running: Vec<_> = group.iter().map(|(_, step)| self.carry_out(step)).collect();
            let outcomes: Vec<_> = stream::iter(running).buffered(CONCURRENT_REQUESTS).collect().await;
            for (&(index, step), outcome) in group.iter().zip(outcomes) {
                if matches!(outcome, Ok(Outcome::Done | Outcome::Going)) {
                    execution.done.push(index);
                }
                match outcome {
                    Ok(Outcome::Done) => {}
                    Ok(Outcome::Going | Outcome::Waiting) => {
                        execution.waiting_for.get_or_insert_with(|| describe_wait(step));
                    }
                    Err(Trouble::Outage(error)) => execution.outage = Some(error),
                    Err(Trouble::Refused(_)) if execution.refused.is_some() => {}
                    Err(Trouble::Refused(refused)) => {
                        execution.refused.insert(step.clone()).block(refused.reason, &refused.problem);
                    }
                }
            }
            if !execution.is_complete() {
                break;
            }
        }
        execution
    }

    async fn carry_out(&self, step: &Step) -> Result<Outcome, Trouble> {
        if step.work == Work::Nothing {
            return Ok(Outcome::Done);
        }
        let kind = kind_of(self.cluster, &step.object).await?;
        match (&step.live, step.work) {
            (Some(live), _) if live.is_being_deleted() => Ok(Outcome::Waiting),
            (Some(live), Work::Delete) => self.delete(&kind, live).await,
            _ if step.hook.is_some() => self.start_hook(&kind, step).await,
            (Some(live), Work::Replace) => self.recreate(&kind, live, &step.object).await,
            _ => self.apply(&kind, step).await,
        }
    }

    /// The one place that deletes a managed object.
    async fn delete(&self, kind: &Kind, live: &Object) -> Result<Outcome, Trouble> {
        if let Some(why) =
            why_kept(live).or_else(|| Owner::of(live).is_none().then(|| "ksync did not apply it".to_owned()))
        {
            return Err(Trouble::refused(reason::APPLY_REFUSED, format!("not deleted, because {why}")));
        }
        match self.cluster.delete(kind, live, Mode::Write).await {
            // It changed after it was judged; the next pass judges it again.
            Err(error) if error.is_conflict() => Ok(Outcome::Waiting),
            Err(error) => Err(error.into()),
            Ok(()) if live.items("/metadata/finalizers").is_empty() => Ok(Outcome::Done),
            Ok(()) => Ok(Outcome::Going),
        }
    }

    async fn recreate(&self, kind: &Kind, live: &Object, object: &Object) -> Result<Outcome, Trouble> {
        self.delete(kind, live).await?;
        if self.cluster.get(kind, live.namespace(), live.name()).await?.is_some() {
            return Ok(Outcome::Waiting);
        }
        self.cluster.apply(kind, object, ApplyOptions { mode: Mode::Write, force: false }).await?;
        Ok(Outcome::Done)
    }

    async fn apply(&self, kind: &Kind, step: &Step) -> Result<Outcome, Trouble> {
        let adopts = self.policy == ConflictPolicy::Adopt;
        // Where ksync has fields already, the others must let go first, or a field that this apply drops would stay.
        if let Some(live) = step.live.as_ref().filter(|live| adopts && Owner::of(live).is_some()) {
            self.forget_previous_deployers(kind, live.clone()).await?;
        }
        // Only conflicts that the plan has seen are forced.
        let options = ApplyOptions { mode: Mode::Write, force: step.comparison.has_conflicts() };
        let applied = self.cluster.apply(kind, &step.object, options).await?.object;
        if adopts && has_previous_deployer(&applied) {
            self.forget_previous_deployers(kind, applied).await?;
        }
        Ok(Outcome::Done)
    }

    async fn forget_previous_deployers(&self, kind: &Kind, mut live: Object) -> Result<(), Error> {
        let mut tries = 1;
        while let Some(entries) = without_previous_deployers(&live) {
            let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}});
            match self.cluster.merge_patch(kind, live.namespace(), live.name(), &patch).await {
                Err(error) if error.is_conflict() && tries < HANDOVER_TRIES => tries += 1,
                patched => return patched.map(drop),
            }
            live = self.cluster.get(kind, live.namespace(), live.name()).await?.unwrap_or_default();
        }
        Ok(())
    }

    async fn start_hook(&self, kind: &Kind, step: &Step) -> Result<Outcome, Trouble> {
        const FORCED: ApplyOptions = ApplyOptions { mode: Mode::Write, force: true };
        let mut hook = step.object.clone();
        hook.set(&["metadata", "annotations", keys::ROLLOUT], self.rollout);
        // A Job with a TTL could vanish before its result is read. `tidy_hook` gives the TTL back.
        hook.remove(&JOB_TTL);
        match &step.live {
            Some(live) if live.annotation(keys::ROLLOUT) == Some(self.rollout) => Ok(Outcome::Done),
            Some(live) if why_kept(live).is_none() && Owner::of(live).is_some() => {
                self.recreate(kind, live, &hook).await
            }
            // Left by the tool that ran the hook before. The plan has checked that it may be adopted.
            Some(live) if why_kept(live).is_none() => {
                let metadata =
                    json!({"name": live.name(), "namespace": live.namespace(), "labels": hook["metadata"]["labels"]});
                let marks =
                    Object::new(json!({"apiVersion": live.api_version(), "kind": live.kind(), "metadata": metadata}));
                self.recreate(kind, &self.cluster.apply(kind, &marks, FORCED).await?.object, &hook).await
            }
            _ => Ok(self.cluster.apply(kind, &hook, FORCED).await.map(|_| Outcome::Done)?),
        }
    }

    /// For a hook whose result is recorded: deletes it, or else lets its TTL run. Gives a warning if that is refused.
    pub async fn tidy_hook(&self, step: &Step, delete: bool) -> Result<Option<String>, Error> {
        let Some(live) = step.live.as_ref().filter(|live| !live.is_being_deleted()) else { return Ok(None) };
        let ttl = &step.object[JOB_TTL[0]][JOB_TTL[1]];
        let tidied = async {
            if delete && why_kept(live).is_none() {
                self.delete(&kind_of(self.cluster, live).await?, live).await?;
            } else if !ttl.is_null() && live[JOB_TTL[0]][JOB_TTL[1]].is_null() {
                let patch = json!({JOB_TTL[0]: {JOB_TTL[1]: ttl}});
                self.cluster
                    .merge_patch(&kind_of(self.cluster, live).await?, live.namespace(), live.name(), &patch)
                    .await?;
            }
            Ok(())
        };
        match tidied.await {
            Ok(()) => Ok(None),
            Err(Trouble::Refused(refused)) => Ok(Some(format!("cannot clean up the hook {live}: {}", refused.problem))),
            Err(Trouble::Outage(error)) => Err(error),
        }
    }
}

fn describe_wait(step: &Step) -> String {
    let finalizers = step.live.iter().flat_map(|live| live.items("/metadata/finalizers"));
    let finalizers: Vec<_> = finalizers.filter_map(|finalizer| finalizer.as_str()).collect();
    match finalizers.as_slice() {
        [] => format!("{} to be deleted", step.object),
        held => format!("{} to be deleted, which the finalizer {} holds up", step.object, held.join(", ")),
    }
}
