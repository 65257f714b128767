//! Keeps an ApplicationSet's Applications as its generators want them, and moves its rollout along.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{
    Application, ApplicationSet, ApplicationSetStatus, Condition, Failure, SetDeletionPolicy, Time, keys, reason,
};
use ksync_cluster::{Error, Selector, Typed};
use ksync_desired::{SetInputs, SourceError};
use ksync_generate::{Changes, Generation, advance, compare, is_member};
use ksync_manifest::Object;
use ksync_plan::abridged;
use ksync_rollout::{Conditions, Event, Name, backoff};
use kube::ResourceExt;
use serde_json::json;

use crate::context::Context;
use crate::runtime::queue::Trigger;
use crate::runtime::{counters, events};
use crate::set_repositories;
use crate::sets::Generated;

const LONGEST_LABEL: usize = 63;
const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// Each change of a member's status wakes a set with a rollout, which then lists them all.
const REST_PER_MEMBER: Duration = Duration::from_millis(5);

pub(crate) async fn reconcile(context: Arc<Context>, name: Name, trigger: Trigger) -> Option<Duration> {
    let rest =
        context.sets.with(&name, |known| known.rests_until).map(|end| end.saturating_duration_since(Instant::now()));
    if let Some(rest) = rest.filter(|rest| !rest.is_zero()) {
        return Some(rest);
    }
    let converged = converge(&context, &name).await;
    counters::count_reconcile("ApplicationSet", trigger, converged.is_ok());
    converged.unwrap_or_else(|error| {
        if error.is_conflict() {
            return Some(Duration::ZERO);
        }
        tracing::warn!(application_set = %name, "{error}");
        Some(backoff(1))
    })
}

async fn converge(context: &Context, name: &Name) -> Result<Option<Duration>, Error> {
    let (sets, applications) =
        (context.cluster.typed::<ApplicationSet>(&name.namespace), context.cluster.typed(&name.namespace));
    let Some(mut set) = sets.get(&name.name).await?.filter(|set| context.handles(&set.metadata)) else {
        context.sets.forget(name);
        return Ok(None);
    };
    context.sets.with(name, |known| known.has_rollout = set.spec.rollout.is_some());
    let selector = Selector::labels(format!("{}={}", keys::APPLICATION_SET, name.name));
    let mut existing = if name.name.len() > LONGEST_LABEL { Vec::new() } else { applications.list(&selector).await? };
    context.sets.with(name, |known| {
        known.rests_until = Some(Instant::now() + REST_PER_MEMBER * existing.len().try_into().unwrap_or(0))
    });
    let (is_ending, deletes) =
        (set.metadata.deletion_timestamp.is_some(), set.spec.deletion_policy == SetDeletionPolicy::DeleteApplications);
    let has_finalizer = set.finalizers().iter().any(|finalizer| finalizer == keys::SET_FINALIZER);
    if is_ending && has_finalizer {
        for member in existing.iter().filter(|member| is_member(&set, member)) {
            match deletes {
                true => applications.delete(member).await?,
                false => set_released(&applications, member, None).await.map(drop)?,
            }
        }
    }
    if is_ending && has_finalizer && deletes && set.spec.convert.is_some() {
        set_repositories::converge(&context.cluster, name, &[], &[]).await?;
    }
    if has_finalizer == is_ending {
        let others = set.finalizers().iter().filter(|finalizer| *finalizer != keys::SET_FINALIZER).map(String::as_str);
        let finalizers: Vec<_> = others.chain((!is_ending).then_some(keys::SET_FINALIZER)).collect();
        set = sets
            .merge_patch(
                &name.name,
                &json!({"metadata": {"resourceVersion": set.resource_version(), "finalizers": finalizers}}),
            )
            .await?;
    }
    if is_ending {
        return Ok(Some(AFTER_FAILURE));
    }
    let Some(Generated { generation, until, .. }) = generated(context, name, &set, &existing).await? else {
        return Ok(Some(AFTER_FAILURE));
    };

    let (listed, mut news) = (existing.clone(), Vec::new());
    let mut changes = compare(&set, &generation, &listed);

    let outdated = apply(context, &set, &mut changes, &mut existing, &mut news).await?;
    if set.spec.convert.is_some() {
        set_repositories::converge(&context.cluster, name, &generation.repositories, &existing).await?;
    }
    let is_leaving = |member: &Application| {
        changes.pending_removal.iter().any(|removal| removal.applications.contains(&member.name_any()))
    };
    existing.retain(|member| is_member(&set, member) && member.metadata.deletion_timestamp.is_none());
    let count = existing.len();
    existing.retain(|member| !is_leaving(member));
    let advance = set.spec.rollout.as_ref().map(|rollout| advance(rollout, &existing, &outdated, Time::now()));
    for (member, revision) in advance.iter().flat_map(|advance| &advance.release) {
        set_released(&applications, member, Some(revision)).await?;
    }

    let stored = set.status.clone().unwrap_or_default();
    let conditions = Conditions { stored: &stored.conditions, generation: set.metadata.generation, now: Time::now() };
    let rolled_out = advance
        .as_ref()
        .map(|one| conditions.make(Condition::ROLLED_OUT, one.reason == reason::ROLLED_OUT, one.reason, &one.message));
    let status = ApplicationSetStatus {
        applications: count.try_into().unwrap_or(i32::MAX),
        conditions: [Some(readiness(&conditions, name, &changes, count)), rolled_out].into_iter().flatten().collect(),
        pending_removal: changes.pending_removal.clone(),
        observed_generation: set.metadata.generation,
    };
    if status != stored {
        sets.write_status(&set, &status).await?;
        news.extend(
            conditions.events(&status.conditions).into_iter().filter(|event| event.reason != reason::PROGRESSING),
        );
    }
    events::publish(&context.cluster, &set, news).await;
    let next = until.saturating_duration_since(Instant::now());
    let sooner = [advance.and_then(|advance| advance.recheck), (!changes.problems.is_empty()).then_some(AFTER_FAILURE)];
    Ok(Some(sooner.into_iter().flatten().fold(next, Ord::min)))
}

