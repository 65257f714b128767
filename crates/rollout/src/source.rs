//! What git asks for now, and what each Revision deploys.

use ksync_api::{Application, Failure, History, Release, Revision, Source, SourceSet, reason};
use ksync_plan::{DesiredState, Owner as Name};
use kube::ResourceExt;

use crate::claims::Upstream;
use crate::promotion::{self, Choice};
use crate::protocol::{Commit, Flow, Inputs, Query, Rendering, is_pending, need};
use crate::state::State;

/// How far the Application's source could be read.
#[derive(Default)]
pub(crate) struct Reading<'a> {
    pub(crate) upstream: Option<&'a Upstream>,
    /// The commit, or the chart's version.
    pub(crate) version: Option<String>,
    pub(crate) desired: Desire<'a>,
    pub(crate) promotion: Choice<'a>,
}

#[derive(Default)]
pub(crate) enum Desire<'a> {
    /// A fetch has yet to end, or nothing was asked for.
    #[default]
    Unread,
    Unresolved(&'a Failure),
    Unrendered(&'a Failure),
    Rendered(Box<InGit<'a>>),
}

pub(crate) struct InGit<'a> {
    /// With every input pinned.
    pub(crate) sources: SourceSet,
    pub(crate) commit: Option<&'a Commit>,
    pub(crate) release: Option<Release>,
    pub(crate) state: &'a DesiredState,
}

impl<'a> Reading<'a> {
    pub(crate) fn of(state: &'a State, application: &Application) -> Flow<Self> {
        let mut sources = application.spec.sources();
        sources.main.revision = None;
        let (mut upstream, mut commit, mut promotion) = (None, None, Choice::default());
        if sources.main.repository_ref.is_some() {
            let resolution = state.answers.commit.as_ref().ok_or_else(|| need(Query::Commit))?;
            upstream = resolution.upstream.as_ref();
            match &resolution.commit {
                Some(Ok(head)) if head.id.is_empty() => {}
                Some(Ok(head)) => {
                    promotion = promotion::choose(state, application, &head.id)?;
                    (sources.main.revision, commit) = match &promotion.earlier {
                        Some(earlier) => (Some(earlier.clone()), promotion.commit),
                        None => (Some(head.id.clone()), Some(head)),
                    };
                    // The other folders of the same branch stay behind with it.
                    let main = &application.spec.source;
                    let is_same = |other: &&mut Source| {
                        (&other.repository_ref, &other.revision) == (&main.repository_ref, &main.revision)
                    };
                    for other in
                        sources.additional.iter_mut().filter(is_same).filter(|_| application.spec.promotion.is_some())
                    {
                        other.revision.clone_from(&sources.main.revision);
                    }
                }
                Some(Err(failure)) if !is_pending(failure) => {
                    return Ok(Self { upstream, desired: Desire::Unresolved(failure), ..Self::default() });
                }
                _ => return Ok(Self { upstream, ..Self::default() }),
            }
        }
        let mut version = sources.main.version().map(str::to_owned);
        keep_chart_digests(&mut sources, &state.memory.history);
        let namespace = application.destination_namespace().to_owned();
        let inputs = Inputs { sources, namespace, release: None, revision: None, is_estimate: false };
        let (release, rendering) = render(state, &inputs)?;
        let desired = match &rendering.state {
            Ok(rendered) => {
                let sources = rendered.sources.as_deref().cloned().unwrap_or(inputs.sources);
                version = sources.main.version().map(str::to_owned);
                Desire::Rendered(Box::new(InGit { sources, commit, release, state: rendered }))
            }
            Err(failure) if is_pending(failure) => return Ok(Self { upstream, ..Self::default() }),
            Err(failure) => Desire::Unrendered(failure),
        };
        Ok(Self { upstream, version, desired, promotion })
    }

    pub(crate) fn desired(&self) -> Option<&InGit<'a>> {
        match &self.desired {
            Desire::Rendered(wanted) => Some(wanted),
            _ => None,
        }
    }

    /// What git asks for, if that is the Revision's state.
    pub(crate) fn desired_as(&self, revision: &Revision) -> Option<&InGit<'a>> {
        self.desired().filter(|wanted| wanted.state.hash == revision.spec.desired_state_hash)
    }

    pub(crate) fn failure(&self) -> Option<&'a Failure> {
        match self.desired {
            Desire::Unresolved(failure) | Desire::Unrendered(failure) => Some(failure),
            _ => None,
        }
    }

    pub(crate) fn is_of_blocked_child(&self, state: &State) -> bool {
        state.application().zip(self.failure()).is_some_and(|(own, failure)| own.is_blocked_by(failure))
    }

    /// For a blocked child, what its files render to without the settings that have blocked it.
    pub(crate) fn estimate(&self, state: &'a State) -> Flow<Result<&'a DesiredState, Option<&'a Failure>>> {
        let application = state.application().filter(|_| state.account().is_some());
        let commit = self.upstream.and_then(|upstream| upstream.commit.clone());
        let Some((application, commit)) = application.zip(commit) else { return Ok(Err(None)) };
        let Some(mut sources) = application.sources_for_estimate() else { return Ok(Err(None)) };
        sources.main.revision = Some(commit);
        let namespace = application.destination_namespace().to_owned();
        let inputs = Inputs { sources, namespace, release: Some(Release::FIRST), revision: None, is_estimate: true };
        let known = state.answers.renders.iter().find(|(known, _)| *known == inputs);
        let (_, rendering) = known.ok_or_else(|| need(Query::Render(Box::new(inputs))))?;
        Ok(rendering.state.as_ref().map_err(Some))
    }

    pub(crate) fn is_unread(&self) -> bool {
        matches!(self.desired, Desire::Unread)
    }

    /// The Revision's snapshot. If git renders that same state and nothing in it is random, it need not be opened.
    pub(crate) fn state_of(
        &self,
        state: &'a State,
        revision: &Revision,
    ) -> Flow<Result<&'a DesiredState, &'a Failure>> {
        match self.desired_as(revision).filter(|wanted| !wanted.state.has_random_values()) {
            Some(wanted) => Ok(Ok(wanted.state)),
            None => snapshot(state, revision),
        }
    }
}

