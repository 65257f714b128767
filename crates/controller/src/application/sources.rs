//! Answers the queries about git and the renderers, from the last fetch of each Repository.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Application, Failure, Release, Repository, Source, SourceSet, Time, is_pin, keys, reason};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_desired::{Built, Input, Job, SourceError, Sources, Waiter, needs_repositories};
use ksync_manifest::{ClusterId, GroupKind, Interest, ObjectId};
use ksync_plan::Key;
use ksync_rollout::{Blame, Blamed, Commit, Inputs, Name, Rendering, Resolution, Topic, Upstream};
use kube::ResourceExt;

use ksync_source::remote_identity;

use crate::context::{Caches, Context};
use crate::fetches::Fetch;

/// The Revision in the cluster, the one deployed before it, and the one on its way.
const MOST_BLAMED_REVISIONS: usize = 3;

/// With whose rights a render reads what.
pub(super) struct Readers {
    /// The decryption keys.
    pub(super) controller: Cluster,
    /// Values and variables.
    pub(super) home: Option<Cluster>,
    /// Kinds and lookups.
    pub(super) target: Cluster,
}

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
    Some(Name::new(&application.namespace, source.repository()?))
}

async fn find(context: &Context, application: &Name, repository: &Name) -> Result<Found, Error> {
    context.watches.add_ahead(application, &Topic::Repository(repository.clone()));
    // In this order, because a Repository is awaited until after its fetch is there.
    let awaited = context.fetches.awaited_url(repository);
    if let Some(found) = context.fetches.get(repository).map(Found::Fetched).or(awaited.map(Found::NotFetchedYet)) {
        return Ok(found);
    }
    let Name { namespace, name, .. } = repository;
    let problem = match context.cluster.typed::<Repository>(namespace).get(name).await? {
        Some(stored) if context.handles(&stored.metadata) => {
            return Ok(Found::NotFetchedYet(stored.spec.url().to_owned()));
        }
        Some(_) => format!("belongs to another controller. Give it the same label {} as this Application", keys::SHARD),
        None => format!("does not exist in the namespace {namespace}. Create it, or correct the repositoryRef"),
    };
    Ok(Found::Missing(Failure::new(reason::REPOSITORY_NOT_FOUND, format!("Repository/{name} {problem}"))))
}

/// A blocked child has its upstream too, so that its siblings know that objects may have moved to it.
pub(super) async fn resolve(context: &Context, name: &Name, application: &Application) -> Result<Resolution, Error> {
    let Resolution { upstream, commit } = resolve_source(context, name, application).await?;
    Ok(Resolution { upstream, commit: application.spec.source.render.blocked().map(Err).or(commit) })
}

async fn resolve_source(context: &Context, name: &Name, application: &Application) -> Result<Resolution, Error> {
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
        Some(failure) => Err(fetch.named(failure)),
        None => SourceError::split(sources.resolve(&fetch.repository, source.revision.as_deref()).await)?,
    };
    let spec = &fetch.repository.spec;
    let outage = fetch.lasting_failure();
    let mut upstream = Upstream::new(repository, remote_identity(spec.url()));
    (upstream.follows, upstream.outage) =
        (source.revision.clone().or_else(|| spec.follows().map(str::to_owned)), outage);
    let values_files = source.render.helm.iter().flat_map(|helm| &helm.values_files);
    upstream.paths = values_files.chain([&source.path]).cloned().collect();
    (upstream.as_of, upstream.commit) = (Some(fetch.started), commit.as_ref().ok().map(|commit| commit.id.clone()));
    upstream.verifies_commits = spec.signers().is_some();
    upstream.has_failed = fetch.failures > 0;
    Ok(Resolution { upstream: Some(upstream), commit: Some(commit.map(commit_of)) })
}

fn commit_of(ksync_source::Commit { id, subject, author, time }: ksync_source::Commit) -> Commit {
    Commit { id, subject, author, time: Time(jiff::Timestamp::from_second(time).unwrap_or_default()) }
}

