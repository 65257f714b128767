//! Waiting for the controller, with a deadline and with progress on stderr.

use std::time::{Duration, Instant};

use anyhow::Result;
use ksync_client::State;
use ksync_view::status::activity;

use super::App;
use crate::deadline::Deadline;
use crate::exit::hinted;
use crate::output::{self, Text, style};

const INTERVAL: Duration = Duration::from_millis(250);
/// A check that is cut off after this long was hanging, so the one before it does not describe the present.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// A running controller has usually answered by then.
const HINT_AFTER: Duration = Duration::from_secs(20);

/// Reads `--timeout`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    let duration = signed.and_then(|signed| Duration::try_from(signed).ok());
    duration.ok_or_else(|| "expected a duration such as 90s, 5m or 1h30m".to_owned())
}

/// What one check found.
pub(crate) enum Check<T> {
    Done(T),
    /// Not yet, and why.
    Waiting(String),
}

/// The waits of a command.
pub(crate) struct Poll {
    pub(crate) deadline: Deadline,
    /// The last line of progress, and whether it has been shown.
    line: (String, bool),
}

impl Poll {
    pub(crate) fn new(deadline: &Deadline) -> Self {
        Self { deadline: deadline.clone(), line: Default::default() }
    }

    /// Checks until there is an answer, or returns `None` at the deadline. It keeps waiting during an API server
    /// outage.
    pub(crate) async fn until<T>(&mut self, mut check: impl AsyncFnMut() -> Result<Check<T>>) -> Result<Option<T>> {
        let mut at_deadline = Err(self.deadline.unanswered());
        loop {
            let asked = Instant::now();
            let Some(checked) = self.deadline.allow(check()).await else {
                return if asked.elapsed() < STALE_AFTER { at_deadline } else { Err(self.deadline.unanswered()) };
            };
            let (line, outage) = match checked {
                Ok(Check::Done(answer)) => return Ok(Some(answer)),
                Ok(Check::Waiting(line)) => (line, None),
                // One that was there from the start is more likely a wrong kubeconfig.
                Err(error) if is_outage(&error) && !self.line.0.is_empty() => (error.to_string(), Some(error)),
                Err(error) => return Err(error),
            };
            self.show(line);
            at_deadline = outage.map_or(Ok(None), Err);
            let pause = tokio::time::sleep(INTERVAL.min(self.deadline.left()));
            if self.deadline.left().is_zero() || self.deadline.allow(pause).await.is_none() {
                return at_deadline;
            }
        }
    }

    /// Like [`Self::until`], but the command fails at the deadline.
    pub(crate) async fn expect<T>(&mut self, what: &str, check: impl AsyncFnMut() -> Result<Check<T>>) -> Result<T> {
        let advise = async {
            tokio::time::sleep(HINT_AFTER).await;
            output::say(format!("Still waiting for {what}. `ksync doctor` checks that the controller is running."));
            std::future::pending().await
        };
        let answer = tokio::select! {
            answer = self.until(check) => answer?,
            never = advise => never,
        };
        answer.ok_or_else(|| {
            let message = format!("gave up after {:?} of waiting for {what}: {}", self.deadline.timeout, self.line.0);
            hinted(message, "check that `ksync controller` is running (see `ksync doctor`), or raise --timeout")
        })
    }

    /// Waits until the controller has planned the current spec.
    pub(crate) async fn planned(&mut self, app: &App) -> Result<State> {
        let check = async || {
            let state = app.state().await?;
            Ok(if state.is_planned() { Check::Done(state) } else { Check::Waiting(activity(&state)) })
        };
        self.expect("a plan", check).await
    }

    /// A line is shown once it has been the same for two checks, so that a quick command stays quiet.
    fn show(&mut self, line: String) {
        if line != self.line.0 {
            self.line = (line, false);
        } else if !std::mem::replace(&mut self.line.1, true) {
            let clock = format!("{:>4}s  ", self.deadline.elapsed().as_secs());
            output::note(Text::new().add(style::DIM, clock).plain(line).end());
        }
    }
}

fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(ksync_cluster::Error::is_outage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_needs_a_unit_and_cannot_be_negative() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(duration("0s"), Ok(Duration::ZERO));
        for bad in ["", "30", "-5s", "soon"] {
            assert!(duration(bad).is_err(), "{bad:?} was accepted");
        }
    }
}
