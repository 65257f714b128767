//! Waiting for the controller, with a deadline and with progress on stderr.

use std::time::{Duration, Instant};

use anyhow::Result;
use ksync_client::State;

use super::App;
use crate::deadline::Deadline;
use crate::exit::hinted;
use crate::output::{self, Text, style};

const INTERVAL: Duration = Duration::from_millis(250);
const CHECKS_PER_INTERVAL: usize = 8;
/// A check that is cut off after this long was hanging, so the one before it does not describe the present.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// A running controller has usually answered by then.
const HINT_AFTER: Duration = Duration::from_secs(20);

/// Reads `--timeout` and the like.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let signed = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days)).ok();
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
    /// What comes before each such line.
    prefix: String,
    interval: Duration,
}

impl Poll {
    pub(crate) fn new(deadline: &Deadline) -> Self {
        Self { deadline: deadline.clone(), line: Default::default(), prefix: String::new(), interval: INTERVAL }
    }

    /// For the Application `name`, which is one of `crowd` that are checked at the same time.
    pub(super) fn among(deadline: &Deadline, name: &str, crowd: usize) -> Self {
        let turns = u32::try_from(crowd.div_ceil(CHECKS_PER_INTERVAL)).unwrap_or(u32::MAX);
        Self { prefix: format!("{name}: "), interval: INTERVAL * turns, ..Self::new(deadline) }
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
            let pause = tokio::time::sleep(self.interval.min(self.deadline.left()));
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
            // Nothing is approved while it is suspended, so there is nothing to wait for.
            let is_settled = state.is_planned() || state.application.spec.suspend;
            Ok(if is_settled { Check::Done(state) } else { Check::Waiting(app.activity(&state).await?) })
        };
        self.expect("a plan", check).await
    }

    /// A line is shown once it has been the same for two checks, so that a quick command stays quiet.
    fn show(&mut self, line: String) {
        if line != self.line.0 {
            self.line = (line, false);
        } else if !std::mem::replace(&mut self.line.1, true) {
            let clock = format!("{:>4}s  ", self.deadline.elapsed().as_secs());
            output::note(Text::new().add(style::DIM, clock).plain(&self.prefix).plain(line).end());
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
