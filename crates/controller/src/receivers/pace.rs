//! How often pushes may have one Repository fetched. Pure.

use std::time::{Duration, Instant};

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Now,
    /// The limit is reached. One fetch is put off, so that the last push is never lost.
    After(Duration),
    /// The fetch that was put off will find this push too.
    Shared,
}

#[derive(Default)]
pub(super) struct Pace {
    /// When the fetches so far would be done, at one in each interval.
    paid_off: Option<Instant>,
    put_off_until: Option<Instant>,
}

/// The calls without a valid signature. They never use up a Repository's turns, or anyone could keep pushes out.
#[derive(Default)]
pub(super) struct Refusals {
    paid_off: Option<Instant>,
}

impl Refusals {
    const BURST: u32 = 50;
    const INTERVAL: Duration = Duration::from_millis(200);
    /// Before the answer to one over the limit.
    pub(super) const DELAY: Duration = Duration::from_millis(250);

    pub(super) fn admit(&mut self, now: Instant) -> bool {
        let paid_off = self.paid_off.unwrap_or(now).max(now) + Self::INTERVAL;
        let is_within = paid_off - now <= Self::BURST * Self::INTERVAL;
        self.paid_off = if is_within { Some(paid_off) } else { self.paid_off };
        is_within
    }
}

impl Pace {
    pub(super) fn take(&mut self, now: Instant) -> Turn {
        if self.put_off_until.is_some_and(|until| now < until) {
            return Turn::Shared;
        }
        let paid_off = *self.paid_off.insert(self.paid_off.unwrap_or(now).max(now) + INTERVAL);
        let wait = (paid_off - now).saturating_sub(BURST * INTERVAL);
        self.put_off_until = Some(now + wait);
        if wait.is_zero() { Turn::Now } else { Turn::After(wait) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_a_burst_then_one_fetch_a_second_and_a_fetch_follows_every_push() {
        let (mut pace, start, mut fetches) = (Pace::default(), Instant::now(), Vec::new());
        for now in (0..=500).map(|step| start + Duration::from_millis(10 * step)) {
            match pace.take(now) {
                Turn::Now => fetches.push(now),
                Turn::After(wait) => fetches.push(now + wait),
                Turn::Shared => {}
            }
            assert!((now..=now + INTERVAL).contains(fetches.last().unwrap()));
        }
        assert_eq!(fetches.len(), 10 + 6);
        assert_eq!(pace.take(start + Duration::from_secs(8)), Turn::Now);
    }

    #[test]
    fn refusals_have_a_burst_and_then_a_rate() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        let mut admitted = |at| (0..100).filter(|_| refusals.admit(at)).count();
        assert_eq!([admitted(now), admitted(now + Duration::from_secs(1))], [50, 5]);
    }
}
