//! Starts the controller's parts, and stops them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ksync_api::ControllerState;
use ksync_cluster::Cluster;

use crate::context::Context;
use crate::options::{Options, RunError};
use crate::runtime::lease::Lease;
use crate::runtime::supervisor::Supervisor;
use crate::{
    application, application_set, endpoints, heartbeat, image_policy, receivers, remote_cluster, repository, retention,
    triggers,
};

const APPLICATION_WORKERS: usize = 16;
/// Many, because a remote that hangs holds one until its deadline.
const REPOSITORY_WORKERS: usize = 64;
const IMAGE_POLICY_WORKERS: usize = 16;
/// Many, because a cluster that hangs holds one until its deadline, and a waiting one costs next to nothing.
const REMOTE_CLUSTER_WORKERS: usize = 512;
const SET_WORKERS: usize = 16;
const START_AGAIN: Duration = Duration::from_secs(2);

/// Runs until `stop` resolves. All that is needed to resume is in the cluster, so that can be at any time.
/// Reconciles may be left running, so the process should end afterwards.
pub async fn run(cluster: Cluster, options: Options, stop: impl Future<Output = ()>) -> Result<(), RunError> {
    let supervisor = Supervisor::new(options.watch_check_interval, options.drift_resync_interval);
    let context = Arc::new(OnceLock::new());
    endpoints::start(&options, &supervisor, context.clone()).await?;
    receivers::start(&cluster, &options, &supervisor, context.clone())?;
    let namespace = options.elects_leader.then_some(&*options.namespace);
    let lease =
        namespace.map(|namespace| Lease::new(cluster.clone(), namespace, options.shard.as_deref(), supervisor.clone()));
    let lead = async {
        let Some(lease) = &lease else { return work(cluster, options, supervisor, &context).await };
        lease.acquire().await.map_err(RunError::Lease)?;
        tokio::select! {
            ended = work(cluster.behind(lease.fence.clone()), options, supervisor, &context) => ended,
            () = lease.hold() => Err(RunError::LeaseLost),
        }
    };
    let ended = tokio::select! {
        ended = lead => ended,
        () = stop => Ok(()),
    };
    if let Some(context) = context.get() {
        application::store_progress(context).await;
        if let Err(error) = heartbeat::beat(context, ControllerState::Stopped).await {
            tracing::debug!("cannot mark the heartbeat as stopped: {error}");
        }
    }
    if let Some(lease) = lease.filter(|lease| lease.fence.is_open()) {
        lease.release().await;
    }
    if let Some(context) = context.get() {
        context.notifier.drain().await;
    }
    ended
}

async fn work(
    cluster: Cluster,
    options: Options,
    supervisor: Supervisor,
    shared: &OnceLock<Arc<Context>>,
) -> Result<(), RunError> {
    supervisor.expect_watches();
    let context = loop {
        match Context::new(cluster.clone(), options.clone(), supervisor.clone()).await {
            // A server that was never reached is more likely the wrong one than down.
            Err(RunError::Cluster(error))
                if error.is_outage() && (error.api().is_some_and(|api| api.code != 401) || options.elects_leader) =>
            {
                tracing::warn!("cannot start yet: {error}");
                tokio::time::sleep(START_AGAIN).await;
            }
            started => break Arc::new(started?),
        }
    };
    shared.get_or_init(|| context.clone());
    tracing::info!(server = context.cluster.server(), shard = context.options.shard, "the controller has started");
    tokio::join!(
        triggers::run(&context),
        heartbeat::run(&context),
        retention::run(&context),
        context.notifier.resume(),
        context.image_policies.work(IMAGE_POLICY_WORKERS, |name, trigger| image_policy::reconcile(
            context.clone(),
            name,
            trigger
        )),
        context.repositories.work(REPOSITORY_WORKERS, |name, trigger| repository::reconcile(
            context.clone(),
            name,
            trigger
        )),
        context.application_sets.work(SET_WORKERS, |name, trigger| application_set::reconcile(
            context.clone(),
            name,
            trigger
        )),
        context.remote_clusters.work(REMOTE_CLUSTER_WORKERS, |name, trigger| remote_cluster::reconcile(
            context.clone(),
            name,
            trigger
        )),
        context.applications.work_with(APPLICATION_WORKERS, |name, trigger, worker| application::reconcile(
            context.clone(),
            name,
            trigger,
            worker
        )),
    );
    Ok(())
}
