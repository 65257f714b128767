//! Asks the server what a prediction needs to know.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use ksync_api::{Cause, Plan, ResourceRef};
use ksync_cluster::{Cluster, Error, Mode};
use ksync_diagnosis::{Proposal, Snapshot, foresee};
use ksync_manifest::{Object, ObjectId, Redactor};
use ksync_plan::{Changeset, Step, Work, cut};

use crate::CONCURRENT_REQUESTS;
use crate::memo::{DryRun, Memo};
use crate::observe::{Interest, collect, interests};
use crate::refusal::steadied;

/// The most Pods that are dry-run for one plan.
const MOST_TRIALS: usize = 200;
const MOST_WARNINGS: usize = 50;
const LONGEST_WARNING: usize = 1024;

/// What would be wrong after a plan. It is redacted, and bounded in size.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// At most [`Cause::LIMIT`], most important first.
    pub predictions: Vec<Cause>,
    /// What may matter but is no fault, each with the desired object that it is about.
    pub warnings: Vec<(ObjectId, String)>,
    /// What could clear a prediction by changing.
    pub interests: BTreeSet<Interest>,
}

impl Forecast {
    /// Leaves the digest as it is: that stands for what the plan does.
    pub fn add_to(&self, plan: &mut Plan) {
        plan.predictions.clone_from(&self.predictions);
        for (id, warning) in &self.warnings {
            match plan.resources.iter_mut().find(|planned| ObjectId::from(&planned.resource) == *id) {
                Some(planned) => planned.warnings.push(warning.clone()),
                None => plan.warnings.push(format!("{id}: {warning}")),
            }
        }
    }
}

/// Diagnoses the state that the changeset would leave. It writes nothing, asks only about what the changed objects
/// touch, and fails only when the API server does not answer.
pub async fn predict(
    cluster: &Cluster,
    changeset: &Changeset,
    memo: &Memo,
    secrets: &Redactor,
) -> Result<Forecast, Error> {
    let mut proposal = Proposal::default();
    changeset.steps.iter().for_each(|step| propose(&mut proposal, step));

    let blocked: BTreeSet<_> =
        changeset.steps.iter().filter(|step| step.blocked.is_some()).map(|step| step.object.id()).collect();
    let pods: BTreeMap<_, _> =
        proposal.pods_to_try().filter(|(id, _)| !blocked.contains(id)).take(MOST_TRIALS).collect();
    let trials: Vec<_> = pods.values().map(|pod| try_pod(cluster, pod, memo)).collect();
    let answers: Vec<_> = stream::iter(trials).buffered(CONCURRENT_REQUESTS).try_collect().await?;
    for (workload, answer) in pods.into_keys().zip(answers) {
        if let Some(answer) = answer {
            proposal.record_trial(workload, answer.map_err(|refusal| steadied(&secrets.redact(&refusal))));
        }
    }

    let judge = |snapshot: &Snapshot| {
        let (mut report, warnings) = foresee(&proposal, snapshot);
        (std::mem::take(&mut report.wanted), (report, warnings))
    };
    let (report, warnings) = collect(cluster, &mut Snapshot::new(Timestamp::now()), judge).await?;
    let warnings = warnings.into_iter().take(MOST_WARNINGS);
    Ok(Forecast {
        predictions: report.causes.into_iter().take(Cause::LIMIT).map(|cause| redacted(cause, secrets)).collect(),
        warnings: warnings.map(|(id, text)| (id, cut(&secrets.redact(&text), LONGEST_WARNING))).collect(),
        interests: interests(report.watched),
    })
}

fn propose(proposal: &mut Proposal, step: &Step) {
    let Some(stage) = step.stage else {
        return match step.work {
            Work::Delete => proposal.prune(step.object.clone()),
            _ if step.kept.is_some() => proposal.abandon(step.object.id()),
            _ => {}
        };
    };
    match step.work {
        Work::Nothing | Work::Claim => proposal.keep(step.live.as_ref().unwrap_or(&step.object).clone(), stage),
        // A hook's last run says nothing about its next.
        _ => proposal.change(outcome(step), step.live.clone().filter(|_| step.hook.is_none()), stage),
    }
}

/// Without the server's dry run it is not known which keys an update drops, so none is taken to go.
fn outcome(step: &Step) -> Object {
    if let Some(outcome) = &step.outcome {
        return outcome.clone();
    }
    let mut object = step.object.clone();
    for field in ["data", "binaryData"] {
        let entries = step.live.iter().filter(|_| step.work == Work::Update).filter_map(|live| live[field].as_object());
        entries.flatten().for_each(|(key, _)| object.set(&[field, key], ""));
    }
    object
}

/// The Pod as it would be admitted, or the refusal. `None` if the server gave no verdict on the Pod itself.
async fn try_pod(cluster: &Cluster, pod: &Object, memo: &Memo) -> Result<Option<Result<Object, String>>, Error> {
    let fingerprint = memo.fingerprint(pod, None);
    if let Some(known) = memo.recall(fingerprint) {
        return Ok(known.outcome.map(Ok));
    }
    let Some(kind) = cluster.kind("v1", "Pod").await? else { return Ok(None) };
    match cluster.create(&kind, pod, Mode::DryRun).await {
        Ok(admitted) => {
            memo.remember(fingerprint, &DryRun { outcome: Some(admitted.clone()), ..DryRun::default() });
            Ok(Some(Ok(admitted)))
        }
        Err(error) => match error.api().map(|api| api.code) {
            Some(400 | 403 | 422) if !error.is_forbidden() => Ok(Some(Err(error.to_string()))),
            None if error.is_outage() => Err(error),
            _ => Ok(None),
        },
    }
}

/// A name that a manifest refers to may come from a secret too.
fn redacted(cause: Cause, secrets: &Redactor) -> Cause {
    let text = |text: &str| secrets.redact(text).into_owned();
    let resource = |resource: &ResourceRef| ResourceRef { name: text(&resource.name), ..resource.clone() };
    let chain: Vec<_> = cause.chain.iter().map(resource).collect();
    Cause {
        resource: resource(&cause.resource),
        message: text(&cause.message),
        hint: text(&cause.hint),
        field: text(&cause.field),
        summary: Cause::summarize(&chain),
        chain,
        ..cause
    }
}
