//! Limits how many jobs run at the same time.

use parking_lot::{Condvar, Mutex};

/// A semaphore for threads.
pub struct Slots {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: count.into(), freed: Condvar::new() }
    }

    /// Waits for a free slot, and holds it while `work` runs.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        drop(free);
        let _slot = Slot(self);
        work()
    }
}

/// Frees its slot after a panic too.
struct Slot<'a>(&'a Slots);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}
