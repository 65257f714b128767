//! From a workload to the Pods of its current rollout.

use ksync_manifest::Object;
use serde_json::Value;

use super::{creation, pod, warnings};
use crate::case::Case;
use crate::edges::table::{JOB, POD, REPLICA_SET, REPLICATION_CONTROLLER};
use crate::edges::{containers, is_kind, pod_template};
use crate::fault::Fault;
use crate::json::{Json, condition, created, holds, is_owned_by, last_changed};
use crate::{Depth, Filter, Labels, Query, reason};

const REVISION: &str = "deployment.kubernetes.io/revision";
/// How long after a change a liveness probe is given to show that it kills a container which looks healthy.
const OBSERVATION_PERIOD: i64 = 120;
/// How long an outdated Pod may be unready before it counts as blocking its StatefulSet.
const STUCK_AFTER: i64 = 15;

pub(super) fn deployment<'a>(case: &mut Case<'a>, deployment: &'a Object) {
    if !needs_examining(case, deployment) {
        return;
    }
    let pods = case.read_and_watch(selected(POD, deployment));
    // Without the Pods, the ReplicaSets are not what is missing from the picture.
    let query = selected(REPLICA_SET, deployment);
    let sets = if pods.is_some() { case.read(&query) } else { case.read_optional(&query) };
    let pods = pods.unwrap_or_default();
    let is_current =
        |set: &&Object| is_owned_by(set, deployment) && set.annotation(REVISION) == deployment.annotation(REVISION);
    match sets.map(|sets| sets.into_iter().find(is_current)) {
        Some(Some(set)) => case.through(set.reference(), "", |case| replicas_of(case, set, &pods)),
        Some(None) => {}
        // The Deployment repeats what its ReplicaSet says about Pods that were refused.
        None => creation::from_condition(case, deployment, &pods),
    }
    // With the Recreate strategy, an old Pod that is stuck terminating blocks all new ones.
    if deployment["spec"]["strategy"]["type"] == "Recreate" {
        pod::follow_unhealthy(case, pods.into_iter().filter(|pod| pod.is_being_deleted()));
    }
    let verdict = case.verdict(deployment);
    if verdict.reason == reason::PROGRESS_DEADLINE_EXCEEDED {
        let hint = "If the Pods are only slow to become ready, raise progressDeadlineSeconds.";
        case.find(
            Fault::new(&verdict.reason, verdict.message).hint(hint).field("spec.progressDeadlineSeconds").symptom(),
        );
    }
}

pub(super) fn replica_set<'a>(case: &mut Case<'a>, set: &'a Object) {
    if needs_examining(case, set) {
        let pods = case.read_and_watch(selected(POD, set)).unwrap_or_default();
        replicas_of(case, set, &pods);
    }
}

fn replicas_of<'a>(case: &mut Case<'a>, set: &'a Object, pods: &[&'a Object]) {
    creation::from_condition(case, set, pods);
    let own = || pods.iter().copied().filter(|pod| is_owned_by(pod, set) && !pod.is_being_deleted());
    // An evicted Pod stays behind after it is replaced. It matters only if its replacements fail too.
    let failed = own().filter(|pod| pod::has_failed(pod));
    let last_failure = failed.clone().map(created).max().flatten();
    let recovered = own().any(|pod| holds(pod, "Ready") && created(pod) >= last_failure);
    let recurs = failed.count() > 1 && !recovered && !case.elapsed(last_failure, OBSERVATION_PERIOD);
    pod::follow_unhealthy(case, own().filter(|pod| recurs || !pod::has_failed(pod)));
    warnings::logs::search(case, own());
}

pub(super) fn stateful_set<'a>(case: &mut Case<'a>, set: &'a Object) {
    let Some(pods) = pods_of(case, set) else { return };
    if i64::try_from(pods.len()).is_ok_and(|count| count < set["spec"]["replicas"].int()) {
        creation::from_events(case, set, &pods);
    }
    let strategy = &set["spec"]["updateStrategy"];
    let is_outdated = |pod: &&Object| {
        let ordinal = pod.name().rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0);
        pod.label("controller-revision-hash") != set["status"]["updateRevision"].as_str()
            && strategy["type"] != "OnDelete"
            && ordinal >= strategy["rollingUpdate"]["partition"].int()
            && !pod.is_being_deleted()
    };
    let (outdated, current): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_outdated);
    let is_rolling = current.iter().any(|pod| !holds(pod, "Ready") || pod.is_being_deleted());
    warnings::logs::search(case, current.iter().copied());
    pod::follow_unhealthy(case, current);
    let blocker = outdated.into_iter().find(|pod| pod::is_unhealthy(case, pod));
    if let Some(pod) = blocker.filter(|_| !is_rolling && case.elapsed(last_changed(set), STUCK_AFTER)) {
        let (name, namespace) = (pod.name(), pod.namespace());
        let message =
            format!("{pod} still runs the previous template and is not ready, and {set} replaces no Pod until it is");
        let hint = format!(
            "Delete the Pod, and it comes back with the new template: `kubectl delete pod {name} -n {namespace}`."
        );
        case.blame(pod.reference(), "", Fault::new(reason::STATEFUL_SET_STUCK, message).hint(hint));
    }
}

