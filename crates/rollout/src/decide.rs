//! The course of a reconcile.

use std::convert::Infallible;
use std::time::Duration;

use ksync_api::{Application, Failure, Phase, RevisionStatus, reason};
use ksync_plan::Ignore;
use kube::ResourceExt;

use crate::clock::backoff;
use crate::findings::{Findings, Position};
use crate::flaps::Flaps;
use crate::ownership::{self, Wants};
use crate::protocol::{Action, Flow, Interrupt, Next, Outage, Topic, Until, write};
use crate::scene::{self, Rollouts, Scene};
use crate::source::Reading;
use crate::state::State;
use crate::windows::Verdict;
use crate::{
    advance, audit, blame, config_changes, convergence, deletion, destination, drift, flapping, freeze, health,
    history, hooks, late_failure, leftovers, migration, pending, planning, recovery, refresh, report, rollback,
    rollback_plan, snapshots,
};

/// How many reconciles in a row must fail before the status admits that it is out of date.
const FAILURES_BEFORE_UNKNOWN: u32 = 4;
const AFTER_CONFLICT: Duration = Duration::from_millis(50);
/// An inquiry that ends sooner is not worth a status.
const BRIEF_INQUIRY: Duration = Duration::from_secs(1);
/// How long a fetch gets before the Revisions are looked after without it.
const BRIEF_FETCH: Duration = Duration::from_secs(3);

/// What the driver must find out or do next for the Application, or how long it may leave it alone.
pub fn decide(state: &State) -> Next {
    let Err(interrupt) = match (&state.ending.until, &state.ending.outage) {
        (Some(until), _) => {
            return send_events(state).map_or_else(|send| next(state, send), |()| Next::Wait(until.clone()));
        }
        (None, Some(outage)) => after_outage(state, outage),
        (None, None) => reconcile(state),
    };
    next(state, interrupt)
}

fn next(state: &State, interrupt: Interrupt) -> Next {
    match interrupt {
        Interrupt::Need(queries) => Next::Need(queries),
        Interrupt::Write(actions) => Next::Write(actions),
        Interrupt::Pause(delay) => pause(state, delay).map_or_else(|first| next(state, first), Next::Wait),
    }
}

/// Reports wait for a moment, since the next reconcile may overtake them.
fn pause(state: &State, mut delay: Duration) -> Flow<Until> {
    let is_ending = state.application().is_some_and(|application| application.metadata.deletion_timestamp.is_some());
    if let Some(since) = state.memory.unreported_since.filter(|_| !state.has_outage() && !state.records.is_gone) {
        let left = health::SETTLING.saturating_sub(state.now.since(since));
        if left.is_zero() || is_ending {
            history::store_draft(state)?;
            send_events(state)?;
        }
        delay = delay.min(left);
    }
    Ok(Until { delay, topics: state.answers.topics.clone(), is_complete: false })
}

fn send_events(state: &State) -> Flow<()> {
    let events = &state.memory.events;
    if events.is_empty() { Ok(()) } else { Err(write(Action::PublishEvents(events.clone()))) }
}

fn after_outage(state: &State, outage: &Outage) -> Flow<Infallible> {
    let failures = state.memory.failures;
    if outage.is_conflict && failures < FAILURES_BEFORE_UNKNOWN {
        return Err(Interrupt::Pause(AFTER_CONFLICT));
    }
    let delay = backoff(failures).min(Duration::from_secs(30)) / 4;
    let application = state.memory.application().filter(|_| state.records.is_application_current);
    let Some(application) = application.filter(|_| failures >= FAILURES_BEFORE_UNKNOWN) else {
        return Err(Interrupt::Pause(delay));
    };
    let source =
        Reading { upstream: state.answers.commit.as_ref().and_then(|one| one.upstream.as_ref()), ..Reading::default() };
    // Or every prune in the cluster would wait for this Application's first reconcile.
    if state.memory.claim.is_none() {
        ownership::publish(state, &source, &Wants::OnlyThat)?;
    }
    if state.ending.is_cut_off {
        return Err(Interrupt::Pause(delay));
    }
    let findings = Findings::at(Position::Blind(Failure::new(reason::API_UNAVAILABLE, &outage.message)));
    Err(report::conclude(state, application, &source, &findings.recheck_within(delay)))
}

