//! NetworkPolicies that do not do what they seem to be for.

use ksync_manifest::Object;
use serde_json::Value;

use super::around;
use crate::case::Case;
use crate::edges::calls::calls;
use crate::edges::table::{NETWORK_POLICY, POD};
use crate::fault::Fault;
use crate::json::Json;
use crate::labels::Labels;
use crate::network::{Direction, labels, refusing_dns, selects};
use crate::rules::calls::ALLOW_DNS;
use crate::rules::service::workloads_in;
use crate::warning::Warning;
use crate::words::nearest;
use crate::{Filter, Query, reason};

/// `running` are the subject's workloads in the namespace.
pub(super) fn examine<'a>(case: &mut Case<'a>, namespace: &str, running: &[&'a Object]) {
    let policies = around(case, NETWORK_POLICY, namespace);
    for workload in running {
        // A policy without any egress rule is meant to cut the Pod off, unless that has been given someone to call.
        let has_callee = || calls(workload, &mut |_| None).iter().any(|call| call.address.is_certain);
        if let Some(policy) = refusing_dns(&policies, workload)
            .into_iter()
            .find(|policy| !Direction::Egress.rules(policy).is_empty() || has_callee())
        {
            let message =
                format!("{policy} limits the egress of {workload}, and does not let it ask the cluster's DNS");
            Warning::along(
                &[workload, policy],
                Fault::new(reason::BLOCKED_BY_NETWORK_POLICY, message).field("spec.egress").hint(ALLOW_DNS),
            )
            .report(case, &[]);
        }
    }
    let is_touched = |policy: &&Object| case.proposal().is_none_or(|plan| plan.changes(&policy.id()));
    let mut candidates = None;
    for policy in policies.into_iter().filter(is_touched).collect::<Vec<_>>() {
        let Some(selected) = running.iter().find(|workload| selects(policy, workload)) else {
            misspelt_selector(case, policy, running);
            continue;
        };
        for direction in [Direction::Ingress, Direction::Egress] {
            let (rules, peers) = direction.fields();
            for (index, rule) in
                direction.rules(policy).iter().enumerate().filter(|(_, rule)| !rule[peers].list().is_empty())
            {
                let unmatched =
                    rule[peers].list().iter().map(|peer| matches_nothing(case, policy, peer, &mut candidates));
                if let Some(unmatched) = unmatched.collect::<Option<Vec<_>>>() {
                    let fault = Fault::new(
                        reason::POLICY_MATCHES_NOTHING,
                        format!("a rule of {policy} allows only {}, and there is none", unmatched.join(" or ")),
                    );
                    let fault = fault
                        .field(format!("spec.{rules}[{index}].{peers}"))
                        .hint("Correct the selector, or label what it is meant for.");
                    Warning::along(&[selected, policy], fault).report(case, &[]);
                }
            }
        }
    }
}

/// What the peer asks for, if it is known that there is none. `here` keeps the namespace's Pods and workloads.
fn matches_nothing<'a>(
    case: &mut Case<'a>,
    policy: &Object,
    peer: &Value,
    here: &mut Option<Vec<&'a Value>>,
) -> Option<String> {
    if peer["namespaceSelector"].is_object() {
        let selector = Labels::from_selector(&peer["namespaceSelector"]);
        let all = case.read_optional(&Query::all(("", "Namespace"), ""))?;
        return (!selector.is_empty() && !all.iter().any(|one| selector.matches(&one["metadata"]["labels"])))
            .then(|| format!("namespaces with {selector}"));
    }
    let selector = Some(Labels::from_selector(&peer["podSelector"])).filter(|selector| !selector.is_empty())?;
    if case.workloads.iter().any(|own| own.namespace() == policy.namespace() && selector.matches(labels(own))) {
        return None;
    }
    if here.is_none() {
        let pods = case.read_optional(&Query::new(POD, policy.namespace(), Filter::Labels(Labels::default())))?;
        let mut all: Vec<_> = workloads_in(case, policy.namespace()).into_iter().chain(pods).map(labels).collect();
        all.dedup();
        *here = Some(all);
    }
    (!here.iter().flatten().any(|own| selector.matches(own)))
        .then(|| format!("Pods of its own namespace with {selector}"))
}

/// A policy that is meant for a workload and misses it leaves the workload open, or under a policy that denies all.
fn misspelt_selector<'a>(case: &mut Case<'a>, policy: &'a Object, running: &[&'a Object]) {
    let wanted = &policy["spec"]["podSelector"]["matchLabels"];
    let miss = running.iter().find_map(|workload| {
        let mut differing = wanted.entries().filter(|(key, value)| labels(workload)[key] != **value);
        let (key, value) = differing.next().filter(|_| differing.next().is_none())?;
        Some((workload, key, value.text(), nearest(value.text(), [labels(workload)[key].as_str()?])?))
    });
    let Some((workload, key, value, own)) = miss else { return };
    if matches_nothing(case, policy, &serde_json::json!({"podSelector": policy["spec"]["podSelector"]}), &mut None)
        .is_some()
    {
        let message = format!("{policy} applies to no Pod: it selects {key}={value}, and {workload} has {key}={own}");
        let fault = Fault::new(reason::POLICY_MATCHES_NOTHING, message)
            .field("spec.podSelector")
            .hint(format!("Did you mean {own:?}?"));
        Warning::along(&[workload, policy], fault).report(case, &[]);
    }
}
