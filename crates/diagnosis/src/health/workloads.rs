//! Verdicts on Pods and on what makes them.

use ksync_manifest::Object;

use super::Verdict;
use crate::json::{Json, condition, holds};
use crate::reason;

pub(super) fn deployment(deployment: &Object) -> Verdict {
    let (status, wanted) = (&deployment["status"], replicas(deployment));
    let updated = status["updatedReplicas"].int();
    if let Some(pending) = unseen(deployment) {
        pending
    } else if deployment["spec"]["paused"] == true {
        if updated < wanted {
            let advice =
                format!("Run `kubectl rollout resume deployment/{} -n {}`", deployment.name(), deployment.namespace());
            return outdated(updated, wanted, "it is paused", &advice);
        }
        available(status["availableReplicas"].int(), wanted.min(status["replicas"].int()))
    } else if updated < wanted {
        overdue(deployment, updating(updated, wanted))
    } else if status["availableReplicas"].int() < wanted {
        overdue(deployment, available(status["availableReplicas"].int(), wanted))
    } else if status["replicas"].int() > updated {
        let message = "old replicas still run until the new ones are available";
        overdue(deployment, Verdict::progressing(reason::REPLICAS_UNAVAILABLE, message))
    } else {
        Verdict::healthy()
    }
}

fn overdue(deployment: &Object, verdict: Verdict) -> Verdict {
    if condition(deployment, "Progressing")["reason"] != reason::PROGRESS_DEADLINE_EXCEEDED {
        return verdict;
    }
    let seconds = deployment["spec"]["progressDeadlineSeconds"].int();
    let message = format!("the rollout made no progress for {seconds}s: {}", verdict.message);
    Verdict::degraded(reason::PROGRESS_DEADLINE_EXCEEDED, message)
}

pub(super) fn replica_set(set: &Object) -> Verdict {
    unseen(set).unwrap_or_else(|| available(set["status"]["availableReplicas"].int(), replicas(set)))
}

pub(super) fn stateful_set(set: &Object) -> Verdict {
    let (status, strategy) = (&set["status"], &set["spec"]["updateStrategy"]);
    let to_update = replicas(set).saturating_sub(strategy["rollingUpdate"]["partition"].int());
    let (ready, updated) = (status["availableReplicas"].int(), status["updatedReplicas"].int());
    match rolling(set, (ready, replicas(set)), (updated, to_update)) {
        // A partition that updates some Pods is a canary. One that updates none runs nothing of the new template.
        verdict if verdict.is_healthy() && updated == 0 && replicas(set) > 0 => outdated(
            0,
            replicas(set),
            "its partition holds them all back",
            "Lower spec.updateStrategy.rollingUpdate.partition",
        ),
        verdict => verdict,
    }
}

pub(super) fn daemon_set(set: &Object) -> Verdict {
    let (status, wanted) = (&set["status"], set["status"]["desiredNumberScheduled"].int());
    rolling(set, (status["numberAvailable"].int(), wanted), (status["updatedNumberScheduled"].int(), wanted))
}

fn rolling(set: &Object, (ready, wanted): (i64, i64), (updated, to_update): (i64, i64)) -> Verdict {
    unseen(set).unwrap_or_else(|| match set["spec"]["updateStrategy"]["type"].text() {
        _ if ready < wanted || updated >= to_update => available(ready, wanted),
        "OnDelete" => {
            outdated(updated, to_update, "its update strategy is OnDelete", "Delete the other Pods to update them")
        }
        _ => updating(updated, to_update),
    })
}

fn outdated(updated: i64, wanted: i64, why: &str, advice: &str) -> Verdict {
    let message = format!("{updated} of {wanted} replicas run the current template, because {why}. {advice}");
    Verdict::progressing(reason::PODS_OUTDATED, message)
}

pub(super) fn job(job: &Object) -> Verdict {
    if holds(job, "Complete") {
        Verdict { finished: true, ..Verdict::healthy() }
    } else if holds(job, "Failed") {
        let failed = condition(job, "Failed");
        let message = format!("{job} failed ({}): {}", failed["reason"].text(), failed["message"].text());
        Verdict { terminal: true, ..Verdict::degraded(reason::JOB_FAILED, message) }
    } else if job["spec"]["suspend"] == true {
        Verdict::healthy()
    } else {
        Verdict::progressing(reason::JOB_RUNNING, format!("{job} has not finished yet"))
    }
}

pub(super) fn pod(pod: &Object) -> Verdict {
    let runs_to_completion = matches!(pod["spec"]["restartPolicy"].text(), "Never" | "OnFailure");
    match pod["status"]["phase"].text() {
        "Succeeded" => Verdict { finished: true, ..Verdict::healthy() },
        "Failed" => Verdict { terminal: true, ..Verdict::degraded(reason::POD_FAILED, format!("{pod} failed")) },
        "Running" if holds(pod, "Ready") => Verdict::healthy(),
        "Running" if runs_to_completion => {
            Verdict::progressing(reason::POD_NOT_READY, format!("{pod} has not finished"))
        }
        _ => Verdict::progressing(reason::POD_NOT_READY, format!("{pod} is not ready yet")),
    }
}

fn replicas(workload: &Object) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn unseen(workload: &Object) -> Option<Verdict> {
    let behind = workload["status"]["observedGeneration"].int() < workload["metadata"]["generation"].int();
    behind.then(|| Verdict::progressing(reason::ROLLOUT_PENDING, "its controller has not seen the latest change yet"))
}

fn updating(updated: i64, wanted: i64) -> Verdict {
    Verdict::progressing(reason::ROLLOUT_IN_PROGRESS, format!("{updated} of {wanted} replicas are updated"))
}

fn available(ready: i64, wanted: i64) -> Verdict {
    if ready >= wanted {
        return Verdict::healthy();
    }
    Verdict::progressing(reason::REPLICAS_UNAVAILABLE, format!("{ready} of {wanted} replicas are available"))
}
