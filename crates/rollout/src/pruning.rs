//! When an object that git no longer has may go: once nothing that can start a container needs it.

use std::time::Duration;

use ksync_api::{Plan, ResourceRef};
use ksync_diagnosis::{Usage, starts_pods};
use ksync_manifest::{Object, ObjectId};
use ksync_plan::{Step, Work, abridged};

use crate::protocol::{Flow, Query, need};
use crate::scene::Rollout;
use crate::state::State;

const RBAC: &str = "rbac.authorization.k8s.io";
const MOST_USERS: usize = 10;
/// No watch reports when an object is free, so that is checked again: this soon, then ever later.
const RECHECK: Duration = Duration::from_secs(2);

/// What still needs the object that `step` would delete. What `steps` delete for certain does not count.
pub(crate) fn users(state: &State, steps: &[Step], step: &Step) -> Flow<Vec<ResourceRef>> {
    let object = &step.object;
    let mut users = Vec::from_iter(bound_claim(object));
    if Usage::concerns(&object.group_kind()) && !object.is_being_deleted() {
        let pulls_with_it = |account: &&Object| {
            object.is("", "Secret")
                && account.is("", "ServiceAccount")
                && account.namespace() == object.namespace()
                && account.items("/imagePullSecrets").iter().any(|secret| secret["name"] == object.name())
        };
        let usage = usage(state, object)?;
        for needed in steps.iter().map(|step| &step.object).filter(pulls_with_it).chain([object]) {
            users.extend(usage.users(&needed.id()).cloned());
        }
    }
    for account in accounts_with_rights_from(steps, object) {
        users.extend(usage(state, account)?.users(&account.id()).cloned());
    }
    users.sort();
    users.dedup();
    let is_going = |user: &ResourceRef| {
        let id = ObjectId::from(user);
        steps.iter().any(|other| other.work == Work::Delete && !other.needs_approval() && other.object.id() == id)
    };
    users.retain(|user| !is_going(user));
    Ok(users)
}

/// What a prune waits for. That is more than its users, because a Pod calls the API server until it has shut down.
pub(crate) fn awaited(state: &State, steps: &[Step], step: &Step) -> Flow<Vec<ResourceRef>> {
    let (mut awaited, object) = (users(state, steps, step)?, &step.object);
    if awaited.is_empty() && !object.is_being_deleted() {
        let itself = Some(object).filter(|object| object.is("", "ServiceAccount"));
        for account in itself.into_iter().chain(accounts_with_rights_from(steps, object)) {
            awaited.extend_from_slice(usage(state, account)?.pods_with_account(&account.id()));
        }
    }
    Ok(awaited)
}

/// The service accounts that leave git together with this binding or role. To take rights from one that stays is meant.
fn accounts_with_rights_from<'s>(steps: &'s [Step], object: &Object) -> Vec<&'s Object> {
    if object.group() != RBAC || object.is_being_deleted() {
        return Vec::new();
    }
    let leaving = || steps.iter().filter(|step| step.work == Work::Delete).map(|step| &step.object);
    let gives_it = |binding: &&Object| {
        let role = &binding["roleRef"];
        let is_its_role = role["kind"] == object.kind()
            && role["name"] == object.name()
            && ["", binding.namespace()].contains(&object.namespace());
        binding.group() == RBAC && (is_its_role || binding.id() == object.id())
    };
    let names = |binding: &Object, account: &Object| {
        binding.items("/subjects").iter().any(|subject| {
            subject["kind"] == account.kind()
                && subject["name"] == account.name()
                && subject["namespace"].as_str().unwrap_or(binding.namespace()) == account.namespace()
        })
    };
    let bindings: Vec<_> = leaving().filter(gives_it).collect();
    leaving().filter(|one| one.is("", "ServiceAccount") && bindings.iter().any(|binding| names(binding, one))).collect()
}

