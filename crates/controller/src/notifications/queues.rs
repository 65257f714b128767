//! What waits for each sink.

use std::collections::{HashMap, VecDeque};

use ksync_rollout::Name;

pub(super) const MOST_WAITING: usize = 1000;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Pushed {
    /// Nobody works on this sink, so the caller must, until `pop` gives nothing.
    First,
    Behind,
    Dropped,
}

/// A sink has an entry for exactly as long as someone works on it.
pub(super) struct Queues<T>(HashMap<Name, VecDeque<T>>);

impl<T> Queues<T> {
    pub(super) fn new() -> Self {
        Self(HashMap::new())
    }

    pub(super) fn push(&mut self, sink: &Name, item: T) -> Pushed {
        let pushed = if self.0.contains_key(sink) { Pushed::Behind } else { Pushed::First };
        let queue = self.0.entry(sink.clone()).or_default();
        if queue.len() >= MOST_WAITING {
            return Pushed::Dropped;
        }
        queue.push_back(item);
        pushed
    }

    pub(super) fn pop(&mut self, sink: &Name) -> Option<T> {
        let next = self.0.get_mut(sink)?.pop_front();
        if next.is_none() {
            self.0.remove(sink);
        }
        next
    }

    pub(super) fn busy_sinks(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_only_its_own_and_each_sink_has_one_worker() {
        let (mut queues, dead, other) = (Queues::new(), Name::new("shop", "chat"), Name::new("lab", "chat"));
        assert_eq!((queues.push(&dead, 0), queues.pop(&dead)), (Pushed::First, Some(0)));
        assert!((1..=MOST_WAITING).all(|item| queues.push(&dead, item) == Pushed::Behind));
        assert_eq!((queues.push(&dead, 0), queues.push(&other, 0)), (Pushed::Dropped, Pushed::First));
        assert!(std::iter::from_fn(|| queues.pop(&dead)).eq(1..=MOST_WAITING));
        assert_eq!((queues.busy_sinks(), queues.push(&dead, 0)), (1, Pushed::First));
    }
}
