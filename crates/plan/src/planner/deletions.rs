//! What a deletion or a replacement would cost besides the object itself.

use std::collections::BTreeSet;

use ksync_api::GROUP;
use ksync_manifest::{Object, ObjectId};

use crate::observations::Observations;
use crate::order::is_built_in;
use crate::ownership::{manager_of, previous_deployers};
use crate::request::{Dependent, Dependents, Request};
use crate::step::{Step, Work, abridged};
use crate::write::deletes_its_pvcs;

const MOST_REPLICAS: usize = 10_000;

/// Notes the risk of each step that would delete an object of a protected kind, or one that another tool manages too.
pub fn guard_deletions(seen: &Observations, steps: &mut [Step]) -> Result<(), Vec<Request>> {
    let (none, mut requests) = (Dependents::default(), Vec::new());
    let doomed: BTreeSet<_> =
        steps.iter().filter(|step| step.work == Work::Delete).map(|step| step.object.id()).collect();
    for step in steps.iter_mut().filter(|step| matches!(step.work, Work::Delete | Work::Replace)) {
        let Some(live) = step.live.clone().filter(|live| !live.is_being_deleted()) else { continue };
        if live.is("", "Namespace") || live.is("apiextensions.k8s.io", "CustomResourceDefinition") {
            match seen.contents(&live.id()) {
                Some(contents) => weigh_contents(step, contents, &doomed),
                None => requests.push(Request::Contents(live)),
            }
            continue;
        }
        // Only a search of the whole cluster finds what such an object owns, and they own no data.
        let is_searched = !(live.namespace().is_empty() && is_built_in(&live));
        match if is_searched { seen.dependents(live.namespace()) } else { Some(&none) } {
            Some(dependents) => weigh(step, &live, dependents),
            None => {
                let request = Request::Dependents(live.namespace().to_owned());
                requests.extend((!requests.contains(&request)).then_some(request));
            }
        }
    }
    if requests.is_empty() { Ok(()) } else { Err(requests) }
}

/// Names the PVCs that a StatefulSet's own policy deletes when the step scales it down.
pub(super) fn name_surplus_pvcs(step: &mut Step) {
    let (Some(live), new) = (&step.live, step.outcome.as_ref().unwrap_or(&step.object)) else { return };
    if !new.is("apps", "StatefulSet") || new["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] != "Delete" {
        return;
    }
    let ordinals = |set: &Object| {
        let first = set["spec"]["ordinals"]["start"].as_u64().unwrap_or_default();
        first..first + set["spec"]["replicas"].as_u64().unwrap_or(1)
    };
    let surplus = ordinals(live).take(MOST_REPLICAS).filter(|ordinal| !ordinals(new).contains(ordinal));
    let claims =
        || live.items("/spec/volumeClaimTemplates").iter().filter_map(|claim| claim["metadata"]["name"].as_str());
    let pvcs_of =
        |ordinal| claims().map(move |claim| format!("PersistentVolumeClaim/{claim}-{}-{ordinal}", live.name()));
    let names: Vec<_> = surplus.flat_map(pvcs_of).collect();
    if !names.is_empty() && matches!(step.work, Work::Update | Work::Replace) {
        let names = abridged(names);
        step.warnings.push(format!("Kubernetes deletes {names}, because it is scaled down under whenScaled: Delete"));
    }
}

fn weigh_contents(step: &mut Step, Dependents { found, unlisted }: &Dependents, doomed: &BTreeSet<ObjectId>) {
    step.also_deletes =
        found.iter().map(|one| one.resource.clone()).filter(|one| !doomed.contains(&one.into())).collect();
    step.risk = match (&step.also_deletes[..], &unlisted[..]) {
        ([], []) => None,
        ([], _) => Some(format!(
            "it may hold an object of a kind that the account may not list ({})",
            abridged(unlisted.clone())
        )),
        (lost, _) => Some(format!(
            "Kubernetes would delete {} with it",
            abridged(lost.iter().map(ToString::to_string).collect())
        )),
    };
    step.warnings.extend(step.risk.iter().map(|risk| format!("only an approval deletes it, because {risk}")));
}

