//! Polls a Repository.

mod config_file;
mod discovery;
mod news;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use config_file::spec_in;
use ksync_api::{Condition, Failure, Repository, RepositoryState, RepositoryStatus, Time, keys, reason};
use ksync_cluster::Error;
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::conditions::Conditions;
use crate::context::Context;
use crate::events::{self, Event};
use crate::queue::Trigger;
use crate::sources::SourceError;
use crate::watches::Topic;
use crate::{Name, backoff, metrics, push};

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(60);

/// The outcome of a Repository's last poll.
#[derive(Clone)]
pub(crate) struct Fetch {
    pub(crate) repository: Repository,
    pub(crate) started: Instant,
    /// Why no fetch of this spec has worked since the controller started. The cache may then be older than what is
    /// deployed, so no branch is looked up in it.
    pub(crate) never_worked: Option<Failure>,
    failures: u32,
    /// The versions of the files whose Applications were last made without trouble, and when.
    discovered: Option<(Vec<Option<String>>, Instant)>,
}

#[derive(Default)]
pub(crate) struct Fetches(Mutex<HashMap<Name, Arc<Fetch>>>);

impl Fetches {
    pub(crate) fn get(&self, repository: &Name) -> Option<Arc<Fetch>> {
        self.0.lock().get(repository).cloned()
    }
}

#[tracing::instrument(name = "repository", level = "debug", skip_all, fields(namespace = name.namespace, name = name.name))]
pub(crate) async fn reconcile(context: Arc<Context>, name: Name, trigger: Trigger) -> Option<Duration> {
    let polled = poll(&context, &name).await;
    metrics::count_reconcile("Repository", trigger, polled.is_ok());
    polled.unwrap_or_else(|error| {
        if error.is_conflict() {
            return Some(Duration::ZERO);
        }
        tracing::warn!(repository = %name, "{error}");
        Some(backoff(1))
    })
}

async fn poll(context: &Context, name: &Name) -> Result<Option<Duration>, Error> {
    let started = Instant::now();
    let stored = context.cluster.typed::<Repository>(&name.namespace).get(&name.name).await?;
    let Some(repository) = stored.filter(|repository| context.handles(&repository.metadata)) else {
        context.fetches.0.lock().remove(name);
        context.sources.forget(&name.namespace, &name.name);
        context.watches.notify(&Topic::Repository(name.clone()));
        return Ok(None);
    };
    let is_same = |earlier: &Repository| earlier.uid() == repository.uid() && earlier.spec == repository.spec;
    let earlier = context.fetches.get(name).filter(|fetch| is_same(&fetch.repository));
    let fetched = SourceError::split(context.sources.fetch(&repository).await)?;
    // If this poll ends early, the next fetch will bring nothing new.
    let tell_anyway = |_: &Error| {
        if fetched == Ok(true) {
            context.watches.notify(&Topic::Repository(name.clone()));
        }
    };
    let head = match &fetched {
        Ok(_) => {
            let resolved = SourceError::split(context.sources.resolve(&repository, None).await);
            resolved.inspect_err(tell_anyway)?.map(|commit| commit.id)
        }
        Err(failure) => Err(failure.clone()),
    };

    let mut events = Vec::new();
    let is_requested =
        requested_at(&repository) != repository.status.as_ref().and_then(|status| status.last_handled_request.as_ref());
    let mut discovered = earlier.as_ref().and_then(|fetch| fetch.discovered.clone());
    discovered.take_if(|(_, at)| is_requested || at.elapsed() >= context.options.drift_resync_interval);
    let mut failure = head.clone().err();
    if let Ok(commit) = &head {
        let files = context.sources.versions(&repository, commit, discovery::paths(&repository).into()).await.ok();
        if discovered.as_ref().is_none_or(|(done, _)| Some(done) != files.as_ref()) {
            failure = discovery::run(context, &repository, commit, &mut events).await.inspect_err(tell_anyway)?;
            discovered = files.filter(|_| failure.is_none()).map(|files| (files, started));
        }
    }

    let has_worked = earlier.as_ref().is_some_and(|fetch| fetch.never_worked.is_none());
    let never_worked = fetched.clone().err().filter(|_| !has_worked);
    let is_news = fetched == Ok(true) || earlier.as_ref().is_none_or(|fetch| fetch.never_worked != never_worked);
    let failures = if fetched.is_ok() { 0 } else { earlier.map_or(0, |fetch| fetch.failures) + 1 };
    let fetch = Fetch { repository: repository.clone(), started, never_worked, failures, discovered };
    context.fetches.0.lock().insert(name.clone(), Arc::new(fetch));
    if is_news {
        news::spread(context, name, &repository, head.as_deref().ok()).await;
    }

    let written = write_status(context, &repository, head.ok(), failure).await;
    events.extend(written.iter().flatten().cloned());
    events::publish(&context.cluster, &repository, events).await;
    written?;
    let interval = repository.spec.poll_interval.map_or(DEFAULT_POLL_INTERVAL, Duration::from);
    Ok(Some(if failures == 0 { interval } else { interval.min(backoff(failures)) }))
}

fn requested_at(repository: &Repository) -> Option<&String> {
    repository.annotations().get(keys::REQUESTED_AT)
}

/// Writes only if something differs, and gives the Events that tell of it.
async fn write_status(
    context: &Context,
    repository: &Repository,
    head: Option<String>,
    failure: Option<Failure>,
) -> Result<Vec<Event>, Error> {
    let stored = repository.status.clone().unwrap_or_default();
    let now = Time::now();
    let conditions = Conditions { stored: &stored.conditions, generation: repository.metadata.generation, now };
    let observed_revision = head.or_else(|| stored.observed_revision.clone());
    let fetched = format!("at commit {}", observed_revision.as_deref().unwrap_or_default());
    let ready = match &failure {
        Some(failure) => conditions.make(Condition::READY, false, &failure.reason, &failure.message),
        None => conditions.make(Condition::READY, true, reason::FETCHED, &fetched),
    };
    let webhook = push::obstacle(context, repository).await?;
    let webhook = webhook.map(|why| conditions.make(Condition::WEBHOOK_READY, false, &why.reason, &why.message));
    let present: Vec<_> = [Some(ready), webhook].into_iter().flatten().collect();
    let event = |news: &Condition| Event { is_warning: !news.is_true(), ..Event::normal(&news.reason, &news.message) };
    let events = present.iter().filter(|condition| conditions.is_news(condition)).map(event).collect();
    let status = RepositoryStatus {
        state: if failure.is_some() { RepositoryState::Failed } else { RepositoryState::Ready },
        last_fetched_at: if observed_revision == stored.observed_revision { stored.last_fetched_at } else { Some(now) },
        observed_revision,
        last_handled_request: requested_at(repository).cloned(),
        observed_generation: repository.metadata.generation,
        conditions: present,
    };
    if status != stored {
        let repositories = context.cluster.typed(&repository.namespace().unwrap_or_default());
        repositories.write_status(repository, &status).await?;
    }
    Ok(events)
}
