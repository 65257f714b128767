//! Makes the requests that planning asks for.

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::{Phase, Plan, ResourceRef, Revision};
use ksync_cluster::{ApplyOptions, Cluster, Error, Mode, Selector};
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_plan::{DryRun, Observations, Owner, Reply, Request, show_live_values};

use crate::CONCURRENT_REQUESTS;
use crate::rejection::{Trouble, kind_of, split};

/// An error is an outage. What is wrong with one object is in the reply.
pub async fn answer(cluster: &Cluster, owner: &Owner, request: Request) -> Result<Reply, Error> {
    Ok(match request {
        Request::List(place) => {
            let listed = list(cluster, &place, owner).await;
            Reply::List(place, split(cluster, listed)?)
        }
        Request::Get(resource) => {
            let read = get(cluster, &resource).await;
            Reply::Get(resource, split(cluster, read)?)
        }
        Request::DryRun(intent) => {
            let tried = dry_run(cluster, &intent).await;
            Reply::DryRun(intent, split(cluster, tried)?)
        }
        Request::ValidateCreate(object) => {
            // The server validates and admits a new object before it finds that the name is taken.
            let tried = async {
                unless_conflict(
                    cluster.create(&kind_of(cluster, &object.reference()).await?, &object, Mode::DryRun).await,
                )
            };
            let verdict = split(cluster, tried.await)?;
            Reply::ValidateCreate(object, verdict)
        }
        Request::ValidateDelete(live) => {
            let tried = async {
                unless_conflict(cluster.delete(&kind_of(cluster, &live.reference()).await?, &live, Mode::DryRun).await)
            };
            let verdict = split(cluster, tried.await)?;
            Reply::ValidateDelete(live, verdict)
        }
        Request::TryPatch(patch) => {
            let tried =
                async { Ok(cluster.dry_run_patch(&kind_of(cluster, &patch.reference()).await?, &patch).await?) };
            let result = split(cluster, tried.await)?;
            Reply::TryPatch(patch, result)
        }
        Request::Contents(holder) => Reply::Contents(holder.id(), crate::dependents::contents(cluster, &holder).await?),
        Request::Autoscalers(namespace) => {
            let found = autoscalers(cluster, &namespace).await;
            Reply::Autoscalers(namespace, split(cluster, found)?)
        }
        Request::Dependents(namespace) => {
            let found = crate::dependents::dependents(cluster, &namespace).await?;
            Reply::Dependents(namespace, found)
        }
    })
}

/// Runs `work`, and makes the requests that it names, until it names none.
pub async fn with_answers<T>(
    cluster: &Cluster,
    seen: &mut Observations,
    work: impl Fn(&Observations) -> Result<T, Vec<Request>>,
) -> Result<T, Error> {
    let owner = seen.owner().clone();
    loop {
        let requests = match work(seen) {
            Ok(result) => return Ok(result),
            Err(requests) => requests,
        };
        let replies = stream::iter(requests).map(|request| answer(cluster, &owner, request));
        let replies: Vec<_> = replies.buffered(CONCURRENT_REQUESTS).try_collect().await?;
        replies.into_iter().for_each(|reply| seen.learn(reply));
    }
}

/// At the server's preferred version. An object that cannot be read counts as absent.
pub async fn find_object(cluster: &Cluster, id: &ObjectId) -> Result<Option<Object>, Error> {
    let read = async {
        let Some(kind) = cluster.preferred_kind(&id.kind).await? else { return Ok(None) };
        cluster.get(&kind, &id.namespace, &id.name).await
    };
    match read.await {
        // An aggregated API can be down while the cluster is fine.
        Err::<_, Error>(error) if error.is_outage() && error.api().is_none() => Err(error),
        outcome => Ok(outcome.unwrap_or_default()),
    }
}

/// The cluster that the Revision is for, unless the caller has no way into it.
pub async fn cluster_of(home: &Cluster, revision: &Revision) -> Result<Option<Cluster>, Error> {
    match home.target_of(revision.metadata.namespace.as_deref().unwrap_or_default(), &revision.spec.destination).await {
        Err(Error::NoContext(_)) => Ok(None),
        target => Ok(Some(target?).filter(|target| target.id().identity() == revision.spec.cluster.as_deref())),
    }
}

/// Adds the live values that a plan does not store, where `cluster`'s identity may read them.
pub async fn read_live_values(cluster: &Cluster, plan: &mut Plan) -> Result<(), Error> {
    for planned in plan.resources.iter_mut().filter(|planned| planned.changes.iter().any(|change| change.foreign)) {
        if let Ok(Some(live)) = split(cluster, get(cluster, &planned.resource).await)? {
            show_live_values(planned, &live);
        }
    }
    Ok(())
}

/// The same for the plans of a Revision that are yet to be applied. The others describe a cluster that has changed since.
pub async fn read_pending_values(home: &Cluster, revision: &mut Revision) -> Result<(), Error> {
    let Some(cluster) = &cluster_of(home, revision).await? else { return Ok(()) };
    let is_pending = !revision.has_begun() || revision.phase() == Phase::AwaitingApproval;
    let Some(status) = &mut revision.status else { return Ok(()) };
    for plan in status.plan.iter_mut().filter(|_| is_pending).chain(&mut status.drift) {
        read_live_values(cluster, plan).await?;
    }
    Ok(())
}

/// Whether `cluster`'s identity may change the object. If the server does not say, it is taken to.
pub async fn may_write(cluster: &Cluster, id: &ObjectId) -> Result<bool, Error> {
    let asked = async {
        let Some(kind) = cluster.preferred_kind(&id.kind).await? else { return Ok(true) };
        cluster.may("patch", (&id.kind.group, &kind.plural), &id.namespace, &id.name).await
    };
    asked.await.or_else(|error: Error| if error.is_outage() { Err(error) } else { Ok(true) })
}

async fn list(cluster: &Cluster, place: &ResourceRef, owner: &Owner) -> Result<Vec<Object>, Trouble> {
    let kind = match cluster.kind(&place.api_version, &place.kind).await? {
        Some(kind) => Some(kind),
        // The version may have been retired while its objects live on.
        None => cluster.preferred_kind(&ObjectId::from(place).kind).await?,
    };
    let Some(kind) = kind else { return Ok(Vec::new()) };
    Ok(cluster.list(&kind, &place.namespace, &Selector::labels(owner.in_cluster(cluster.id()).selector())).await?)
}

async fn get(cluster: &Cluster, resource: &ResourceRef) -> Result<Option<Object>, Trouble> {
    Ok(cluster.get(&kind_of(cluster, resource).await?, &resource.namespace, &resource.name).await?)
}

async fn dry_run(cluster: &Cluster, intent: &Object) -> Result<DryRun, Trouble> {
    let kind = kind_of(cluster, &intent.reference()).await?;
    let applied = cluster.apply(&kind, intent, ApplyOptions { mode: Mode::DryRun, force: true }).await?;
    Ok(DryRun { result: applied.object, is_new: applied.is_new, warnings: applied.warnings })
}

async fn autoscalers(cluster: &Cluster, namespace: &str) -> Result<Vec<Object>, Trouble> {
    let autoscaler = GroupKind::new("autoscaling", "HorizontalPodAutoscaler");
    let Some(kind) = cluster.preferred_kind(&autoscaler).await? else { return Ok(Vec::new()) };
    Ok(cluster.list(&kind, namespace, &Selector::default()).await?)
}

fn unless_conflict<T>(result: Result<T, Error>) -> Result<(), Trouble> {
    match result {
        Err(error) if !error.is_conflict() => Err(error.into()),
        _ => Ok(()),
    }
}