fn weigh(step: &mut Step, live: &Object, Dependents { found, unlisted }: &Dependents) {
    // The write releases the PVCs of a StatefulSet before it deletes that.
    let is_released = |one: &Dependent| live.is("apps", "StatefulSet") && one.resource.kind == "PersistentVolumeClaim";
    let doomed = found.iter().filter(|one| one.owners.contains(live.uid()) && !is_released(one));
    step.also_deletes = doomed.map(|one| one.resource.clone()).collect();
    if deletes_its_pvcs(live) {
        step.warnings.push("its PVCs do not go with it, although it has whenDeleted: Delete".to_owned());
    }
    if live.is(GROUP, "Application") && live["spec"]["deletionPolicy"] == "DeleteManagedResources" {
        let count = live["status"]["resources"]["total"].as_i64().unwrap_or_default();
        step.warnings.push(format!("the objects that it manages ({count}) are deleted with it, except protected ones"));
    }
    step.risk = if !step.also_deletes.is_empty() {
        let names = step.also_deletes.iter().map(ToString::to_string).collect();
        Some(format!("Kubernetes would delete {} with it", abridged(names)))
    } else if !is_built_in(live) && !unlisted.is_empty() {
        Some(format!("it may own an object of a kind that the account may not list ({})", unlisted.join(", ")))
    } else {
        let co_owner = previous_deployers(live).next().filter(|_| step.work == Work::Delete);
        co_owner.map(|entry| format!("{} manages it too", manager_of(entry)))
    };
    step.warnings.extend(step.risk.iter().map(|risk| format!("only an approval deletes it, because {risk}")));
}

#[cfg(test)]
mod tests {
    use ksync_api::ResourceRef;
    use serde_json::json;

    use super::*;
    use crate::request::Reply;

    fn risk(api_version: &str, kind: &str, owned: &[&str], unlisted: &[&str]) -> Option<String> {
        let metadata = json!({"name": "db", "namespace": "shop", "uid": "1"});
        let live = Object::new(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
        let (mut seen, mut steps) = (Observations::default(), [Step::for_leftover(live, Some(&[]))]);
        assert_eq!(guard_deletions(&seen, &mut steps), Err(vec![Request::Dependents("shop".to_owned())]));
        let dependent = |kind: &&str| Dependent {
            resource: ResourceRef { kind: (*kind).to_owned(), name: "data".to_owned(), ..ResourceRef::default() },
            owners: ["1".to_owned()].into(),
        };
        let (found, unlisted) =
            (owned.iter().map(dependent).collect(), unlisted.iter().map(|&one| one.into()).collect());
        seen.learn(Reply::Dependents("shop".to_owned(), Dependents { found, unlisted }));
        guard_deletions(&seen, &mut steps).unwrap();
        steps[0].risk.clone()
    }

    #[test]
    fn a_scale_down_names_the_pvcs_that_its_policy_deletes() {
        let warnings = |policy: &str, replicas: u8| {
            let set = |replicas: u8| {
                let (policy, claims) = (json!({"whenScaled": policy}), [json!({"metadata": {"name": "data"}})]);
                let spec = json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy, "volumeClaimTemplates": claims});
                Object::new(
                    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}),
                )
            };
            let mut step = Step { object: set(replicas), live: Some(set(2)), work: Work::Update, ..Step::default() };
            name_surplus_pvcs(&mut step);
            step.warnings.concat()
        };
        assert!(warnings("Delete", 1).starts_with("Kubernetes deletes PersistentVolumeClaim/data-db-1, because"));
        assert_eq!([warnings("Delete", 3), warnings("Retain", 1)], ["", ""]);
    }

    #[test]
    fn a_deletion_is_a_risk_if_it_takes_a_protected_object_along_or_may() {
        assert!(risk("db.example/v1", "Cluster", &["PersistentVolumeClaim"], &[]).unwrap().contains("Claim/data"));
        assert!(risk("apps/v1", "StatefulSet", &["Secret"], &[]).unwrap().contains("Secret/data"));
        assert!(risk("db.example/v1", "Cluster", &[], &["Secret"]).unwrap().contains("may not list (Secret)"));
        assert_eq!(risk("apps/v1", "StatefulSet", &["PersistentVolumeClaim"], &[]), None);
        assert_eq!(risk("apps/v1", "Deployment", &[], &["Secret"]), None);
    }
}
