//! The annotations by which `restartOnConfigChange` restarts a workload's Pods.

use ksync_api::keys::{CONFIG_HASH, RESTARTED_FOR};
use ksync_manifest::Object;

use crate::step::{Step, Work};

const ON_WORKLOAD: [&str; 3] = ["metadata", "annotations", CONFIG_HASH];
const ON_PODS: [&str; 5] = ["spec", "template", "metadata", "annotations", RESTARTED_FOR];

/// What a workload's Pods read at start.
#[derive(Clone, Debug)]
pub struct ConfigStamp {
    pub hash: String,
    /// Whether they were started with something else.
    pub has_changed: bool,
}

/// Without a stamp, the annotations stay as they are, so that switching the setting off restarts nothing.
pub(crate) fn stamp(intent: &mut Object, live: Option<&Object>, stamp: Option<&ConfigStamp>) {
    let present = |path: &[&str]| path.iter().try_fold(live?.value(), |place, key| place.get(key))?.as_str();
    if let Some(hash) = stamp.map(|stamp| &*stamp.hash).or_else(|| present(&ON_WORKLOAD)) {
        intent.set(&ON_WORKLOAD, hash);
    }
    if let Some(hash) = stamp.filter(|stamp| stamp.has_changed).map(|stamp| &*stamp.hash).or_else(|| present(&ON_PODS))
    {
        intent.set(&ON_PODS, hash);
    }
}

/// Takes the record of the hash out of what the plan shows, and notes a restart.
pub(crate) fn explain(step: &mut Step) {
    let changes = &mut step.comparison.changes;
    let is_recorded = changes.extract_if(.., |change| change.path.ends_with_field(CONFIG_HASH)).count() > 0;
    let restarts = changes.iter().any(|change| change.path.ends_with_field(RESTARTED_FOR));
    step.only_restamps = is_recorded && changes.len() == usize::from(restarts);
    if restarts {
        step.notes.push("its Pods restart, because a ConfigMap or Secret changes that they read at start".to_owned());
    } else if step.only_restamps {
        step.work = Work::Claim;
    }
}
