//! Custom resources: their conditions, references, owners and what they own.

use jiff::Timestamp;
use ksync_manifest::{Object, ObjectId};

use super::references::{self, Checked, PRODUCER_GRACE};
use super::{controller, pod};
use crate::case::Case;
use crate::edges::table::{JOB, POD, PVC, REPLICA_SET, WORKLOADS};
use crate::edges::{is_custom, is_custom_group, links, owners};
use crate::fault::Fault;
use crate::health::unmet_condition;
use crate::json::{Json, condition, created, holds, is_owned_by};
use crate::words::{in_namespace, mentions};
use crate::{Depth, Query, Verdict, reason};

/// How long a new object may report an error because what it needs was made at the same moment.
const STARTUP_GRACE: i64 = 10;
/// Parts of the reasons by which controllers say that they are still in progress.
const IN_PROGRESS: &[&str] = &["ing", "progress", "doesnotexist", "notready", "unavailable"];
const ERROR_WORDS: &[&str] = &["fail", "err", "invalid", "denied", "missing", "notfound"];

pub(super) fn examine<'a>(case: &mut Case<'a>, object: &'a Object) {
    if !is_custom(object) {
        return;
    }
    let is_healthy = case.verdict(object).is_healthy();
    if !is_healthy || controller::has_no_status(object) {
        for link in links(object) {
            if let Checked::Valid(target) = references::check(case, object, &link) {
                lead_to(case, target, &link.field);
            }
        }
    }
    if !is_healthy || case.depth >= Depth::Thorough {
        children(case, object, is_healthy);
    }
    if case.verdict(object).is_assumed && object.annotation(ksync_api::keys::ROLLOUT).is_some() {
        await_hook(case, object);
    }
    if !is_healthy && !is_failing(object) {
        for owner in owners(object) {
            if let Some(owner) = case.get(&ObjectId::from(&owner)).object().filter(|owner| is_failing(owner)) {
                lead_to(case, owner, "");
            }
        }
    }
    controller::examine(case, object);
}

/// Continues to a custom resource that something else needs, and makes its conditions count as a fault.
pub(super) fn lead_to<'a>(case: &mut Case<'a>, object: &'a Object, field: &str) {
    // Conditions describe the current state, and may have changed when a plan is applied.
    if !is_custom(object) || case.prediction.is_some() {
        return;
    }
    let verdict = case.verdict(object);
    if verdict.is_healthy() && !controller::has_no_status(object) {
        return;
    }
    case.follow(object, field);
    let failing = is_failing(object) || verdict.state == ksync_api::HealthState::Degraded;
    let since = unmet_since(object);
    let is_due =
        if failing { case.elapsed(created(object), STARTUP_GRACE) } else { case.elapsed(since, PRODUCER_GRACE) };
    if verdict.is_healthy() || !is_due {
        return;
    }
    let (kind, name, namespace) = (object.kind().to_lowercase(), object.name(), in_namespace(object.namespace()));
    let hint = format!(
        "Fix the problem in its message. For details, see `kubectl describe {kind} {name}{namespace}` and \
         its controller's log."
    );
    let said = failed_issuance(object).unwrap_or(&verdict.message);
    let fault = Fault::new(reason::NOT_READY, format!("{object} is not ready")).quote(said).hint(hint);
    case.blame(object.reference(), field, fault.symptom().transient_if(!failing));
}

fn is_failing(object: &Object) -> bool {
    let is_error = |unmet: &serde_json::Value| {
        let why = unmet["reason"].text();
        unmet["status"] == "False" && (mentions(why, ERROR_WORDS) || !mentions(why, IN_PROGRESS))
    };
    holds(object, "Stalled") || failed_issuance(object).is_some() || unmet_condition(object).is_some_and(is_error)
}

/// cert-manager leaves Ready as it was, and says here that it has given up for now.
fn failed_issuance(object: &Object) -> Option<&str> {
    let issuing = condition(object, "Issuing");
    (issuing["status"] == "False" && !holds(object, "Ready")).then(|| issuing["message"].text())
}

