//! Adds to causes, predictions and rejections where git says so, and what has changed since all was well.

use std::time::Duration;

use ksync_api::{
    Cause, GitOrigin, HealthState, LiveEdit, Phase, Plan, ResourceRef, Revision, SinceHealthy, Time, keys,
};
use ksync_manifest::{Object, ObjectId};
use ksync_plan::{Difference, Step, Work, cut};
use kube::ResourceExt;

use crate::findings::Health;
use crate::health;
use crate::protocol::{Blame, Blamed, Flow, Interrupt, Query, Remark, need, note};
use crate::scene::{Rollout, Rollouts, Scene};
use crate::suspects::Suspects;

const LONGEST_MANAGER: usize = 128;
/// For how long after a rollout a fault in its Pods is attributed to it.
const PROBATION: Duration = Duration::from_secs(600);

/// Objects that are only not ready yet, as in any rollout, are not looked into.
pub(crate) fn add_to_causes(rollouts: &Rollouts<'_>, health: &mut Health) -> Flow<()> {
    let scene = rollouts.scene;
    let has_failed = scene.history.active().is_some_and(|active| active.phase() == Phase::Failed);
    if !health.is_explained && health.state != HealthState::Degraded && !has_failed {
        return Ok(());
    }
    let rejections = health::observe(rollouts)?.rejections;
    let culprits: Vec<_> =
        health.causes.iter().enumerate().map(|(index, cause)| culprit(rollouts, cause, index < rejections)).collect();
    let mut is_innocent = Vec::new();
    for (cause, culprit) in health.causes.iter_mut().zip(&culprits) {
        let suspects = Suspects::of(scene, cause)?;
        cause.since_healthy =
            culprit.map(|revision| since_healthy(scene, revision, &suspects.cause)).transpose()?.flatten();
        let mut has_run = true;
        if let (Some(revision), Some(since), true) = (culprit, &mut cause.since_healthy, suspects.is_crash()) {
            let earlier = since_last_start(scene, revision, since, &suspects)?;
            has_run = earlier.is_none() && is_proven(scene, since, &suspects)?;
            if let Some(earlier) = earlier {
                *since = earlier;
            }
        }
        is_innocent.push(!suspects.point_at_change(cause, has_run));
    }
    let causes = health.causes.clone();
    for ((cause, culprit), is_innocent) in health.causes.iter_mut().zip(&culprits).zip(is_innocent) {
        let Some(revision) = culprit else { continue };
        let Some(Blamed::Causes(blamed)) = answer(scene, revision, |about| matches!(about, Blamed::Causes(_))) else {
            // Those of one Revision are asked together, to share one time limit.
            let together = causes.iter().zip(&culprits).filter(|(_, other)| *other == culprit);
            return Err(ask(scene, revision, Blamed::Causes(together.map(|(cause, _)| cause.clone()).collect())));
        };
        let is_same = |other: &&Cause| Cause { origin: None, ..(*other).clone() } == *cause;
        cause.origin = blamed.iter().find(is_same).and_then(|blamed| blamed.origin.clone());
        if let Some(origin) = cause.origin.as_mut().filter(|_| is_innocent) {
            *origin = GitOrigin { commit: None, subject: String::new(), author: String::new(), ..origin.clone() };
        }
    }
    Ok(())
}

pub(crate) fn add_to_plan(rollout: &Rollout<'_>, plan: Plan) -> Flow<Plan> {
    if plan.predictions.is_empty() && plan.resources.iter().all(|planned| planned.blocked.is_none()) {
        return Ok(plan);
    }
    match answer(rollout.scene, rollout.revision, |about| matches!(about, Blamed::Plan(_))) {
        Some(Blamed::Plan(blamed)) if blamed.digest == plan.digest => Ok(blamed.clone()),
        _ => Err(ask(rollout.scene, rollout.revision, Blamed::Plan(plan))),
    }
}

fn answer<'a>(scene: &Scene<'a>, revision: &Revision, fits: fn(&Blamed) -> bool) -> Option<&'a Blamed> {
    let mut blames = scene.state.answers.live.blames.iter();
    let blame = blames.rfind(|blame| Some(&blame.revision) == revision.metadata.name.as_ref() && fits(&blame.about))?;
    Some(&blame.about)
}