fn reconcile(state: &State) -> Flow<Infallible> {
    let application = scene::application(state)?.ok_or(Interrupt::Pause(state.settings.resync_interval))?;
    deletion::update_finalizer(application)?;
    let reach = destination::reach(state, application)?;
    let is_ending = application.metadata.deletion_timestamp.is_some();
    if !is_ending {
        scene::history(state)?;
        history::store_barrier(state)?;
        migration::migrate(state, application)?;
        refresh::pass_on(application, &state.memory.history)?;
    }
    let account = match reach {
        Ok(()) => scene::account(state)?.map_err(Some),
        Err(failure) => Err(failure),
    };
    let source = match account.as_ref().ok().filter(|_| !is_ending || deletion::has_finalizer(application)) {
        Some(_) => {
            scene::history(state)?;
            Reading::of(state, application)?
        }
        None => Reading::default(),
    };
    let scene = if is_ending { Err(None) } else { scene(state, application, account, &source) };
    let scene = match (scene, destination::changed(state)) {
        (Ok(scene), Some(changed)) => {
            history::open(&scene)?;
            Err(Some(Position::Blind(source.failure().cloned().unwrap_or(changed))))
        }
        (scene, _) => scene,
    };
    let wants = match &scene {
        Ok(scene) => {
            update_history(scene)?;
            restored(scene)?
        }
        Err(_) if is_ending => Wants::Nothing,
        Err(_) => Wants::OnlyThat,
    };
    ownership::publish(state, &source, &wants)?;
    let Verdict { frozen_by, changes_at } = freeze::verdict(state, application)?;
    let findings = match scene {
        Ok(scene) => {
            audit::record(&scene, &frozen_by)?;
            follow_revisions(&scene)?
        }
        Err(_) if is_ending => deletion::finalize(state, application, &source)?,
        Err(Some(position)) => Findings::at(position),
        Err(None) => return Err(Interrupt::Pause(brief_fetch_left(state).unwrap_or(state.settings.resync_interval))),
    };
    let next_change =
        changes_at.into_iter().chain(source.promotion.changes_at).min().map(|time| time.since(state.now.time));
    let findings = Findings { frozen_by: Some(frozen_by), ..findings }.recheck_within(next_change);
    history::store_draft(state)?;
    Err(report::conclude(state, application, &source, &findings))
}

fn brief_fetch_left(state: &State) -> Option<Duration> {
    BRIEF_FETCH.checked_sub(state.now.since(state.memory.unread_since?)).filter(|left| !left.is_zero())
}

/// The error says why the Revisions are left alone. It is `None` while a fetch or a first connection is awaited.
fn scene<'a>(
    state: &'a State,
    application: &'a Application,
    account: Result<&'a str, Option<Failure>>,
    source: &'a Reading<'a>,
) -> Result<Scene<'a>, Option<Position>> {
    let account = account.map_err(|failure| failure.map(Position::Blind))?;
    if source.is_unread() && brief_fetch_left(state).is_some() {
        return Err(None);
    }

    let ignore = Ignore::parse(&application.spec.sync.ignore_fields).map_err(Position::Blind)?;
    Ok(Scene { state, application, account, history: &state.memory.history, source, ignore })
}

/// Makes sure that the newest Revision is what should be deployed, and that the history says what is.
fn update_history(scene: &Scene<'_>) -> Flow<()> {
    rollback::remove_failed(scene)?;
    if !snapshots::make_missing(scene)? {
        history::open(scene)?;
    }
    rollback::take_requests(scene)?;
    recovery::recover(scene)?;
    snapshots::update_pending(scene)
}

fn restored<'a>(scene: &Scene<'a>) -> Flow<Wants<'a>> {
    let Some(newest) = scene.history.newest().filter(|newest| newest.spec.restores.is_some()) else {
        return Ok(Wants::OnlyThat);
    };
    Ok(scene.source.state_of(scene.state, newest)?.map_or(Wants::OnlyThat, Wants::Also))
}

