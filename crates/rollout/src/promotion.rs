//! `spec.promotion`: which commit to deploy, and the evidence for it.

use std::collections::BTreeSet;
use std::time::Duration;

use ksync_api::{
    Application, ApplicationRef, Evidence, History, MovedInput, PinnedInput, Promotion, Revision, Time, keys,
};
use kube::ResourceExt;

use crate::evidence::{self, Trial};
use crate::peers;
use crate::protocol::{Commit, Flow, Query, need};
use crate::state::State;

/// A command that was interrupted must not keep promotions waiting for good.
const REQUEST_LASTS: Duration = Duration::from_secs(10 * 60);
/// No watch wakes an Application for the Revisions of another.
pub(crate) const RECHECK: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Choice<'a> {
    /// The commit to deploy in place of the newest.
    pub(crate) earlier: Option<String>,
    /// What git says about that, if it is an ancestor.
    pub(crate) commit: Option<&'a Commit>,
    /// For the commit to deploy. Empty if that is deployed already.
    pub(crate) evidence: Vec<Evidence>,
    /// What the newest commit lacks.
    pub(crate) waits_for: Vec<Evidence>,
    pub(crate) changes_at: Option<Time>,
}

/// An environment before this one, or why nothing is known of it.
type Stage<'a> = (&'a ApplicationRef, Result<Vec<Trial>, &'static str>);

fn stages<'a>(state: &State, promotion: &'a Promotion) -> Flow<Vec<Stage<'a>>> {
    let needed = promotion.healthy_for.map_or(ksync_api::DEFAULT_HEALTHY_FOR, Duration::from);
    let stage = |reference| {
        let name = peers::name_of(&state.name().namespace, reference);
        let peer = match peers::read(state, &name)? {
            Ok(_) if name == *state.name() => {
                return Ok((reference, Err("is this Application. Remove it from spec.promotion")));
            }
            Ok(peer) => peer,
            Err(why) => return Ok((reference, Err(why))),
        };
        let revisions = state.answers.other_histories.get(&name).ok_or_else(|| need(Query::OtherRevisions(name)))?;
        Ok((reference, Ok(evidence::trials(peer, &History::of(peer, revisions.clone()), needed, state.now.time))))
    };
    promotion.after.iter().map(stage).collect()
}

/// Whether someone wants to see, or has approved, the plan of the newest commit without evidence.
pub(crate) fn is_override_requested(state: &State) -> bool {
    let (history, now) = (&state.memory.history, state.now.time);
    let is_asked = |revision: &Revision| {
        let asked = revision.annotations().get(keys::UNPROMOTED_PLAN_REQUESTED_AT).and_then(|text| text.parse().ok());
        let began = history.active().and_then(|active| active.status.as_ref()?.started_at);
        asked.map(Time).is_some_and(|asked| now.since(asked) < REQUEST_LASTS && began.is_none_or(|began| began < asked))
    };
    history.revisions().iter().any(is_asked)
}

pub(crate) fn is_overridden(revision: &Revision) -> bool {
    revision.spec.approval.as_ref().is_some_and(|approval| approval.override_promotion)
}