pub(super) fn daemon_set<'a>(case: &mut Case<'a>, set: &'a Object) {
    let Some(pods) = pods_of(case, set) else { return };
    if set["status"]["currentNumberScheduled"].int() < set["status"]["desiredNumberScheduled"].int() {
        creation::from_events(case, set, &pods);
    }
    let generation = set.annotation("deprecated.daemonset.template.generation");
    let keeps_old_pods = set["spec"]["updateStrategy"]["type"] == "OnDelete";
    let counts =
        |pod: &&Object| keeps_old_pods || pod.is_being_deleted() || pod.label("pod-template-generation") == generation;
    warnings::logs::search(case, pods.iter().copied());
    pod::follow_unhealthy(case, pods.into_iter().filter(counts));
}

pub(super) fn job<'a>(case: &mut Case<'a>, job: &'a Object) {
    if case.verdict(job).is_healthy() {
        return;
    }
    let failure = condition(job, "Failed");
    if holds(job, "Failed") {
        let (field, hint) = match failure["reason"].text() {
            "DeadlineExceeded" => {
                ("spec.activeDeadlineSeconds", "Find out why it is slow, or raise activeDeadlineSeconds.")
            }
            _ if job["spec"]["template"]["spec"]["restartPolicy"] == "Never" => {
                ("", "Its Pods are gone. Raise ttlSecondsAfterFinished, so that they stay with their logs.")
            }
            _ => ("", "Its Pods are gone. With `restartPolicy: Never` they stay, and so do their logs."),
        };
        let fault = Fault::new(reason::JOB_FAILED, format!("{job} failed ({})", failure["reason"].text()));
        case.find(fault.quote(failure["message"].text()).hint(hint).field(field).symptom());
        // The Pods that it stopped for being late did nothing wrong.
        if failure["reason"] == "DeadlineExceeded" {
            return;
        }
    }
    let Some(pods) = case.read_and_watch(selected(POD, job)) else { return };
    let pods: Vec<&Object> = pods.into_iter().filter(|pod| is_owned_by(pod, job) && !pod.is_being_deleted()).collect();
    if !holds(job, "Failed") && job["status"]["active"].int() == 0 {
        creation::from_events(case, job, &pods);
    }
    let (failed, others): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod::has_failed(pod));
    pod::follow_unhealthy(case, others);
    // One failed attempt is what retries are for.
    let last = failed.iter().max_by_key(|pod| (created(pod), pod.name()));
    if let Some(pod) = last.filter(|_| holds(job, "Failed") || failed.len() > 1) {
        case.through(pod.reference(), "", |case| {
            pod::report_failures(case, pod, |mut fault| {
                if holds(job, "Failed") && fault.reason == reason::CONTAINER_FAILED {
                    reason::JOB_FAILED.clone_into(&mut fault.reason);
                    fault.message = format!("{job} gave up: {}", fault.message);
                }
                fault.transient_if(!holds(job, "Failed"))
            });
        });
    }
}

pub(super) fn cron_job<'a>(case: &mut Case<'a>, cron: &'a Object) {
    let status = &cron["status"];
    let last_run_succeeded = status["lastSuccessfulTime"].time() >= status["lastScheduleTime"].time();
    if cron["spec"]["suspend"] == true || last_run_succeeded && status["active"].list().is_empty() {
        return;
    }
    let mut runs = case.read_and_watch(Query::all(JOB, cron.namespace())).unwrap_or_default();
    // A run of an earlier template must not fail the commit that fixes it.
    runs.retain(|job| is_owned_by(job, cron) && pod_template(job)["spec"] == pod_template(cron)["spec"]);
    runs.sort_by_key(|job| std::cmp::Reverse(created(job)));
    let (ended, running): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|job| holds(job, "Complete") || holds(job, "Failed"));
    match (ended.first(), running.last()) {
        (Some(job), _) if holds(job, "Failed") => case.follow(job, ""),
        (_, Some(job)) => case.follow(job, ""),
        _ => {}
    }
}

pub(super) fn selected(kind: (&str, &str), workload: &Object) -> Query {
    let read = if is_kind(workload, REPLICATION_CONTROLLER) { Labels::from_map } else { Labels::from_selector };
    Query::new(kind, workload.namespace(), Filter::Labels(read(&workload["spec"]["selector"])))
}

fn pods_of<'a>(case: &mut Case<'a>, set: &'a Object) -> Option<Vec<&'a Object>> {
    let pods = needs_examining(case, set).then(|| case.read_and_watch(selected(POD, set)))??;
    Some(pods.into_iter().filter(|pod| is_owned_by(pod, set)).collect())
}

/// A workload that counts all its Pods as available is trusted, unless they may be between two crashes.
fn needs_examining(case: &mut Case<'_>, workload: &Object) -> bool {
    let verdict = crate::health::judge(workload);
    if verdict.reason == reason::ROLLOUT_PENDING {
        return false;
    }
    if !verdict.is_healthy() {
        return true;
    }
    if workload["spec"]["replicas"] == 0 {
        return false;
    }
    let has_liveness = |(_, container): (String, &Value)| container["livenessProbe"].is_object();
    let writes = workload["metadata"]["managedFields"].list().iter().map(|entry| entry["time"].time());
    case.depth >= Depth::Thorough
        || case.earlier(workload).any(|cause| cause.resource.kind == "Pod")
        || containers(&pod_template(workload)["spec"]).any(has_liveness)
            && writes.max().flatten().is_some_and(|written| !case.elapsed(Some(written), OBSERVATION_PERIOD))
}
