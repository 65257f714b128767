//! The one deadline that `--timeout` sets for a whole command, with every request and every wait in it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::exit::timed_out;

/// What requests get under a shorter timeout, so that `--timeout 0s` can still look once.
const SHORTEST_LIMIT: Duration = Duration::from_secs(3);
/// A step is cut off this much before its command, which can then say what it has seen.
const TIME_TO_REPORT: Duration = Duration::from_millis(50);

/// Clones are the same deadline. The default is none.
#[derive(Clone, Debug)]
pub(crate) struct Deadline {
    started: Rc<Cell<Instant>>,
    pub(crate) timeout: Duration,
}

impl Default for Deadline {
    fn default() -> Self {
        Self::after(Duration::MAX)
    }
}

impl Deadline {
    pub(crate) fn after(timeout: Duration) -> Self {
        Self { started: Rc::new(Cell::new(Instant::now())), timeout }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.get().elapsed()
    }

    /// How much longer the command may wait for something to happen.
    pub(crate) fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.elapsed())
    }

    /// For a question to a person, whose time does not count.
    pub(crate) fn pause_for<T>(&self, ask: impl FnOnce() -> T) -> T {
        let asked = Instant::now();
        let answer = ask();
        self.started.set(self.started.get() + asked.elapsed());
        answer
    }

    /// Ends a command at the deadline, whatever it is waiting for.
    pub(crate) async fn enforce<T>(&self, command: impl Future<Output = Result<T>>) -> Result<T> {
        self.race(Duration::ZERO, command).await.unwrap_or_else(|| Err(self.unanswered()))
    }

    /// `None` if the step has not ended by the deadline.
    pub(crate) async fn allow<T>(&self, step: impl Future<Output = T>) -> Option<T> {
        self.race(TIME_TO_REPORT, step).await
    }

    pub(crate) fn unanswered(&self) -> anyhow::Error {
        timed_out(
            format!("gave up after {:?}: a request has not been answered", self.limit()),
            "check that the cluster can be reached, or raise --timeout. A change that was sent may still take effect",
        )
    }

    fn limit(&self) -> Duration {
        self.timeout.max(SHORTEST_LIMIT)
    }

    async fn race<T>(&self, margin: Duration, work: impl Future<Output = T>) -> Option<T> {
        let reached = async {
            // A pause may have moved the deadline during the sleep.
            while let Some(left) = (self.limit() - margin).checked_sub(self.elapsed()) {
                tokio::time::sleep(left).await;
            }
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = reached => None,
        }
    }
}
