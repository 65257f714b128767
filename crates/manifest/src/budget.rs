//! Bounds the memory of parsed values. They take up to a hundred times the size of their text, and more with aliases.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

const DEFAULT_LIMIT: usize = 192 << 20;
/// Beyond this, a budget that takes turns needs its turn.
const SMALL: usize = 8 << 20;

/// The memory that several files may take together. It is counted before it is used.
pub struct Budget {
    limit: usize,
    turns: Option<Turns>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    has_turn: bool,
    was_exceeded: bool,
}

/// Lets only one of several budgets be large at a time. That one never waits, so they cannot block each other forever.
#[derive(Clone, Default)]
pub struct Turns(Arc<(Mutex<bool>, Condvar)>);

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "with this file, the input needs more than the limit of {} MiB of memory. Split it up, or use fewer YAML aliases",
    .limit >> 20
)]
pub struct OverBudget {
    limit: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(DEFAULT_LIMIT)
    }
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, turns: None, state: Mutex::default() }
    }

    /// A budget that blocks its thread when it grows large, until no other large one of `turns` is left.
    pub fn taking_turns(turns: &Turns) -> Self {
        Self { limit: DEFAULT_LIMIT, turns: Some(turns.clone()), state: Mutex::default() }
    }

    pub fn take(&self, bytes: usize) -> Result<(), OverBudget> {
        let mut state = self.state.lock();
        let used = state.used.saturating_add(bytes);
        if used > self.limit {
            state.was_exceeded = true;
            return Err(OverBudget { limit: self.limit });
        }
        if let Some(Turns(turns)) = self.turns.as_ref().filter(|_| used > SMALL && !state.has_turn) {
            let mut is_taken = turns.0.lock();
            turns.1.wait_while(&mut is_taken, |is_taken| *is_taken);
            (*is_taken, state.has_turn) = (true, true);
        }
        state.used = used;
        Ok(())
    }

    pub fn give_back(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.used = state.used.saturating_sub(bytes);
    }

    /// Gives back all that `work` takes, so it must keep nothing large.
    pub fn briefly<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.used();
        let result = work();
        self.state.lock().used = before;
        result
    }

    pub fn used(&self) -> usize {
        self.state.lock().used
    }

    /// Whether others may be waiting for this budget to be dropped.
    pub fn has_turn(&self) -> bool {
        self.state.lock().has_turn
    }

    /// Lets others go first if this budget has become small again. Call it before slow work.
    pub fn end_turn_if_small(&self) {
        if self.used() <= SMALL {
            self.end_turn();
        }
    }

    fn end_turn(&self) {
        let had_turn = std::mem::take(&mut self.state.lock().has_turn);
        if let Some(Turns(turns)) = self.turns.as_ref().filter(|_| had_turn) {
            *turns.0.lock() = false;
            turns.1.notify_one();
        }
    }

    /// Whether it has ever refused.
    pub fn was_exceeded(&self) -> bool {
        self.state.lock().was_exceeded
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.end_turn();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn a_turn_can_end_early_only_once_the_memory_is_given_back() {
        let turns = Turns::default();
        let budget = Budget::taking_turns(&turns);
        budget.briefly(|| {
            budget.take(SMALL + 1).unwrap();
            budget.end_turn_if_small();
            assert!(budget.has_turn());
        });
        budget.end_turn_if_small();
        assert!(!budget.has_turn());
        Budget::taking_turns(&turns).take(SMALL + 1).unwrap();
    }

    #[test]
    fn only_one_budget_is_large_at_a_time_and_small_ones_never_wait() {
        let (turns, large) = (Turns::default(), AtomicUsize::new(0));
        let job = || {
            let budget = Budget::taking_turns(&turns);
            budget.take(SMALL + 1).unwrap();
            assert_eq!(large.fetch_add(1, Ordering::SeqCst), 0);
            Budget::taking_turns(&turns).take(SMALL).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(5));
            large.fetch_sub(1, Ordering::SeqCst);
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(job))));
    }
}