/// Lines are those of the newest commit, for as long as that renders the Revision's state.
fn ask(scene: &Scene<'_>, revision: &Revision, about: Blamed) -> Interrupt {
    let sources =
        scene.source.desired_as(revision).map_or_else(|| revision.spec.sources(), |wanted| wanted.sources.clone());
    let namespace = revision.spec.destination.namespace.clone().unwrap_or_default();
    need(Query::Origins(Box::new(Blame {
        revision: revision.name_any(),
        sources,
        namespace,
        release: revision.spec.release,
        about,
    })))
}

/// A Pod without a probe is Ready before its first crash, so a rollout that breaks it may still end Healthy.
/// To say then that git did not change would mislead, and the Revision before is the one to compare with.
fn since_healthy(scene: &Scene<'_>, revision: &Revision, cause: &Cause) -> Flow<Option<SinceHealthy>> {
    let Some(good) = scene.history.last_good() else { return Ok(None) };
    let recent = since(scene, good, revision, cause)?;
    // Such a Revision was Healthy only because its Pods kept the values of the one before.
    let is_untried = |one: &Revision| {
        one.status
            .iter()
            .flat_map(|status| &status.outdated_config)
            .any(|config| Some(&config.workload) == cause.chain.first() && !config.has_run)
    };
    let is_unexplained = (is_untried(good) || !touches_chain(&recent, cause)) && !is_edited(&recent);
    let Some(mut earlier) = scene.history.good_before(good).filter(|_| is_unexplained && cause.container.is_some())
    else {
        return Ok(Some(recent));
    };
    while let Some(before) = scene.history.good_before(earlier).filter(|_| is_untried(earlier)) {
        earlier = before;
    }
    let on_trial_since = good.status.as_ref().and_then(|status| status.config_tried_at).unwrap_or(healthy_at(good));
    // What was found while the Revision was young stays for as long as the fault does.
    let mut stored = scene.application.status.iter().flat_map(|status| &status.diagnosis);
    let was_found = stored.any(|old| {
        old.chain.first() == cause.chain.first()
            && old.since_healthy.as_ref().is_some_and(|since| since.revision == earlier.name_any())
    });
    if !was_found && !is_untried(good) && scene.state.now.time.since(on_trial_since) > PROBATION {
        return Ok(Some(recent));
    }
    let longer = since(scene, earlier, revision, cause)?;
    Ok(Some(if touches_chain(&longer, cause) { longer } else { recent }))
}

/// A restart only brings out what git has changed.
fn is_edited(since: &SinceHealthy) -> bool {
    since.last_edit.as_ref().is_some_and(|edit| edit.manager != "kubectl-rollout")
}

/// The Revision before `good`, unless a Pod is on record as having started with the configuration of `good`.
fn unproven_before<'a>(scene: &Scene<'a>, good: &Revision) -> Option<&'a Revision> {
    scene.history.good_before(good).filter(|_| good.status.iter().all(|status| status.config_tried_at.is_none()))
}

/// A Pod gets a mounted file anew while it runs, so a Revision that changes only that is Healthy with no start at all.
/// This gives the changes since the Revision that last started the Pods, if their configuration has more than `since`.
fn since_last_start(
    scene: &Scene<'_>,
    revision: &Revision,
    since: &SinceHealthy,
    suspects: &Suspects,
) -> Flow<Option<SinceHealthy>> {
    if !suspects.has_config() || is_edited(since) || suspects.restarts_pods(since) {
        return Ok(None);
    }
    let (mut good, mut found) = (scene.history.named(&since.revision), None);
    while let Some(before) = good.and_then(|good| unproven_before(scene, good))
        && let Some(difference) = difference(scene, before, revision)?
    {
        let longer = difference.for_cause(&suspects.cause, &before.name_any());
        if suspects.restarts_pods(&longer) {
            break;
        }
        let known = found.as_ref().unwrap_or(since);
        if !suspects.config_changes(&longer).eq(suspects.config_changes(known)) {
            found = Some(longer);
        }
        good = Some(before);
    }
    Ok(found)
}

/// False if the Revision that a new template is compared with has changed nothing but what its Pods mount.
fn is_proven(scene: &Scene<'_>, since: &SinceHealthy, suspects: &Suspects) -> Flow<bool> {
    let good = scene.history.named(&since.revision).filter(|_| suspects.has_config() && suspects.restarts_pods(since));
    let Some((good, before)) = good.and_then(|good| Some((good, unproven_before(scene, good)?))) else {
        return Ok(true);
    };
    let changes = difference(scene, before, good)?.map(|difference| difference.for_cause(&suspects.cause, ""));
    Ok(changes
        .is_none_or(|changes| suspects.restarts_pods(&changes) || suspects.config_changes(&changes).next().is_none()))
}

