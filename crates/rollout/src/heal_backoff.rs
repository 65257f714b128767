//! Keeps self-heal from rewriting an object forever against something that rewrites it back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ksync_manifest::ObjectId;
use ksync_plan::Step;

use crate::clock::backoff;

/// Repairs of one field in a row before ksync backs off.
const FREE_REPAIRS: u32 = 4;
/// How long an object must stay as repaired for the count to start again.
const CALM: Duration = Duration::from_secs(30);

struct Streak {
    repairs: u32,
    last: Instant,
    fields: BTreeSet<String>,
    description: String,
}

impl Streak {
    fn next_repair(&self) -> Instant {
        self.last + self.repairs.checked_sub(FREE_REPAIRS).map_or(Duration::ZERO, |beyond| backoff(beyond + 2))
    }

    fn end(&self) -> Instant {
        self.next_repair() + CALM
    }

    /// An object that keeps being deleted has no fields to tell its streaks apart.
    fn goes_on_with(&self, step: &Step, now: Instant) -> bool {
        let fields = fields(step);
        now < self.end() && (fields == self.fields || !fields.is_disjoint(&self.fields))
    }
}

fn fields(step: &Step) -> BTreeSet<String> {
    step.changed_fields().into_iter().filter(|_| step.live.is_some()).map(|(path, _)| path).collect()
}

#[derive(Default)]
pub(crate) struct HealBackoff(BTreeMap<ObjectId, Streak>);

impl HealBackoff {
    pub(crate) fn allows(&self, step: &Step, now: Instant) -> bool {
        self.0
            .get(&step.object.id())
            .is_none_or(|streak| !streak.goes_on_with(step, now) || now >= streak.next_repair())
    }

    pub(crate) fn note(&mut self, step: &Step, now: Instant) {
        let earlier = self.0.get(&step.object.id()).filter(|streak| streak.goes_on_with(step, now));
        let repairs = earlier.map_or(0, |streak| streak.repairs) + 1;
        self.0.retain(|_, streak| now < streak.end());
        self.0.insert(
            step.object.id(),
            Streak { repairs, last: now, fields: fields(step), description: step.describe_drift() },
        );
    }

    /// The drift that keeps coming back, if any does, and how long until time alone changes that.
    /// It counts once a repair is held back, or has been.
    pub(crate) fn describe(&self, drifted: &[&Step], now: Instant) -> Option<(String, Duration)> {
        let is_drifted = |id: &ObjectId, streak: &Streak| {
            drifted.iter().any(|step| step.object.id() == *id && streak.goes_on_with(step, now))
        };
        let is_repeated = |(id, streak): &(&ObjectId, &Streak)| {
            now < streak.end()
                && (streak.repairs > FREE_REPAIRS || (streak.repairs == FREE_REPAIRS && is_drifted(id, streak)))
        };
        let (_, streak) = self.0.iter().filter(is_repeated).min_by_key(|(_, streak)| streak.next_repair())?;
        let message = format!(
            "{} again after each repair, so ksync now repairs it less and less often. Stop whatever rewrites it, or list \
             the field in spec.sync.ignoreFields",
            streak.description
        );
        let next_change = if now < streak.next_repair() { streak.next_repair() } else { streak.end() };
        Some((message, next_change - now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_slow_down_while_drift_comes_back_and_speed_up_once_it_stays_away() {
        let (mut backoff, step, start) = (HealBackoff::default(), Step::default(), Instant::now());
        let mut repairs = 0;
        for now in (0..3600).map(|second| start + Duration::from_secs(second)) {
            if backoff.allows(&step, now) {
                backoff.note(&step, now);
                repairs += 1;
            }
        }
        assert!((10..30).contains(&repairs), "{repairs} repairs in an hour");
        assert!(backoff.describe(&[], start + Duration::from_secs(3600)).is_some());
        let later = start + Duration::from_secs(7200);
        assert!(backoff.describe(&[], later).is_none() && backoff.allows(&step, later));
    }

    #[test]
    fn edits_now_and_then_slow_no_repair_down() {
        let (mut backoff, step, start) = (HealBackoff::default(), Step::default(), Instant::now());
        for now in (0..20).map(|minute| start + Duration::from_secs(60 * minute)) {
            assert!(backoff.allows(&step, now) && backoff.describe(&[&step], now).is_none());
            backoff.note(&step, now);
        }
    }
}
