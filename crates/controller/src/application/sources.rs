//! Answers the queries about git and the renderers, from the last fetch of each Repository.

use std::sync::Arc;

use ksync_api::{Application, Failure, Repository, Source, Time, ValuesKind, keys, reason};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_desired::{Built, Input, Job, SourceError, Sources, Waiter};
use ksync_manifest::{ClusterId, GroupKind, Interest, ObjectId};
use ksync_plan::Key;
use ksync_rollout::{Blame, Blamed, Commit, Inputs, Name, Rendering, Resolution, Topic, Upstream};
use kube::ResourceExt;

use ksync_source::remote_identity;

use crate::context::{Caches, Context};
use crate::fetches::Fetch;

/// The Revision in the cluster, the one deployed before it, and the one on its way.
const MOST_BLAMED_REVISIONS: usize = 3;

enum Found {
    Fetched(Arc<Fetch>),
    /// With the Repository's address.
    NotFetchedYet(String),
    Missing(Failure),
}

/// A worker uses no other, or a silent remote could hold it.
fn sources(context: &Context, name: &Name, application: &Application) -> Sources {
    let handled = application.status.as_ref().and_then(|status| status.last_handled_request.as_ref());
    let request =
        application.annotations().get(keys::REQUESTED_AT).filter(|request| Some(*request) != handled).cloned();
    let queue = context.applications.clone();
    let wake = Arc::new(move |name: &Name| queue.wake(name));
    context.sources.without_waiting(Waiter { application: name.clone(), request, wake })
}

fn repository_of(application: &Name, source: &Source) -> Option<Name> {
    Some(Name::new(&application.namespace, &source.repository_ref.as_ref()?.name))
}

async fn find(context: &Context, application: &Name, repository: &Name) -> Result<Found, Error> {
    context.watches.add_ahead(application, &Topic::Repository(repository.clone()));
    // In this order, because a Repository is awaited until after its fetch is there.
    let awaited = context.fetches.awaited_url(repository);
    if let Some(found) = context.fetches.get(repository).map(Found::Fetched).or(awaited.map(Found::NotFetchedYet)) {
        return Ok(found);
    }
    let Name { namespace, name } = repository;
    let problem = match context.cluster.typed::<Repository>(namespace).get(name).await? {
        Some(stored) if context.handles(&stored.metadata) => return Ok(Found::NotFetchedYet(stored.spec.git.url)),
        Some(_) => format!("belongs to another controller. Give it the same label {} as this Application", keys::SHARD),
        None => format!("does not exist in the namespace {namespace}. Create it, or correct spec.source.repositoryRef"),
    };
    Ok(Found::Missing(Failure::new(reason::REPOSITORY_NOT_FOUND, format!("Repository/{name} {problem}"))))
}

pub(super) async fn resolve(context: &Context, name: &Name, application: &Application) -> Result<Resolution, Error> {
    let (source, sources) = (&application.spec.source, sources(context, name, application));
    let repository = repository_of(name, source).unwrap_or_default();
    let fetch = match find(context, name, &repository).await? {
        Found::Fetched(fetch) => fetch,
        Found::NotFetchedYet(url) => {
            return Ok(Resolution { upstream: Some(Upstream::new(repository, remote_identity(&url))), commit: None });
        }
        Found::Missing(failure) => return Ok(Resolution { upstream: None, commit: Some(Err(failure)) }),
    };
    let commit = match &fetch.never_worked {
        Some(failure) => {
            Err(Failure::new(&failure.reason, format!("Repository/{}: {}", repository.name, failure.message)))
        }
        None => SourceError::split(sources.resolve(&fetch.repository, source.revision.as_deref()).await)?,
    };
    let git = &fetch.repository.spec.git;
    let outage = fetch.outage.as_ref().filter(|_| fetch.never_worked.is_none()).map(|failure| {
        Failure::new(
            &failure.reason,
            format!(
                "git has not been read since {}, so new commits are not deployed. Repository/{}: {}",
                fetch.worked_at.0, repository.name, failure.message
            ),
        )
    });
    let mut upstream = Upstream::new(repository, remote_identity(&git.url));
    (upstream.follows, upstream.outage) = (source.revision.clone().or_else(|| git.revision.clone()), outage);
    let values_files = source.render.helm.iter().flat_map(|helm| &helm.values_files);
    upstream.paths = values_files.chain([&source.path]).cloned().collect();
    (upstream.as_of, upstream.commit) = (Some(fetch.started), commit.as_ref().ok().map(|commit| commit.id.clone()));
    upstream.verifies_commits = git.verify.is_some();
    upstream.has_failed = fetch.failures > 0;
    let commit = commit.map(|commit| Commit {
        id: commit.id,
        subject: commit.subject,
        author: commit.author,
        time: Time(jiff::Timestamp::from_second(commit.time).unwrap_or_default()),
    });
    Ok(Resolution { upstream: Some(upstream), commit: Some(commit) })
}