pub(super) async fn ancestors(
    context: &Context,
    name: &Name,
    application: &Application,
    head: &str,
    commits: BTreeSet<String>,
) -> Result<BTreeMap<String, (usize, Commit)>, Error> {
    let fetch = repository_of(name, &application.spec.source).and_then(|repository| context.fetches.get(&repository));
    let Some(fetch) = fetch else { return Ok(BTreeMap::new()) };
    let found =
        SourceError::split(sources(context, name, application).ancestors(&fetch.repository, head, commits).await)?;
    Ok(found.unwrap_or_default().into_iter().map(|(id, (age, commit))| (id, (age, commit_of(commit)))).collect())
}

/// The job for `sources`. Only the main source's commit is known by now, so another one may fail here.
async fn job<'a>(
    context: &Context,
    name: &Name,
    (application, readers): (&'a Application, &'a Readers),
    (sources, namespace, release): (&'a SourceSet, &'a str, Option<Release>),
) -> Result<Result<Job<'a>, Failure>, Error> {
    let (mut files, mut polls) = (Vec::new(), Vec::new());
    for (index, source) in sources.iter().enumerate() {
        let Some(repository) = repository_of(name, source) else {
            files.push(None);
            continue;
        };
        let fetch = match find(context, name, &repository).await? {
            Found::Fetched(fetch) => fetch,
            Found::NotFetchedYet(_) => {
                let message = format!("Repository/{} has not been fetched yet", repository.name);
                return Ok(Err(Failure::new(reason::FETCH_PENDING, message)));
            }
            Found::Missing(failure) => return Ok(Err(failure)),
        };
        let stale = fetch.never_worked.as_ref().map(|failure| fetch.named(failure)).or_else(|| fetch.lasting_failure());
        if let Some(failure) = stale.filter(|_| index > 0 && !source.revision.as_deref().is_some_and(is_pin)) {
            return Ok(Err(failure));
        }
        polls.push(fetch.started);
        files.push(Some(Input::Repository {
            repository: Box::new(fetch.repository.clone()),
            revision: source.revision.clone(),
        }));
    }
    let mut job = Job::new(&readers.target, application, sources, namespace, (files, release));
    job.home = readers.home.as_ref();
    if needs_repositories(sources) {
        job.repositories = context.fetches.in_namespace(&name.namespace);
    }
    // A chart without a Repository has no poll but the resync.
    job.polled_at =
        polls.into_iter().max().or_else(|| Instant::now().checked_sub(context.options.drift_resync_interval / 2));
    job.account =
        application.spec.service_account_name.clone().or_else(|| context.options.default_service_account.clone());
    Ok(Ok(job))
}

/// Also says whether the render is large.
pub(super) async fn render(
    context: &Context,
    name: &Name,
    application: &Application,
    readers: &Readers,
    Inputs { sources: set, namespace, release, is_estimate, .. }: &Inputs,
    key: &Key,
) -> Result<(Rendering, bool), Error> {
    let Built { state, secrets, lookups, is_large, can_move } =
        match job(context, name, (application, readers), (set, namespace, *release)).await? {
            Ok(job) => {
                sources(context, name, application)
                    .reading_keys_from(readers.controller.clone())
                    .build(&Job { is_estimate: *is_estimate, ..job }, key)
                    .await?
            }
            Err(failure) => Built::failed(failure),
        };
    let keys = application.spec.decryption.iter().flat_map(|decryption| &decryption.secret_ref);
    let keys = keys.map(|keys| ("Secret", name.namespace.as_str(), keys.name.clone()));
    let at_home = set
        .settings_read(&name.namespace)
        .chain(keys)
        .map(|(kind, namespace, own)| topic(ClusterId::HOME, ObjectId::new(GroupKind::new("", kind), namespace, &own)));
    let looked_up = lookups.into_iter().map(|id| topic(readers.target.id().clone(), id));
    let repositories = set.iter().filter_map(|source| repository_of(name, source));
    let polls = repositories.clone().filter(|_| can_move).map(Topic::Fetch);
    let topics = at_home.chain(looked_up).chain(polls).chain(repositories.map(Topic::Repository)).collect();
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
    readers: &Readers,
    caches: &Caches,
    Blame { revision, sources: set, namespace, release, about }: &mut Blame,
) -> Result<(), Error> {
    let Ok(job) = job(context, name, (application, readers), (set, namespace, *release)).await? else { return Ok(()) };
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
