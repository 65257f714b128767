//! Faults that may not show in any Pod. A search of the cluster and a plan both look for them.

pub(super) mod logs;
mod policies;
pub(super) mod services;
mod workloads;

use std::collections::BTreeSet;

use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::case::Case;
use crate::edges::pod_template;
use crate::edges::table::{NETWORK_POLICY, SERVICE};
use crate::proposal::pod_count;
use crate::{Query, edges};

pub(crate) fn search(case: &mut Case<'_>) {
    let mut own: Vec<&Object> = case.subject.objects.iter().filter(|object| !object.is_being_deleted()).collect();
    own.sort_by_cached_key(|object| object.id());
    let runs = |object: &&Object| {
        pod_template(object).is_object() && pod_count(object) > 0 && crate::impact::is_running(object)
    };
    let mut programs = BTreeSet::new();
    // One Pod stands for all that are like it.
    let is_new = |object: &&Object| object.kind() != "Pod" || programs.insert(program_of(object));
    let running: Vec<_> = own.iter().copied().filter(runs).filter(is_new).collect();
    for workload in running.iter().filter(|workload| may_be_affected(case, workload)).collect::<Vec<_>>() {
        workloads::examine(case, workload);
    }
    let mut namespaces: Vec<_> = running.iter().map(|workload| workload.namespace()).collect();
    namespaces.sort_unstable();
    namespaces.dedup();
    for namespace in namespaces {
        let here: Vec<_> = running.iter().copied().filter(|workload| workload.namespace() == namespace).collect();
        policies::examine(case, namespace, &here);
    }
    let mut found: Vec<_> = own.iter().copied().filter(|object| edges::is_kind(object, SERVICE)).collect();
    for workload in running.iter().filter(|_| case.prediction.is_none()).collect::<Vec<_>>() {
        let all = around(case, SERVICE, workload.namespace());
        found.extend(
            all.into_iter()
                .filter(|service| !case.is_managed(&service.id()) && super::service::selects(service, workload)),
        );
    }
    found.into_iter().for_each(|service| services::examine(case, service));
}

/// What Pods have in common that get the same warnings.
fn program_of(pod: &Object) -> String {
    let settings =
        |(_, container): (_, &Value)| ["command", "args", "env", "envFrom"].map(|field| container[field].clone());
    let settings: Vec<_> = edges::containers(&pod["spec"]).map(settings).collect();
    let files: Vec<_> = pod.items("/spec/volumes").iter().map(|volume| &volume["configMap"]).collect();
    let spec = ["serviceAccountName", "dnsPolicy", "dnsConfig", "hostNetwork"].map(|field| &pod["spec"][field]);
    json!([pod.namespace(), pod["metadata"]["labels"], settings, files, spec]).to_string()
}

/// A plan costs no read for a workload that it cannot affect.
fn may_be_affected(case: &Case<'_>, workload: &Object) -> bool {
    case.proposal().is_none_or(|plan| {
        let is_wiring = |other: &Object| {
            ["Service", "ConfigMap", NETWORK_POLICY.1, "PodDisruptionBudget", "RoleBinding"].contains(&other.kind())
        };
        plan.changes(&workload.id()) || plan.changed().chain(plan.pruned()).any(is_wiring)
    })
}

/// The objects of a kind in the namespace. A plan goes by its own, which costs no read.
fn around<'a>(case: &mut Case<'a>, kind: edges::table::Kind, namespace: &str) -> Vec<&'a Object> {
    match case.prediction {
        Some(_) => case
            .subject
            .objects
            .iter()
            .filter(|own| edges::is_kind(own, kind) && own.namespace() == namespace)
            .collect(),
        None => case.read_optional(&Query::all(kind, namespace)).unwrap_or_default(),
    }
}
