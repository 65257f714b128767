//! The Application's status, and the Events that say how it differs from the stored one.

use ksync_api::{
    ApplicationStatus, Cause, Condition, Failure, HealthState, HealthStatus, PromotionStatus, SyncState, SyncStatus,
    keys, reason,
};
use kube::ResourceExt;

use super::statement::Statement;
use super::summary::{Problem, Summary};
use crate::conditions::Conditions;
use crate::convergence::is_equivalent;
use crate::findings::Health;
use crate::flaps::{CALM, RELAPSES, WINDOW};
use crate::protocol::Event;

/// Whether a headline is worth an Event, and which.
#[derive(Clone, Copy, PartialEq)]
enum Weight {
    Silent,
    Normal,
    Warning,
}

pub(super) fn status(summary: &Summary<'_>, stale_watch: Option<&Failure>) -> (ApplicationStatus, Vec<Event>) {
    let (state, application, none) = (summary.state, summary.application, ApplicationStatus::default());
    let stored = application.status.as_ref().unwrap_or(&none);
    let builder =
        Conditions { stored: &stored.conditions, generation: application.metadata.generation, now: state.now.time };
    let make = |kind, holds, about: &Statement| builder.make(kind, holds, &about.reason, &state.redact(&about.message));
    let (sync, mut health, problem) = (summary.sync(), summary.health(), summary.problem());
    for cause in &mut health.causes {
        (cause.message, cause.hint) = (state.redact(&cause.message), state.redact(&cause.hint));
    }
    // During a rollout, it is no fault that something is not ready yet.
    let faults = if health.is_explained || health.state == HealthState::Degraded { &health.causes[..] } else { &[] };

    let (headline, weight) = headline(summary, sync, &health, problem.as_ref());
    let mut ready = make(Condition::READY, headline.reason == reason::HEALTHY, &headline);
    if health.is_truncated && !faults.is_empty() {
        ready.message = format!("{} (status.diagnosis is truncated to {} causes)", ready.message, Cause::LIMIT);
    }
    let mut events = diagnosed(stored, faults);
    // An unrelated commit changes no headline, and so sends no Event.
    if weight != Weight::Silent && builder.has_changed(&ready) && !is_implied(summary, stored, &ready) {
        events.push(Event { is_warning: weight == Weight::Warning, ..Event::normal(&ready.reason, &ready.message) });
    }
    let dependencies = (!application.spec.depends_on.is_empty()).then(|| match summary.unmet_dependency() {
        Some(unmet) => make(Condition::DEPENDENCIES_READY, false, &unmet),
        None => {
            let met = Statement::new(reason::DEPENDENCIES_READY, "no rollout waits for a dependency");
            make(Condition::DEPENDENCIES_READY, true, &met)
        }
    });
    let stalled = problem.as_ref().filter(|problem| problem.is_stalled);
    let stalled = stalled.map(|problem| make(Condition::STALLED, true, &(&problem.failure).into()));
    let reconciling = summary.activity().filter(|_| stalled.is_none() && !application.spec.suspend);
    let reconciling = reconciling.map(|activity| make(Condition::RECONCILING, true, &activity));
    let outage = summary.source.upstream.and_then(|upstream| upstream.outage.as_ref());
    let source = outage.map(|outage| make(Condition::SOURCE_READY, false, &outage.into()));
    events.extend(
        source.iter().filter(|new| builder.has_changed(new)).map(|new| Event::warning(&new.reason, &new.message)),
    );
    let sync = if sync == SyncState::Synced && summary.leftovers().iter().any(|one| one.kept.is_none()) {
        SyncState::OutOfSync
    } else {
        sync
    };
    let flapping = summary.findings.is_flapping.then(|| make(Condition::FLAPPING, true, &flapping()));
    events.extend(
        flapping.iter().filter(|new| builder.has_changed(new)).map(|new| Event::warning(&new.reason, &new.message)),
    );
    let frozen_by = summary.findings.frozen_by.as_ref().unwrap_or(&stored.frozen_by).clone();
    let frozen = frozen_by
        .first()
        .map(|freeze| make(Condition::FROZEN, true, &Statement::new(reason::FROZEN, format!("frozen {freeze}"))));
    let watching = stale_watch.map(|stale| make(Condition::WATCHING, false, &stale.into()));

    let sinks = || {
        application
            .spec
            .notifications
            .iter()
            .map(|one| (&one.sink_ref.name, state.settings.sinks.get(&one.sink_ref.name)))
    };
    let notifications = match sinks().find_map(|(name, known)| Some((name, known?.as_ref()?))) {
        _ if application.spec.notifications.is_empty() => None,
        Some((name, why)) => {
            let broken = Statement::new(reason::NOTIFICATION_FAILED, format!("NotificationSink {name}: {why}"));
            Some(make(Condition::NOTIFICATIONS_READY, false, &broken))
        }
        None if sinks().all(|(_, known)| known.is_some()) => Some(make(
            Condition::NOTIFICATIONS_READY,
            true,
            &Statement::new(reason::SINKS_READY, "no sink is known to be broken"),
        )),
        None => Condition::find(&stored.conditions, Condition::NOTIFICATIONS_READY).cloned(),
    };
    let waiting = summary.newest().filter(|newest| newest.phase() == ksync_api::Phase::AwaitingApproval);

    // Without a commit, nothing new is known.
    let (promotion, promoted) = match summary.latest_commit() {
        _ if application.spec.promotion.is_none() => (None, None),
        None => (stored.promotion.clone(), Condition::find(&stored.conditions, Condition::PROMOTED).cloned()),
        Some(latest) => {
            let promoted = match summary.awaited_promotion() {
                Some(awaited) => make(Condition::PROMOTED, false, &awaited),
                None => make(
                    Condition::PROMOTED,
                    true,
                    &Statement::new(reason::PROMOTED, "no commit waits for a promotion"),
                ),
            };
            (
                Some(PromotionStatus {
                    latest_revision: Some(latest.clone()),
                    waits_for: summary.awaited_evidence().to_vec(),
                }),
                Some(promoted),
            )
        }
    };
    let is_in_steps = application.annotations().contains_key(keys::RELEASED_REVISION);

    let top_reason = problem
        .map(|problem| problem.failure.reason)
        .or_else(|| Some(summary.rollback()?.reason))
        .or_else(|| Some(summary.git_outage()?.reason.clone()));
    let mut status = ApplicationStatus {
        state: health.state,
        sync: SyncStatus { state: sync },
        health: HealthStatus { state: health.state },
        desired_revision: summary.source.version.clone().or_else(|| stored.desired_revision.clone()),
        deployed_revision: summary.deployed_version().or_else(|| stored.deployed_revision.clone()),
        latest_revision_name: summary
            .newest()
            .map(ResourceExt::name_any)
            .or_else(|| stored.latest_revision_name.clone()),
        service_account_name: state.account().map(str::to_owned),
        cluster: summary.history().map_or(stored.cluster.as_deref(), |_| state.cluster().identity()).map(str::to_owned),
        promotion,
        proven_since: summary.history().filter(|_| is_in_steps).and_then(|history| history.active()?.proven_since()),
        resources: health.counts,
        managed_kinds: summary.findings.managed_kinds.as_ref().unwrap_or(&stored.managed_kinds).clone(),
        leftovers: summary.leftovers().to_vec(),
        top_cause: faults.first().map(Cause::headline).or(top_reason),
        diagnosis: health.causes,
        last_handled_request: application.annotations().get(keys::REQUESTED_AT).cloned(),
        notified: stored.notified.clone(),
        outbox: stored.outbox.clone(),
        predicted: waiting
            .and_then(|waiting| waiting.status.as_ref()?.plan.as_ref()?.predictions.first())
            .map(Cause::headline),
        frozen_by,
        heartbeat: state.settings.heartbeat.clone(),
        convergence: stored.convergence.clone().filter(|_| ready.is_true()),
        observed_generation: application.metadata.generation,
        conditions: [
            Some(ready),
            dependencies,
            flapping,
            frozen,
            notifications,
            promoted,
            reconciling,
            stalled,
            source,
            watching,
        ]
        .into_iter()
        .flatten()
        .collect(),
    };
    // A proof is no reason for a write, unless the stored one would no longer hold.
    let proof = summary.findings.convergence.as_ref().filter(|_| status.is_ready());
    let still_holds = stored.convergence.as_ref().zip(proof).is_some_and(|(old, new)| is_equivalent(old, new));
    if status != *stored || !still_holds {
        status.convergence = proof.cloned();
    }
    (status, events)
}

