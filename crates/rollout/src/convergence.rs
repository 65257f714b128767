//! The proof that an Application is converged. It is stored, so that a restart need not read or dry-run its objects.

use std::collections::BTreeMap;

use ksync_api::{Convergence, HealthState, KindDigests, Revision, keys};
use ksync_diagnosis::{Subject, can_be_unhealthy};
use ksync_manifest::{GroupKind, Object};
use ksync_plan::{DesiredState, Inventory, Owner, Places, Request, hand_edits, owned_part, why_not_deleted};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::findings::{Findings, Position};
use crate::protocol::{Flow, Interrupt, Query, Remark, need, note};
use crate::scene::{Rollout, Scene, listings, stored_kinds};

const DIGEST_LENGTH: usize = 16;

/// The stored findings, if the proof shows that nothing has changed. It reads only the kinds with other versions.
pub(crate) fn confirm(scene: &Scene<'_>) -> Flow<Option<Findings>> {
    let (state, seen) = (scene.state, &scene.state.memory.objects);
    let newest = scene.history.newest().filter(|newest| !newest.annotations().contains_key(keys::PRUNE_REQUESTED_AT));
    let newest = newest.filter(|_| !state.memory.has_compared && seen.trusts_watches());
    let Some((newest, proof)) = newest.and_then(|newest| Some((newest, stored_for(scene, newest)?))) else {
        return Ok(None);
    };
    let places = Places::of(stored_kinds(scene.application));
    listings(state, &places)?;
    let changed = places.only(|kind| {
        let versions = seen.versions(kind).map(|versions| digest(scene, &json!(versions)));
        versions.is_none() || digests_of(proof, kind).is_none_or(|stored| stored.versions != versions)
    });
    // A Service or an Ingress is judged together with the workloads behind it.
    let kinds = changed.kinds();
    let is_judged_alone = |kind: &GroupKind| ["apps", "autoscaling"].contains(&&*kind.group);
    let needs_workloads = kinds.iter().any(|kind| can_be_unhealthy(kind) && !is_judged_alone(kind));
    let changed = places.only(|kind| kinds.contains(kind) || (needs_workloads && can_be_unhealthy(kind)));
    let Ok(DesiredState { ids: wanted, .. }) = scene.source.state_of(state, newest)? else { return Ok(None) };
    let inventory = seen.inventory(&changed, wanted)?;
    if !inventory.gaps().is_empty() || !changed.kinds().into_iter().all(|kind| holds(scene, proof, &inventory, kind)) {
        return Ok(None);
    }
    let objects: Vec<_> = inventory.objects().filter(|live| wanted.contains(&live.id()) && !is_hook(live)).collect();
    if !objects.is_empty() {
        let subject = || Subject { objects: objects.into_iter().cloned().collect(), ..Subject::default() };
        let observation = state.answers.partial_health.as_ref().ok_or_else(|| need(Query::PartialHealth(subject())))?;
        let is_fine = |state| matches!(state, HealthState::Healthy | HealthState::Suspended);
        let has_doubts = !observation.causes.is_empty() || observation.recheck_after.is_some();
        if has_doubts || !observation.health.values().all(|verdict| is_fine(verdict.state)) {
            return Ok(None);
        }
    }
    Ok(Some(Findings { convergence: Some(proof.clone()), ..Findings::at(Position::Ended) }))
}

/// Has the dry runs that the proof answers noted as converged, or else all of `requests` made.
pub(crate) fn answer(
    scene: &Scene<'_>,
    revision: &Revision,
    inventory: &Inventory,
    requests: Vec<Request>,
) -> Interrupt {
    let Some(proof) = stored_for(scene, revision) else { return requests.into() };
    let mut verdicts = BTreeMap::new();
    let proven = requests.iter().filter_map(|request| {
        let Request::DryRun(intent) = request else { return None };
        let live = inventory.get(&intent.id()).filter(|live| live.api_version() == intent.api_version())?;
        let kind = intent.group_kind();
        let is_proven = *verdicts.entry(kind.clone()).or_insert_with(|| holds(scene, proof, inventory, &kind));
        (is_proven && !is_hook(live)).then(|| (intent.clone(), live.clone()))
    });
    let proven: Vec<_> = proven.collect();
    if proven.is_empty() { requests.into() } else { note(Remark::Converged(proven)) }
}

