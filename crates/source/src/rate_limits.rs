//! Keeps to the `Retry-After` of a server that has answered 429.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::http::HeaderMap;

/// A wrong header must not silence a source for good.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// When each caller may ask again. Limits count for each server and login, so that is what a caller is.
static PAUSES: LazyLock<Mutex<HashMap<String, Instant>>> = LazyLock::new(Mutex::default);

/// The header holds seconds, or a date.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("Retry-After")?.to_str().ok()?.trim();
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let seconds =
        text.parse().ok().or_else(|| until()?.duration_since(jiff::Timestamp::now()).as_secs().try_into().ok());
    Some(Duration::from_secs(seconds?).min(LONGEST_PAUSE))
}

/// GitHub also answers 403, and names the end of its hourly limit in a header of its own.
pub(crate) fn asked_pause(status: u16, headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let until_reset = || {
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        let seconds = reset.saturating_sub(jiff::Timestamp::now().as_second()).max(1);
        Some(Duration::from_secs(seconds.unsigned_abs()).min(LONGEST_PAUSE))
    };
    retry_after(headers).or_else(until_reset).filter(|_| [403, 429].contains(&status))
}

pub(crate) fn pause(caller: &str, length: Duration) {
    let (mut pauses, now) = (PAUSES.lock(), Instant::now());
    pauses.retain(|_, until| *until > now);
    pauses.insert(caller.to_owned(), now + length);
}

pub(crate) fn time_to_wait(caller: &str) -> Duration {
    PAUSES.lock().get(caller).map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
}
