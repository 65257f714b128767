//! The last output of a container that crashed. It is read with the caller's rights, and never stored.

use std::fmt;

use ksync_api::{Cause, ResourceRef};
use ksync_cluster::{Cluster, Result};
use ksync_diagnosis::{Dump, reason};
use serde::Serialize;

const LINES: u32 = 10;
const BYTES: usize = 16 << 10;
const CRASHES: &[&str] = &[
    reason::CRASH_LOOP_BACK_OFF,
    reason::CONTAINER_FAILED,
    reason::JOB_FAILED,
    reason::OOM_KILLED,
    reason::LIVENESS_PROBE_FAILED,
    reason::STARTUP_PROBE_FAILED,
    reason::INIT_CONTAINER_STUCK,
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

/// The Pod and the container whose log says more about the cause.
fn failing(cause: &Cause) -> Option<(&ResourceRef, &str)> {
    let is_behind_pod = cause.resource.kind != "Pod" || cause.reason == reason::PORT_CONFLICT;
    let pod = cause
        .chain
        .iter()
        .rfind(|link| link.kind == "Pod")
        .filter(|_| is_behind_pod || CRASHES.contains(&&*cause.reason))?;
    Some((pod, cause.container.as_deref()?))
}

pub(super) async fn of(cluster: &Cluster, cause: &Cause) -> Option<Log> {
    let (pod, container) = failing(cause)?;
    let (lines, error) = match read(cluster, pod, container, cause.resource.kind == "Pod").await {
        Ok(text) => (text.lines().map(str::to_owned).collect(), None),
        Err(error) if error.is_forbidden() => (Vec::new(), Some("could not get pods/log: forbidden".to_owned())),
        Err(error) if error.is_not_found() => {
            (Vec::new(), Some(format!("the log is gone, because {pod} has been deleted")))
        }
        Err(error) => (Vec::new(), Some(error.to_string())),
    };
    Some(Log { pod: pod.clone(), container: container.to_owned(), lines, error })
}

pub(super) fn in_dump(dump: &Dump, cause: &Cause) -> Option<Log> {
    let (pod, container) = failing(cause)?;
    let mut lines: Vec<_> =
        dump.log(&pod.namespace, &pod.name, container)?.lines().rev().take(LINES as usize).map(str::to_owned).collect();
    lines.reverse();
    Some(Log { pod: pod.clone(), container: container.to_owned(), lines, error: None })
}

impl Log {
    /// A hint must not send the reader to a log that is empty.
    pub(super) fn is_blank(&self) -> bool {
        self.error.is_none() && self.lines.is_empty()
    }
}

async fn read(cluster: &Cluster, pod: &ResourceRef, container: &str, has_ended: bool) -> Result<String> {
    let live = match cluster.kind("v1", "Pod").await? {
        Some(kind) => cluster.get(&kind, &pod.namespace, &pod.name).await?.unwrap_or_default(),
        None => Default::default(),
    };
    let mut statuses =
        live.items("/status/containerStatuses").iter().chain(live.items("/status/initContainerStatuses"));
    let is_ready = live.items("/status/conditions").iter().any(|one| one["type"] == "Ready" && one["status"] == "True");
    let runs_again = (has_ended || !is_ready)
        && statuses.any(|status| {
            status["name"] == container && status["state"]["running"].is_object() && status["restartCount"] != 0
        });
    let text = cluster.logs(&pod.namespace, &pod.name, container, runs_again, (LINES, BYTES)).await?;
    // The kubelet returns this text as the log when it has already removed that container.
    if text.starts_with("unable to retrieve container logs") {
        return cluster.logs(&pod.namespace, &pod.name, container, !runs_again, (LINES, BYTES)).await;
    }
    Ok(text)
}
