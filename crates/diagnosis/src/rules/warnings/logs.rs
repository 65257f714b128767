//! What the logs and the Events of a ready Pod say.

use ksync_manifest::Object;

use crate::case::{Case, last_seen};
use crate::json::{Json, holds};
use crate::logs::{Log, Repeat};
use crate::rules::container::Container;
use crate::rules::{evidence, probe};
use crate::warning::Warning;
use crate::{Depth, Filter, Query, reason};

const MOST_PODS: usize = 40;
const MOST_CONTAINERS: usize = 3;
/// The kubelet reports a probe that keeps failing at least this often.
const RECENT: i64 = 330;

/// One Pod stands for all that a workload has.
pub(in crate::rules) fn search<'a>(case: &mut Case<'a>, pods: impl Iterator<Item = &'a Object>) {
    let ready = pods.filter(|pod| case.depth == Depth::Searching && holds(pod, "Ready") && !pod.is_being_deleted());
    if let Some(pod) = ready.min_by_key(|pod| pod.name()) {
        case.follow(pod, "");
    }
}

pub(in crate::rules) fn examine<'a>(case: &mut Case<'a>, pod: &'a Object) {
    if case.depth < Depth::Searching || !holds(pod, "Ready") {
        return;
    }
    case.searched_pods += 1;
    if case.searched_pods > MOST_PODS {
        case.unread.insert(format!("the logs beyond those of {MOST_PODS} workloads"));
        return;
    }
    let failures = case
        .read_optional(&Query::new(("", "Event"), pod.namespace(), Filter::Fields("reason=Unhealthy".to_owned())))
        .unwrap_or_default();
    for container in Container::all(pod).filter(|each| each.running_since().is_some()).take(MOST_CONTAINERS) {
        failing_probe(case, &container, &failures);
        let repeat = case.log(pod, container.name(), false).and_then(Log::repeated_error);
        let Some(Repeat { line, has_stopped }) = repeat else { continue };
        let leads = case.trail.node_weights().map(|suspect| suspect.faults.len()).sum::<usize>();
        let is_explained = !has_stopped
            && evidence::search(case, &container, Log(line))
            && case.trail.node_weights().map(|suspect| suspect.faults.len()).sum::<usize>() > leads;
        if !is_explained {
            let what =
                if has_stopped { "has logged an error several times, and gone on" } else { "keeps logging an error" };
            let fault = container.fault(reason::REPEATED_ERROR, what).quote(line).field("");
            Warning::along(&[pod], fault.hint(format!("Read the rest with {}.", container.logs()))).report(case, &[]);
        }
    }
}

/// A high threshold keeps the Pod ready, or alive, although its probe never passes.
fn failing_probe<'a>(case: &mut Case<'a>, container: &Container<'a>, failures: &[&'a Object]) {
    for (kind, reason, effect) in [
        ("readiness", reason::READINESS_PROBE_FAILED, "will be taken out of service"),
        ("liveness", reason::LIVENESS_PROBE_FAILED, "will be restarted"),
    ] {
        let threshold = container.spec[format!("{kind}Probe")]["failureThreshold"].int();
        let is_its_own = |event: &&Object| {
            event["involvedObject"]["uid"] == container.pod.uid()
                && probe::is_about(event, container)
                && event["message"].text().to_lowercase().starts_with(kind)
        };
        let own: Vec<_> = failures.iter().copied().filter(is_its_own).collect();
        let count: i64 = own.iter().map(|event| event["count"].int().max(event["series"]["count"].int()).max(1)).sum();
        let last = own.iter().filter_map(|event| last_seen(event)).max();
        // Failures before it became ready were only a slow start.
        let is_since_ready = last > crate::json::condition(container.pod, "Ready")["lastTransitionTime"].time();
        if threshold >= 10 && count >= 3 && is_since_ready && !case.elapsed(last, RECENT) {
            let advice = format!("Its failureThreshold of {threshold} hides that for now.");
            Warning::along(&[container.pod], probe::describe(container, &own, reason, kind, effect, &advice))
                .report(case, &[]);
        }
    }
}
