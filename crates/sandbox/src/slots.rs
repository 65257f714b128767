//! Limits how many jobs run at the same time.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// A job that has run this long no longer keeps another from starting, unless all slots are taken.
const BRIEF: Duration = Duration::from_secs(1);

/// A semaphore for threads. More jobs than cores only cost memory, so the other slots are for when jobs are slow.
pub struct Slots {
    cores: usize,
    count: usize,
    /// When each running job has started, oldest first.
    running: Mutex<Vec<Instant>>,
    freed: Condvar,
}

impl Slots {
    pub fn new(cores: usize, count: usize) -> Self {
        Self { cores: cores.max(1), count, running: Mutex::default(), freed: Condvar::new() }
    }

    /// Waits for a free slot, and holds it while `work` runs.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut running = self.running.lock();
        let is_busy = |running: &[Instant]| running.iter().filter(|at| at.elapsed() < BRIEF).count() >= self.cores;
        while running.len() >= self.count || is_busy(&running) {
            self.freed.wait_for(&mut running, BRIEF / 2);
        }
        let slot = Slot { slots: self, started: Instant::now() };
        running.push(slot.started);
        drop(running);
        work()
    }
}

/// Frees its slot after a panic too.
struct Slot<'a> {
    slots: &'a Slots,
    started: Instant,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut running = self.slots.running.lock();
        if let Some(place) = running.iter().position(|started| *started == self.started) {
            running.remove(place);
        }
        self.slots.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn jobs_that_hang_keep_no_other_from_a_free_slot() {
        let (slots, all_run) = (Slots::new(1, 3), Barrier::new(3));
        let count = || slots.running.lock().len();
        let job = || slots.run(|| (count(), all_run.wait()).0);
        let most = std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(job)).map(|job| job.join().unwrap()).into_iter().max()
        });
        assert_eq!((most, slots.running.lock().len()), (Some(3), 0));
    }
}
