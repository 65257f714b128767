//! Waiting for a condition.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// Long enough for a rollout on a small machine that is also compiling.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `check` until it returns `Ok`. After two minutes, panics with `what` and the last `Err`.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Result<T, String>) -> T {
    crate::must(wait_until(what, PATIENCE, check))
}

/// Like [`eventually`], with a chosen limit and an error in place of the panic.
pub fn wait_until<T>(what: &str, limit: Duration, mut check: impl FnMut() -> Result<T, String>) -> Result<T> {
    let started = Instant::now();
    let mut pause = Duration::from_millis(20);
    loop {
        match check() {
            Ok(value) => return Ok(value),
            Err(state) if started.elapsed() >= limit => {
                bail!("gave up after {limit:?} waiting until {what}; last state: {state}")
            }
            Err(_) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(250));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_returns_the_first_success() {
        let mut states = [Err("no".to_owned()), Ok(1), Ok(2)].into_iter();
        assert_eq!(eventually("it works", || states.next().unwrap()), 1);
    }

    #[test]
    fn giving_up_reports_the_goal_and_the_last_state() {
        let error = wait_until::<()>("it is ready", Duration::ZERO, || Err("Pending".into())).unwrap_err();
        assert!(error.to_string().ends_with("waiting until it is ready; last state: Pending"), "{error}");
    }
}
