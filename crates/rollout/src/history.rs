//! Adds Revisions, stores their statuses, closes those that are overtaken and drops the oldest.

use ksync_api::{
    EarlierRevision, Failure, History, LateFailure, LocalRef, Phase, Revision, RevisionSpec, RevisionStatus, keys,
    reason,
};
use ksync_plan::{DesiredState, Restarts, cut};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::protocol::{Action, Event, Flow, Interrupt, Query, need, write};
use crate::random_values;
use crate::scene::{Scene, confirm_application};
use crate::state::{State, with_readiness};

const DEFAULT_LIMIT: usize = 20;
const LONGEST_SUBJECT: usize = 200;

/// Adds a Revision if git asks for another state.
pub(crate) fn open(scene: &Scene<'_>) -> Flow<()> {
    // A rollback holds git back only for as long as its Revision exists.
    let is_new =
        |hash: &str| scene.history.newest().is_none_or(|newest| newest.spec.hash_in_git() != hash || is_undone(newest));
    let Some(wanted) = scene.source.desired().filter(|wanted| is_new(&wanted.state.hash)) else { return Ok(()) };
    let text =
        |text: Option<&String>| text.map(|text| cut(&scene.state.redact(text), LONGEST_SUBJECT)).unwrap_or_default();
    let spec = RevisionSpec {
        destination: scene.application.destination(),
        release: wanted.release,
        subject: text(wanted.commit.map(|commit| &commit.subject)),
        author: text(wanted.commit.map(|commit| &commit.author)),
        committed_at: wanted.commit.map(|commit| commit.time).filter(|time| *time != Default::default()),
        ..RevisionSpec::of(wanted.sources.clone())
    };
    // A state that is in the cluster already restarts no Pods.
    let same = scene.history.in_cluster().find(|deployed| deployed.spec.desired_state_hash == wanted.state.hash);
    let (state, kept) = match same {
        Some(same) => {
            let state = scene.source.state_of(scene.state, same)?.unwrap_or(wanted.state).without_review();
            let kept = random_values::kept(scene, &state, Restarts::Avoided)?;
            (state, kept)
        }
        None => (wanted.state.clone(), random_values::for_rollout(scene, &wanted.sources, wanted.state)?),
    };
    Err(add(scene, spec, kept.unwrap_or(state)))
}

pub(crate) fn is_undone(revision: &Revision) -> bool {
    matches!(revision.phase(), Phase::RollingBack | Phase::RolledBack)
}

/// Takes from `spec` only what says where the state comes from, and why it is deployed.
pub(crate) fn add(scene: &Scene<'_>, spec: RevisionSpec, state: DesiredState) -> Interrupt {
    let (application, newest) = (scene.application, scene.history.newest());
    // A Revision that is made from an outdated spec would end a rollback's hold.
    if newest.is_some()
        && let Err(first) = confirm_application(scene.state).and_then(|()| store_draft(scene.state))
    {
        return first;
    }
    let sequence = newest.map_or(0, |newest| newest.spec.sequence) + 1;
    let suffix = scene.state.settings.key.hash(&json!([application.uid(), sequence, state.hash]));
    let spec = RevisionSpec {
        application_ref: LocalRef { name: application.name_any() },
        application_uid: application.uid(),
        sequence,
        inputs: spec.sources().inputs(),
        cluster: scene.state.cluster().identity().map(str::to_owned),
        desired_state_hash: state.hash.clone(),
        earlier: earlier(scene.history, sequence),
        deployed_before: application.status.as_ref().and_then(|status| status.deployed_revision.clone()),
        has_unapproved_annotations: newest.is_some_and(|newest| !newest.may_use_new_annotations()),
        snapshot: None,
        approval: None,
        rollback: None,
        retry: None,
        ..spec
    };
    let mut revision = Revision::new(&format!("{}-{}", application.name_any(), &suffix[..12]), spec);
    revision.metadata.namespace = application.namespace();
    revision.labels_mut().insert(keys::APPLICATION.to_owned(), application.name_any());
    revision
        .labels_mut()
        .extend(application.labels().get(keys::SHARD).map(|shard| (keys::SHARD.to_owned(), shard.clone())));
    write(Action::CreateRevision(Box::new(revision), state))
}

