//! Asks the server what a prediction needs to know.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use ksync_api::{Cause, ResourceRef};
use ksync_cluster::{Cluster, Error, Mode};
use ksync_diagnosis::{Proposal, Snapshot};
use ksync_manifest::{Object, Packed, Redactor};
use ksync_plan::{Changeset, Step, Work, cut};
use ksync_rollout::Forecast;
use parking_lot::Mutex;

use crate::CONCURRENT_REQUESTS;
use crate::observe::{collect, interests};
use crate::rejection::stabilized;

/// The most Pods that are dry-run for one plan.
const MOST_TRIALS: usize = 200;
const MOST_WARNINGS: usize = 50;
const LONGEST_WARNING: usize = 1024;

/// The Pods that the server has admitted for the last prediction, so that the next one need not ask again.
#[derive(Default)]
pub struct PodTrials {
    hasher: RandomState,
    /// By the hash of the Pod that was sent.
    admitted: Mutex<HashMap<u64, Packed>>,
}

/// Diagnoses the state that the changeset would leave. It writes nothing, asks only about what the changed objects
/// touch, and fails only when the API server does not answer.
pub async fn predict(
    cluster: &Cluster,
    changeset: &Changeset,
    earlier: &PodTrials,
    secrets: &Redactor,
) -> Result<Forecast, Error> {
    let mut proposal = Proposal::default();
    changeset.steps.iter().for_each(|step| propose(&mut proposal, step));

    let blocked: BTreeSet<_> =
        changeset.steps.iter().filter(|step| step.blocked.is_some()).map(|step| step.object.id()).collect();
    let pods: BTreeMap<_, _> =
        proposal.pods_to_try().filter(|(id, _)| !blocked.contains(id)).take(MOST_TRIALS).collect();
    let wanted: BTreeSet<_> = pods.values().map(|pod| earlier.hasher.hash_one(pod.value())).collect();
    earlier.admitted.lock().retain(|hash, _| wanted.contains(hash));
    let trials: Vec<_> = pods.values().map(|pod| try_pod(cluster, pod, earlier)).collect();
    let answers: Vec<_> = stream::iter(trials).buffered(CONCURRENT_REQUESTS).try_collect().await?;
    for (workload, answer) in pods.into_keys().zip(answers) {
        if let Some(answer) = answer {
            proposal.record_trial(workload, answer.map_err(|refusal| stabilized(&secrets.redact(&refusal))));
        }
    }

    let judge = |snapshot: &Snapshot| {
        let (mut report, warnings) = ksync_diagnosis::predict(&proposal, snapshot);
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
    if let Some(mut outcome) = step.outcome.clone() {
        // Its times are those of the dry run, and say nothing about the future.
        outcome.remove(&["metadata", "managedFields"]);
        return outcome;
    }
    let mut object = step.object.clone();
    for field in ["data", "binaryData"] {
        let entries = step.live.iter().filter(|_| step.work == Work::Update).filter_map(|live| live[field].as_object());
        entries.flatten().for_each(|(key, _)| object.set(&[field, key], ""));
    }
    object
}

/// The Pod as it would be admitted, or the refusal. `None` if the server gave no verdict on the Pod itself.
async fn try_pod(
    cluster: &Cluster,
    pod: &Object,
    earlier: &PodTrials,
) -> Result<Option<Result<Object, String>>, Error> {
    let hash = earlier.hasher.hash_one(pod.value());
    if let Some(known) = earlier.admitted.lock().get(&hash) {
        return Ok(Some(Ok(known.unpack())));
    }
    let Some(kind) = cluster.kind("v1", "Pod").await? else { return Ok(None) };
    match cluster.create(&kind, pod, Mode::DryRun).await {
        Ok(admitted) => {
            earlier.admitted.lock().insert(hash, Packed::of(&admitted));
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
        field_in: cause.field_in.as_ref().map(resource),
        summary: Cause::summarize(&chain),
        chain,
        ..cause
    }
}