fn since(scene: &Scene<'_>, good: &Revision, revision: &Revision, cause: &Cause) -> Flow<SinceHealthy> {
    let changed = good.spec.desired_state_hash != revision.spec.desired_state_hash;
    let mut since = SinceHealthy { revision: good.name_any(), changed, ..SinceHealthy::default() };
    if changed {
        let Some(difference) = difference(scene, good, revision)? else { return Ok(since) };
        since = difference.for_cause(cause, &since.revision);
    }
    if !touches_chain(&since, cause) {
        since.last_edit = last_edit(scene, &cause.chain, healthy_at(good))?;
    }
    Ok(since)
}

fn difference<'a>(scene: &Scene<'a>, good: &Revision, revision: &Revision) -> Flow<Option<&'a Difference>> {
    let (state, key) = (scene.state, (good.name_any(), revision.name_any()));
    if let Some(known) = state.memory.differences.get(&key) {
        return Ok(known.as_ref());
    }
    let states = scene.source.state_of(state, good)?.ok().zip(scene.source.state_of(state, revision)?.ok());
    let difference = states.map(|(earlier, later)| {
        let mut secrets = state.secrets().clone();
        [earlier, later].iter().for_each(|state| secrets.merge(&state.inputs.secrets));
        [earlier, later].iter().for_each(|state| state.desired.collect_secrets(&mut secrets));
        Difference::between(&earlier.desired, &later.desired, &secrets)
    });
    Err(note(Remark::Difference(key, difference)))
}

fn healthy_at(good: &Revision) -> Time {
    good.status.as_ref().and_then(|status| status.completed_at).unwrap_or_default()
}

fn touches_chain(since: &SinceHealthy, cause: &Cause) -> bool {
    let is_in_chain = |object: &ResourceRef| cause.chain.iter().any(|link| ObjectId::from(link) == object.into());
    since.objects.iter().any(|object| is_in_chain(&object.resource))
}

/// The Revision whose manifest the cause's first object was rejected with, or was last applied from.
fn culprit<'a>(rollouts: &Rollouts<'a>, cause: &Cause, is_about_rejection: bool) -> Option<&'a Revision> {
    let id = ObjectId::from(cause.chain.first()?);
    fn step<'r>(rollout: &'r Rollout<'_>, id: &ObjectId) -> Option<&'r Step> {
        rollout.steps().iter().find(|step| step.stage.is_some() && step.object.id() == *id)
    }
    let is_rejected =
        |rollout: &Rollout<'_>| is_about_rejection && step(rollout, &id).is_some_and(|step| step.blocked.is_some());
    if let Some(pending) = rollouts.pending.as_ref().filter(|pending| is_rejected(pending)) {
        return Some(pending.revision);
    }
    let active = rollouts.active.as_ref()?;
    let step = step(active, &id)?;
    if active.planned.is_applied(step) || step.work == Work::Nothing || is_rejected(active) {
        Some(active.revision)
    } else {
        rollouts.scene.history.deployed()
    }
}

/// Goes up from the root, past what controllers make, to the first object that someone has edited since `healthy_at`.
fn last_edit(scene: &Scene<'_>, chain: &[ResourceRef], healthy_at: Time) -> Flow<Option<LiveEdit>> {
    let is_made = |link: &ResourceRef| matches!(&*link.kind, "Pod" | "ReplicaSet") && Some(link) != chain.first();
    for id in chain.iter().rev().filter(|link| !is_made(link)).map(ObjectId::from) {
        let inventory = scene.inventory()?;
        let read = scene.state.answers.live.objects.get(&id).map(Option::as_ref);
        let Some(live) = inventory.get(&id).map(Some).or(read) else { return Err(need(Query::Object(id))) };
        if let Some(edit) = live.and_then(newest_edit).filter(|edit| edit.time >= healthy_at) {
            return Ok(Some(edit));
        }
    }
    Ok(None)
}

/// A status is written all the time, and is no edit.
fn newest_edit(live: &Object) -> Option<LiveEdit> {
    let entries = live.items("/metadata/managedFields").iter().filter(|entry| entry["subresource"] != "status");
    let edits =
        entries.filter_map(|entry| Some((Time(entry["time"].as_str()?.parse().ok()?), entry["manager"].as_str()?)));
    let (time, manager) = edits.filter(|(_, manager)| *manager != keys::FIELD_MANAGER).max()?;
    Some(LiveEdit { resource: live.reference(), manager: cut(manager, LONGEST_MANAGER), time })
}
