//! Turns the findings into a status, Events, notifications and the next wait.

mod notifications;
mod statement;
mod status;
mod summary;

use std::collections::HashSet;
use std::time::Duration;

use ksync_api::{Application, ApplicationStatus, Failure, GROUP, HealthState, ManagedKind, Outgoing, reason};
use ksync_manifest::GroupKind;

use self::notifications::Circumstances;
use self::statement::Statement;
use self::summary::Summary;
use crate::findings::{AfterFailure, Findings, Hold, Position};
use crate::protocol::{Action, Interrupt, Note, Remark, Topic, Until, write};
use crate::scene::Scene;
use crate::source::Reading;
use crate::state::{StaleWatch, State};
use crate::{destination, peers, promotion};

const WITHOUT_WATCH: Duration = Duration::from_secs(10);
/// A render may fail on what no watch sees: a chart repository, a permission, or a lookup that it never got past.
const RENDER_AGAIN: Duration = Duration::from_secs(30);

/// Stores the status if it differs, and ends the reconcile.
pub(crate) fn conclude(
    state: &State,
    application: &Application,
    source: &Reading<'_>,
    findings: &Findings,
) -> Interrupt {
    let summary = Summary { state, application, source, findings };
    let mut until = until(&summary);
    let stale_watch = stale_watch(state, &until.topics);
    if stale_watch.is_some() {
        until.delay = until.delay.min(WITHOUT_WATCH);
    }
    let (mut status, events) = status::status(&summary, stale_watch.as_ref());
    let messages = if application.spec.suspend { Vec::new() } else { messages(&summary, &mut status) };
    let mut actions = Vec::new();
    if application.status.as_ref() != Some(&status) {
        notifications::post(&mut status, messages, state.now.time);
        actions.push(Action::SaveStatus { status: Box::new(status), events });
    }
    actions.push(Action::Note(Note(Remark::Concluded(until))));
    Interrupt::Write(actions)
}

/// Stores the kinds that a rollout is about to write.
pub(crate) fn announce(scene: &Scene<'_>, kinds: Vec<ManagedKind>) -> Interrupt {
    let findings = &Findings { managed_kinds: Some(kinds), ..Findings::at(Position::Starting) };
    let summary = Summary { state: scene.state, application: scene.application, source: scene.source, findings };
    let (status, events) = status::status(&summary, None);
    write(Action::SaveStatus { status: Box::new(status), events })
}

/// The first cause of the stored status, if that is Degraded.
pub(crate) fn stored_fault(application: &Application) -> Option<Failure> {
    let status = application.status.as_ref().filter(|status| status.state == HealthState::Degraded)?;
    let Statement { reason, message } = status.diagnosis.first()?.into();
    Some(Failure { reason, message })
}

fn until(summary @ Summary { state, application, findings, .. }: &Summary<'_>) -> Until {
    let (answers, cluster) = (&state.answers, state.cluster());
    let mut topics: HashSet<_> = answers.topics.iter().chain(&findings.topics).cloned().collect();
    let kinds = findings.managed_kinds.as_ref().or(application.status.as_ref().map(|status| &status.managed_kinds));
    // The RemoteCluster says when its cluster is back.
    let kinds = kinds.into_iter().flatten().filter(|_| destination::cause(state, application).is_none());
    topics.extend(
        kinds.map(|kind| Topic::Managed(cluster.clone(), GroupKind::from_api_version(&kind.api_version, &kind.kind))),
    );
    let health = answers.live.health.as_ref();
    let interests = health.into_iter().flat_map(|health| &health.interests);
    topics.extend(interests.map(|interest| Topic::Objects(cluster.clone(), interest.clone())));
    let render_again = answers.renders.iter().any(|(_, render)| render.state.is_err());
    let delays = [
        findings.recheck,
        (!summary.awaited_evidence().is_empty() || peers::is_any_hidden(state)).then_some(promotion::RECHECK),
        summary
            .awaited_evidence()
            .iter()
            .filter_map(|one| one.sufficient_at)
            .min()
            .map(|time| time.since(state.now.time)),
        health.and_then(|health| health.recheck_after),
        render_again.then(|| state.poll_interval(RENDER_AGAIN)),
    ];
    let delay = delays.into_iter().flatten().fold(state.settings.resync_interval, Ord::min);
    Until { delay, topics, is_complete: !state.has_outage() }
}

/// The first stale watch among those of ksync's own kinds and those that the Application depends on.
fn stale_watch(state: &State, topics: &HashSet<Topic>) -> Option<Failure> {
    let matters = |StaleWatch { cluster, what, .. }: &&StaleWatch| {
        (what.kind.group == GROUP && !cluster.is_remote())
            || topics.iter().any(|own| own.widened().interest().is_some_and(|own| own.0 == cluster && own.1 == *what))
    };
    let problem = &state.settings.stale_watches.iter().find(matters)?.problem;
    let message = format!("{problem}. Until it recovers, changes are looked for every {WITHOUT_WATCH:?}");
    Some(Failure::new(reason::WATCH_STALE, message))
}

fn messages(summary: &Summary<'_>, status: &mut ApplicationStatus) -> Vec<Outgoing> {
    let (history, newest) = (summary.history(), summary.newest());
    let restore = newest.and_then(|newest| newest.spec.restores.as_ref());
    let (undone, awaited) = match &summary.findings.position {
        Position::Failed(_, AfterFailure::RollBack) => (newest, None),
        position => (
            history
                .and_then(|history| history.undone())
                .filter(|_| restore.is_some_and(|one| one.requested_by.is_none())),
            if let Position::Held(Hold::Approval(awaited)) = position { Some(awaited) } else { None },
        ),
    };
    let (active, secrets, now) =
        (history.and_then(|history| history.active()), summary.state.secrets(), summary.state.now.time);
    notifications::take(summary.application, status, &Circumstances { newest, active, undone, awaited, secrets, now })
}
