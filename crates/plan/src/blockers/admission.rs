//! Which object is behind a refusal of the API server.

use ksync_api::reason;
use ksync_manifest::Object;
use serde_json::Value;

use super::holders;
use crate::changeset::Changeset;
use crate::marks::Owner;
use crate::order::is_built_in;
use crate::step::{Step, Work};

const ADMISSION: &str = "admissionregistration.k8s.io";
/// The fields of a LimitRange from which a container gets what it leaves out.
const DEFAULTS: [&str; 4] = ["default", "defaultRequest", "max", "min"];

/// Whether the complaint has `name` as a whole word.
pub(super) fn names(complaint: &str, name: &str) -> bool {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '-';
    let goes_on = |rest: &str| rest.trim_start_matches([':', '.']).starts_with(is_in_name);
    let is_whole = |(at, _): (usize, &str)| {
        !complaint[..at].trim_end_matches([':', '.']).ends_with(is_in_name) && !goes_on(&complaint[at + name.len()..])
    };
    !name.is_empty() && complaint.match_indices(name).any(is_whole)
}

/// Whether `other` changes or deletes the object that has caused the refusal of `step`.
pub(super) fn lifts(changeset: &Changeset, other: &Step, step: &Step) -> bool {
    let (Some(failure), Some(live)) = (&step.blocked, &other.live) else { return false };
    let (own, complaint, is_deleted) = (&step.object, &*step.problem, other.work == Work::Delete);
    let says = |words: &str| complaint.contains(words);
    let is_nearby = live.namespace() == own.namespace();
    if step.has_outside_obstacle
        || other.hook.is_some()
        || ![reason::APPLY_REFUSED, reason::WEBHOOK_UNAVAILABLE].contains(&&*failure.reason)
    {
        return false;
    }
    let is_by_policy = says("denied the request") || says("ValidatingAdmissionPolicy");
    let is_quoted = |webhook: &Value| says(&format!("webhook {}", webhook["name"]));
    match live.kind() {
        _ if live.group() == ADMISSION && live.items("/webhooks").iter().any(is_quoted) => true,
        _ if live.group() == ADMISSION => says(&format!("'{}'", live.name())),
        "ResourceQuota" => {
            is_nearby
                && says("quota")
                && names(complaint, live.name())
                && (is_deleted || loosens(live, &other.object, complaint))
        }
        "LimitRange" => is_nearby && (says(" usage per ") || says(" ratio per ")),
        "Namespace" => live.name() == own.namespace() && !is_deleted && (is_by_policy || says("PodSecurity")),
        kind if kind == own.kind() && live.group() == own.group() => {
            let is_taken = is_by_policy || says("already");
            let lets_go = is_deleted || !holders::share_an_address(&other.object, own);
            let is_named = live.name() != own.name() && names(complaint, live.name());
            let wants_own_host =
                is_by_policy && says("host") && ["already", "unique", "conflict"].into_iter().any(says);
            let frees_host =
                holders::share_a_host(live, own) && (is_deleted || !holders::share_a_host(&other.object, own));
            (is_taken && holders::share_an_address(live, own) && lets_go)
                || (wants_own_host && frees_host)
                || (is_taken && is_named)
                || (is_nearby && says("exceeded quota") && is_deleted)
        }
        // A policy engine names the rule that it has followed.
        _ if !is_built_in(live) => is_by_policy && live.name() != own.name() && names(complaint, live.name()),
        _ => is_by_policy && is_parameter(changeset, live, complaint),
    }
}

/// Whether `object`, once applied, allows or fills in what `step` was refused for.
pub(super) fn permits(object: &Object, step: &Step) -> bool {
    let own = step.live.as_ref().unwrap_or(&step.object);
    match object.kind() {
        "StorageClass" => {
            step.problem.contains("must support resize")
                && object["allowVolumeExpansion"] == true
                && own["spec"]["storageClassName"] == object.name()
        }
        "LimitRange" if object.namespace() == own.namespace() => {
            let lacking = step.problem.split_once("must specify ").map_or("", |(_, lacking)| lacking);
            let amounts = object.items("/spec/limits").iter().flat_map(|limit| DEFAULTS.map(|field| &limit[field]));
            amounts.filter_map(Value::as_object).flatten().any(|(resource, _)| lacking.contains(resource))
        }
        _ => false,
    }
}

/// Whether the new quota differs in its scope, or in each limit that the complaint names.
fn loosens(old: &Object, new: &Object, complaint: &str) -> bool {
    let limited =
        complaint.split_once("limited: ").map_or("", |(_, limits)| limits.split(' ').next().unwrap_or_default());
    let mut resources = limited.split(',').filter_map(|limit| Some(limit.split_once('=')?.0));
    let text = |amount: &Value| amount.to_string().replace('"', "");
    resources.all(|resource| text(&old["spec"]["hard"][resource]) != text(&new["spec"]["hard"][resource]))
        || ["scopes", "scopeSelector"].iter().any(|field| old["spec"][field] != new["spec"][field])
}

/// Whether a quota that counts objects has refused the step, so that one deletion makes room.
pub(super) fn is_short_of_one(step: &Step) -> bool {
    let requested = step.problem.split_once("requested: ").and_then(|(_, rest)| rest.split_once(", used"));
    requested.is_some_and(|(amounts, _)| !amounts.contains(',') && amounts.ends_with("=1") && !amounts.contains('.'))
}

fn is_parameter(changeset: &Changeset, object: &Object, complaint: &str) -> bool {
    changeset.steps.iter().map(|step| &step.object).any(|binding| {
        binding.group() == ADMISSION
            && binding["spec"]["paramRef"]["name"] == object.name()
            && complaint.contains(&format!("'{}'", binding.name()))
    })
}

/// The steps of a role and its binding that give the account the right that `step` was refused.
pub(super) fn grants(changeset: &Changeset, account: &Owner, step: &Step) -> Option<Vec<usize>> {
    let is_usable = |(_, other): &(usize, &Step)| {
        let is_in_time = other.hook.is_none() || other.stage < step.stage;
        other.work != Work::Delete && is_in_time && !std::ptr::eq(*other, step)
    };
    let others = || changeset.steps.iter().enumerate().filter(is_usable);
    let resource = step.problem.split_once(" resource \"").and_then(|(_, rest)| Some(rest.split_once('"')?.0));
    let lists = |list: &Value, word: &str| list.as_array().into_iter().flatten().any(|own| own == "*" || own == word);
    let covers = |rule: &Value| {
        lists(&rule["apiGroups"], step.object.group()) && resource.is_none_or(|own| lists(&rule["resources"], own))
    };
    others().find_map(|found @ (_, Step { object: binding, .. })| {
        let is_account = |subject: &Value| {
            let namespace = subject["namespace"].as_str().unwrap_or(binding.namespace());
            subject["kind"] == "ServiceAccount" && subject["name"] == *account.name && namespace == account.namespace
        };
        let reaches = ["", step.object.namespace()].contains(&binding.namespace());
        binding.items("/subjects").iter().find(|subject| reaches && is_account(subject))?;
        let reference = &binding["roleRef"];
        let role = others()
            .find(|(_, role)| reference["kind"] == role.object.kind() && reference["name"] == role.object.name());
        let written =
            role.into_iter().chain([found]).filter(|(_, one)| !matches!(one.work, Work::Nothing | Work::Claim));
        let written: Vec<_> = written.map(|(index, _)| index).collect();
        let has_the_right = role.is_none_or(|(_, role)| role.object.items("/rules").iter().any(covers));
        (has_the_right && !written.is_empty()).then_some(written)
    })
}
