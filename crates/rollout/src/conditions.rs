//! Builds conditions that equal the stored ones while nothing changes.

use ksync_api::{Condition, ConditionStatus, Failure, Time};
use ksync_plan::cut;

use crate::protocol::Event;

pub(crate) const LONGEST_MESSAGE: usize = 2048;

pub struct Conditions<'a> {
    pub stored: &'a [Condition],
    pub generation: Option<i64>,
    pub now: Time,
}

impl Conditions<'_> {
    pub fn make(&self, kind: &str, holds: bool, reason: &str, message: &str) -> Condition {
        let status = if holds { ConditionStatus::True } else { ConditionStatus::False };
        let unchanged =
            Condition::find(self.stored, kind).filter(|stored| stored.status == status && stored.reason == reason);
        Condition {
            kind: kind.to_owned(),
            status,
            reason: reason.to_owned(),
            message: cut(message, LONGEST_MESSAGE),
            last_transition_time: unchanged.map_or(self.now, |stored| stored.last_transition_time),
            observed_generation: self.generation,
        }
    }

    /// The false condition for a failure.
    pub fn failed(&self, kind: &str, failure: &Failure) -> Condition {
        self.make(kind, false, &failure.reason, &failure.message)
    }

    /// One for each of `present` that has changed.
    pub fn events(&self, present: &[Condition]) -> Vec<Event> {
        let event = |new: &Condition| Event { is_warning: !new.is_true(), ..Event::normal(&new.reason, &new.message) };
        present.iter().filter(|condition| self.has_changed(condition)).map(event).collect()
    }

    /// Whether `condition` says something other than the stored one of its kind.
    pub fn has_changed(&self, condition: &Condition) -> bool {
        let stored = Condition::find(self.stored, &condition.kind);
        stored.is_none_or(|stored| stored.reason != condition.reason || stored.message != condition.message)
    }
}
