//! Evidence that is likely, but may be intended. It has the form of a cause, and changes no verdict.

use std::collections::BTreeSet;

use ksync_api::{Cause, ResourceRef};
use ksync_manifest::{Object, ObjectId};

use crate::case::Case;
use crate::causes::{FIELD_LIMIT, HINT_LIMIT, MESSAGE_LIMIT, bounded};
use crate::fault::Fault;
use crate::words::{clip, listing};
use crate::{Depth, Report, reason};

/// The likeliest to be a mistake come first, and any other reason before all of these.
const WEAKER: [&str; 5] = [
    reason::DUPLICATE_VARIABLE,
    reason::POLICY_MATCHES_NOTHING,
    reason::DISRUPTIONS_BLOCKED,
    reason::REPEATED_ERROR,
    reason::LOAD_BALANCER_PENDING,
];

pub(crate) struct Warning {
    pub(crate) chain: Vec<ResourceRef>,
    /// The place in the chain of the object that has the fault's field.
    pub(crate) holder: usize,
    pub(crate) fault: Fault,
}

impl Warning {
    /// The field is that of the last object.
    pub(crate) fn along(chain: &[&Object], fault: Fault) -> Self {
        Self {
            chain: chain.iter().map(|object| object.reference()).collect(),
            holder: chain.len().saturating_sub(1),
            fault,
        }
    }

    /// A plan warns only of what it changes: an object of the chain, or one of `related`.
    pub(crate) fn report(self, case: &mut Case<'_>, related: &[&Object]) {
        let Some(proposal) = case.proposal() else { return case.report.warnings.extend(self.into_cause()) };
        let ids: Vec<_> = self.chain.iter().map(ObjectId::from).chain(related.iter().map(|other| other.id())).collect();
        let is_touched = ids.iter().any(|id| proposal.changes(id) || proposal.prunes(id));
        if let Some(object) = ids.iter().find_map(|id| proposal.get(id)).filter(|_| is_touched) {
            case.warn(object, format!("{}. {}", self.fault.message, self.fault.hint.trim_end_matches('.')));
        }
    }

    fn into_cause(self) -> Option<Cause> {
        let (chain, fault): (Vec<_>, _) = (self.chain.iter().map(bounded).collect(), self.fault);
        let quote =
            if fault.quote.is_empty() { String::new() } else { format!(": {}", clip(&fault.quote, MESSAGE_LIMIT)) };
        Some(Cause {
            reason: fault.reason,
            resource: chain.last()?.clone(),
            message: clip(&fault.message, MESSAGE_LIMIT) + &quote,
            summary: Cause::summarize(&chain),
            hint: clip(&fault.hint, HINT_LIMIT),
            field_in: chain.get(self.holder).filter(|_| self.holder > 0 && !fault.field.is_empty()).cloned(),
            field: clip(&fault.field, FIELD_LIMIT),
            container: fault.container,
            chain,
            ..Cause::default()
        })
    }
}

/// Orders the warnings, and drops those that a cause or another warning has said.
pub(crate) fn tidy(Report { causes, warnings, .. }: &mut Report) {
    let key = |one: &Cause| {
        // A caller's wrong port and the Service's own wrong target are two faults.
        let is_of_caller = one.reason == reason::PORT_NOT_FOUND && !one.field.starts_with("spec.ports");
        (one.reason.clone(), one.resource.clone(), is_of_caller)
    };
    let is_symptom = |one: &Cause| {
        one.reason == reason::NO_READY_ENDPOINTS && causes.iter().any(|cause| cause.chain.contains(&one.resource))
    };
    let mut said: BTreeSet<_> = causes.iter().map(key).collect();
    warnings.sort_by_cached_key(|one| {
        (WEAKER.iter().position(|reason| *reason == one.reason), std::cmp::Reverse(one.chain.len()), one.chain.clone())
    });
    warnings.retain(|one| !is_symptom(one) && said.insert(key(one)));
}

pub(crate) fn not_checked(case: &Case<'_>) -> Vec<String> {
    if case.depth < Depth::Searching {
        return Vec::new();
    }
    let unread = Vec::from_iter(case.unread.iter().map(String::as_str)).join(", ");
    let unread = (!unread.is_empty()).then(|| format!("what could not be read: {unread}"));
    let is_stopped =
        |one: &&Object| one.group() == "apps" && one.controller().is_none() && one["spec"]["replicas"] == 0;
    let stopped: Vec<_> = case.subject.objects.iter().filter(is_stopped).map(ToString::to_string).collect();
    ["real traffic and what the programs answer".to_owned(), "anything outside the cluster".to_owned()]
        .into_iter()
        .chain(unread)
        .chain((!stopped.is_empty()).then(|| format!("what is scaled to zero: {}", listing(stopped))))
        .collect()
}
