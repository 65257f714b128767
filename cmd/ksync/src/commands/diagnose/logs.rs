//! The last output of a container that crashed. It is read with the caller's rights, and never stored.

use std::fmt;

use ksync_api::{Cause, ResourceRef};
use ksync_cluster::{Cluster, Result};
use ksync_diagnosis::reason;
use serde::Serialize;

const LINES: u32 = 10;
const CRASHES: &[&str] = &[
    reason::CRASH_LOOP_BACK_OFF,
    reason::CONTAINER_FAILED,
    reason::JOB_FAILED,
    reason::OOM_KILLED,
    reason::LIVENESS_PROBE_FAILED,
    reason::STARTUP_PROBE_FAILED,
];

#[derive(Serialize)]
pub(super) struct Log {
    pod: ResourceRef,
    container: String,
    lines: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl fmt::Display for Log {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            Some(error) => write!(formatter, "not visible: {error}"),
            None if self.lines.is_empty() => write!(formatter, "container {:?} wrote nothing", self.container),
            None => self.lines.iter().try_for_each(|line| writeln!(formatter, "│ {line}")),
        }
    }
}

pub(super) async fn of(cluster: &Cluster, cause: &Cause) -> Option<Log> {
    if cause.resource.kind != "Pod" || !CRASHES.contains(&&*cause.reason) {
        return None;
    }
    let container = cause.container.as_deref()?;
    let (lines, error) = match read(cluster, &cause.resource, container).await {
        Ok(text) => (text.lines().map(str::to_owned).collect(), None),
        Err(error) if error.is_forbidden() => (Vec::new(), Some("could not get pods/log: forbidden".to_owned())),
        Err(error) => (Vec::new(), Some(error.to_string())),
    };
    Some(Log { pod: cause.resource.clone(), container: container.to_owned(), lines, error })
}

async fn read(cluster: &Cluster, pod: &ResourceRef, container: &str) -> Result<String> {
    let live = match cluster.kind("v1", "Pod").await? {
        Some(kind) => cluster.get(&kind, &pod.namespace, &pod.name).await?.unwrap_or_default(),
        None => Default::default(),
    };
    let mut statuses =
        live.items("/status/containerStatuses").iter().chain(live.items("/status/initContainerStatuses"));
    let runs_again = statuses.any(|status| status["name"] == container && status["state"]["running"].is_object());
    let text = cluster.logs(&pod.namespace, &pod.name, container, runs_again, LINES).await?;
    // The kubelet returns this text as the log when it has already removed that container.
    if text.starts_with("unable to retrieve container logs") {
        return cluster.logs(&pod.namespace, &pod.name, container, !runs_again, LINES).await;
    }
    Ok(text)
}
