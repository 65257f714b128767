//! Shows that the controller runs, with a Lease of its own. A status cannot say that, since it is written only on change.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ksync_api::{ControllerState, keys};
use ksync_cluster::{ApplyOptions, Error, Kind, Mode};
use ksync_manifest::Object;
use serde_json::json;

use crate::context::Context;

const WHILE_STARTING: Duration = Duration::from_millis(100);
/// One Application that hangs must not make all statuses look stale.
const LONGEST_START: Duration = Duration::from_secs(120);
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);

pub(crate) async fn run(context: &Context) {
    let (started, mut state) = (Instant::now(), ControllerState::Starting);
    let (mut last, mut has_warned) = (None::<(Instant, ControllerState)>, false);
    loop {
        if state == ControllerState::Starting && (context.has_seen_all() || started.elapsed() > LONGEST_START) {
            state = ControllerState::Running;
        }
        if last.is_none_or(|(at, told)| told != state || at.elapsed() >= ControllerState::INTERVAL) {
            last = Some((Instant::now(), state));
            match beat(context, state).await {
                // An older Role may lack the right. Statuses then name no heartbeat, and the CLI says so.
                Err(error) if !error.is_outage() => {
                    context.has_heartbeat.store(false, Ordering::Relaxed);
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(
                            "cannot renew the heartbeat, so nobody can tell whether statuses are stale: {error}"
                        );
                    }
                }
                Err(_) => {}
                Ok(()) => context.has_heartbeat.store(true, Ordering::Relaxed),
            }
        }
        let pause = if state == ControllerState::Starting { WHILE_STARTING } else { ControllerState::INTERVAL };
        tokio::time::sleep(pause).await;
    }
}

pub(crate) async fn beat(context: &Context, state: ControllerState) -> Result<(), Error> {
    let (kind, (namespace, name)) = (Kind::lease(), context.heartbeat());
    let metadata =
        json!({"namespace": namespace, "name": name, "annotations": {keys::CONTROLLER_STATE: state.to_string()}});
    let spec = json!({"renewTime": format!("{:.6}", jiff::Timestamp::now())});
    let lease =
        Object::new(json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec}));
    let applied = context.cluster.apply(&kind, &lease, ApplyOptions { mode: Mode::Write, force: true });
    let applied = tokio::time::timeout(REQUEST_DEADLINE, applied).await;
    applied.unwrap_or_else(|_| Err(context.cluster.timed_out(REQUEST_DEADLINE))).map(drop)
}