/// The outcomes of the Revisions before `sequence`.
pub(crate) fn earlier(history: &History, sequence: i64) -> Vec<EarlierRevision> {
    let outcome = |one: &Revision| EarlierRevision {
        sequence: one.spec.sequence,
        phase: restored_phase(history, one).unwrap_or(one.phase()),
        failed_after_rollout: one.failed_after_rollout().is_some() || has_recorded_failure(history, one),
    };
    history.revisions().iter().map(outcome).filter(|one| one.sequence < sequence && !is_open(one.phase)).collect()
}

/// `patch` is a JSON merge patch of the spec or the metadata.
pub(crate) fn patch(revision: &Revision, patch: Value, events: Vec<Event>) -> Interrupt {
    write(Action::PatchRevision { revision: Box::new(revision.clone()), patch, events })
}

/// Has the status stored if it differs. Only then are the Events sent.
pub(crate) fn save(state: &State, revision: &Revision, status: RevisionStatus, events: Vec<Event>) -> Flow<()> {
    let status = with_readiness(status, state.now.time);
    if revision.status.as_ref() == Some(&status) { Ok(()) } else { Err(store(state, revision, status, events)) }
}

/// The same for a status that is known to differ.
pub(crate) fn store(state: &State, revision: &Revision, status: RevisionStatus, events: Vec<Event>) -> Interrupt {
    if state.memory.abridged.contains(&revision.name_any()) {
        return need(Query::Revision(revision.name_any()));
    }
    let (metadata, spec) = (revision.metadata.clone(), revision.spec.clone());
    let revision = Box::new(Revision { metadata, spec, status: Some(with_readiness(status, state.now.time)) });
    write(Action::SaveRevision { revision, events })
}

/// Stores the progress that has been held back in the hope that a later write would carry it.
pub(crate) fn store_draft(state: &State) -> Flow<()> {
    let Some(revision) = state.memory.unstored_revision() else { return Ok(()) };
    Err(write(Action::SaveRevision { revision: Box::new(revision.clone()), events: Vec::new() }))
}

/// Stores progress that a restart must know of.
pub(crate) fn store_barrier(state: &State) -> Flow<()> {
    if state.memory.draft.as_ref().is_some_and(|draft| draft.is_barrier) { store_draft(state) } else { Ok(()) }
}

/// Closes the Revisions that newer ones have overtaken.
/// `fault` is what had the Application Degraded, which a rollout that is cut short keeps as its outcome.
pub(crate) fn close_overtaken(scene: &Scene<'_>, fault: impl Fn() -> Option<Failure>) -> Flow<()> {
    let active = scene.history.active().map(|active| &active.metadata.name);
    for pair in scene.history.revisions().windows(2) {
        let [revision, successor] = pair else { continue };
        if let Some(phase) = restored_phase(scene.history, revision) {
            let failed_after_rollout = has_recorded_failure(scene.history, revision).then(|| LateFailure {
                time: scene.state.now.time,
                reason: reason::FAILED_AFTER_ROLLOUT.to_owned(),
                message: "a backup does not show why".to_owned(),
            });
            let status = RevisionStatus { phase, failed_after_rollout, ..RevisionStatus::default() };
            return Err(store(scene.state, revision, status, Vec::new()));
        }
        let phase = phase_when_overtaken(revision, successor);
        let has_old_drift = Some(&revision.metadata.name) != active
            && revision.status.as_ref().is_some_and(|status| status.drift.is_some());
        if phase == revision.phase() && !has_old_drift {
            continue;
        }
        let mut status = RevisionStatus { phase, ..revision.status.clone().unwrap_or_default() };
        status.drift.take_if(|_| has_old_drift);
        if revision.status.is_none() && !scene.state.owns(revision) {
            status.needs_approval = Some("a backup does not show how it ended".to_owned());
        }
        if is_open(revision.phase()) {
            let superseded = || Failure::new(reason::SUPERSEDED, format!("superseded by {}", successor.name_any()));
            let failure = status.failure.or_else(|| fault().filter(|_| revision.has_begun()));
            (status.failure, status.completed_at) =
                (Some(failure.unwrap_or_else(superseded)), Some(scene.state.now.time));
        }
        return Err(store(scene.state, revision, status, Vec::new()));
    }
    Ok(())
}

