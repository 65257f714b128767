//! The values that Pods read only at start, before and after a plan.

use std::collections::BTreeMap;

use ksync_api::{OutdatedConfig, ResourceRef, Revision, keys};
use ksync_diagnosis::{ReadAtStart, config_of, pod_selector, read_at_start};
use ksync_manifest::{Object, ObjectId};
use ksync_plan::{Changeset, ConfigStamp, Desired, DesiredObject, Inventory, Step, Work};
use serde_json::{Map, Value, json};

use crate::protocol::{Flow, Interrupt, Query};
use crate::scene::Scene;

/// What a container gets from the ConfigMap or Secret.
fn values(config: &Object, read: &ReadAtStart) -> Map<String, Value> {
    let entries = ["data", "binaryData"].into_iter().filter_map(|field| config[field].as_object()).flatten();
    let entries = entries.filter(|(key, value)| !value.is_null() && read.key.as_ref().is_none_or(|own| own == *key));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn is_restarted_by_changes(workload: &Object) -> bool {
    workload["spec"]["updateStrategy"]["type"] != "OnDelete"
}

/// Under `restartOnConfigChange`, for each workload whose configuration is all there.
pub(crate) fn stamps(
    scene: &Scene<'_>,
    desired: &Desired,
    inventory: &Inventory,
) -> Flow<BTreeMap<ObjectId, ConfigStamp>> {
    let (state, mut stamps) = (scene.state, BTreeMap::new());
    if !scene.application.spec.sync.restart_on_config_change {
        return Ok(stamps);
    }
    let restarts = |one: &&DesiredObject| one.hook.is_none() && is_restarted_by_changes(&one.object);
    let workloads = desired.objects.iter().filter(restarts).map(|one| (one, read_at_start(&one.object)));
    let workloads: Vec<_> = workloads.filter(|(_, reads)| !reads.is_empty()).collect();
    let live =
        |id: &ObjectId| inventory.get(id).map(Some).or_else(|| state.answers.live.objects.get(id).map(Option::as_ref));
    let mut unread: Vec<_> = workloads.iter().flat_map(|(_, reads)| reads).map(|read| &read.config).collect();
    unread.retain(|id| live(id).is_none());
    unread.sort();
    unread.dedup();
    if !unread.is_empty() {
        return Err(Interrupt::Need(unread.into_iter().cloned().map(Query::Object).collect()));
    }
    for (DesiredObject { object: workload, wave, .. }, reads) in workloads {
        let now = |read: &ReadAtStart| live(&read.config).flatten();
        // To restart Pods that cannot start again would cause an outage.
        if reads.iter().any(|read| !read.is_optional && now(read).is_none() && desired.get(&read.config).is_none()) {
            continue;
        }
        let hash = |config: &dyn Fn(&ReadAtStart) -> Option<Object>| {
            state
                .settings
                .key
                .hash(&reads.iter().map(|read| json!(values(&config(read).unwrap_or_default(), read))).collect())
        };
        // Pods that restart before a later wave has been applied would read the old values again.
        let comes_later = |id: &ObjectId| {
            desired.objects.iter().any(|one| one.wave > *wave && one.hook.is_none() && one.object.id() == *id)
        };
        let next = hash(&|read| match desired.get(&read.config).filter(|_| !comes_later(&read.config)) {
            Some(wanted) => Some(scene.ignore.data_after(wanted, now(read))),
            None => now(read).cloned(),
        });
        let has_changed = inventory.get(&workload.id()).is_some_and(|running| {
            match running.annotation(keys::CONFIG_HASH).filter(|recorded| state.settings.key.has_made(recorded)) {
                Some(recorded) => recorded != next,
                None => hash(&|read| now(read).cloned()) != next,
            }
        });
        stamps.insert(workload.id(), ConfigStamp { hash: next, has_changed });
    }
    Ok(stamps)
}

/// The configuration that running Pods will not have after the changeset. `active` is the Revision that it follows.
pub(crate) fn outdated(scene: &Scene<'_>, changeset: &Changeset, active: Option<&Revision>) -> Vec<OutdatedConfig> {
    let earlier = active.and_then(|active| active.status.as_ref()).map_or(&[][..], |status| &status.outdated_config);
    let is_config = |step: &&Step| ["ConfigMap", "Secret"].contains(&step.object.kind());
    let is_written = |step: &&Step| !matches!(step.work, Work::Nothing | Work::Claim);
    let changed = changeset.steps.iter().filter(is_config).filter(is_written);
    let changed: BTreeMap<_, _> = changed.map(|step| (step.object.id(), step)).collect();
    if changed.is_empty() && earlier.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (step, live) in changeset.steps.iter().filter_map(|step| Some((step, step.live.as_ref()?))) {
        let pods = ["replicas", "currentNumberScheduled"].iter().find_map(|field| live["status"][field].as_i64());
        let (Some(pods @ 1..), true) = (pods, step.stage.is_some() && step.work != Work::Delete) else { continue };
        let (workload, reads, restarts) = (live.reference(), read_at_start(live), step.restarts_pods());
        let (named, pods) = (config_of(live), pods.try_into().unwrap_or(i32::MAX));
        let keeps = |config: &ResourceRef| named.contains(config) && config_of(&step.object).contains(config);
        // A restart does not get rid of a node's copy of an immutable object.
        let lasts = |old: &&OutdatedConfig| if old.cached_on.is_some() { keeps(&old.config) } else { !restarts };
        let own = earlier.iter().filter(|old| old.workload == workload && old.pods > 0);
        let mut own: Vec<_> = own.filter(lasts).cloned().collect();
        for (id, config) in &changed {
            let was_immutable = config.live.as_ref().is_some_and(|live| live["immutable"] == true);
            if was_immutable && config.work == Work::Replace && keeps(&config.object.reference()) {
                let (config, workload, cached_on) = (config.object.reference(), workload.clone(), Some(Vec::new()));
                own.retain(|old| old.config != config);
                own.push(OutdatedConfig { config, workload, pods, cached_on, ..OutdatedConfig::default() });
                continue;
            }
            // No Pod runs without an object that it requires, and no prune takes one away.
            let is_deleted = config.work == Work::Delete;
            let may_be_absent = config.live.is_none() || is_deleted;
            let kept: Vec<_> =
                reads.iter().filter(|read| read.config == *id && (read.is_optional || !may_be_absent)).collect();
            if kept.is_empty() || restarts {
                continue;
            }
            let hash = |config: &Object| {
                scene.state.settings.key.hash(&kept.iter().map(|read| json!(values(config, read))).collect())
            };
            let none = &Object::default();
            let before = hash(config.live.as_ref().unwrap_or(none));
            let after = hash(if is_deleted { none } else { config.outcome.as_ref().unwrap_or(&config.object) });
            let restarts_afterwards = scene.application.spec.sync.restart_on_config_change
                && (config.stage > step.stage || config.hook.is_some() || is_deleted)
                && is_restarted_by_changes(live);
            if before == after || restarts_afterwards {
                continue;
            }
            let old = own.extract_if(.., |old| *id == (&old.config).into()).next().filter(|old| !old.has_run);
            let old_hash = old.map_or(before, |old| old.old_hash);
            if old_hash != after {
                let (config, workload) = (config.object.reference(), workload.clone());
                let pod_selector = (!is_restarted_by_changes(live)).then(|| pod_selector(live));
                own.push(OutdatedConfig {
                    config,
                    workload,
                    pods,
                    old_hash,
                    pod_selector,
                    ..OutdatedConfig::default()
                });
            }
        }
        found.extend(own);
    }
    found.truncate(MOST_OUTDATED);
    found
}

const MOST_OUTDATED: usize = 100;

/// Says in the plan which Pods its changes will not reach.
pub(crate) fn warn(changeset: &mut Changeset, outdated: &[OutdatedConfig]) {
    for one in outdated.iter().filter(|one| one.changed_at.is_none() && one.cached_on.is_none()) {
        if let Some(step) = changeset.steps.iter_mut().find(|step| step.object.reference() == one.config) {
            let otherwise = if one.pod_selector.is_none() { ", or set spec.sync.restartOnConfigChange" } else { "" };
            step.warnings.push(format!(
                "{} will keep the old values, which are read only at start. Run `{}` afterwards{otherwise}",
                one.describe_pods(),
                one.restart_command()
            ));
        }
    }
}
