//! Keeps self-heal from rewriting an object for ever against something that rewrites it back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ksync_manifest::ObjectId;
use ksync_plan::Step;

use crate::backoff;

/// Repairs of one field in a row before ksync backs off.
const FREE_REPAIRS: u32 = 4;
/// How long an object must stay as repaired for the count to start again.
const PEACE: Duration = Duration::from_secs(30);

struct Bout {
    repairs: u32,
    last: Instant,
    fields: BTreeSet<String>,
    description: String,
}

impl Bout {
    fn next_repair(&self) -> Instant {
        self.last + self.repairs.checked_sub(FREE_REPAIRS).map_or(Duration::ZERO, |beyond| backoff(beyond + 2))
    }

    fn end(&self) -> Instant {
        self.next_repair() + PEACE
    }

    /// An object that keeps being deleted has no fields to tell its bouts apart.
    fn goes_on_with(&self, step: &Step, now: Instant) -> bool {
        let fields = fields(step);
        now < self.end() && (fields == self.fields || !fields.is_disjoint(&self.fields))
    }
}

fn fields(step: &Step) -> BTreeSet<String> {
    step.changed_fields().into_iter().filter(|_| step.live.is_some()).map(|(path, _)| path).collect()
}

#[derive(Default)]
pub(super) struct Fights(BTreeMap<ObjectId, Bout>);

impl Fights {
    pub(super) fn allows(&self, step: &Step, now: Instant) -> bool {
        self.0.get(&step.object.id()).is_none_or(|bout| !bout.goes_on_with(step, now) || now >= bout.next_repair())
    }

    pub(super) fn note(&mut self, step: &Step, now: Instant) {
        let earlier = self.0.get(&step.object.id()).filter(|bout| bout.goes_on_with(step, now));
        let repairs = earlier.map_or(0, |bout| bout.repairs) + 1;
        self.0.retain(|_, bout| now < bout.end());
        self.0.insert(
            step.object.id(),
            Bout { repairs, last: now, fields: fields(step), description: step.describe_drift() },
        );
    }

    /// The fight that goes on, if one does, and how long until time alone changes something about it.
    /// It is one once a repair is held back, or has been.
    pub(super) fn describe(&self, drifted: &[&Step], now: Instant) -> Option<(String, Duration)> {
        let is_drifted = |id: &ObjectId, bout: &Bout| {
            drifted.iter().any(|step| step.object.id() == *id && bout.goes_on_with(step, now))
        };
        let is_fight = |(id, bout): &(&ObjectId, &Bout)| {
            now < bout.end() && (bout.repairs > FREE_REPAIRS || (bout.repairs == FREE_REPAIRS && is_drifted(id, bout)))
        };
        let (_, bout) = self.0.iter().filter(is_fight).min_by_key(|(_, bout)| bout.next_repair())?;
        let message = format!(
            "{} again after each repair, so ksync now repairs it less and less often. Stop whatever rewrites it, or list \
             the field in spec.sync.ignoreFields",
            bout.description
        );
        let next_change = if now < bout.next_repair() { bout.next_repair() } else { bout.end() };
        Some((message, next_change - now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_slow_down_in_a_fight_and_peace_restores_them() {
        let (mut fights, step, start) = (Fights::default(), Step::default(), Instant::now());
        let mut repairs = 0;
        for now in (0..3600).map(|second| start + Duration::from_secs(second)) {
            if fights.allows(&step, now) {
                fights.note(&step, now);
                repairs += 1;
            }
        }
        assert!((10..30).contains(&repairs), "{repairs} repairs in an hour");
        assert!(fights.describe(&[], start + Duration::from_secs(3600)).is_some());
        let later = start + Duration::from_secs(7200);
        assert!(fights.describe(&[], later).is_none() && fights.allows(&step, later));
    }

    #[test]
    fn edits_now_and_then_are_no_fight() {
        let (mut fights, step, start) = (Fights::default(), Step::default(), Instant::now());
        for now in (0..20).map(|minute| start + Duration::from_secs(60 * minute)) {
            assert!(fights.allows(&step, now) && fights.describe(&[&step], now).is_none());
            fights.note(&step, now);
        }
    }
}
