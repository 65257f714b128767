//! Whether the controller runs. A status is written only when it changes, so it cannot say that itself.

use std::time::Duration;

use jiff::Timestamp;
use ksync_api::{ControllerState, Time, keys};
use ksync_cluster::{Cluster, Kind};
use ksync_manifest::Object;

/// Both times are whole seconds.
const LATE_AFTER: Duration = ControllerState::INTERVAL.saturating_add(Duration::from_secs(1));
/// As long as a standby takes to replace a lost leader.
const STOPPED_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Liveness {
    Running,
    /// It has not looked at every Application yet.
    Starting,
    /// It was last heard from at this time. In a few seconds it is back, or counts as stopped.
    Late(Timestamp),
    /// With the time, unless its Lease is gone.
    Stopped(Option<Timestamp>),
    /// With why it cannot be told.
    Unknown(String),
}

impl Liveness {
    /// `heartbeat` is that of an Application's status.
    pub async fn read(cluster: &Cluster, heartbeat: Option<&str>) -> ksync_cluster::Result<Self> {
        let Some((namespace, name)) = heartbeat.and_then(|lease| lease.split_once('/')) else {
            return Ok(Self::Unknown("the status names no heartbeat".to_owned()));
        };
        match cluster.get_dated(&Kind::lease(), namespace, name).await {
            Ok((lease, now)) => Ok(Self::of(&lease, now)),
            Err(error) if error.is_not_found() => Ok(Self::Stopped(None)),
            Err(error) if error.is_forbidden() => {
                Ok(Self::Unknown(format!("you may not get Lease/{name} in {namespace}")))
            }
            Err(error) => Err(error),
        }
    }

    /// Both times are by the API server's clock, so the clocks of the controller and of the caller do not matter.
    fn of(lease: &Object, now: Timestamp) -> Self {
        let renewals = lease
            .items("/metadata/managedFields")
            .iter()
            .filter(|entry| entry["fieldsV1"]["f:spec"]["f:renewTime"].is_object());
        let Some(renewed) = renewals.filter_map(|entry| entry["time"].as_str()?.parse().ok()).max() else {
            return Self::Stopped(None);
        };
        let is = |state: ControllerState| lease.annotation(keys::CONTROLLER_STATE) == Some(&state.to_string());
        match Time(now).since(Time(renewed)) {
            age if age >= STOPPED_AFTER || (age > LATE_AFTER && is(ControllerState::Stopped)) => {
                Self::Stopped(Some(renewed))
            }
            age if age > LATE_AFTER || is(ControllerState::Stopped) => Self::Late(renewed),
            _ if is(ControllerState::Starting) => Self::Starting,
            _ => Self::Running,
        }
    }

    /// Whether it is worth asking again in a moment.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Starting | Self::Late(_))
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self, Self::Stopped(_))
    }

    /// What a reader of the status must know.
    pub fn caveat(&self) -> Option<String> {
        Some(match self {
            Self::Running => return None,
            Self::Starting => "the controller is starting, so the status may be stale".to_owned(),
            Self::Late(since) => format!("the controller has been silent since {since}, so the status may be stale"),
            Self::Stopped(Some(since)) => format!("the controller has not run since {since}, so the status is stale"),
            Self::Stopped(None) => "the controller is not running, so the status is stale".to_owned(),
            Self::Unknown(why) => format!("it is not known whether the controller runs, because {why}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_silent_controller_is_in_doubt_before_it_counts_as_stopped() {
        let renewed: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
        let after = |state: &str, seconds| {
            let own = json!({"time": renewed, "fieldsV1": {"f:spec": {"f:renewTime": {}}}});
            let labelled = json!({"time": "2027-01-01T00:00:14Z", "fieldsV1": {"f:metadata": {}}});
            let metadata = json!({"annotations": {keys::CONTROLLER_STATE: state}, "managedFields": [own, labelled]});
            Liveness::of(&Object::new(json!({"metadata": metadata})), renewed + Duration::from_secs(seconds))
        };
        let (late, stopped) = (Liveness::Late(renewed), Liveness::Stopped(Some(renewed)));
        assert_eq!([3, 4, 15].map(|age| after("Running", age)), [Liveness::Running, late.clone(), stopped.clone()]);
        assert_eq!([0, 4].map(|age| after("Stopped", age)), [late, stopped.clone()]);
        assert_eq!([0, 15].map(|age| after("Starting", age)), [Liveness::Starting, stopped]);
    }
}