fn flapping() -> Statement {
    let message = format!(
        "it has gone from Healthy to Degraded {RELAPSES} times within {} minutes. It stays Degraded until its workloads \
         have not changed for {} seconds",
        WINDOW.as_secs() / 60,
        CALM.as_secs()
    );
    Statement::new(Condition::FLAPPING, message)
}

/// What the Ready condition says.
fn headline(summary: &Summary<'_>, sync: SyncState, health: &Health, problem: Option<&Problem>) -> (Statement, Weight) {
    if let Some(suspension) = summary.suspension() {
        return (suspension, Weight::Normal);
    }
    if let Some(problem) = problem {
        return ((&problem.failure).into(), Weight::Warning);
    }
    if let Some(rollback) = summary.rollback() {
        let weight = if rollback.reason == reason::ROLLED_BACK { Weight::Warning } else { Weight::Silent };
        return (rollback, weight);
    }
    let first_cause = health.causes.first().map(Statement::from);
    if let Some(present) =
        first_cause.clone().filter(|_| health.state == HealthState::Degraded).or_else(|| summary.activity())
    {
        let Some(earlier) = summary.earlier_failure().filter(|earlier| Statement::from(*earlier) != present) else {
            return (present, Weight::Silent);
        };
        let message = format!("{}. The last failure was: {}", present.message, earlier.message);
        return (Statement::new(&earlier.reason, message), Weight::Silent);
    }
    if let Some(notice) = summary.notice() {
        return (notice, Weight::Silent);
    }
    if health.state == HealthState::Healthy && sync == SyncState::Synced {
        let name = summary.newest().map(ResourceExt::name_any).unwrap_or_default();
        let message = match summary.unpruned() {
            Some(names) => {
                let command = summary.state.command("sync");
                format!("{name} is Healthy. Git no longer has {names}, which `{command} --prune` deletes")
            }
            None => match summary.leftovers().iter().find(|one| one.waits_for.is_some()) {
                Some(one) => format!("{name} is Healthy. Git no longer has {}, and {}", one.resource, one.why()),
                None => format!("{name} is Synced and Healthy"),
            },
        };
        return (Statement::new(reason::HEALTHY, message), Weight::Normal);
    }
    (first_cause.unwrap_or_else(|| Statement::new(reason::PROGRESSING, "not Synced and Healthy yet")), Weight::Silent)
}

