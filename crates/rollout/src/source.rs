//! What git asks for now, and what it asked for at an earlier Revision.

use ksync_api::{Application, Failure, History, Revision, Source, reason};
use ksync_plan::DesiredState;

use crate::claims::Upstream;
use crate::protocol::{Flow, Inputs, Query, Rendering, need};
use crate::state::State;

/// How far the Application's source could be read.
#[derive(Default)]
pub(crate) struct Reading<'a> {
    pub(crate) upstream: Option<&'a Upstream>,
    /// The commit, or the chart's version.
    pub(crate) version: Option<String>,
    pub(crate) desired: Desire<'a>,
}

#[derive(Default)]
pub(crate) enum Desire<'a> {
    #[default]
    Unread,
    Unresolved(&'a Failure),
    Unrendered(&'a Failure),
    Rendered(Box<Wanted<'a>>),
}

pub(crate) struct Wanted<'a> {
    /// Pinned to a commit and to a chart's digest.
    pub(crate) source: Source,
    pub(crate) subject: &'a str,
    pub(crate) state: &'a DesiredState,
}

impl<'a> Reading<'a> {
    pub(crate) fn of(state: &'a State, application: &Application) -> Flow<Self> {
        let mut source = Source { revision: None, ..application.spec.source.clone() };
        let (mut upstream, mut subject) = (None, "");
        if source.repository_ref.is_some() {
            let resolution = state.answers.commit.as_ref().ok_or_else(|| need(Query::Commit))?;
            upstream = resolution.upstream.as_ref();
            match &resolution.commit {
                Some(Ok(commit)) => (source.revision, subject) = (Some(commit.id.clone()), &commit.subject),
                Some(Err(failure)) if failure.reason != reason::FETCH_PENDING => {
                    return Ok(Self { upstream, version: None, desired: Desire::Unresolved(failure) });
                }
                _ => return Ok(Self { upstream, ..Self::default() }),
            }
        }
        let version = source.version().map(str::to_owned);
        keep_chart_digest(&mut source, &state.memory.history);
        let namespace = application.destination_namespace().to_owned();
        let inputs = Inputs { source, namespace, revision: None, is_for_blame: false };
        let Some((_, rendering)) = state.answers.renders.iter().find(|(known, _)| *known == inputs) else {
            return Err(need(Query::Render(inputs)));
        };
        let desired = match &rendering.state {
            Ok(rendered) => {
                let mut source = inputs.source;
                source.chart_mut().into_iter().for_each(|chart| chart.digest.clone_from(&rendered.chart_digest));
                Desire::Rendered(Box::new(Wanted { source, subject, state: rendered }))
            }
            Err(failure) if failure.reason == reason::FETCH_PENDING => Desire::Unread,
            Err(failure) => Desire::Unrendered(failure),
        };
        Ok(Self { upstream, version, desired })
    }

    pub(crate) fn wanted(&self) -> Option<&Wanted<'a>> {
        match &self.desired {
            Desire::Rendered(wanted) => Some(wanted),
            _ => None,
        }
    }

    /// What git asks for, if that is the Revision's state.
    pub(crate) fn wanted_as(&self, revision: &Revision) -> Option<&Wanted<'a>> {
        self.wanted().filter(|wanted| wanted.state.hash == revision.spec.desired_state_hash)
    }

    pub(crate) fn failure(&self) -> Option<&'a Failure> {
        match self.desired {
            Desire::Unresolved(failure) | Desire::Unrendered(failure) => Some(failure),
            _ => None,
        }
    }

    /// A Revision's objects are stored nowhere, because they hold secrets. So it is rendered again.
    pub(crate) fn state_of(&self, state: &'a State, revision: &Revision) -> Flow<Result<&'a DesiredState, Failure>> {
        match self.wanted_as(revision) {
            Some(wanted) => Ok(Ok(wanted.state)),
            None => Ok(checked(render_again(state, revision, false)?, revision)),
        }
    }
}

/// Keeps to the archive of the newest Revision for as long as the source names its version.
pub fn keep_chart_digest(source: &mut Source, history: &History) {
    let Some(chart) = source.chart_mut().filter(|chart| chart.digest.is_none()) else { return };
    let before = history.newest().and_then(|newest| newest.spec.source.chart());
    let same = before
        .filter(|old| (&old.repository, &old.name, &old.version) == (&chart.repository, &chart.name, &chart.version));
    chart.digest = same.and_then(|same| same.digest.clone());
}

pub(crate) fn render_again<'a>(state: &'a State, revision: &Revision, is_for_blame: bool) -> Flow<&'a Rendering> {
    let mut renders = state.answers.renders.iter();
    let known =
        renders.find(|(known, _)| known.revision == revision.metadata.name && known.is_for_blame == is_for_blame);
    known.map(|(_, rendering)| rendering).ok_or_else(|| {
        let (source, namespace) = (revision.spec.source.clone(), revision.spec.destination.namespace.clone());
        let (namespace, revision) = (namespace.unwrap_or_default(), revision.metadata.name.clone());
        need(Query::Render(Inputs { source, namespace, revision, is_for_blame }))
    })
}

/// The rendered state, if it is still the Revision's.
pub(crate) fn checked<'a>(rendering: &'a Rendering, revision: &Revision) -> Result<&'a DesiredState, Failure> {
    const CHANGED: &str =
        "it renders other objects than it did, because values or objects that it reads from the cluster have changed";
    let state = rendering.state.as_ref().map_err(Failure::clone)?;
    if state.hash == revision.spec.desired_state_hash {
        Ok(state)
    } else {
        Err(Failure::new(reason::RENDER_FAILED, CHANGED))
    }
}
