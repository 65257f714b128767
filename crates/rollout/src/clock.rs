//! The time, as a value that is passed in.

use std::time::{Duration, Instant};

use ksync_api::Time;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// For what is stored.
    pub time: Time,
    /// For what is only remembered.
    pub instant: Instant,
}

impl Clock {
    pub(crate) fn since(self, earlier: Instant) -> Duration {
        self.instant.saturating_duration_since(earlier)
    }
}

/// The pause after this many failures in a row: 5 s, doubling up to 5 minutes.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_secs(5 << failures.clamp(1, 7).saturating_sub(1)).min(Duration::from_secs(300))
}
