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
        step.warnings.push("its PVCs are kept, although its retention policy is to delete them".to_owned());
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
    fn a_deletion_is_a_risk_if_it_takes_a_protected_object_along_or_may() {
        assert!(risk("db.example/v1", "Cluster", &["PersistentVolumeClaim"], &[]).unwrap().contains("Claim/data"));
        assert!(risk("apps/v1", "StatefulSet", &["Secret"], &[]).unwrap().contains("Secret/data"));
        assert!(risk("db.example/v1", "Cluster", &[], &["Secret"]).unwrap().contains("may not list (Secret)"));
        assert_eq!(risk("apps/v1", "StatefulSet", &["PersistentVolumeClaim"], &[]), None);
        assert_eq!(risk("apps/v1", "Deployment", &[], &["Secret"]), None);
    }
}
