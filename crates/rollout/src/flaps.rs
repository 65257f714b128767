//! The recent health of a deployed Revision, and whether it flaps.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ksync_api::{Cause, HealthState, ResourceRef};

/// An Application flaps once it has gone from Healthy to Degraded this often within `WINDOW`.
pub(crate) const RELAPSES: usize = 3;
pub(crate) const WINDOW: Duration = Duration::from_secs(5 * 60);
/// It stops flapping when its health and its workloads have not changed for this long.
pub(crate) const CALM: Duration = Duration::from_secs(60);

/// One look at the Application's objects.
#[derive(Clone)]
pub(crate) struct Look {
    pub(crate) at: Instant,
    pub(crate) health: HealthState,
    pub(crate) workload_versions: Vec<String>,
    /// What it has gone by, apart from the live objects.
    pub(crate) inputs: Vec<Option<String>>,
}

#[derive(Clone)]
pub(crate) struct Flaps {
    pub(crate) revision: String,
    pub(crate) last: Look,
    /// Whether the stored health stays as it is.
    pub(crate) is_held: bool,
    /// Whether it has been Healthy since it was last Degraded.
    has_recovered: bool,
    relapses: Vec<Instant>,
    changed_at: Instant,
    /// While it flaps, the causes that the status has shown.
    reported: Option<BTreeSet<(String, ResourceRef)>>,
}

fn identity(cause: &Cause) -> (String, ResourceRef) {
    (cause.reason.clone(), cause.resource.clone())
}

impl Flaps {
    /// `reported` has the stored causes, if the status says that it flaps already.
    pub(crate) fn new(revision: String, first: Look, reported: Option<&[Cause]>) -> Self {
        let (reported, changed_at) = (reported.map(|causes| causes.iter().map(identity).collect()), first.at);
        Self { revision, last: first, is_held: false, has_recovered: false, relapses: Vec::new(), changed_at, reported }
    }

    pub(crate) fn is_flapping(&self) -> bool {
        self.reported.is_some()
    }

    pub(crate) fn note(&mut self, look: Look, causes: &[Cause], last_write: Option<Instant>) {
        if (look.health, &look.workload_versions) != (self.last.health, &self.last.workload_versions) {
            self.changed_at = look.at;
        }
        // What ksync itself has written since is a repair, and no flap.
        self.relapses.retain(|at| look.at.duration_since(*at) < WINDOW && Some(*at) > last_write);
        let is_degraded = look.health == HealthState::Degraded;
        let has_relapsed = is_degraded && std::mem::take(&mut self.has_recovered);
        self.has_recovered |= look.health == HealthState::Healthy;
        self.relapses.extend(has_relapsed.then_some(look.at));
        if self.is_flapping() && look.at.duration_since(self.changed_at) >= CALM {
            (self.reported, self.relapses) = Default::default();
        } else if has_relapsed && self.relapses.len() >= RELAPSES {
            self.reported.get_or_insert_default();
        }
        // A cause that is new must be shown all the same.
        self.is_held = self.reported.as_mut().is_some_and(|reported| {
            let before = reported.len();
            reported.extend(causes.iter().filter(|_| is_degraded).map(identity));
            reported.len() == before
        });
        self.last = look;
    }
}
