//! Timestamps and durations as Kubernetes writes them.

use std::borrow::Cow;
use std::{fmt, time};

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// An instant in whole seconds, so that a status equals itself after a trip through the API server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub Timestamp);

impl Time {
    pub fn now() -> Self {
        let now = Timestamp::now();
        Self(Timestamp::from_second(now.as_second()).unwrap_or(now))
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> time::Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or_default()
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

/// A Go-style duration such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duration(kube::core::Duration);

impl From<Duration> for time::Duration {
    fn from(duration: Duration) -> Self {
        duration.0.into()
    }
}

impl From<time::Duration> for Duration {
    fn from(duration: time::Duration) -> Self {
        Self(duration.into())
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        duration_schema("1s", "a duration of at least one second, such as 90s, 5m or 1h30m")
    }
}

/// For a field in which `0s` switches something off.
pub(crate) fn duration_or_zero(_: &mut SchemaGenerator) -> Schema {
    duration_schema("0s", "a duration such as 0s, 90s or 5m")
}

fn duration_schema(shortest: &str, expected: &str) -> Schema {
    let form = "self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')";
    let rule = format!("{form} && duration(self) >= duration('{shortest}')");
    json_schema!({
        "type": "string",
        "maxLength": 32,
        "x-kubernetes-validations": [{"rule": rule, "message": format!("must be {expected}; the largest unit is h")}],
    })
}