/// Renders for the release of a Revision that git may still ask for, so that a new number is no change by itself.
/// If git asks for something else, it renders for the next release.
fn render<'a>(state: &'a State, inputs: &Inputs) -> Flow<(Option<Release>, &'a Rendering)> {
    let (history, next) = (&state.memory.history, state.memory.history.next_release());
    let render_for = |release| {
        let inputs = Inputs { release, ..inputs.clone() };
        let known = state.answers.renders.iter().find(|(known, _)| *known == inputs);
        known.map(|(_, rendering)| (release, rendering)).ok_or_else(|| need(Query::Render(Box::new(inputs))))
    };
    let is_copy_of_upgrade =
        |one: &&Revision| one.spec.reinstall && !one.has_begun() && one.spec.release.is_some_and(|own| own.is_upgrade);
    let newest = history.newest().filter(|newest| !is_copy_of_upgrade(newest));
    let active = history.active().filter(|_| history.pending().is_some_and(|pending| pending.spec.restores.is_none()));
    let known = newest.map(|newest| (newest.spec.release_in_git(), newest.spec.hash_in_git())).into_iter();
    for (release, hash) in known.chain(active.map(|active| (active.spec.release, &*active.spec.desired_state_hash))) {
        let (_, rendering) = render_for(release)?;
        match &rendering.state {
            Ok(own) if own.hash == hash || !state.settings.key.has_made(hash) => return Ok((release, rendering)),
            Ok(own) if !own.inputs.reads_release && release.is_some() => return Ok((Some(next), rendering)),
            Err(failure) if failure.reason != reason::RENDER_FAILED => return Ok((release, rendering)),
            _ => {}
        }
    }
    let rendered @ (_, rendering) = render_for(Some(next))?;
    let may_differ = rendering
        .state
        .as_ref()
        .map_or_else(|failure| failure.reason == reason::RENDER_FAILED, |own| own.inputs.reads_release);
    if !may_differ || next.is_upgrade || history.active().is_some() {
        return Ok(rendered);
    }
    let main = &inputs.sources.main;
    let name = Name::new(main.release_namespace(&inputs.namespace), main.release_name(&state.name().name));
    match state.answers.helm_release.ok_or_else(|| need(Query::HelmRelease(name)))? {
        Some(number) => render_for(Some(main.adopted_release(number))),
        None => Ok(rendered),
    }
}

pub(crate) fn snapshot<'a>(state: &'a State, revision: &Revision) -> Flow<Result<&'a DesiredState, &'a Failure>> {
    let name = revision.name_any();
    match state.answers.snapshots.get(&name) {
        Some(known) => Ok(known.as_ref()),
        None if revision.spec.snapshot.is_some() && state.memory.abridged.contains(&name) => {
            Err(need(Query::Revision(name)))
        }
        None => Err(need(Query::Snapshot(Box::new(revision.clone())))),
    }
}

/// Keeps to the archives of the newest Revision for as long as the sources name their versions.
pub fn keep_chart_digests(sources: &mut SourceSet, history: &History) {
    let identity = |source: &Source| {
        let chart = source.chart()?;
        let repository = source.repository_ref.clone().filter(|_| chart.repository.is_empty());
        Some((repository, chart.repository.clone(), chart.name.clone(), chart.version.clone()))
    };
    let before = history
        .newest()
        .into_iter()
        .flat_map(|newest| [&newest.spec.source].into_iter().chain(&newest.spec.additional_sources));
    for source in sources.iter_mut().filter(|source| source.chart().is_some_and(|chart| chart.digest.is_none())) {
        let digest =
            before.clone().find(|old| identity(old) == identity(source)).and_then(|old| old.chart()?.digest.clone());
        source.chart_mut().into_iter().for_each(|chart| chart.digest.clone_from(&digest));
    }
}

/// From the Revision's pinned inputs, with what the cluster holds now.
pub(crate) fn render_again<'a>(state: &'a State, revision: &Revision) -> Flow<&'a Rendering> {
    let is_it = |known: &Inputs| known.revision == revision.metadata.name && known.release == revision.spec.release;
    let known = state.answers.renders.iter().find(|(known, _)| is_it(known));
    known.map(|(_, rendering)| rendering).ok_or_else(|| {
        let (sources, namespace) = (revision.spec.sources(), revision.spec.destination.namespace.clone());
        let (namespace, release, revision) =
            (namespace.unwrap_or_default(), revision.spec.release, revision.metadata.name.clone());
        need(Query::Render(Box::new(Inputs { sources, namespace, release, revision, is_estimate: false })))
    })
}
