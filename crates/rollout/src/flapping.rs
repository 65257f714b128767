//! Reports health that keeps changing once, and not at each change.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ksync_api::{Condition, HealthState, ResourceRef};
use kube::ResourceExt;

use crate::findings::Health;
use crate::protocol::{Flow, Interrupt, Remark, note};
use crate::scene::Scene;

/// An Application flaps once it has gone from Healthy to Degraded this often within `WINDOW`.
pub(crate) const RELAPSES: usize = 3;
pub(crate) const WINDOW: Duration = Duration::from_secs(5 * 60);
/// It stops flapping when its health and its workloads have not changed for this long.
pub(crate) const CALM: Duration = Duration::from_secs(60);
/// Meanwhile, its objects are read no more often than this.
pub(crate) const LOOK_EVERY: Duration = Duration::from_secs(20);

/// The recent health of the deployed Revision.
#[derive(Clone)]
pub(crate) struct Flaps {
    revision: String,
    /// Whether it has been Healthy since it was last Degraded.
    has_recovered: bool,
    relapses: Vec<Instant>,
    /// The health, and the versions of the workloads.
    last_seen: (HealthState, Vec<String>),
    changed_at: Instant,
    looked_at: Instant,
    /// What the last look went by, apart from the live objects.
    inputs: Vec<Option<String>>,
    /// While it flaps, the causes that the status has shown.
    reported: Option<BTreeSet<(String, ResourceRef)>>,
    /// Whether the stored health stays as it is.
    is_held: bool,
}

impl Flaps {
    pub(crate) fn is_flapping(&self) -> bool {
        self.reported.is_some()
    }

    pub(crate) fn is_held(&self) -> bool {
        self.is_held
    }
}

/// Puts the look at the cluster off, if nothing but the live objects can have changed.
pub(crate) fn slow_down(scene: &Scene<'_>) -> Flow<()> {
    let (state, flaps) = (scene.state, scene.state.memory.flaps.as_ref());
    let flaps = flaps.filter(|flaps| flaps.is_flapping() && !state.answers.has_noted_health);
    let left = flaps.filter(|flaps| flaps.inputs == inputs(scene));
    let left = left.map(|flaps| LOOK_EVERY.saturating_sub(state.now.since(flaps.looked_at)));
    left.filter(|left| !left.is_zero()).map_or(Ok(()), |left| Err(Interrupt::Pause(left)))
}

/// Has `health` remembered. `None` while a rollout is under way, in which health is expected to change.
pub(crate) fn follow<'a>(scene: &Scene<'a>, health: &Health) -> Flow<Option<&'a Flaps>> {
    let (state, now) = (scene.state, scene.state.now.instant);
    if state.answers.has_noted_health {
        return Ok(state.memory.flaps.as_ref());
    }
    let Some(revision) = scene.history.newest().filter(|newest| newest.is_good()).map(ResourceExt::name_any) else {
        return Err(note(Remark::Flaps(None)));
    };
    let workloads = state.memory.objects.labelled().filter(|live| live.group() == "apps" || live.is("", "Pod"));
    let seen = (health.state, workloads.map(|live| live.resource_version().to_owned()).collect());
    let known = state.memory.flaps.clone().filter(|flaps| flaps.revision == revision);
    let mut flaps = known.unwrap_or_else(|| Flaps {
        has_recovered: false,
        relapses: Vec::new(),
        last_seen: seen.clone(),
        changed_at: now,
        looked_at: now,
        inputs: Vec::new(),
        reported: stored_causes(scene, &revision),
        is_held: false,
        revision,
    });
    if std::mem::replace(&mut flaps.last_seen, seen) != flaps.last_seen {
        flaps.changed_at = now;
    }
    // What ksync itself has written since is a repair, and no flap.
    flaps.relapses.retain(|at| state.now.since(*at) < WINDOW && Some(*at) > state.memory.last_write);
    let is_degraded = health.state == HealthState::Degraded;
    let has_relapsed = is_degraded && std::mem::take(&mut flaps.has_recovered);
    flaps.has_recovered |= health.state == HealthState::Healthy;
    flaps.relapses.extend(has_relapsed.then_some(now));
    if flaps.is_flapping() && state.now.since(flaps.changed_at) >= CALM {
        (flaps.reported, flaps.relapses) = Default::default();
    } else if has_relapsed && flaps.relapses.len() >= RELAPSES {
        flaps.reported.get_or_insert_default();
    }
    flaps.is_held = flaps.reported.as_mut().is_some_and(|reported| {
        let before = reported.len();
        let causes = health.causes.iter().filter(|_| is_degraded);
        reported.extend(causes.map(|cause| (cause.reason.clone(), cause.resource.clone())));
        reported.len() == before
    });
    (flaps.looked_at, flaps.inputs) = (now, inputs(scene));
    Err(note(Remark::Flaps(Some(Box::new(flaps)))))
}

/// Lets flapping go on after a restart.
fn stored_causes(scene: &Scene<'_>, revision: &str) -> Option<BTreeSet<(String, ResourceRef)>> {
    let status = scene.application.status.as_ref()?;
    Condition::find(&status.conditions, Condition::FLAPPING)?;
    let causes = status.diagnosis.iter().map(|cause| (cause.reason.clone(), cause.resource.clone()));
    (status.latest_revision_name.as_deref() == Some(revision)).then(|| causes.collect())
}

fn inputs(scene: &Scene<'_>) -> Vec<Option<String>> {
    let revisions = scene.history.revisions().iter().map(ResourceExt::resource_version);
    let failure = scene.source.failure().or(scene.source.upstream.and_then(|upstream| upstream.outage.as_ref()));
    let source = [scene.source.version.clone(), failure.map(|failure| failure.message.clone())];
    revisions.chain(source).chain([scene.application.resource_version()]).collect()
}