/// If the Application was Ready all through a rollout, the Event for what the rollout has written says enough.
fn is_implied(summary: &Summary<'_>, stored: &ApplicationStatus, ready: &Condition) -> bool {
    let is_about_writes = |event: &Event| [reason::APPLIED, reason::PRUNED].contains(&&*event.reason);
    ready.is_true()
        && Condition::find(&stored.conditions, Condition::READY).is_some_and(Condition::is_true)
        && summary.state.memory.events.iter().any(is_about_writes)
}

fn diagnosed(stored: &ApplicationStatus, faults: &[Cause]) -> Vec<Event> {
    // What was stored while it was no fault has had no Event yet.
    let reported = if stored.reported_cause().is_some() { &stored.diagnosis[..] } else { &[] };
    let is_new =
        |cause: &&Cause| reported.iter().all(|old| old.reason != cause.reason || old.resource != cause.resource);
    let event = |cause: &Cause| {
        let hint = if cause.hint.is_empty() { String::new() } else { format!(" Hint: {}", cause.hint) };
        let origin = cause.origin.as_ref().map(|origin| format!(" Origin: {origin}")).unwrap_or_default();
        let message =
            format!("{} ({}): {}.{hint}{origin}", cause.reason, cause.summary, cause.message.trim_end_matches('.'));
        Event::warning(reason::DIAGNOSED, message)
    };
    faults.iter().filter(is_new).map(event).collect()
}
