//! A Revision compared with the cluster.

use std::sync::{Arc, OnceLock};

use ksync_api::{Operation, OutdatedConfig, Plan};
use ksync_plan::{Changeset, DesiredState, Step};

pub(crate) struct Planned {
    pub(crate) state: DesiredState,
    pub(crate) changeset: Arc<Changeset>,
    pub(crate) operation: Operation,
    /// The number of stages that are applied already.
    pub(crate) applied: usize,
    /// The stored form of the whole changeset, once that was needed.
    pub(crate) plan: OnceLock<Plan>,
    /// Until the rollout begins: the configuration that running Pods will not have after it.
    pub(crate) outdated_config: Vec<OutdatedConfig>,
    /// Whether it acts on annotations that nobody has approved yet.
    pub(crate) uses_new_annotations: bool,
    /// Whether its deletions are unchecked. That spares a rollout which waits for health the same lists at each look.
    pub(crate) defers_guards: bool,
    /// Whether a request with force has lifted its conflicts, and is yet to be put on record.
    pub(crate) is_forced: bool,
    /// The warning about the objects that stay in another cluster.
    pub(crate) left_behind: Option<String>,
    /// The other Applications whose claims have shaped it.
    pub(crate) siblings: Vec<ksync_plan::Owner>,
}

impl Planned {
    pub(crate) fn is_applied(&self, step: &Step) -> bool {
        step.stage.is_some_and(|stage| stage < self.applied)
    }
}
