//! Restarts the Pods whose configuration has changed, or keeps count of them.

use std::time::Duration;

use ksync_api::{Phase, RevisionStatus, Time, keys, reason};
use ksync_diagnosis::{served_old_copy, started_by};
use ksync_manifest::Object;
use ksync_plan::{Step, Work, abridged};

use crate::gate::{self, Intent, Proposal};
use crate::history;
use crate::protocol::{Event, Flow, Purpose, Query, need};
use crate::scene::Rollout;

const RETRY: Duration = Duration::from_secs(15);

/// Such a restart changes nothing that git has set, so it needs neither self-heal nor an approval. Says when to try again.
pub(crate) fn restart(rollout: &Rollout<'_>) -> Flow<Option<Duration>> {
    let (state, application) = (rollout.scene.state, rollout.scene.application);
    let is_unapplied_config = |step: &Step| {
        ["ConfigMap", "Secret"].contains(&step.object.kind())
            && step.stage.is_some()
            && step.work != Work::Nothing
            && !rollout.planned.is_applied(step)
    };
    // A failed rollout no longer comes to its later steps. Their Pods must not restart for values that it has not applied.
    let is_over = rollout.revision.phase() == Phase::Failed && !rollout.steps().iter().any(is_unapplied_config);
    let is_due =
        |step: &&Step| step.only_restamps && (is_over || rollout.planned.is_applied(step)) && step.blocked.is_none();
    let steps: Vec<_> = rollout.steps().iter().filter(is_due).collect();
    if !steps.is_empty() && state.tried(|purpose| *purpose == Purpose::Restart).is_none() {
        let names: Vec<_> =
            steps.iter().filter(|step| step.work == Work::Update).map(|step| step.object.to_string()).collect();
        let events = (!names.is_empty()).then(|| {
            let why = "a ConfigMap or Secret has changed that its Pods read at start";
            Event::normal(reason::RESTARTED, format!("restarted {}, because {why}", abridged(names)))
        });
        let writes = steps.iter().map(|step| step.write(&application.spec.sync, "")).collect();
        gate::execute(&Proposal::new(state, application, Intent::Restart, &steps), writes, Vec::from_iter(events))?;
    }
    Ok((!steps.is_empty()).then(|| state.poll_interval(RETRY)))
}

/// Keeps `outdatedConfig` of the Revision up to date. A Pod that restarts changes its workload's status, which is watched.
pub(crate) fn count_pods(rollout: &Rollout<'_>) -> Flow<()> {
    let stored = rollout.revision.status.as_ref().filter(|status| !status.outdated_config.is_empty());
    let Some(stored) = stored.filter(|_| rollout.revision.is_synced()) else { return Ok(()) };
    let (state, inventory, mut outdated_config) = (rollout.scene.state, rollout.scene.inventory()?, Vec::new());
    let mut config_tried_at = stored.config_tried_at;
    for mut one in stored.outdated_config.iter().cloned() {
        let Some(workload) = inventory.get(&(&one.workload).into()) else { continue };
        let applied_at = || inventory.get(&(&one.config).into()).and_then(last_applied).unwrap_or(state.now.time);
        let (changed_at, is_first_look) = (one.changed_at.unwrap_or_else(applied_at), one.changed_at.is_none());
        one.changed_at = Some(changed_at);
        let pods = state.answers.live.pods.get(&workload.id()).ok_or_else(|| need(Query::Pods(workload.clone())))?;
        if let Some(pods) = pods {
            let (old, has_run) = match &mut one.cached_on {
                Some(nodes) => served_old_copy(pods, changed_at.0, nodes, is_first_look),
                None => started_by(pods, changed_at.0),
            };
            if has_run && !one.has_run {
                config_tried_at = Some(state.now.time);
            }
            (one.pods, one.has_run) = (old.try_into().unwrap_or(i32::MAX), one.has_run || has_run);
        }
        outdated_config.extend((one.pods > 0 || !one.has_run).then_some(one));
    }
    history::save(
        state,
        rollout.revision,
        RevisionStatus { outdated_config, config_tried_at, ..stored.clone() },
        Vec::new(),
    )
}

fn last_applied(live: &Object) -> Option<Time> {
    let ours = live.items("/metadata/managedFields").iter().find(|entry| entry["manager"] == keys::FIELD_MANAGER)?;
    ours["time"].as_str()?.parse().ok().map(Time)
}
