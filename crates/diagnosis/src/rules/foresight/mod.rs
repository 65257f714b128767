//! The way into the rules for objects that are not applied yet, and so have no status, no Events and no Pods.

mod admission;
mod bystanders;
mod fit;
pub(super) mod makers;
mod quota;
mod template;
pub(super) mod upkeep;

use std::collections::BTreeSet;

use ksync_manifest::{Object, ObjectId};

use super::references;
use super::{autoscaler, claim, routing, service};
use crate::case::Case;
use crate::causes::{Start, StartKind};
use crate::edges::table::{self, Kind};
use crate::edges::{Link, is_kind, links, pod_template};
use crate::{Proposal, Verdict};

type Rule = for<'a> fn(&mut Case<'a>, &'a Proposal, &'a Object);

/// Of any other kind, the Pod template or else the references are checked.
const RULES: &[(Kind, Rule)] = &[
    (table::CLAIM, claim::foresee),
    (table::AUTOSCALER, autoscaler::foresee),
    (table::SERVICE, service::foresee),
    (table::INGRESS, |case, _, ingress| routing::ingress(case, ingress)),
    (table::GATEWAY, |case, _, gateway| routing::gateway(case, gateway)),
    (table::ROUTE, |case, _, route| routing::route(case, route)),
];

/// What a case knows when it is about a plan.
pub(crate) struct Future<'a> {
    pub(crate) proposal: &'a Proposal,
    /// What may matter but is no fault, each with the desired object that it is about.
    pub(crate) warnings: BTreeSet<(ObjectId, String)>,
    /// What the plan removes, or takes something from that others may rely on.
    diminished: BTreeSet<ObjectId>,
    /// The objects outside the plan that are looked at only for that.
    outsiders: BTreeSet<ObjectId>,
}

impl<'a> Future<'a> {
    pub(crate) fn new(proposal: &'a Proposal) -> Self {
        let diminished = bystanders::diminished(proposal);
        Self { proposal, warnings: BTreeSet::new(), diminished, outsiders: BTreeSet::new() }
    }

    /// Whether the plan has a bearing on this reference. Any other is as sound as it is now, and costs no read.
    pub(super) fn bears_on(&self, from: &Object, link: &Link<'_>) -> bool {
        let (from, target) = (from.id(), link.id());
        let is_grant = |pruned: &Object| pruned.kind() == "ReferenceGrant" && pruned.namespace() == target.namespace;
        if self.diminished.contains(&target) {
            true
        } else if self.proposal.get(&from).is_some() {
            self.proposal.changes(&from) || self.proposal.changes(&target) || self.proposal.pruned().any(is_grant)
        } else {
            !self.outsiders.contains(&from)
        }
    }

    /// Whether the plan brings the reference in, or takes its target away.
    pub(super) fn unsettles(&self, from: &Object, link: &Link<'_>) -> bool {
        let had_it = |before: &Object| links(before).iter().any(|old| old.target == link.target);
        self.proposal.prunes(&link.id()) || self.proposal.before(&from.id()).is_some_and(|before| !had_it(before))
    }
}

pub(crate) fn investigate<'a>(case: &mut Case<'a>, proposal: &'a Proposal) -> Vec<Start<'a>> {
    let outsiders = bystanders::outsiders(case, proposal);
    if let Some(future) = &mut case.future {
        future.outsiders = outsiders.iter().map(|outsider| outsider.id()).collect();
    }
    let mut objects: Vec<&Object> = proposal.subject.objects.iter().chain(outsiders).collect();
    // Of several that lack one thing, the first words the fault, and a workload is the one that tells of it.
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
        let rule = own.unwrap_or(if pod_template(object).is_object() { template::foresee } else { any_other });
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
