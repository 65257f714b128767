//! Lets only one large Application reconcile at a time, since each needs fifty times the size of its manifests.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ksync_rollout::Name;
use parking_lot::Mutex;

use super::queue::Queue;

/// A reconcile that takes longer, for example behind a slow webhook, holds up no other.
pub(crate) const LONGEST_TURN: Duration = Duration::from_secs(30);

/// No worker waits for a turn. An Application that gets none is woken when one is free.
pub(crate) struct Turns {
    queue: Queue,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    taken_at: Option<Instant>,
    waiting: VecDeque<Name>,
}

/// Ends when it is dropped.
pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    taken_at: Instant,
}

impl Turns {
    pub(crate) fn new(queue: Queue) -> Self {
        Self { queue, state: Mutex::default() }
    }

    pub(crate) fn take(&self, application: &Name, now: Instant) -> Option<Turn<'_>> {
        let mut state = self.state.lock();
        if state.taken_at.is_some_and(|taken_at| now.duration_since(taken_at) < LONGEST_TURN) {
            if !state.waiting.contains(application) {
                state.waiting.push_back(application.clone());
            }
            return None;
        }
        state.taken_at = Some(now);
        Some(Turn { turns: self, taken_at: now })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.turns.state.lock();
        if state.taken_at.take_if(|taken_at| *taken_at == self.taken_at).is_some() {
            // All of them, since the first may be gone. The others take their places again, at no cost.
            state.waiting.drain(..).for_each(|application| self.turns.queue.wake(&application));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_passes_on_when_it_ends_or_lasts_too_long() {
        let (queue, now, [a, b, c]) = (Queue::default(), Instant::now(), ["a", "b", "c"].map(|one| Name::new("", one)));
        let turns = Turns::new(queue.clone());
        let slow = turns.take(&a, now).unwrap();
        assert!(turns.take(&b, now).is_none());
        let next = turns.take(&b, now + LONGEST_TURN).unwrap();
        drop(slow);
        assert!(turns.take(&c, now + LONGEST_TURN).is_none() && queue.depth() == 0);
        drop(next);
        assert!(queue.depth() == 2 && turns.take(&c, now + LONGEST_TURN).is_some());
    }
}