/// Drops the oldest Revision while there are more than the limit.
pub(crate) fn trim(scene: &Scene<'_>) -> Flow<()> {
    let history = scene.history;
    let limit = scene.application.spec.history.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(DEFAULT_LIMIT);
    if history.revisions().len() <= limit {
        return Ok(());
    }
    let target = history.revisions().iter().rfind(|revision| revision.is_proven());
    let kept = [history.newest(), history.active(), history.deployed(), history.last_good(), history.held(), target];
    let is_kept = |revision: &Revision| kept.iter().flatten().any(|kept| kept.metadata.name == revision.metadata.name);
    let oldest = history.revisions().iter().find(|revision| !is_kept(revision));
    oldest.map_or(Ok(()), |oldest| Err(write(Action::DeleteRevision(Box::new(oldest.clone())))))
}

/// What a later Revision has recorded of this one.
pub(crate) fn recorded_phase(history: &History, revision: &Revision) -> Option<Phase> {
    let sequence = revision.spec.sequence;
    let later = history.revisions().iter().rev().filter(|later| later.spec.sequence > sequence);
    let records = later.flat_map(|later| &later.spec.earlier).filter(|earlier| earlier.sequence == sequence);
    // One that was made while a restore was under way may have taken it for cancelled.
    records.map(|earlier| earlier.phase).find(|phase| *phase != Phase::Cancelled)
}

/// Whether the newest Revision says that this one, which has lost its status, has failed after its rollout.
fn has_recorded_failure(history: &History, revision: &Revision) -> bool {
    let mut records = history.newest().into_iter().flat_map(|newest| &newest.spec.earlier);
    !revision.has_begun() && records.any(|one| one.sequence == revision.spec.sequence && one.failed_after_rollout)
}

/// The phase to give back to a Revision that has lost its status in a restore.
fn restored_phase(history: &History, revision: &Revision) -> Option<Phase> {
    if revision.has_begun() || revision.is_good() || is_undone(revision) {
        return None;
    }
    let (sequence, recorded) = (revision.spec.sequence, recorded_phase(history, revision)?);
    let is_rolled_back =
        history.revisions().iter().any(|next| next.spec.sequence == sequence + 1 && next.spec.restores.is_some());
    match recorded {
        Phase::Healthy if is_rolled_back => Some(Phase::RolledBack),
        Phase::Healthy => Some(Phase::Healthy),
        _ => revision.status.is_none().then_some(if recorded == Phase::RollingBack {
            Phase::RolledBack
        } else {
            recorded
        }),
    }
}

pub(crate) fn is_open(phase: Phase) -> bool {
    !matches!(phase, Phase::Healthy | Phase::Failed | Phase::RollingBack | Phase::RolledBack | Phase::Cancelled)
}

fn phase_when_overtaken(revision: &Revision, successor: &Revision) -> Phase {
    let is_restored = successor.spec.restores.is_some() && successor.spec.sequence == revision.spec.sequence + 1;
    match (is_open(successor.phase()), successor.is_synced()) {
        _ if !(is_restored && revision.has_begun() && successor.has_begun()) => {
            if is_open(revision.phase()) {
                Phase::Cancelled
            } else {
                revision.phase()
            }
        }
        (true, _) => Phase::RollingBack,
        (false, true) => Phase::RolledBack,
        (false, false) => Phase::Failed,
    }
}
