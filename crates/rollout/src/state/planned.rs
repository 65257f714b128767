//! A Revision compared with the cluster.

use std::sync::{Arc, OnceLock};

use ksync_api::{Operation, Plan};
use ksync_plan::{Changeset, DesiredState, Step};

pub(crate) struct Planned {
    pub(crate) state: DesiredState,
    pub(crate) changeset: Arc<Changeset>,
    pub(crate) operation: Operation,
    /// The number of stages that are applied already.
    pub(crate) applied: usize,
    /// The stored form of the whole changeset, once that was needed.
    pub(crate) plan: OnceLock<Plan>,
    /// The other Applications whose claims have shaped it.
    pub(crate) siblings: Vec<ksync_plan::Owner>,
}

impl Planned {
    pub(crate) fn is_applied(&self, step: &Step) -> bool {
        step.stage.is_some_and(|stage| stage < self.applied)
    }
}
