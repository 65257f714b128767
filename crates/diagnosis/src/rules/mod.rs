//! The rules, by kind. Each looks at one object, and finds faults in it or continues to other suspects.

mod access;
mod application;
mod autoscaler;
mod calls;
mod container;
mod controller;
mod creation;
mod custom;
mod deletion;
mod endless;
mod evidence;
mod image;
mod pod;
pub(crate) mod predict;
mod probe;
mod pvc;
mod references;
mod refusal;
mod routing;
pub(crate) mod scheduling;
mod service;
pub(crate) mod warnings;
mod workload;

use ksync_manifest::{GroupKind, Object};

pub(crate) use references::producer;

use crate::case::{Case, Suspect};
use crate::causes::{Start, StartKind};
use crate::edges::table::{self, Kind};
use crate::edges::{is_custom_group, is_kind};

use crate::health;

type Rule = for<'a> fn(&mut Case<'a>, &'a Object);

/// Any other kind is examined as a custom resource.
const RULES: &[(Kind, Rule)] = &[
    (("apps", "Deployment"), workload::deployment),
    (table::REPLICA_SET, workload::replica_set),
    (table::REPLICATION_CONTROLLER, workload::replica_set),
    (("apps", "StatefulSet"), workload::stateful_set),
    (("apps", "DaemonSet"), workload::daemon_set),
    (table::JOB, workload::job),
    (("batch", "CronJob"), workload::cron_job),
    (table::POD, pod::examine),
    (table::PVC, pvc::examine),
    (table::AUTOSCALER, autoscaler::examine),
    (table::SERVICE, service::examine),
    (table::INGRESS, routing::ingress),
    (table::GATEWAY, routing::gateway),
    (table::ROUTE, routing::route),
    (table::API_SERVICE, refusal::api_service),
    (table::APPLICATION, application::examine),
];

/// Whether an object of the kind can have a fault of its own, other than a stuck deletion.
pub fn can_be_unhealthy(kind: &GroupKind) -> bool {
    is_custom_group(&kind.group)
        || RULES.iter().any(|((group, name), _)| kind.is(group, name))
        || health::operators::has_rules(kind)
}

pub(crate) fn investigate<'a>(case: &mut Case<'a>) -> Vec<Start<'a>> {
    let mut starts = Vec::new();
    let mut objects: Vec<&Object> = case.subject.objects.iter().collect();
    objects.sort_by_cached_key(|object| object.id());
    for object in objects {
        let node = case.node(object.reference());
        let checked = case.checks.judge(object);
        if !checked.as_ref().is_some_and(crate::Verdict::is_healthy) {
            case.enqueue(node, object);
        }
        let fixed = checked.is_some();
        let verdict = checked.unwrap_or_else(|| health::judge(object));
        starts.push(Start { node, kind: StartKind::Live { verdict, fixed } });
    }
    for refusal in &case.subject.refused {
        // A node of its own, because what is wrong with the desired object says nothing about the live one.
        let node = case.trail.add_node(Suspect::new(refusal.object.reference()));
        case.at(node, |case| refusal::examine(case, refusal));
        starts.push(Start { node, kind: StartKind::Refused(&refusal.failure) });
    }
    while let Some((node, object)) = case.next_suspect() {
        let own = RULES.iter().find(|(kind, _)| is_kind(object, *kind)).map(|(_, rule)| *rule);
        let rule = if object.is_being_deleted() { deletion::examine } else { own.unwrap_or(custom::examine) };
        case.at(node, |case| rule(case, object));
    }
    starts
}
