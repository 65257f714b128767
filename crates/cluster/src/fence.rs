//! Stops writes by the clock, so that a leader that was frozen or cut off cannot write before it notices.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// Closed until it is opened.
#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn open_until(&self, end: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(end);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|end| Instant::now() < end)
    }
}
