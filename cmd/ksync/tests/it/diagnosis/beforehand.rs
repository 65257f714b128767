//! What a scenario's plan says before anything of it is applied.

use std::collections::BTreeMap;

use ksync_api::{Cause, ConflictPolicy};
use ksync_desired::scopes;
use ksync_manifest::{Manifest, Object, Origin, Redactor, read_documents};
use ksync_plan::{Changeset, Desired, Observations, Owner, Planner, Target};
use ksync_sync::{Forecast, PodTrials, predict, with_answers};

use super::scenario::Scenario;
use super::stage::{Stage, until};
use crate::support::*;

fn role(object: &Object) -> Option<&str> {
    object.annotation("scenario/role")
}

/// The documents that exist before the plan, and the rest.
pub(super) fn split(scenario: &Scenario) -> Result<(Vec<Object>, Vec<Object>), String> {
    let documents = read_documents(&scenario.name, scenario.text.as_bytes()).map_err(|error| error.to_string())?;
    let all: Vec<Object> = documents.into_iter().map(|document| Object::new(document.value)).collect();
    let (mut present, mut rest) = (Vec::new(), Vec::new());
    for (index, object) in all.iter().enumerate() {
        let is_replaced = all[index + 1..].iter().any(|later| later.id() == object.id());
        let is_given = matches!(role(object), Some("unmanaged" | "deleted"));
        let is_present = is_replaced || is_given && !object.value().to_string().contains("$UID");
        if is_present { &mut present } else { &mut rest }.push(object.clone());
    }
    Ok((present, rest))
}

pub(super) fn check(stage: &Stage<'_>, scenario: &Scenario, namespace: &str, rest: &[Object]) -> Result<(), String> {
    let label = scenario.headers("beforehand").next().ok_or("it does not say whether it is decidable beforehand")?;
    let planned: Vec<&Object> = rest.iter().filter(|object| role(object) != Some("unmanaged")).collect();
    // The server's caches of policies and limits trail the objects.
    until("the plan says what the scenario expects", || {
        let (changeset, forecast) = stage.runtime.block_on(plan(stage.client, namespace, &planned));
        let (predictions, blocker) = (&forecast.predictions[..], changeset.blocker());
        let seen = format!("{:#}, {:?}, {blocker:?}", json!(predictions), forecast.warnings);
        let warning = label.strip_prefix("warned with ");
        let is_warned = warning.is_some_and(|text| forecast.warnings.iter().any(|(_, own)| own.contains(text)));
        let field = label.strip_prefix("predicted at ").filter(|_| !scenario.is_repaired);
        let is_met = match field {
            Some(field) => {
                matches!(predictions, [only] if only.field == field && is_its_fault(scenario, &planned, only))
            }
            None if label == "refused" && !scenario.is_repaired => blocker.is_some(),
            None if !predictions.is_empty() => return Err(format!("a false prediction: {seen}")),
            None if scenario.is_repaired && (is_warned || blocker.is_some()) => {
                return Err(format!("a false alarm: {seen}"));
            }
            None => scenario.is_repaired || is_warned || label.starts_with("no, "),
        };
        Ok(if is_met { Ok(()) } else { Err(seen) })
    })
}

fn is_its_fault(scenario: &Scenario, planned: &[&Object], prediction: &Cause) -> bool {
    // There is no Pod yet, so its template stands in for it.
    let is_a_pods = scenario.headers("expect").any(|line| line.contains(" Pod/"));
    (scenario.has_root_of(prediction) || is_a_pods && prediction.reason == scenario.reason())
        && planned.iter().any(|object| object.to_string() == prediction.chain[0].to_string())
        && !prediction.hint.is_empty()
}

async fn plan(cluster: &ksync_cluster::Cluster, namespace: &str, objects: &[&Object]) -> (Changeset, Forecast) {
    let manifest = |object: &&Object| {
        let mut object = (*object).clone();
        object.remove(&["status"]);
        Manifest { object, origin: Origin::default() }
    };
    let manifests: Vec<Manifest> = objects.iter().map(manifest).collect();
    let (owner, scopes) = (
        Owner::new(namespace, "scenario"),
        scopes(cluster, manifests.iter().map(|one| one.object.group_kind()).collect()).await.unwrap(),
    );
    let target = Target::new(&owner, namespace, &scopes);
    let desired =
        Desired::prepare(&manifests, (&BTreeMap::new(), &BTreeMap::new()), &BTreeMap::new(), &target).unwrap();
    let plan =
        |seen: &Observations| Planner { policy: ConflictPolicy::Adopt, ..Planner::new(seen, &desired) }.changeset();
    let changeset = with_answers(cluster, &mut Observations::new(owner.clone()), plan).await.unwrap();
    let forecast = predict(cluster, &changeset, &PodTrials::default(), &Redactor::default()).await.unwrap();
    (changeset, forecast)
}
