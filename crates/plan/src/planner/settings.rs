//! Everything that decides a plan.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ksync_api::{ConflictPolicy, Operation, ProtectedKind};
use ksync_manifest::ObjectId;

use super::namespace::NewNamespace;
use crate::desired::Desired;
use crate::ignore::Ignore;
use crate::inventory::Inventory;
use crate::marks::Owner;
use crate::observations::Observations;
use crate::restarts::ConfigStamp;

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub seen: &'a Observations,
    pub desired: &'a Desired,
    /// What was last applied in whole, if that is known and is another Revision's.
    pub deployed: Option<&'a Desired>,
    /// What was last Healthy. Its Jobs have succeeded.
    pub last_good: Option<&'a Desired>,
    pub inventory: &'a Inventory,
    pub policy: ConflictPolicy,
    pub ignore: &'a Ignore,
    /// `None` if nothing is pruned. Otherwise, the protected kinds that are pruned too.
    pub prune: Option<&'a [ProtectedKind]>,
    /// Whether to leave open what the deletions would take along, because none is due yet.
    pub defers_guards: bool,
    pub create_namespace: Option<NewNamespace<'a>>,
    /// By workload, under `restartOnConfigChange`.
    pub config_stamps: &'a BTreeMap<ObjectId, ConfigStamp>,
    /// The service account that applies the plan.
    pub account: Option<&'a Owner>,
    /// The Revision's name.
    pub revision: &'a str,
    pub operation: Operation,
    /// Whether the Application stands for a resource of another tool, which may have deployed the objects.
    pub takes_over: bool,
    /// The number of stages that are applied already. What differs in those is drift, and blocks nothing.
    pub applied: usize,
}

impl<'a> Planner<'a> {
    /// For a first install with the default settings, which has no objects to prune.
    pub fn new(seen: &'a Observations, desired: &'a Desired) -> Self {
        static NOTHING: LazyLock<(Inventory, Ignore, BTreeMap<ObjectId, ConfigStamp>)> =
            LazyLock::new(Default::default);
        let (inventory, ignore, config_stamps) = &*NOTHING;
        Self {
            seen,
            desired,
            deployed: None,
            last_good: None,
            inventory,
            policy: ConflictPolicy::default(),
            ignore,
            prune: None,
            defers_guards: false,
            create_namespace: None,
            config_stamps,
            account: None,
            revision: "",
            operation: Operation::Install,
            takes_over: false,
            applied: 0,
        }
    }
}