/// `None` while a Repository's first fetch is under way.
async fn generated(
    context: &Context,
    name: &Name,
    set: &ApplicationSet,
    existing: &[Application],
) -> Result<Option<Generated>, Error> {
    let (changes, known) = context.sets.with(name, |known| (known.changes, known.generated.clone()));
    let basis = json!([
        set.uid(),
        set.metadata.generation,
        set.labels().get(keys::SHARD),
        set.annotations().get(keys::REQUESTED_AT),
        changes
    ]);
    if let Some(known) = known.filter(|known| known.basis == basis && Instant::now() < known.until) {
        return Ok(Some(known));
    }
    let mut repositories = Vec::new();
    for repository in context.cluster.typed::<ksync_api::Repository>(&name.namespace).list(&Selector::default()).await?
    {
        let fetch = context.fetches.get(&Name::new(&name.namespace, &repository.name_any()));
        let failure = match fetch.filter(|fetch| fetch.repository.spec == repository.spec) {
            Some(fetch) => {
                fetch.never_worked.as_ref().map(|failure| fetch.named(failure)).or_else(|| fetch.lasting_failure())
            }
            None => Some(Failure::new(reason::FETCH_PENDING, "")),
        };
        repositories.extend(context.handles(&repository.metadata).then_some((repository, failure)));
    }
    let members = existing.iter().filter(|member| is_member(set, member)).cloned().collect();
    let generation = match name.name.len() {
        ..=LONGEST_LABEL => {
            SourceError::split(context.sources.generate(set, SetInputs { members, repositories, local: None }).await)?
        }
        _ => Err(Failure::new(
            reason::INVALID_SPEC,
            format!("the name must be at most {LONGEST_LABEL} characters, because it is used as a label"),
        )),
    };
    let generation = generation.unwrap_or_else(|failure| Generation {
        problems: vec![failure],
        interval: AFTER_FAILURE,
        ..Generation::default()
    });
    if generation.problems.iter().any(|problem| problem.reason == reason::FETCH_PENDING) {
        return Ok(None);
    }
    let interval =
        if generation.problems.is_empty() { generation.interval } else { generation.interval.min(AFTER_FAILURE) };
    let generated = Generated {
        basis,
        until: Instant::now() + interval.min(Duration::from_secs(86_400)),
        generation: generation.into(),
    };
    context.sets.with(name, |known| known.generated = Some(generated.clone()));
    Ok(Some(generated))
}