/// The newest commit with evidence. It never goes back behind one that has been deployed.
pub(crate) fn choose<'a>(state: &'a State, application: &Application, head: &str) -> Flow<Choice<'a>> {
    let (history, Some(promotion)) = (&state.memory.history, &application.spec.promotion) else {
        return Ok(Choice::default());
    };
    // A rollback does not count, so that the commit which it holds back stays the one that git asks for.
    let begun = history.revisions().iter().rfind(|one| one.has_begun() && one.spec.restores.is_none());
    let deployed = application.status.as_ref().and_then(|status| status.deployed_revision.as_deref());
    let reached: Vec<_> =
        begun.and_then(|one| one.spec.source.revision.as_deref()).into_iter().chain(deployed).collect();
    if reached.contains(&head) {
        return Ok(Choice::default());
    }
    let stages = stages(state, promotion)?;
    let trials = || stages.iter().flat_map(|(_, trials)| trials.iter().flatten());
    let approved =
        history.pending().filter(|pending| is_overridden(pending)).and_then(|one| one.spec.source.revision.as_deref());
    let ends = trials().flat_map(|trial| trial.commits.iter().flatten()).map(String::as_str);
    let commits: BTreeSet<_> = ends.chain(reached.iter().copied()).chain(approved).chain([head]).collect();
    let ancestors = state.answers.ancestors.as_ref().ok_or_else(|| {
        need(Query::Ancestors { head: head.to_owned(), commits: commits.iter().map(|id| (*id).to_owned()).collect() })
    })?;
    let age = |id: &str| if id == head { Some(0) } else { ancestors.get(id).map(|(distance, _)| *distance) };
    let floor = reached.iter().copied().min_by_key(|id| age(id).unwrap_or(usize::MAX));
    // A commit between a trial's first and last may never have been rendered there, and have been reverted since.
    let covers = |trial: &Trial, id: &str| trial.commits.iter().flatten().any(|own| own == id);
    let spans = |trial: &Trial, id: &str| {
        let ages = trial.commits.as_ref().and_then(|[first, last]| Some(age(last)?..=age(first)?));
        covers(trial, id) || ages.zip(age(id)).is_some_and(|(ages, own)| ages.contains(&own))
    };
    let evidence_for = |id: &str| -> Vec<Evidence> {
        let weigh = |(reference, trials): &Stage<'_>| match trials {
            Err(why) => evidence::missing(reference, why),
            Ok(trials)
                if trials.iter().any(|trial| covers(trial, id) && floor.is_some_and(|floor| spans(trial, floor))) =>
            {
                Evidence {
                    sufficient: true,
                    ..evidence::missing(
                        reference,
                        "has the same objects with it as with the commit that is deployed here",
                    )
                }
            }
            Ok(trials) => evidence::weigh(reference, trials.iter().filter(|trial| covers(trial, id))),
        };
        stages.iter().map(weigh).collect()
    };
    let oldest = floor.and_then(age).unwrap_or(usize::MAX);
    let newer = commits.iter().filter_map(|id| Some((age(id).filter(|age| *age < oldest)?, *id)));
    let passes = |(_, id): &(usize, &str)| approved == Some(id) || evidence_for(id).iter().all(|one| one.sufficient);
    let proven = newer.filter(passes).min().map(|(_, id)| id);
    let chosen = proven.or(floor).filter(|_| approved.is_some() || !is_override_requested(state)).unwrap_or(head);
    Ok(Choice {
        earlier: (chosen != head).then(|| chosen.to_owned()),
        commit: ancestors.get(chosen).map(|(_, commit)| commit),
        evidence: if floor == Some(chosen) { Vec::new() } else { evidence_for(chosen) },
        waits_for: evidence_for(head).into_iter().filter(|one| !one.sufficient).collect(),
        changes_at: stages.iter().filter_map(|(_, trials)| evidence::next_change(trials.as_ref().ok()?)).min(),
    })
}

/// The evidence for the charts and artifacts of `revision` that can move without a commit, and have.
pub(crate) fn evidence_for_inputs(state: &State, promotion: &Promotion, revision: &Revision) -> Flow<Vec<Evidence>> {
    let deployed = state.memory.history.active().map_or(&[][..], |active| &active.spec.inputs);
    let mut moved: Vec<PinnedInput> =
        MovedInput::between(deployed, &revision.spec).into_iter().map(|one| one.to).collect();
    moved.retain(|input| input.kind != "git" && (input.url.is_empty() || !input.range.is_empty()));
    if moved.is_empty() {
        return Ok(Vec::new());
    }
    let (mut all, has_commit) = (Vec::new(), revision.spec.source.revision.is_some());
    for (reference, trials) in stages(state, promotion)? {
        for input in &moved {
            let has =
                |trial: &&Trial| trial.inputs.iter().any(|other| other.is_same_as(input) && other.pin == input.pin);
            let uses = |trial: &Trial| trial.inputs.iter().any(|other| other.is_same_as(input));
            let mut found = match &trials {
                Ok(trials) if has_commit && !trials.iter().any(uses) => continue,
                Ok(trials) => evidence::weigh(reference, trials.iter().filter(has)),
                Err(why) => evidence::missing(reference, why),
            };
            let version = if input.version.is_empty() { ksync_api::short_pin(&input.pin) } else { &input.version };
            found.message = format!("{}, for {} {version}", found.message, input.name);
            all.push(found);
        }
    }
    Ok(all)
}
