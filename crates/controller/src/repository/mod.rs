//! Polls a Repository.

mod discovery;
mod fanout;
mod images;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Condition, Failure, Repository, RepositoryState, RepositoryStatus, Time, keys, reason};
use ksync_cluster::Error;
use ksync_desired::{Freshness, SourceError};
use ksync_rollout::{Conditions, Event, Name, Topic, backoff};
use kube::ResourceExt;

use crate::context::Context;
use crate::fetches::{Fetch, Written};
use crate::receivers;
use crate::runtime::queue::Trigger;
use crate::runtime::{counters, events};

const FAILURES_OF_AN_OUTAGE: u32 = 3;
/// As long as those failures take together if each is immediate.
const HANGING_FETCH: Duration = Duration::from_secs(15);
/// A file that defines a thousand Applications must not cause a thousand Events.
const MOST_DISCOVERY_EVENTS: usize = 20;

#[tracing::instrument(name = "repository", level = "debug", skip_all, fields(namespace = name.namespace, name = name.name))]
pub(crate) async fn reconcile(context: Arc<Context>, name: Name, trigger: Trigger) -> Option<Duration> {
    let polled = poll(&context, &name, trigger).await;
    counters::count_reconcile("Repository", trigger, polled.is_ok());
    polled.unwrap_or_else(|error| {
        if error.is_conflict() {
            return Some(Duration::ZERO);
        }
        tracing::warn!(repository = %name, "{error}");
        Some(backoff(1))
    })
}