/// Brings `existing` up to date, and gives the members that are not as the set wants them.
async fn apply(
    context: &Context,
    set: &ApplicationSet,
    changes: &mut Changes<'_>,
    existing: &mut Vec<Application>,
    news: &mut Vec<Event>,
) -> Result<Vec<String>, Error> {
    let namespace = set.namespace().unwrap_or_default();
    let applications = context.cluster.typed::<Application>(&namespace);
    let (mut outdated, mut done): (Vec<_>, [Vec<_>; 3]) =
        (changes.kept.iter().map(|kept| kept.name_any()).collect(), Default::default());
    let updates = std::mem::take(&mut changes.update).into_iter().map(|(_, new)| (1, new));
    for (verb, wanted) in std::mem::take(&mut changes.create).into_iter().map(|new| (0, new.clone())).chain(updates) {
        let name = wanted.name_any();
        let written = match verb {
            0 => applications.create(&wanted).await.map(drop),
            _ => context.cluster.replace(applications.kind(), &Object::new(json!(wanted))).await.map(drop),
        };
        match written {
            Ok(()) => {
                context.note_edit(&Name::new(&namespace, &name));
                existing.extend((verb == 0).then_some(wanted));
                done[verb].push(name.clone());
            }
            Err(error) if error.is_conflict() && verb == 0 => changes.note_taken(&wanted),
            Err(error) if error.is_outage() || error.is_conflict() => return Err(error),
            Err(error) => changes
                .problems
                .push(Failure::new(reason::INVALID_TEMPLATE, format!("the Application {name} is refused: {error}"))),
        }
        // Its status is not about the new spec yet.
        outdated.push(name);
    }
    let is_safe = changes.problems.is_empty();
    for old in changes.remove.iter().filter(|old| is_safe || changes.closed.contains(&old.name_any())) {
        applications.delete(old).await?;
        existing.retain(|member| member.name_any() != old.name_any());
        done[2].push(old.name_any());
    }
    let approver = set
        .spec
        .approval
        .as_ref()
        .filter(|_| changes.is_removal_approved)
        .map(|one| format!(", as {} approved", one.approved_by));
    let verbs = [("created", None), ("updated", None), ("removed", approver)]
        .into_iter()
        .zip(done)
        .filter(|(_, names)| !names.is_empty());
    news.extend(verbs.map(|((verb, end), names)| {
        Event::normal(reason::GENERATED, format!("{verb} {}{}", abridged(names), end.unwrap_or_default()))
    }));
    Ok(outdated)
}

/// Without a Revision, the Application no longer waits for the set.
async fn set_released(
    applications: &Typed<Application>,
    member: &Application,
    revision: Option<&str>,
) -> Result<Application, Error> {
    applications
        .merge_patch(&member.name_any(), &json!({"metadata": {"annotations": {keys::RELEASED_REVISION: revision}}}))
        .await
}

fn readiness(conditions: &Conditions<'_>, name: &Name, changes: &Changes<'_>, count: usize) -> Condition {
    let unready = |reason: &str, message: String| conditions.make(Condition::READY, false, reason, &message);
    match (&changes.problems[..], &changes.pending_removal) {
        ([first, ..], _) => {
            unready(&first.reason, abridged(changes.problems.iter().map(|problem| problem.message.clone()).collect()))
        }
        (_, Some(removal)) => {
            let command = format!("ksync sync applicationset/{} -n {}", name.name, name.namespace);
            let names = abridged(removal.applications.clone());
            unready(
                reason::AWAITING_APPROVAL,
                format!(
                    "removing {names} needs approval, because {}. Review and approve it with `{command}`",
                    removal.why
                ),
            )
        }
        _ => conditions.make(Condition::READY, true, reason::GENERATED, &format!("it has {count} Applications")),
    }
}