/// The commit that a pinned source names, if it has one.
async fn files(
    context: &Context,
    application: &Name,
    source: &Source,
) -> Result<Result<Option<Input>, Failure>, Error> {
    let Some(repository) = repository_of(application, source) else { return Ok(Ok(None)) };
    Ok(match find(context, application, &repository).await? {
        Found::Fetched(fetch) => {
            let id = source.revision.clone().unwrap_or_default();
            Ok(Some(Input::Commit { repository: Box::new(fetch.repository.clone()), id }))
        }
        Found::NotFetchedYet(_) => Err(Failure::new(reason::FETCH_PENDING, "its Repository has not been fetched yet")),
        Found::Missing(failure) => Err(failure),
    })
}

/// Also says whether the render is large.
pub(super) async fn render(
    context: &Context,
    name: &Name,
    application: &Application,
    (controller, tenant): (&Cluster, &Cluster),
    Inputs { source, namespace, release, .. }: &Inputs,
    key: &Key,
) -> Result<(Rendering, bool), Error> {
    let Built { state, secrets, lookups, is_large } = match files(context, name, source).await? {
        Ok(files) => {
            let job = Job::new(tenant, application, source, namespace, (files, *release));
            sources(context, name, application).reading_keys_from(controller.clone()).build(&job, key).await?
        }
        Err(failure) => Built::failed(failure),
    };
    let values = source.render.helm.iter().flat_map(|helm| &helm.values_from);
    let values = values.map(|from| (if from.kind == ValuesKind::Secret { "Secret" } else { "ConfigMap" }, &from.name));
    let at_home = values.chain(application.spec.decryption.iter().map(|keys| ("Secret", &keys.secret_ref.name)));
    let at_home = at_home
        .map(|(kind, own)| topic(ClusterId::HOME, ObjectId::new(GroupKind::new("", kind), &name.namespace, own)));
    let looked_up = lookups.into_iter().map(|id| topic(tenant.id().clone(), id));
    let topics = at_home.chain(looked_up).chain(repository_of(name, source).map(Topic::Repository)).collect();
    Ok((Rendering { state, secrets, topics }, is_large))
}

/// An empty name stands for all objects of the kind.
fn topic(cluster: ClusterId, ObjectId { kind, namespace, name }: ObjectId) -> Topic {
    let selector = if name.is_empty() { Selector::default() } else { Selector::name(&name) };
    Topic::Objects(cluster, Interest { kind, namespace, selector })
}

pub(super) async fn blame(
    context: &Context,
    name: &Name,
    application: &Application,
    tenant: &Cluster,
    caches: &Caches,
    Blame { revision, source, namespace, release, about }: &mut Blame,
) -> Result<(), Error> {
    let Ok(files) = files(context, name, source).await? else { return Ok(()) };
    let job = Job::new(tenant, application, source, namespace, (files, *release));
    let known = caches.origins.lock().extract_if(.., |(own, _)| own == revision).next();
    let mut known = known.map(|(_, origins)| origins).unwrap_or_default();
    let sources = sources(context, name, application);
    let blamed = match about {
        Blamed::Causes(causes) => sources.blame_causes(&job, &mut known, causes).await,
        Blamed::Plan(plan) => sources.blame_plan(&job, &mut known, plan).await,
    };
    let mut origins = caches.origins.lock();
    origins.push((revision.clone(), known));
    if origins.len() > MOST_BLAMED_REVISIONS {
        origins.remove(0);
    }
    blamed
}
