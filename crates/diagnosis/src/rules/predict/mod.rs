//! The entry point of the rules for objects that are not applied yet, and so have no status, no Events and no Pods.

mod admission;
mod dependents;
mod node_fit;
pub(super) mod providers;
mod quota;
mod template;
pub(super) mod unmanaged;

use ksync_manifest::Object;

use super::references;
use super::{autoscaler, pvc, routing, service};
use crate::case::Case;
use crate::causes::{Start, StartKind};
use crate::edges::table::{self, Kind};
use crate::edges::{is_kind, links, pod_template};
use crate::prediction::Prediction;
use crate::{Proposal, Verdict};

type Rule = for<'a> fn(&mut Case<'a>, &'a Proposal, &'a Object);

/// Of any other kind, the Pod template or else the references are checked.
const RULES: &[(Kind, Rule)] = &[
    (table::PVC, pvc::predict),
    (table::AUTOSCALER, autoscaler::predict),
    (table::SERVICE, service::predict),
    (table::INGRESS, |case, _, ingress| routing::ingress(case, ingress)),
    (table::GATEWAY, |case, _, gateway| routing::gateway(case, gateway)),
    (table::ROUTE, |case, _, route| routing::route(case, route)),
];

pub(crate) fn investigate<'a>(case: &mut Case<'a>, proposal: &'a Proposal) -> Vec<Start<'a>> {
    case.prediction = Some(Prediction::new(proposal, dependents::reduced(proposal)));
    let dependents = dependents::find(case, proposal);
    if let Some(prediction) = &mut case.prediction {
        prediction.dependents = dependents.iter().map(|dependent| dependent.id()).collect();
    }
    let mut objects: Vec<&Object> = proposal.subject.objects.iter().chain(dependents).collect();
    // When several objects lack the same thing, the first one gives the message, so workloads come first.
    objects
        .sort_by_cached_key(|object| (object.kind() == "Pod" || !pod_template(object).is_object(), object.reference()));
    let mut starts = Vec::new();
    for object in objects {
        let node = case.node(object.reference());
        case.enqueue(node, object);
        starts.push(Start { node, kind: StartKind::Live { verdict: Verdict::healthy(), fixed: true } });
    }
    while let Some((node, object)) = case.next_suspect() {
        let own = RULES.iter().find(|(kind, _)| is_kind(object, *kind)).map(|(_, rule)| *rule);
        let rule = own.unwrap_or(if pod_template(object).is_object() { template::predict } else { any_other });
        case.at(node, |case| rule(case, proposal, object));
    }
    starts
}

fn any_other<'a>(case: &mut Case<'a>, _: &'a Proposal, object: &'a Object) {
    for link in links(object) {
        if link.target.kind == "Service" {
            service::backend(case, object, &link);
        } else {
            references::check(case, object, &link);
        }
    }
}
