//! The cluster that an Application deploys to, and the rights that it has there and at home.

use ksync_api::{Application, Failure, RemoteCluster, Time, keys, reason};
use ksync_cluster::{Cluster, Error};
use ksync_manifest::ClusterId;
use ksync_rollout::{Deployer, Name, Rights, Target, Topic};

use crate::context::Context;

pub(super) async fn find(context: &Context, own: &Name, application: &Application) -> Result<Target, Error> {
    let Some(cluster) = &application.spec.destination.cluster else {
        return Ok(Target { id: ClusterId::HOME, reachable: Some(Ok(Time::default())) });
    };
    let name = Name::new(&own.namespace, cluster);
    context.watches.add_ahead(own, &Topic::Cluster(name.clone()));
    // It shares no objects with any other.
    let unknown = || ClusterId::remote("", &name.to_string(), "unknown");
    if let Some(remote) = context.remotes.get(&name) {
        return Ok(Target { id: remote.id().cloned().unwrap_or_else(unknown), reachable: Some(remote.reachable) });
    }
    let problem = match context.cluster.typed::<RemoteCluster>(&name.namespace).get(cluster).await? {
        Some(stored) if context.handles(&stored.metadata) => return Ok(Target { id: unknown(), reachable: None }),
        Some(_) => format!("belongs to another controller. Give it the same label {} as this Application", keys::SHARD),
        None => format!(
            "does not exist in the namespace {}. Add it with `ksync cluster add`, or correct spec.destination.cluster",
            name.namespace
        ),
    };
    let failure = Failure::new(reason::CLUSTER_NOT_FOUND, format!("RemoteCluster/{cluster} {problem}"));
    Ok(Target { id: unknown(), reachable: Some(Err(failure)) })
}

/// The cluster that holds the Application, with the rights of its service account and no others.
pub(super) fn at_home(context: &Context, application: &Name, account: Option<&str>) -> Option<Cluster> {
    account.map(|account| context.cluster.as_service_account(&application.namespace, account))
}

/// The target cluster, as the Application's service account or as the user of its RemoteCluster.
pub(super) fn tenant(
    context: &Context,
    application: &Name,
    account: Option<&str>,
    id: &ClusterId,
) -> Result<Cluster, Error> {
    if id.is_remote() {
        return context.remotes.cluster(id);
    }
    at_home(context, application, account)
        .ok_or_else(|| Error::Malformed("the Application has no service account".to_owned()))
}

/// Another cluster may have taken over the address since the last check, and must not get a write.
pub(super) async fn confirm(context: &Context, cluster: &Cluster) -> Result<(), Error> {
    let expected = match cluster.id().identity() {
        _ if !cluster.id().is_remote() => return Ok(()),
        Some(identity) => identity.to_owned(),
        None => context.cluster.identity().await?,
    };
    let is_same = cluster.identity().await? == expected;
    is_same.then_some(()).ok_or_else(|| Error::Malformed(format!("{} is now another cluster", cluster.server())))
}

/// An Application whose cluster cannot be asked is taken to have the right.
pub(super) async fn may_write(context: &Context, Rights { account, object }: &Rights) -> Result<bool, Error> {
    match account {
        Deployer::ServiceAccount(account) => {
            ksync_sync::may_write(&context.cluster.as_service_account(&account.namespace, &account.name), object).await
        }
        Deployer::RemoteCluster(name) => {
            let cluster = context.remotes.get(name).and_then(|remote| context.remotes.cluster(remote.id()?).ok());
            let Some(cluster) = cluster else { return Ok(true) };
            Ok(ksync_sync::may_write(&cluster, object).await.unwrap_or(true))
        }
    }
}
