//! Health and root causes from a snapshot of objects.
//!
//! [`diagnose`] does no I/O. It says which reads it lacked in [`Report::wanted`]; the caller adds their answers to the
//! [`Snapshot`] and asks again until none is left. So a rule reads what it needs, and a healthy object costs nothing.

mod addresses;
mod case;
mod causes;
mod dump;
mod edges;
mod fault;
mod graph;
mod health;
mod hidden;
mod impact;
mod json;
mod labels;
mod logs;
mod network;
mod prediction;
mod proposal;
mod quantity;
pub mod reason;
mod rules;
mod script;
mod snapshot;
mod usage;
mod warning;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ksync_api::{Cause, Failure, HealthCheck};
use ksync_manifest::{Object, ObjectId};

pub use dump::Dump;
pub use edges::is_custom_group;
pub use graph::{Graph, Node, NodeState, Relation, graph};
pub use health::{
    Verdict, {has_failed_for_good, is_awaited},
};
pub use hidden::HiddenRead;
pub use impact::{Affected, Effect, Impact, impact};
pub use labels::Labels;
pub use proposal::Proposal;
pub use rules::can_be_unhealthy;
pub use rules::scheduling::lacks_a_node_of_its_own;
pub use snapshot::{Answer, Filter, Query, Snapshot};
pub use usage::{
    ReadAtStart, Usage, config_of, ended_since, pod_selector, read_at_start, served_old_copy, started_by, starts_pods,
};

/// What to judge.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// The live objects, whole.
    pub objects: Vec<Object>,
    /// Desired objects that the server refused.
    pub refused: Vec<Refusal>,
    /// Desired objects that a later wave will apply, so that a Service need not wait for Pods that wait for it.
    pub upcoming: Vec<Object>,
    pub checks: Vec<HealthCheck>,
    /// The last causes, so that an unchanged fault keeps its message.
    pub previous: Vec<Cause>,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub object: Object,
    /// Its message must be redacted already.
    pub failure: Failure,
}

/// How deeply to check an object that looks healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// For a caller that keeps watching, and so sees a fault when it shows.
    Watching,
    /// For a single check, which may happen at a moment when a Pod is Ready between two crashes.
    Thorough,
    /// Also looks for warnings, and reads the logs of ready Pods. The result may quote a log, and must not be stored.
    Searching,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// One for each of the subject's objects.
    pub health: BTreeMap<ObjectId, Verdict>,
    /// Most important first, and not cut to any number.
    pub causes: Vec<Cause>,
    /// What is likely to be wrong, but may be intended. It changes no verdict.
    pub warnings: Vec<Cause>,
    /// What a search has not looked at.
    pub not_checked: Vec<String>,
    /// How many of the causes, from the first on, explain why the server refuses an object.
    pub refusals: usize,
    /// Whether any cause goes beyond a plain verdict.
    pub explained: bool,
    /// The reads that the snapshot lacked. The rest of the report is provisional while there are any.
    pub wanted: BTreeSet<Query>,
    /// The reads whose changes could change the result.
    pub watched: BTreeSet<Query>,
    /// When the result could change only because time has passed.
    pub recheck_after: Option<Duration>,
    /// The reads that were refused.
    pub hidden: BTreeSet<HiddenRead>,
}

pub fn diagnose(subject: &Subject, snapshot: &Snapshot, depth: Depth) -> Report {
    let mut case = case::Case::new(subject, snapshot, depth);
    let starts = rules::investigate(&mut case);
    if depth == Depth::Searching {
        rules::warnings::search(&mut case);
    }
    causes::conclude(case, starts)
}

/// Diagnoses the state that a plan would leave, and reads as [`diagnose`] does. It also returns warnings: what
/// may matter but is not a fault, each with the desired object that it is about.
pub fn predict(proposal: &Proposal, snapshot: &Snapshot) -> (Report, BTreeSet<(ObjectId, String)>) {
    let mut case = case::Case::new(&proposal.subject, snapshot, Depth::Watching);
    let starts = rules::predict::investigate(&mut case, proposal);
    rules::warnings::search(&mut case);
    let warnings = case.prediction.take().map(|prediction| prediction.warnings).unwrap_or_default();
    (causes::conclude(case, starts), warnings)
}
