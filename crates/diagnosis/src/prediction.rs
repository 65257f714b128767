//! What a case knows when it is about a plan, and not about the live cluster.

use std::collections::BTreeSet;

use ksync_manifest::{Object, ObjectId};

use crate::Proposal;
use crate::edges::{Link, links};

pub(crate) struct Prediction<'a> {
    pub(crate) proposal: &'a Proposal,
    /// What may matter but is not a fault, each with the desired object that it is about.
    pub(crate) warnings: BTreeSet<(ObjectId, String)>,
    /// The objects that the plan removes, or from which it removes something that others may use.
    pub(crate) reduced: BTreeSet<ObjectId>,
    /// The objects outside the plan that are checked only because they may use those.
    pub(crate) dependents: BTreeSet<ObjectId>,
}

impl<'a> Prediction<'a> {
    pub(crate) fn new(proposal: &'a Proposal, reduced: BTreeSet<ObjectId>) -> Self {
        Self { proposal, warnings: BTreeSet::new(), reduced, dependents: BTreeSet::new() }
    }

    /// Whether the plan affects this reference. Any other stays as it is now, and costs no read.
    pub(crate) fn affects(&self, from: &Object, link: &Link<'_>) -> bool {
        let (from, target) = (from.id(), link.id());
        let is_grant = |pruned: &Object| pruned.kind() == "ReferenceGrant" && pruned.namespace() == target.namespace;
        if self.reduced.contains(&target) {
            true
        } else if self.proposal.get(&from).is_some() {
            self.proposal.changes(&from) || self.proposal.changes(&target) || self.proposal.pruned().any(is_grant)
        } else {
            !self.dependents.contains(&from)
        }
    }

    /// Whether the plan adds the reference, or removes its target.
    pub(crate) fn changes_link(&self, from: &Object, link: &Link<'_>) -> bool {
        let had_it = |before: &Object| links(before).iter().any(|old| old.target == link.target);
        self.proposal.prunes(&link.id()) || self.proposal.before(&from.id()).is_some_and(|before| !had_it(before))
    }
}