/// The proof for these findings. It is stored only if the Application is Ready.
pub(crate) fn prove(active: &Rollout<'_>, findings: &Findings) -> Flow<Option<Convergence>> {
    let (scene, inventory) = (active.scene, active.scene.inventory()?);
    let is_at_rest = matches!(findings.position, Position::Ended)
        && active.planned.siblings.is_empty()
        && findings.recheck.is_none()
        && !active.has_work()
        && !scene.state.answers.tried.iter().any(|tried| tried.rejection.is_some() || tried.waiting_for.is_some())
        && !scene.state.memory.objects.has_listed_autoscalers()
        && inventory.gaps().is_empty()
        && !depends_on_more(active);
    let Some(observation) = scene.state.answers.live.health.as_ref().filter(|_| is_at_rest) else { return Ok(None) };
    let places = Places::of(findings.managed_kinds.as_deref().unwrap_or_default());
    let digests = |kind: &GroupKind| {
        let labelled = scene.state.memory.objects.labelled().filter(|live| live.group_kind() == *kind);
        let versions: Vec<_> = labelled.map(Object::resource_version).collect();
        // Health that depends on other objects, or on the time, must be judged again.
        let is_judged_again = observation.depends_on_more && can_be_unhealthy(kind);
        KindDigests {
            kind: name_of(kind),
            content: content(scene, &inventory, kind),
            versions: (!is_judged_again).then(|| digest(scene, &json!(versions))),
        }
    };
    Ok(Some(Convergence {
        basis: basis(scene, active.revision),
        kinds: places.kinds().into_iter().map(digests).collect(),
    }))
}

/// Whether the comparison depends on objects that the proof does not cover.
fn depends_on_more(active: &Rollout<'_>) -> bool {
    let sync = &active.scene.application.spec.sync;
    sync.restart_on_config_change
        || sync.namespace_metadata != Default::default()
        || active
            .steps()
            .iter()
            .any(|step| step.shares_name || (step.live.is_some() && step.live.as_ref().and_then(Owner::of).is_none()))
        || active.revision.failed_after_rollout().is_some()
        || active.revision.status.iter().any(|status| !status.outdated_config.is_empty())
}

/// Whether the two differ in no more than the versions of objects, which is not worth a write.
pub(crate) fn is_equivalent(one: &Convergence, other: &Convergence) -> bool {
    let contents = |proof: &Convergence| proof.kinds.iter().map(|kind| kind.content.clone()).collect::<Vec<_>>();
    one.basis == other.basis && contents(one) == contents(other)
}

fn stored_for<'a>(scene: &Scene<'a>, revision: &Revision) -> Option<&'a Convergence> {
    let status = scene.application.status.as_ref()?;
    let is_deployed = revision.is_good() && status.latest_revision_name == revision.metadata.name;
    status.convergence.as_ref().filter(|proof| is_deployed && proof.basis == basis(scene, revision))
}

/// All that the comparison depends on, apart from the live objects. It holds no UID, and so survives a restore.
fn basis(scene: &Scene<'_>, revision: &Revision) -> String {
    let (application, settings) = (scene.application, &scene.state.settings);
    let (refresh, state) = (application.annotations().get(keys::REQUESTED_AT), &revision.spec.desired_state_hash);
    let rules = (env!("CARGO_PKG_VERSION"), &settings.health_checks);
    digest(scene, &json!([rules, application.spec, scene.account, refresh, state]))
}

fn holds(scene: &Scene<'_>, proof: &Convergence, inventory: &Inventory, kind: &GroupKind) -> bool {
    digests_of(proof, kind).is_some_and(|stored| stored.content == content(scene, inventory, kind))
}

fn digests_of<'a>(proof: &'a Convergence, kind: &GroupKind) -> Option<&'a KindDigests> {
    proof.kinds.iter().find(|digests| digests.kind == name_of(kind))
}

fn name_of(kind: &GroupKind) -> String {
    if kind.group.is_empty() { kind.kind.clone() } else { format!("{}.{}", kind.kind, kind.group) }
}

fn content(scene: &Scene<'_>, inventory: &Inventory, kind: &GroupKind) -> String {
    let objects = inventory.objects().filter(|live| live.group_kind() == *kind && !is_hook(live));
    let each = |live: &Object| {
        let identity = (live.api_version(), live.namespace(), live.name());
        let edits: Vec<_> = hand_edits(live).map(|entry| &entry["fieldsV1"]).collect();
        digest(scene, &json!([identity, live.is_being_deleted(), why_not_deleted(live, &[]), owned_part(live), edits]))
    };
    digest(scene, &objects.map(each).collect())
}

fn is_hook(live: &Object) -> bool {
    live.annotation(keys::ROLLOUT).is_some()
}

/// It is keyed, because it covers secret values.
fn digest(scene: &Scene<'_>, value: &Value) -> String {
    scene.state.settings.key.hash(value)[..DIGEST_LENGTH].to_owned()
}