async fn poll(context: &Context, name: &Name, trigger: Trigger) -> Result<Option<Duration>, Error> {
    let asked = Instant::now();
    let stored = context.cluster.typed::<Repository>(&name.namespace).get(&name.name).await?;
    let Some(repository) = stored.filter(|repository| context.handles(&repository.metadata)) else {
        context.fetches.remove(name);
        context.claims.lock().note_fetch(name, None);
        context.sources.forget(name);
        context.watches.notify(&Topic::Fetch(name.clone()));
        context.watches.notify(&Topic::Repository(name.clone()));
        return Ok(None);
    };
    let is_same = |earlier: &Repository| earlier.uid() == repository.uid() && earlier.spec == repository.spec;
    let earlier = context.fetches.get(name).filter(|fetch| is_same(&fetch.repository));
    let freshness = if trigger == Trigger::Event || earlier.is_none() { Freshness::Latest } else { Freshness::Routine };
    let fetched = SourceError::split(context.sources.fetch(&repository, freshness).await)?;
    fetched.iter().flat_map(|fetched| &fetched.uninformed).for_each(|other| context.repositories.wake_early(other));
    let started = fetched.as_ref().map_or(asked, |fetched| fetched.started.min(asked));
    let fetched = fetched.map(|fetched| fetched.has_changed);
    // If this poll ends early, the next fetch will bring nothing new.
    let notify_on_error = |_: &Error| {
        if fetched == Ok(true) {
            context.watches.notify(&Topic::Repository(name.clone()));
        }
    };
    let head = match &fetched {
        Ok(_) => {
            let resolved = SourceError::split(context.sources.resolve(&repository, None).await);
            resolved.inspect_err(notify_on_error)?.map(|commit| commit.id)
        }
        Err(failure) => Err(failure.clone()),
    };

    let mut events = Vec::new();
    let is_requested =
        requested_at(&repository) != repository.status.as_ref().and_then(|status| status.last_handled_request.as_ref());
    let mut discovered = earlier.as_ref().and_then(|fetch| fetch.discovered.clone());
    let was_restored = context.restores.lock().take_mark(name);
    discovered.take_if(|(_, at)| is_requested || was_restored || at.elapsed() >= context.options.drift_resync_interval);
    let mut failure = head.clone().err();
    // A chart repository has no files.
    if let Some(commit) = head.as_ref().ok().filter(|commit| !commit.is_empty()) {
        let files = context.sources.versions(&repository, commit, discovery::paths(&repository).into()).await.ok();
        if discovered.as_ref().is_none_or(|(done, _)| Some(done) != files.as_ref()) {
            failure = discovery::run(context, &repository, commit, &mut events).await.inspect_err(notify_on_error)?;
            discovered = files.filter(|_| failure.is_none()).map(|files| (files, started));
        }
    }

    let has_worked = earlier.as_ref().is_some_and(|fetch| fetch.never_worked.is_none());
    let never_worked = fetched.clone().err().filter(|_| !has_worked);
    let failures = if fetched.is_ok() { 0 } else { earlier.as_ref().map_or(0, |fetch| fetch.failures) + 1 };
    // Whoever asks for a fetch expects that git has changed.
    let is_known = is_requested || earlier.as_ref().is_some_and(|fetch| fetch.outage.is_some());
    let is_lasting = failures >= FAILURES_OF_AN_OUTAGE || asked.elapsed() >= HANGING_FETCH;
    let outage = fetched.clone().err().filter(|_| is_known || is_lasting);
    let has_turned = |fetch: &Arc<Fetch>| {
        fetch.never_worked != never_worked || fetch.outage != outage || (fetch.failures > 0) != fetched.is_err()
    };
    let has_changed = fetched == Ok(true) || earlier.as_ref().is_none_or(has_turned);
    let worked_at = earlier.as_ref().filter(|_| fetched.is_err()).map_or_else(Time::now, |fetch| fetch.worked_at);
    let fetch = Fetch {
        repository: repository.clone(),
        started,
        worked_at,
        never_worked,
        failures,
        outage,
        discovered,
        images: None,
    };
    let written_before = earlier.as_ref().and_then(|fetch| fetch.images.clone());
    context.fetches.insert(name, Fetch { images: written_before.clone(), ..fetch.clone() });
    context.claims.lock().note_fetch(name, Some(started));
    context.watches.notify(&Topic::Fetch(name.clone()));
    if has_changed {
        context.sets.refresh(&context.application_sets, &name.namespace);
        fanout::wake_applications(context, name, &repository, head.as_deref().ok()).await;
    }

    // After the Applications were told, since a push may hang.
    let images = match &head {
        Ok(commit) if repository.spec.image_update.is_some() => {
            let images = images::update(context, name, &repository, commit, written_before).await?;
            context.fetches.insert(name, Fetch { images: images.clone(), ..fetch });
            images
        }
        _ => written_before,
    };

    let written = write_status(context, &repository, head.ok(), failure, images).await;
    events.truncate(MOST_DISCOVERY_EVENTS);
    events.extend(written.iter().flatten().cloned());
    events::publish(&context.cluster, &repository, events).await;
    written?;
    let interval = repository.spec.poll_interval();
    // Another Repository's fetch may have answered this poll, and the interval counts from that.
    Ok(Some(if failures == 0 { interval.saturating_sub(asked - started) } else { interval.min(backoff(failures)) }))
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
    images: Option<Written>,
) -> Result<Vec<Event>, Error> {
    let stored = repository.status.clone().unwrap_or_default();
    let now = Time::now();
    let conditions = Conditions { stored: &stored.conditions, generation: repository.metadata.generation, now };
    let observed_revision = head.or_else(|| stored.observed_revision.clone()).filter(|id| !id.is_empty());
    let fetched = match observed_revision.as_deref() {
        Some(id) => format!("at {} {id}", if repository.spec.oci.is_some() { "digest" } else { "commit" }),
        None => "the chart repository can be used".to_owned(),
    };
    let ready = match &failure {
        Some(failure) => conditions.failed(Condition::READY, failure),
        None => conditions.make(Condition::READY, true, reason::FETCHED, &fetched),
    };
    let webhook = receivers::obstacle(
        context,
        receivers::Kind::Repository,
        &repository.namespace().unwrap_or_default(),
        repository.spec.webhook.as_ref(),
    )
    .await?;
    let webhook = webhook.map(|why| conditions.failed(Condition::WEBHOOK_READY, &why));
    let present: Vec<_> =
        [Some(ready), webhook, images.map(|images| images.condition(&conditions))].into_iter().flatten().collect();
    let events = conditions.events(&present);
    let status = RepositoryStatus {
        state: if failure.is_some() { RepositoryState::Failed } else { RepositoryState::Ready },
        last_fetched_at: if observed_revision == stored.observed_revision { stored.last_fetched_at } else { Some(now) },
        observed_revision,
        last_handled_request: requested_at(repository).cloned(),
        heartbeat: context.heartbeat_in_status(),
        observed_generation: repository.metadata.generation,
        conditions: present,
    };
    if status != stored {
        let repositories = context.cluster.typed(&repository.namespace().unwrap_or_default());
        repositories.write_status(repository, &status).await?;
    }
    Ok(events)
}