/// Nothing lists what an object owns, so each kind costs a read. The controller therefore looks beyond the owner's
/// operator only if the owner stays unhealthy and nothing of that operator's explains it.
fn children<'a>(case: &mut Case<'a>, owner: &'a Object, is_healthy: bool) {
    const MOST_OWN_KINDS: usize = 25;
    const MOST_OTHER_KINDS: usize = 200;
    const STUCK_AFTER: i64 = 20;
    let mut has_lead = (!is_healthy || !owner.namespace().is_empty()) && workloads_of(case, owner);
    if is_healthy {
        return;
    }
    let can_be_owned = |kind: &&Object| owner.namespace().is_empty() || kind["spec"]["namespaced"] == true;
    let own = case.kinds_of(owner.group()).unwrap_or_default();
    for kind in own.iter().copied().filter(can_be_owned).take(MOST_OWN_KINDS) {
        has_lead |= custom_children(case, owner, kind);
    }
    let has_read_all = case.report.wanted.is_empty();
    if case.depth >= Depth::Thorough || !has_lead && has_read_all && case.elapsed(unmet_since(owner), STUCK_AFTER) {
        let all = case.kinds_of("").unwrap_or_default().into_iter();
        let others = all.filter(|kind| is_custom_group(kind["spec"]["group"].text()) && !own.contains(kind));
        others.filter(can_be_owned).take(MOST_OTHER_KINDS).for_each(|kind| _ = custom_children(case, owner, kind));
    }
}

/// Says whether any is unhealthy.
fn workloads_of<'a>(case: &mut Case<'a>, owner: &'a Object) -> bool {
    let (is_namespaced, mut has_unhealthy) = (!owner.namespace().is_empty(), false);
    for kind in
        WORKLOADS.iter().chain(&[REPLICA_SET, JOB, PVC, POD]).filter(|kind| is_namespaced || WORKLOADS.contains(kind))
    {
        let query = Query::all(*kind, owner.namespace());
        // Few accounts may list in all namespaces.
        let mut owned = if is_namespaced { case.read(&query) } else { case.read_optional(&query) }.unwrap_or_default();
        owned.retain(|child| is_owned_by(child, owner));
        has_unhealthy |= owned.iter().any(|child| !case.verdict(child).is_healthy());
        if *kind == POD || !owned.is_empty() {
            case.watch(query);
        }
        if *kind == POD {
            pod::follow_unhealthy(case, owned);
        } else {
            owned.into_iter().for_each(|child| case.follow(child, ""));
        }
    }
    has_unhealthy
}

/// Those of one kind. Says whether any is unhealthy.
fn custom_children<'a>(case: &mut Case<'a>, owner: &'a Object, kind: &Object) -> bool {
    let query = Query::all((kind["spec"]["group"].text(), kind.name()), owner.namespace());
    let mut owned = case.read_optional(&query).unwrap_or_default();
    owned.retain(|child| is_owned_by(child, owner));
    if !owned.is_empty() {
        case.watch(query);
    }
    // Runs that have ended stay as history, and only the newest says something about the present.
    owned.sort_by_key(|child| std::cmp::Reverse(created(child)));
    let current: Vec<_> =
        owned.into_iter().enumerate().filter(|(age, child)| *age == 0 || !case.verdict(child).terminal).collect();
    let mut has_unhealthy = false;
    for (_, child) in current {
        if case.verdict(child).is_healthy() {
            // Its operator may not have noticed yet what is wrong below it.
            case.through(child.reference(), "", |case| has_unhealthy |= workloads_of(case, child));
        } else {
            lead_to(case, child, "");
            has_unhealthy = true;
        }
    }
    has_unhealthy
}

fn unmet_since(object: &Object) -> Option<Timestamp> {
    unmet_condition(object).and_then(|unmet| unmet["lastTransitionTime"].time()).max(created(object))
}

/// A hook's object may be deleted as soon as it counts as done, so that must not rest on the lack of a status.
fn await_hook(case: &mut Case<'_>, hook: &Object) {
    const FIRST_STATUS: i64 = 15;
    let kinds = case.kinds_of(hook.group()).unwrap_or_default();
    let has_status = kinds.iter().any(|kind| kind.name() == hook.kind() && kind["spec"]["hasStatus"] == true);
    if has_status || !controller::has_no_status(hook) || !case.elapsed(created(hook), FIRST_STATUS) {
        let message = format!(
            "nothing in the status of the hook {hook} says that it is done. If that stays so, write a HealthCheck for its kind"
        );
        case.wait(Verdict::progressing(reason::NOT_READY, message));
    }
}