/// Looks after the Revision that is in the cluster, and moves the newest one along. They are often the same.
fn follow_revisions(scene: &Scene<'_>) -> Flow<Findings> {
    history::close_overtaken(scene, || report::stored_fault(scene.application))?;
    rollback_plan::answer_requests(scene)?;
    if let Some(findings) = convergence::confirm(scene)? {
        history::trim(scene)?;
        snapshots::drop_unneeded(scene)?;
        return Ok(findings);
    }
    flapping::slow_down(scene)?;
    let mut rollouts = Rollouts { scene, active: None, pending: None };
    let mut lost = None;
    for (revision, rollout) in
        [(scene.history.active(), &mut rollouts.active), (scene.history.pending(), &mut rollouts.pending)]
    {
        let Some(revision) = revision else { continue };
        match scene.source.state_of(scene.state, revision)? {
            Ok(desired) => match planning::rollout(scene, revision, desired)? {
                Some(planned) => *rollout = Some(planned),
                None => return wait_for_siblings(scene),
            },
            Err(failure) => {
                let advice =
                    "ksync cannot compare or repair its objects until it renders again, or until the next rollout";
                lost = Some(Failure::new(
                    &failure.reason,
                    format!("{}: {}. {advice}", revision.name_any(), failure.message),
                ));
            }
        }
    }
    let (mut drift, mut recheck, is_newest) = (Default::default(), None, scene.history.pending().is_none());
    if let Some(active) = &rollouts.active {
        hooks::record_results(&rollouts, active)?;
        hooks::clean_up(&rollouts, active)?;
        let restart_again = config_changes::restart(active)?;
        (drift, recheck) = drift::repair_drift(active, is_newest)?;
        recheck = recheck.into_iter().chain(restart_again).min();
        leftovers::close_request(active)?;
    }
    let mut findings = match (&rollouts.pending, &rollouts.active) {
        (Some(pending), _) => pending::begin(pending, hooks::running(&rollouts)?.as_ref())?,
        (None, Some(active)) if is_newest => advance::advance(&rollouts, active)?,
        _ => Findings::at(lost.map_or(Position::NoRevision, Position::Lost)),
    };
    let health = health::assess(&rollouts)?;
    rollouts.active.iter().try_for_each(config_changes::count_pods)?;
    let flaps = flapping::follow(scene, &health)?;
    let mut health = Some(health).filter(|_| !flaps.is_some_and(|flaps| flaps.is_held));
    if let Some(health) = &mut health {
        blame::add_to_causes(&rollouts, health)?;
        rollouts.active.iter().try_for_each(|active| late_failure::record(active, health))?;
    }
    findings.is_flapping = flaps.is_some_and(Flaps::is_flapping);
    recheck = recheck.into_iter().chain(findings.is_flapping.then_some(flapping::LOOK_EVERY)).min();
    history::trim(scene)?;
    snapshots::drop_unneeded(scene)?;
    let siblings = rollouts.active.iter().chain(&rollouts.pending).flat_map(|rollout| &rollout.planned.siblings);
    findings.topics.extend(siblings.cloned().map(Topic::Application));
    let managed_kinds = rollouts.active.as_ref().map(|active| active.managed_kinds()).transpose()?;
    let leftovers = rollouts
        .pending
        .as_ref()
        .or(rollouts.active.as_ref().filter(|_| is_newest))
        .map(leftovers::list)
        .transpose()?;
    let findings = Findings { health, managed_kinds, leftovers, drift, ..findings }.recheck_within(recheck);
    let convergence = rollouts.active.as_ref().map(|active| convergence::prove(active, &findings)).transpose()?;
    Ok(Findings { convergence: convergence.flatten(), ..findings })
}

fn wait_for_siblings(scene: &Scene<'_>) -> Flow<Findings> {
    let state = scene.state;
    let waited = state.memory.inquiry.as_ref().map(|inquiry| state.now.since(inquiry.asked)).unwrap_or_default();
    if waited < BRIEF_INQUIRY {
        return Err(Interrupt::Pause(BRIEF_INQUIRY - waited));
    }
    let left = ownership::inquiry_time_left(state);
    let unplanned =
        scene.history.pending().filter(|pending| pending.status.iter().all(|one| one.phase == Phase::Planning));
    let Some(revision) = unplanned else { return Err(Interrupt::Pause(left)) };
    let status = RevisionStatus { phase: Phase::Planning, ..revision.status.clone().unwrap_or_default() };
    history::save(state, revision, status, Vec::new())?;
    Ok(Findings::at(Position::Planning).recheck_within(left))
}
