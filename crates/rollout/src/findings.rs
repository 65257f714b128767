//! What a reconcile has found. The status, the Events and the next wait all follow from this alone.

use std::time::Duration;

use ksync_api::{
    Cause, Convergence, Evidence, Failure, Freeze, HealthState, Leftover, ManagedKind, PlanSummary, ResourceCounts,
    ResourceRef,
};

use crate::protocol::Topic;

/// Where the Application stands.
pub(crate) enum Position {
    /// The cluster cannot be looked at.
    Blind(Failure),
    /// With what the deletion waits for.
    Deleting(String),
    NoRevision,
    /// The newest Revision has no snapshot that can be opened, and does not render as it did.
    Lost(Failure),
    /// Other Applications have yet to say which objects they want.
    Planning,
    /// The gate holds the newest Revision.
    Held(Hold),
    Starting,
    Waiting {
        message: String,
        is_pruning: bool,
    },
    Failed(Failure, AfterFailure),
    /// The rollout has ended Healthy.
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AfterFailure {
    Retry,
    RollBack,
    /// Nothing more happens until a person acts.
    GiveUp,
}

/// Why the gate lets no write through.
pub(crate) enum Hold {
    Suspended,
    Frozen(Box<Freeze>),
    /// The server has rejected the plan, and `maxAttempts` limits how often it is asked. `None` if never again.
    Attempts {
        failure: Failure,
        next_in: Option<Duration>,
    },
    /// With the causes of the dependencies' faults.
    Dependencies {
        unready: String,
        causes: Vec<Cause>,
    },
    DependencyCycle(Failure),
    /// With the evidence that is missing.
    Promotion(Vec<Evidence>),
    /// With the name of the ApplicationSet.
    RolloutStep(String),
    /// An object cannot be written.
    Blocked(Failure),
    /// Why it cannot be ruled out that another Application wants what would be deleted.
    Siblings(String),
    Approval(Awaited),
    RunningHook(Box<RunningHook>),
    /// The repair is neither automatic nor approved.
    RepairNotAllowed,
    /// Something has undone the last repairs.
    HealBackoff,
}

/// A hook of an earlier Revision that has not ended.
#[derive(Clone)]
pub(crate) struct RunningHook {
    pub(crate) hook: ResourceRef,
    pub(crate) revision: String,
    pub(crate) time_left: Duration,
}

/// A plan that awaits approval.
pub(crate) struct Awaited {
    pub(crate) revision: String,
    pub(crate) digest: String,
    pub(crate) summary: PlanSummary,
    /// Why it does even under automatic sync.
    pub(crate) why: Option<String>,
}

impl Awaited {
    pub(crate) fn message(&self, approve_command: &str) -> String {
        let Self { revision, summary, why, .. } = self;
        let why = why.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
        format!("{revision} awaits approval ({summary}){why}. Review and approve it with `{approve_command}`")
    }
}

#[derive(Clone, Default)]
pub(crate) struct Health {
    pub(crate) state: HealthState,
    pub(crate) counts: ResourceCounts,
    pub(crate) causes: Vec<Cause>,
    /// Whether there are more causes than a status holds.
    pub(crate) is_truncated: bool,
    /// Whether a cause says more than that something is not ready yet.
    pub(crate) is_explained: bool,
}

/// How the cluster differs from what was applied, after the repairs that were allowed.
#[derive(Default)]
pub(crate) struct Drift {
    pub(crate) rewrite_loop: Option<Failure>,
    /// Something keeps undoing the repairs.
    pub(crate) repeated: Option<Failure>,
    /// The rest counts only while no newer Revision is on its way.
    pub(crate) changed: Option<String>,
    pub(crate) prunable: Option<String>,
    /// Why that is not pruned without an approval.
    pub(crate) doubt: Option<String>,
    pub(crate) risk: Option<String>,
    /// Why an object cannot be compared or repaired.
    pub(crate) obstacle: Option<Failure>,
}

pub(crate) struct Findings {
    pub(crate) position: Position,
    /// What is `None` here stays as it is stored.
    pub(crate) health: Option<Health>,
    pub(crate) managed_kinds: Option<Vec<ManagedKind>>,
    pub(crate) leftovers: Option<Vec<Leftover>>,
    pub(crate) frozen_by: Option<Vec<Freeze>>,
    pub(crate) drift: Drift,
    pub(crate) is_flapping: bool,
    pub(crate) convergence: Option<Convergence>,
    /// How soon something may change that no watch reports.
    pub(crate) recheck: Option<Duration>,
    pub(crate) topics: Vec<Topic>,
}

impl Findings {
    pub(crate) fn at(position: Position) -> Self {
        Self {
            position,
            health: None,
            managed_kinds: None,
            leftovers: None,
            frozen_by: None,
            drift: Drift::default(),
            is_flapping: false,
            convergence: None,
            recheck: None,
            topics: Vec::new(),
        }
    }

    #[must_use]
    pub(crate) fn recheck_within(self, delay: impl Into<Option<Duration>>) -> Self {
        Self { recheck: self.recheck.into_iter().chain(delay.into()).min(), ..self }
    }
}
