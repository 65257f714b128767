//! Keeps an Application's steps off the objects that other Applications have or want.

use std::sync::Arc;
use std::time::Duration;

use ksync_api::{Application, reason};
use ksync_plan::{Changeset, DesiredState, Owner as Name, Step, Work};

use crate::claims::{Claim, Claims};
use crate::protocol::{Action, Flow, Query, Remark, need, note, write};
use crate::source::{Desire, Reading};
use crate::state::State;

/// How long a plan that deletes or takes over waits to hear from the other Applications.
const INQUIRY_DEADLINE: Duration = Duration::from_secs(90);
/// What the inquiry of an Application that is being deleted is about.
pub(crate) const DELETION: &str = "deletion";
pub(crate) const INQUIRY_POLL: Duration = Duration::from_millis(200);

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
    let in_git = source.wanted().map(|wanted| &wanted.state.ids);
    let (objects, is_opaque) = match (wants, &source.desired) {
        (Wants::Nothing, _) => (Some(Arc::default()), false),
        (_, Desire::Unrendered(failure)) => (None, failure.reason != reason::PATH_NOT_FOUND),
        (Wants::Also(more), _) => (in_git.map(|ids| Arc::new(&**ids | &*more.ids)), false),
        (Wants::OnlyThat, _) => (in_git.cloned(), false),
    };
    let mut upstream = source.upstream.cloned();
    if let (Some(upstream), Desire::Unread) = (&mut upstream, &source.desired) {
        // It has not seen the commit, so a sibling must wait for it before pruning.
        (upstream.commit, upstream.as_of) = (None, None);
    }
    let claim = Claim { cluster: state.cluster().clone(), upstream, objects, is_opaque };
    if state.memory.claim.as_ref() == Some(&claim) { Ok(()) } else { Err(write(Action::PublishClaim(claim))) }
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
    let (repositories, applications) = claims(state)?.lagging(state.name(), inquiry.asked);
    if repositories.is_empty() && applications.is_empty() {
        return Err(note(Remark::InquiryAnswered));
    }
    if !state.answers.has_woken_siblings {
        return Err(write(Action::Wake { repositories, applications }));
    }
    Ok(if state.now.since(inquiry.asked) > INQUIRY_DEADLINE { Inquiry::Overdue } else { Inquiry::Open })
}

/// Whether other Applications may have a say in the changeset.
pub(crate) fn concerns_siblings(changeset: &Changeset) -> bool {
    changeset.steps.iter().any(|step| step.work == Work::Delete || step.foreign_owner().is_some())
}

/// Blocks the steps that would take another Application's object, and spares the objects that move.
/// Gives the Applications whose next change may alter that.
pub(crate) fn respect_siblings(state: &State, inquiry: Inquiry, changeset: &mut Changeset) -> Flow<Vec<Name>> {
    let mut siblings = Vec::new();
    for step in &mut changeset.steps {
        if let Some(owner) = step.foreign_owner() {
            let is_held = match claims(state)?.wants(&owner, state.cluster(), &step.object.id()) {
                Some(wants) => wants,
                None => other_application(state, &owner)?.is_some(),
            };
            step.take_from(&owner, is_held);
            siblings.push(owner);
        } else {
            siblings.extend(spare_if_wanted(state, step)?);
        }
    }
    changeset.guard_against_mass_deletion();
    if let Some((doubt, sibling)) = doubt(state, inquiry)?.filter(|_| changeset.deletions().next().is_some()) {
        let caution = format!("{doubt}, and what this plan deletes may have moved there, so it needs approval");
        changeset.caution.get_or_insert(caution);
        siblings.extend(sibling);
    }
    Ok(siblings)
}

/// Gives the Application that the object moves to.
pub(crate) fn spare_if_wanted(state: &State, step: &mut Step) -> Flow<Option<Name>> {
    if step.work != Work::Delete {
        return Ok(None);
    }
    Ok(claims(state)?.claimant(state.name(), &step.object.id()).inspect(|claimant| step.leave_to(claimant)).cloned())
}

/// Why it cannot be ruled out that another Application wants what this one is about to delete, and which one.
pub(crate) fn doubt(state: &State, inquiry: Inquiry) -> Flow<Option<(String, Option<Name>)>> {
    if inquiry != Inquiry::Answered {
        return Ok(Some(("other Applications of this repository have not said what they want".to_owned(), None)));
    }
    let opaque = claims(state)?.opaque_sibling(state.name());
    Ok(opaque.map(|opaque| (format!("Application {opaque} does not render"), Some(opaque.clone()))))
}

pub(crate) fn other_application<'a>(state: &'a State, name: &Name) -> Flow<Option<&'a Application>> {
    let known = state.answers.other_applications.get(name);
    known.map(Option::as_ref).ok_or_else(|| need(Query::OtherApplication(name.clone())))
}

fn claims(state: &State) -> Flow<&Claims> {
    state.answers.live.claims.as_ref().ok_or_else(|| need(Query::Claims))
}
