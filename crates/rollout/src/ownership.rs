//! Keeps an Application's steps off the objects that other Applications have or want.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ksync_api::{ConflictPolicy, Tool};
use ksync_plan::{Changeset, DesiredState, Owner as Name, Step, Work};

use crate::claims::{Claim, Claims, Deployer, Doubt, Silence, Upstream, says_none};
use crate::neighbors;
use crate::peers::other_application;
use crate::protocol::{Action, Flow, Interrupt, Note, Query, Remark, Rights, Topic, need, note, write};
use crate::source::{Desire, Reading};
use crate::state::State;

/// How long a plan that deletes or takes over waits to hear from the other Applications. Then it goes on without
/// its deletions.
const INQUIRY_DEADLINE: Duration = Duration::from_secs(10);
/// What the inquiry of an Application that is being deleted is about.
pub(crate) const DELETION: &str = "deletion";

/// What an Application wants besides what git renders for it.
pub(crate) enum Wants<'a> {
    OnlyThat,
    /// The state that a rollback restores.
    Also(&'a DesiredState),
    /// It is being deleted.
    Nothing,
}

/// Tells the other Applications what this one wants, if that has changed.
pub(crate) fn publish(state: &State, source: &Reading<'_>, wants: &Wants<'_>) -> Flow<()> {
    let in_git = source.desired().map(|wanted| &wanted.state.ids);
    let objects = match wants {
        Wants::Nothing => Some(Arc::default()),
        Wants::Also(more) => in_git.map(|ids| Arc::new(&**ids | &*more.ids)),
        Wants::OnlyThat => in_git.cloned(),
    };
    let (estimated, silence) = match &source.desired {
        _ if objects.is_some() => (None, None),
        Desire::Unread => (None, Some(Silence::Fetching)),
        Desire::Unresolved(failure) | Desire::Unrendered(failure) if says_none(failure) => (None, None),
        _ if let Some(own) = state.application().filter(|_| source.is_of_blocked_child(state)) => {
            Claim::of_blocked_child(own, source.estimate(state)?)
        }
        Desire::Unresolved(_) => (None, Some(Silence::FetchFailed)),
        Desire::Unrendered(_) | Desire::Rendered(_) => (None, Some(Silence::Unrendered)),
    };
    let history = &state.memory.history;
    // Once a rollout has ended Healthy, it has all that it wants.
    let unfinished = history.newest().filter(|newest| silence.is_some() && !newest.is_good());
    let last_rendered = estimated.or_else(|| unfinished.and_then(neighbors::wanted_by));
    let deployed = state.application().and_then(|own| own.status.as_ref()?.deployed_revision.as_ref());
    let recent = history.revisions().iter().rev().take(2).flat_map(|revision| &revision.spec.source.revision);
    let earlier_commits = recent.chain(deployed).cloned().collect();
    let upstream = source.upstream.map(|upstream| Upstream { earlier_commits, ..upstream.clone() });
    let account = state.application().and_then(|own| Deployer::of(own, state.account()));
    let cluster = state.cluster().clone();
    let claim = Claim { cluster, upstream, account, objects, last_rendered, silence };
    if state.memory.claim.as_ref() == Some(&claim) { Ok(()) } else { Err(write(Action::PublishClaim(Box::new(claim)))) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Inquiry {
    Open,
    Answered,
    Overdue,
}

/// Has every Application from the same remote fetch and render once more, unless it is at our commit already.
pub(crate) fn inquire(state: &State, about: &str) -> Flow<Inquiry> {
    let inquiry = state.memory.inquiry.as_ref().filter(|inquiry| inquiry.about == about);
    let inquiry = inquiry.ok_or_else(|| note(Remark::InquiryOpened(about.to_owned())))?;
    if inquiry.is_answered {
        return Ok(Inquiry::Answered);
    }
    let (mut repositories, mut applications) = claims(state)?.lagging(state.name(), inquiry.asked);
    if repositories.is_empty() && applications.is_empty() {
        return Err(note(Remark::InquiryAnswered));
    }
    let (fetches, claims) =
        (repositories.iter().cloned().map(Topic::Fetch), applications.iter().cloned().map(Topic::Claim));
    // All must answer, so it is enough to wait for the Application that is woken last.
    let awaited: Vec<_> = fetches.clone().chain(claims.clone().next_back()).collect();
    let requested: Vec<_> = fetches.chain(claims).filter(|topic| !inquiry.requested.contains(topic)).collect();
    if !requested.is_empty() || awaited.iter().any(|topic| !state.answers.topics.contains(topic)) {
        repositories.retain(|name| !inquiry.requested.contains(&Topic::Fetch(name.clone())));
        applications.retain(|name| !inquiry.requested.contains(&Topic::Claim(name.clone())));
        let awaits = Action::Note(Note(Remark::InquiryAwaits(requested, awaited)));
        return Err(Interrupt::Write(vec![Action::Wake { repositories, applications }, awaits]));
    }
    Ok(if inquiry_time_left(state).is_zero() { Inquiry::Overdue } else { Inquiry::Open })
}

pub(crate) fn inquiry_time_left(state: &State) -> Duration {
    let waited = state.memory.inquiry.as_ref().map(|inquiry| state.now.since(inquiry.asked));
    INQUIRY_DEADLINE.saturating_sub(waited.unwrap_or_default())
}

/// Whether other Applications may have a say in the changeset.
pub(crate) fn concerns_siblings(changeset: &Changeset, defers_guards: bool) -> bool {
    changeset.steps.iter().any(|step| (step.work == Work::Delete && !defers_guards) || step.foreign_owner().is_some())
}

/// Blocks the steps that would take another Application's object, and spares the objects that move.
/// Gives the Applications whose next change may alter that.
pub(crate) fn respect_siblings(state: &State, inquiry: Inquiry, changeset: &mut Changeset) -> Flow<Vec<Name>> {
    let mut siblings = Vec::new();
    // Flux lets any number of releases bring the same CRD.
    let render = state.application().map(|own| &own.spec.source.render);
    let shares_definitions = render.is_some_and(|render| render.tool() == Some(Tool::Flux) && render.helm.is_some());
    for step in &mut changeset.steps {
        if let Some(labelled) = step.foreign_owner() {
            let Some(owner) = labelled.at_home(state.cluster()) else {
                let adopts =
                    state.application().is_some_and(|own| own.spec.sync.conflict_policy == ConflictPolicy::Adopt);
                step.take_from_another_ksync(&labelled, adopts);
                continue;
            };
            let id = step.object.id();
            let is_held = match claims(state)?.wants(&owner, state.cluster(), &id) {
                Some(wants) => wants,
                None => match other_application(state, &owner)? {
                    Some(other) => {
                        neighbors::may_share_cluster(state, other) && !neighbors::has_dropped(state, other, &id)?
                    }
                    None => false,
                },
            };
            if is_held && shares_definitions && step.object.is("apiextensions.k8s.io", "CustomResourceDefinition") {
                step.share_with(&owner);
            } else {
                step.take_from(&owner, is_held);
            }
            siblings.push(owner);
        }
    }
    siblings.extend(guard_deletions(state, inquiry, &mut changeset.steps)?);
    changeset.guard_against_mass_deletion();
    Ok(siblings)
}

/// Spares the objects that move to another Application, and holds back the deletion of those that may.
/// Another Application counts only if its service account may write the object. Gives those that have counted.
pub(crate) fn guard_deletions(state: &State, inquiry: Inquiry, steps: &mut [Step]) -> Flow<Vec<Name>> {
    if steps.iter().all(|step| step.work != Work::Delete) {
        return Ok(Vec::new());
    }
    let (claims, own) = (claims(state)?, state.name());
    let neighbors = neighbors::claims(state, claims.of(own).and_then(|claim| claim.upstream.as_ref()))?;
    let asked = state.memory.inquiry.as_ref().map(|inquiry| inquiry.asked).filter(|_| inquiry != Inquiry::Answered);
    let mut doubts = claims.doubts(own, asked);
    doubts.extend(
        neighbors.iter().filter_map(|(name, claim)| Some(Doubt::new(name, claim.account.as_ref(), claim.silence?))),
    );
    let (mut counted, mut unknown) = (BTreeSet::new(), BTreeSet::new());
    for step in steps.iter_mut().filter(|step| step.work == Work::Delete) {
        let id = step.object.id();
        let elsewhere = neighbors.iter().filter(|(_, claim)| claim.wants(&id)).map(|(name, claim)| (name, claim));
        let wanting =
            claims.claimants(own, &id).chain(elsewhere).map(|(name, claim)| (name, claim.account.as_ref(), None));
        let doubtful = doubts.iter().map(|doubt| (doubt.about, doubt.account, Some(&doubt.why)));
        for (name, account, doubt) in wanting.chain(doubtful) {
            let rights = account.map(|account| Rights { account: account.clone(), object: id.clone() });
            match (rights.as_ref().map_or(Some(&true), |rights| state.answers.rights.get(rights)), doubt) {
                (Some(false), _) => continue,
                (None, _) => unknown.extend(rights),
                (Some(true), None) => step.leave_to(name),
                (Some(true), Some(why)) => step.hold_back(why.clone()),
            }
            counted.insert(name.clone());
            break;
        }
    }
    if unknown.is_empty() {
        Ok(counted.into_iter().collect())
    } else {
        Err(Interrupt::Need(unknown.into_iter().map(Query::MayWrite).collect()))
    }
}

fn claims(state: &State) -> Flow<&Claims> {
    state.answers.live.claims.as_ref().ok_or_else(|| need(Query::Claims))
}