/// Leaves a deletion to a person if ksync cannot see the Pods that may need the object.
pub(crate) fn guard_unchecked(state: &State, steps: &mut [Step]) -> Flow<()> {
    const WHY: &str = "a Pod may need it, and the account may not list Pods";
    for step in steps.iter_mut().filter(|step| step.work == Work::Delete && step.risk.is_none()) {
        let may_be_needed = Usage::concerns(&step.object.group_kind()) && !step.object.is_being_deleted();
        if may_be_needed && usage(state, &step.object)?.unlisted.iter().any(|kind| kind == "Pod") {
            step.risk = Some(WHY.to_owned());
            step.warnings.push(format!("only an approval deletes it, because {WHY}"));
        }
    }
    Ok(())
}

/// Those of `due` that delete nothing which is in use.
pub(crate) fn without_used<'s>(state: &State, steps: &[Step], due: Vec<&'s Step>) -> Flow<Vec<&'s Step>> {
    let mut free = Vec::new();
    for step in due {
        if step.work != Work::Delete || awaited(state, steps, step)?.is_empty() {
            free.push(step);
        }
    }
    Ok(free)
}

pub(crate) fn describe_users(users: &[ResourceRef]) -> String {
    abridged(users.iter().map(ToString::to_string).collect())
}

pub(crate) fn recheck(rollout: &Rollout<'_>) -> Duration {
    let (now, ended) =
        (rollout.scene.state.now.time, rollout.revision.status.as_ref().and_then(|status| status.completed_at));
    RECHECK.max(now.since(ended.unwrap_or(now)) / 4)
}

/// Adds what uses each object that the plan deletes, and the Pods that go with it. The digest stays as it is.
pub(crate) fn explain(rollout: &Rollout<'_>, plan: &mut Plan) -> Flow<()> {
    let (state, steps) = (rollout.scene.state, rollout.steps());
    let is_doomed = |step: &&Step| {
        step.work == Work::Delete || (step.work == Work::Replace && step.hook.is_none() && !step.keeps_pods)
    };
    for step in steps.iter().filter(is_doomed) {
        let (id, live) = (step.object.id(), step.live.as_ref().unwrap_or(&step.object));
        let usage = starts_pods(live).then(|| usage(state, live)).transpose()?;
        let Some(planned) =
            plan.resources.iter_mut().find(|planned| planned.destructive && id == (&planned.resource).into())
        else {
            continue;
        };
        if step.work == Work::Delete {
            planned.used_by = users(state, steps, step)?;
            planned.used_by.truncate(MOST_USERS);
            let known = state.answers.usage.get(live.namespace()).filter(|_| planned.used_by.is_empty());
            let readers = Vec::from_iter(known.into_iter().flat_map(|usage| usage.optional_readers(&id)).cloned());
            if !readers.is_empty() {
                planned.notes.push(format!(
                    "{} reads it as optional, which keeps it only for old Pods",
                    describe_users(&readers)
                ));
            }
        }
        match usage.map_or(0, |usage| usage.pods_of(live)) {
            _ if live.kind() == "Pod" => {}
            0 => {}
            1 => planned.notes.push("its Pod is deleted with it".to_owned()),
            pods => planned.notes.push(format!("its {pods} Pods are deleted with it")),
        }
        let has_successor = |other: &Step| {
            other.work == Work::Create && starts_pods(&other.object) && other.object.namespace() == live.namespace()
        };
        if step.work == Work::Delete && step.first_in.is_none() && starts_pods(live) && steps.iter().any(has_successor)
        {
            let limit = if step.holds_nodes { "anti-affinity or a quota" } else { "a quota" };
            planned
                .notes
                .push(format!("deleted before the rollout is Healthy only if {limit} leaves the new Pods no room"));
        }
    }
    Ok(())
}

fn usage<'a>(state: &'a State, object: &Object) -> Flow<&'a Usage> {
    let namespace = if object.is("", "Namespace") { object.name() } else { object.namespace() };
    state.answers.usage.get(namespace).ok_or_else(|| need(Query::Usage(namespace.to_owned())))
}

fn bound_claim(volume: &Object) -> Option<ResourceRef> {
    let claim = Some(&volume["spec"]["claimRef"])
        .filter(|_| volume.is("", "PersistentVolume") && volume["status"]["phase"] == "Bound")?;
    let [namespace, name] = ["namespace", "name"].map(|key| claim[key].as_str().unwrap_or_default().to_owned());
    Some(ResourceRef { api_version: "v1".to_owned(), kind: "PersistentVolumeClaim".to_owned(), namespace, name })
}
